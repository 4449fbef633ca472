"""A single tree as indented text."""

import numpy as np

from treecli.data.schema import Target
from treecli.model.outline import Branch
from treecli.output.text import printable

DIGITS = 7
WIDEST_RULE_COLUMN = 64  # a longer rule is printed whole, and pushes only its own line's numbers aside
MOST_SHARES = 8


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def _number(value: float) -> str:
    return f"{value:.0f}" if 10**DIGITS <= abs(value) < 1e15 else f"{value:.{DIGITS}g}"


def _value_headings(target: Target) -> list[str]:
    if not target.classes:
        return [f"{target.transform}({target.name})", target.name] if target.transform else [target.name]
    return (
        [target.name, *(f"p_{name}" for name in target.classes)]
        if len(target.classes) <= MOST_SHARES
        else [target.name, "p"]
    )


def _value_cells(value: np.ndarray, target: Target) -> list[str]:
    if not target.classes:
        return [_number(value[0]), *([_number(target.untransform(value)[0])] if target.transform else [])]
    shares = value if len(value) <= MOST_SHARES else [value.max()]
    return [target.classes[value.argmax()], *(f"{share:.4f}" for share in shares)]


def tree_text(branches: list[Branch], target: Target) -> str:
    """A line for each node: its number, the rule that leads to it, its rows, deviance and value."""
    rows = [["node) rule", "n", "deviance", *_value_headings(target), ""]]
    for branch in branches:
        rule, numbers = (
            f"{'  ' * branch.depth}{branch.number}) {branch.rule}",
            (str(branch.rows), _number(branch.deviance)),
        )
        rows.append([rule, *numbers, *_value_cells(branch.value, target), "*" * branch.is_leaf])
    rows = [[_one_line(cell) for cell in row] for row in rows]
    rule_width, *widths = (max(map(len, cells)) for cells in zip(*rows, strict=True))
    lines = [
        "  ".join([rule.ljust(min(rule_width, WIDEST_RULE_COLUMN)), *map(str.rjust, cells, widths)]).rstrip()
        for rule, *cells in rows
    ]
    return "\n".join([*lines, "", f"* marks a leaf; there are {sum(branch.is_leaf for branch in branches):,}."])
