"""A config to start from, with every setting explained."""

import sys
import textwrap
from typing import Any

import yaml

from treecli.config.families import FAMILIES
from treecli.config.resolve import SECTIONS, as_document
from treecli.config.schema import Config, Reading
from treecli.config.settings import Setting, settings_of
from treecli.data.schema import Schema
from treecli.output.text import printable
from treecli.runtime.errors import counted, listing

WIDTH = 110


class _OneLine(yaml.SafeDumper):
    """Writes text that is not plainly printable with escapes, so that each value keeps to its line."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, style=None if data.isprintable() else '"')


_OneLine.add_representer(str, _OneLine.represent_str)


def _spelled(value: Any) -> str:
    flow = yaml.dump([value], Dumper=_OneLine, default_flow_style=True, allow_unicode=True, width=sys.maxsize)
    return flow.strip()[1:-1]


def _comment(words: str, indent: str = "") -> list[str]:
    plain = "".join(letter if letter.isprintable() else " " for letter in printable(words))
    return textwrap.wrap(plain, WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}#   ")


def _setting(setting: Setting, value: Any) -> list[str]:
    """A setting at its default is commented out: one that is set would, for instance, be kept out of tuning."""
    is_default = value == (list(setting.default) if isinstance(setting.default, tuple) else setting.default)
    takes = "" if setting.accepted in ("text", "a list", "true or false") else f" Takes {setting.accepted}."
    entry = f"{setting.name}: {'' if value is None else _spelled(value)}".rstrip()
    return [*_comment(setting.description + takes, "  "), f"  {'# ' * is_default}{entry}", ""]


def _overview(schema: Schema, rows: int) -> list[str]:
    target = schema.target
    classes = f" into {listing(target.classes, 10)}" if target.classes else ""
    lines = [f"{counted(rows, 'row')}; {target.task} of {target.name}{classes}."]
    for kind in dict.fromkeys(column.kind for column in schema.columns):
        lines.append(f"Read as a {kind}: {listing((each.name for each in schema.columns if each.kind == kind), 100)}")
    if schema.left_out:
        lines.append(f"Left out: {listing(f'{name} ({why})' for name, why in schema.left_out)}")
    return [line for words in lines for line in _comment(words)]


def starter_config(config: Config, schema: Schema, rows: int) -> str:
    document = as_document(config)
    lines = ["# Run it with `treecli fit -c FILE`, or with cv or tune. To change a setting, remove its `# `.", "#"]
    lines += [*_overview(schema, rows), ""]
    for section in "data", "model", "cv", "tune":
        declared = SECTIONS.get(section, type(config.model))
        lines.append(f"{section}:")
        if section == "model":
            lines += [f"  # One of {', '.join(FAMILIES)}. Each has parameters of its own."]
            lines += [f"  family: {config.model.family}", ""]
        for setting in sorted(settings_of(declared).values(), key=lambda each: each.name in settings_of(Reading)):
            lines += _setting(setting, document[section][setting.name])
    return "\n".join([*lines, *_comment(settings_of(Config)["seed"].description), f"seed: {config.seed}", ""])
