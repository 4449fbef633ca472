"""A single tree, and its error by size.

The tree runs from left to right with a line for each leaf, so that more leaves make it taller, not smaller.
"""

import heapq
import sys
from collections import defaultdict

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from treecli.data.schema import Target
from treecli.model.outline import Branch, row_by_rule
from treecli.output.plots.canvas import COLOURS, GREY, label, new_figure, plain_numbers, styled
from treecli.output.text import readable_number

MOST_LEAVES = 48
MOST_LEVELS = 12
RULE_WIDTH = 24  # characters
FONT_SIZE = 8.5
CHARACTER, LEAF_HEIGHT, MARGIN = 0.072, 0.4, 0.2  # inches

Children = dict[int | None, list[Branch]]


def _visible(branches: list[Branch]) -> list[Branch]:
    """As much of the tree as stays legible, opening the nodes with the most rows first."""
    children = _children(branches)
    opened: set[int | None] = {None}
    waiting, leaves = [(0, branches[0].number, 0)], 1
    while waiting:
        _, number, depth = heapq.heappop(waiting)
        below = children[number]
        if below and depth < MOST_LEVELS and (leaves + len(below) - 1 <= MOST_LEAVES or depth == 0):
            opened.add(number)
            leaves += len(below) - 1
            for child in below:
                heapq.heappush(waiting, (-child.rows, child.number, child.depth))
    return [branch for branch in branches if branch.parent in opened]


def _children(branches: list[Branch]) -> Children:
    children: Children = defaultdict(list)
    for branch in branches:
        children[branch.parent].append(branch)
    return children


def _rule_lines(branch: Branch) -> list[str]:
    """One line above the branch and at most one below. Levels may be cut short; a threshold never is."""
    if branch.parent is None:
        return ["all rows"]
    name, condition = label(branch.feature, RULE_WIDTH), label(branch.condition, sys.maxsize)
    if len(name) + len(condition) < RULE_WIDTH - 6:
        return [f"{name} {condition}"]
    if condition.startswith("in {") and len(condition) > RULE_WIDTH + 2:
        condition = f"{condition[:RULE_WIDTH]}…{condition[condition.rindex('}') :]}"
    return [name, condition]


def _heights(branches: list[Branch], children: Children) -> dict[int, float]:
    """Leaves take a line each, and a node lies midway between its outer children."""
    ends = [branch for branch in branches if not children[branch.number]]
    heights = {branch.number: (line + 0.5) * LEAF_HEIGHT for line, branch in enumerate(ends)}
    for branch in reversed(branches):
        if below := children[branch.number]:
            heights[branch.number] = (heights[below[0].number] + heights[below[-1].number]) / 2
    return heights


def _leaf_text(branch: Branch, target: Target) -> str:
    if target.classes:
        value = f"{label(target.classes[branch.value.argmax()], 24)} {branch.value.max():.0%}"
    else:
        value = readable_number(target.untransform(branch.value)[0], 4)
    return f"{value}   n = {branch.rows:,}" + ("" if branch.is_leaf else "  …")


def _leaf_colour(branch: Branch, low: float, high: float) -> tuple[float, ...]:
    """Deeper for a higher mean, or for a surer class."""
    if len(branch.value) == 1:
        return colormaps["Blues"](0.05 + 0.5 * (branch.value[0] - low) / ((high - low) or 1))
    colour = np.array(to_rgb(COLOURS[branch.value.argmax() % len(COLOURS)]))
    return tuple(1 - (1 - colour) * 0.5 * branch.value.max() ** 2)


def _draw_branch(
    axes: Axes, branch: Branch, span: tuple[float, float], heights: dict[int, float], share: float
) -> None:
    (start, stop), height = span, heights[branch.number]
    corner = heights[branch.number if branch.parent is None else branch.parent]
    axes.plot([start, start, stop], [corner, height, height], color="#9A9A9A", linewidth=0.7 + 3 * share)
    for line, (shift, side) in zip(_rule_lines(branch), ((-0.03, "bottom"), (0.05, "top")), strict=False):
        axes.text(start + 0.07, height + shift, line, va=side, fontsize=FONT_SIZE)


@styled()
def tree_drawing(every: list[Branch], target: Target) -> Figure:
    branches = _visible(every)
    children = _children(branches)
    heights, ends = _heights(branches, children), [branch for branch in branches if not children[branch.number]]
    widths = np.zeros(max(branch.depth for branch in branches) + 1)
    for branch in branches:
        widths[branch.depth] = max(widths[branch.depth], max(map(len, _rule_lines(branch))) * CHARACTER + MARGIN)
    edges = np.append(0, np.cumsum(widths))
    width = max(edges[-1] + max(len(_leaf_text(end, target)) for end in ends) * CHARACTER + 2 * MARGIN, 6.5)
    height = len(ends) * LEAF_HEIGHT + 3.5 * MARGIN
    figure = Figure(figsize=(width + MARGIN, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-MARGIN, width), ylim=(height - 2.4 * MARGIN, -2.4 * MARGIN))
    axes.set_axis_off()
    for branch in branches:
        stop = edges[branch.depth + 1 if children[branch.number] else -1]
        _draw_branch(axes, branch, (edges[branch.depth], stop), heights, branch.weight / branches[0].weight)
    means = [end.value[0] for end in ends]
    for end in ends:
        box = {"boxstyle": "round,pad=0.35", "facecolor": _leaf_colour(end, min(means), max(means)), "edgecolor": GREY}
        axes.text(edges[-1], heights[end.number], _leaf_text(end, target), va="center", fontsize=FONT_SIZE, bbox=box)
    leaves = sum(branch.is_leaf for branch in every)
    size = f"{leaves:,} {'leaf' if leaves == 1 else 'leaves'}" + ("; … marks a branch not drawn" * (leaves > len(ends)))
    axes.text(0, -MARGIN, f"Tree for {label(target.name, 30)}: {size}", fontsize=11)
    return figure


@styled()
def cp_curve(table: pd.DataFrame, target: Target) -> Figure:
    """Each subtree's error, with the two that the pruning rules choose."""
    figure = new_figure()
    axes, leaves, error, spread = figure.subplots(), table["nsplit"].to_numpy() + 1, table["xerror"], table["xstd"]
    marker = "o" if len(table) <= 40 else ""
    axes.plot(leaves, table["rel_error"], color=GREY, marker=marker, markersize=3, label="training")
    if error.notna().all():
        axes.plot(leaves, error, color=COLOURS[0], marker=marker, markersize=3, label="cross-validated ± 1 SE")
        axes.fill_between(leaves, error - spread, error + spread, color=COLOURS[0], alpha=0.15, linewidth=0)
        axes.axhline((error + spread)[error.argmin()], color=COLOURS[1], linestyle=":", linewidth=1)
        for rule, colour, shape in (("min", COLOURS[2], "s"), ("1se", COLOURS[1], "o")):
            row = row_by_rule(error.to_numpy(), spread.to_numpy(), rule)
            text = f"rule={rule}: {leaves[row]:,} {'leaves' if row else 'leaf'}"
            axes.plot(leaves[row], error[row], shape, color=colour, markersize=9, fillstyle="none", mew=1.5, label=text)
    axes.set(
        title=f"Error by size of the tree for {label(target.name)}",
        xlabel="Leaves",
        ylabel="Error, as a share of the root's",
    )
    if leaves[-1] > 100:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(plain_numbers())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()
    return figure
