"""Partial dependence drawn in characters, for the terminal."""

import shutil
from collections.abc import Sequence

import numpy as np

from treecli.inspection.dependence.effect import Effect
from treecli.inspection.dependence.grid import Grid
from treecli.output.text import readable_number, shortened
from treecli.runtime.arrays import Floats, Ints

HEIGHT = 18
WIDEST = 100
MOST_LINES = 30
MARKERS = "•x+o*#@%&"
SHADES = "·░▒▓█"
TICKS = 5


def _spell(grid: Grid, value: float, most: int = 24) -> str:
    text = readable_number(value) if grid.column.kind == "number" else grid.column.spell(value)
    return shortened(text, most) or "(blank)"


def _series(effect: Effect, outputs: Sequence[int]) -> dict[str, Floats]:
    """Each model's and class's means, by a name for it."""
    classes, named = effect.target.classes, len(effect.by_model) > 1
    return {
        shortened(" ".join([name] * named + [f"p_{each}" for each in classes[output : output + 1]]), 40): found.mean[
            :, output
        ]
        for name, found in effect.by_model.items()
        for output in outputs
    }


def _shown(grid: Grid, counts: Ints) -> Ints:
    """The points that get a line each: the commonest levels, or evenly spaced numbers."""
    if grid.column.levels:
        return np.sort(np.argsort(-counts, kind="stable")[:MOST_LINES])
    return np.argsort(grid.values)[:: -(-len(counts) // MOST_LINES)]


def _lines(grid: Grid, series: dict[str, Floats], width: int) -> list[str]:
    import plotext

    order = np.argsort(grid.values)[: np.isfinite(grid.values).sum()]
    figure, places, keys = plotext.figure, grid.values[order], []
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.plot_size(width, HEIGHT)
    for number, (name, heights) in enumerate(series.items()):
        marker = "hd" if len(series) == 1 else MARKERS[number % len(MARKERS)]
        figure.draw(figure.signal(places.tolist(), heights[order].tolist(), marker=marker).lines())
        keys += [f"{marker} {name}"] * (len(series) > 1)
    ticks = np.linspace(places[0], places[-1], TICKS)
    ticks = np.unique(ticks.round()) if grid.column.whole else ticks
    figure.ruler("x").ticks(ticks.tolist(), [_spell(grid, tick) for tick in ticks])
    every = np.array(list(series.values()))[:, order]
    levels = np.unique(np.linspace(every.min(), every.max(), TICKS))
    figure.ruler("y").ticks(levels.tolist(), [readable_number(level, 4) for level in levels])
    return [line.rstrip() for line in figure.build().string(colorless=True).splitlines()] + ["   ".join(keys)] * bool(
        keys
    )


def _dots(grid: Grid, heights: Floats, shown: Ints, width: int) -> list[str]:
    names = [_spell(grid, value) for value in grid.values[shown]]
    margin, heights = max(map(len, names)), heights[shown]
    room = max(width - margin - 16, 10)
    places = np.round((heights - heights.min()) / (np.ptp(heights) or 1) * room).astype(int)
    return [
        f"{names[at]:>{margin}} │{'·' * places[at]}● {readable_number(heights[at], 4)}"
        for at in (range(len(shown)) if grid.part else np.argsort(-heights, kind="stable"))
    ]


def _shaded(effect: Effect, heights: Floats, width: int) -> list[str]:
    (first, second), counts = effect.grids, effect.counts
    across, down = _shown(first, counts.sum(axis=1)), _shown(second, counts.sum(axis=0))[::-1]
    cells, has_rows = heights.reshape(counts.shape)[np.ix_(across, down)].T, counts[np.ix_(across, down)].T > 0
    seen = cells[has_rows] if has_rows.any() else cells
    steps = np.clip((cells - seen.min()) / (np.ptp(seen) or 1) * len(SHADES), 0, len(SHADES) - 1).astype(int)
    names = [_spell(second, value) for value in second.values[down]]
    margin = max(map(len, names))
    repeat = int(np.clip((width - margin - 2) // len(across), 1, 6))
    shades = np.where(has_rows, np.array(list(SHADES))[steps], " ").repeat(repeat, axis=1)
    ends = [_spell(first, value) for value in first.values[across if first.column.levels else across[[0, -1]]]]
    return [
        *(f"{name:>{margin}} │{''.join(line)}" for name, line in zip(names, shades, strict=True)),
        f"Across: {shortened(first.column.name, 40)}, {(', ' if first.column.levels else ' to ').join(ends)}",
        f"{readable_number(seen.min(), 4)} {SHADES} {readable_number(seen.max(), 4)}; empty cells hold no rows",
    ]


def terminal_chart(effect: Effect, outputs: Sequence[int] | None = None) -> str:
    """Lines for a number, a dot for each level, or shaded cells for two columns."""
    width, grid = min(shutil.get_terminal_size().columns, WIDEST), effect.grids[0]
    series = _series(effect, outputs or effect.outputs)
    lines = [shortened(f"{effect.scale[0].upper()}{effect.scale[1:]}, by {' and '.join(effect.names)}", 2 * WIDEST)]
    if len(effect.grids) == 1 and not grid.column.levels and np.isfinite(grid.values).sum() > 1:
        return "\n".join(
            [*lines, *[name for name in series if name and len(series) == 1], *_lines(grid, series, width)]
        )
    for name, heights in series.items():
        lines += [name] * bool(name)
        is_pair = len(effect.grids) == 2
        lines += (
            _shaded(effect, heights, width) if is_pair else _dots(grid, heights, _shown(grid, effect.counts), width)
        )
    return "\n".join(lines)
