"""YAML as text. Every scalar stays a string until the schema types it, so a column may be called `no`."""

import re
from pathlib import Path
from typing import Any

import yaml

from treecli.runtime.errors import UserError

MAX_CHARACTERS = 10_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000  # counted with aliases expanded
NULLS = ("", "~", "null", "Null", "NULL")
# Text copied from a web page has no-break spaces in its indents and after its colons and dashes.
PASTED_SPACES = re.compile(r"^[ \xa0]+|(?<=[:-])\xa0[ \xa0]*", re.MULTILINE)
ADVICE = {
    "'\\t'": "indent with spaces, not tabs",
    "'`'": "remove the ``` lines around the config",
    "mapping values are not allowed": "check the indents and the space after each colon, here and a line above",
}


class _TextLoader(yaml.BaseLoader):
    """Builds lists, dicts and strings within the limits, and refuses a key given twice."""

    depth = 0
    values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested over {MAX_DEPTH} deep", problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def build(self, node: yaml.Node, depth: int = 0) -> Any:
        self.values += 1
        if depth > MAX_DEPTH or self.values > MAX_VALUES:
            problem = f"more than {MAX_VALUES:,} values or {MAX_DEPTH} levels once aliases are expanded"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        mapping = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be a name", problem_mark=key.start_mark)
            if key.value in mapping:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            mapping[key.value] = self.build(value, depth + 1)
        return mapping


def parse_yaml(text: str, source: str) -> Any:
    try:
        loader = _TextLoader(PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), text))
        node = loader.get_single_node()
        return None if node is None else loader.build(node)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = next((advice for sign, advice in ADVICE.items() if sign in str(error.problem)), error.problem)
        raise UserError(f"{source}, line {line}: {problem}.") from None
    except yaml.YAMLError:
        raise UserError(f"{source} is not YAML: it holds control characters. Save it as UTF-8 text.") from None


def read_yaml(path: Path) -> Any:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"Cannot read the config {path}: {error.strerror}.") from None
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{path} is over {MAX_CHARACTERS:,} characters long, too long for a config.")
    return parse_yaml(text, str(path))


def dump_yaml(document: Any) -> str:
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=110)
