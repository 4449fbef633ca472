"""Bring the manual up to date: `python -m docs.build [PAGE ...]`. It needs bash and the `test` extra.

Each page runs from top to bottom in a scratch folder of its own, which holds `datasets/` and `configs/`.

    ```console    `$ command` lines run in bash, as on a terminal; the output under each is rewritten
    ```pycon      the same for `>>> statement` lines, which share their names with the page's other Python
    ```python     runs, and its output is not shown
    ```sh         lines that start with one of PROGRAMS run, and their output is not shown

An output that ends in a line `...` stays cut to its present length. A command that should fail ends in `# fails`.
A picture names its source in its title, as in `![A tree](images/tree.png "runs/cart/tree.png")`, and is copied
at that point in the page. `report.html#2` is the second picture inside that file.

tests/docs/test_examples.py runs the same, and compares by `docs.compare`. Under a line `<!-- numbers vary -->`
a block's numbers are not compared: it is for what may take another path elsewhere, such as a Markov chain or
Optuna's trials after the ninth. A picture named `…ranking.png` is compared without its panel of timings.
"""

import base64
import io
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
import tty
from contextlib import chdir, redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from PIL import Image

from docs import reference
from docs.compare import without_clock

ROOT = Path(__file__).resolve().parents[1]
IMAGES = ROOT / "docs" / "images"
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# These need other machines, the peers or a changed copy of the source.
NOT_RUN = ("architecture.md", "benchmarks.md", "clusters.md", "extending.md")
PROGRAMS = {"treecli", "cat", "head", "tail", "awk", "cut", "sed", "grep", "sort", "echo", "printf", "mkdir"}
READER_LEFT = 141  # of `cat` before `head`. A later command's failure takes precedence under pipefail.
USER_MISTAKE = 2
CUT = "..."
WIDTH = 110  # at which notes wrap

EXAMPLE = re.compile(
    r"(?P<varies>^<!-- numbers vary -->\n)?^```(?P<language>console|pycon|python|sh)\n(?P<body>.*?)^```"
    r'|!\[[^\]]*\]\((?P<image>[^ )]+) "(?P<source>[^"]+)"\)',
    re.MULTILINE | re.DOTALL,
)
# What is typed, with its continuation lines; then what it prints.
PROMPTS = {
    "console": re.compile(r"^(\$ (?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", re.MULTILINE),
    "pycon": re.compile(r"^(>>> .*\n(?:\.\.\. .*\n)*)((?:(?!>>> ).*\n)*)", re.MULTILINE),
}


class Output(NamedTuple):
    typed: str
    shown: str  # on the page
    printed: str  # just now
    numbers_vary: bool


def commands_in(block):
    lines = [line.strip() for line in block.replace("\\\n", " ").splitlines()]
    return [line for line in lines if line.partition(" ")[0] in PROGRAMS]


def run_in_shell(command, folder):
    """The exit status, and the notes followed by the results.

    Only standard output is a terminal, so results come as tables and there are no progress bars.
    """
    prelude = f'treecli() {{ {shlex.quote(sys.executable)} -m treecli "$@"; }}'
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": search_path, "PYTHONUTF8": "1", "TERM": "xterm"}
    screen, terminal = pty.openpty()
    tty.setraw(terminal)
    with tempfile.TemporaryFile() as notes, os.fdopen(screen, "rb", buffering=0) as reader:
        process = subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", f"{prelude}\n{command}"],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=terminal,
            stderr=notes,
        )
        os.close(terminal)
        results = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := reader.read(1 << 16):
                results += chunk
        status = process.wait()
        notes.seek(0)
        said = notes.read().decode().replace(f"{folder.resolve()}/", "").splitlines()
    said = [textwrap.fill(line, WIDTH, break_on_hyphens=False) for line in said if not line.startswith("Compiling")]
    return status, "\n".join([*said, re.sub(r"\x1b\[[0-9;]*m", "", results.decode())])


def cut_like(shown, printed):
    lines, kept = [line.rstrip() for line in printed.rstrip().splitlines()], shown.splitlines()
    if kept[-1:] == [CUT] and len(lines) > len(kept):
        lines = [*lines[: len(kept) - 1], CUT]
    return "".join(line + "\n" for line in lines)


def read_picture(folder, source):
    name, _, number = source.partition("#")
    content = (folder / name).read_bytes()
    if number:
        content = base64.b64decode(re.findall(rb'data:image/png;base64,([^"]+)', content)[int(number) - 1])
    return Image.open(io.BytesIO(content)).convert("RGB")


@dataclass
class PageRun:
    page: Path
    folder: Path
    text: str = ""  # the page with its new outputs
    outputs: list[Output] = field(default_factory=list)
    pictures: dict[Path, Image.Image] = field(default_factory=dict)
    names: dict = field(default_factory=dict)  # of its Python

    def shell(self, command):
        status, printed = run_in_shell(command, self.folder)
        expected = (USER_MISTAKE,) if command.rstrip().endswith("# fails") else (0, READER_LEFT)
        if status not in expected or "Traceback" in printed:
            raise RuntimeError(f"{self.page.name}: status {status} from {command}\n{printed}")
        return printed

    def python(self, source, mode):
        wide = pd.option_context("display.width", WIDTH, "display.max_columns", 20)
        with chdir(self.folder), wide, redirect_stdout(io.StringIO()) as printed:
            exec(compile(source, self.page.name, mode), self.names)
        return printed.getvalue()

    def transcript(self, language, body, numbers_vary):
        def rerun(match):
            typed, shown = match.groups()
            if language == "console":
                printed = self.shell(typed.removeprefix("$ "))
            else:
                printed = self.python(re.sub(r"(?m)^(>>>|\.\.\.) ", "", typed), "single")
            printed = cut_like(shown, printed)
            self.outputs.append(Output(typed, shown, printed, numbers_vary))
            only_times_differ = "TIME" in without_clock(shown) and without_clock(shown) == without_clock(printed)
            return typed + (shown if only_times_differ else printed)

        return PROMPTS[language].sub(rerun, body)

    def example(self, match):
        language, body = match["language"], match["body"]
        if language in PROMPTS:
            opening = match[0][: match.start("body") - match.start()]
            return opening + self.transcript(language, body, bool(match["varies"])) + "```"
        if language == "python":
            self.python(body, "exec")
        elif language == "sh":
            for command in commands_in(body):
                self.shell(command)
        else:
            self.pictures[(self.page.parent / match["image"]).resolve()] = read_picture(self.folder, match["source"])
        return match[0]


def run_page(page, folder):
    for name in ("datasets", "configs"):
        shutil.copytree(ROOT / name, folder / name)
    run = PageRun(page, folder)
    run.text = EXAMPLE.sub(run.example, page.read_text("utf-8"))
    return run


def pages_with_examples():
    return [page for page in MANUAL if page.name not in NOT_RUN and EXAMPLE.search(page.read_text("utf-8"))]


def pictures_shown(page):
    paths = re.findall(r"!\[[^\]]*\]\((?!http)([^ )]+)", page.read_text("utf-8"))
    return [(page.parent / path).resolve() for path in paths]


def build(pages):
    for name, make in reference.PAGES.items():
        (ROOT / "docs" / name).write_text(make(), "utf-8")
    for page in pages:
        print(page.relative_to(ROOT), flush=True)
        with tempfile.TemporaryDirectory() as folder:
            run = run_page(page, Path(folder))
        page.write_text(run.text, "utf-8")
        for path, picture in run.pictures.items():  # a palette makes them a third of the size
            picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(path, optimize=True)
    for unused in set(IMAGES.glob("*.png")).difference(*map(pictures_shown, MANUAL)):
        unused.unlink()


if __name__ == "__main__":
    build([Path(name).resolve() for name in sys.argv[1:]] or pages_with_examples())
