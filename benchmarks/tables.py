"""Synthetic tables of many shapes, written once to a scratch folder."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(tempfile.gettempdir(), "treecli-benchmarks")
TEST_ROWS = 20_000


class Shape(NamedTuple):
    rows: int
    columns: int = 20
    classes: int = 0
    kind: str = "uniform"  # or skewed, categories, missing, zeros

    def __str__(self) -> str:
        extras = [f"{self.classes} classes"] * bool(self.classes) + [self.kind] * (self.kind != "uniform")
        return ", ".join([f"{self.rows:,} × {self.columns:,}", *extras])

    def path(self, part: str) -> Path:
        return FOLDER / f"{'-'.join(map(str, self))}-{part}.csv"


def make_frame(shape: Shape, rows: int, seed: int = 0):
    """Friedman's function of five columns, steps, sines and products of the next twelve, and N(0, 1) noise."""
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(seed)
    x = random.random((shape.columns, rows))
    if shape.kind == "skewed":  # correlated too, and every third column discrete
        x = 0.7 * x + 0.3 * random.random(rows)
        x[::3] = np.floor(x[::3] * 12) / 12
    if shape.kind == "zeros":
        x *= random.random(x.shape) < 0.1
    levels = {column: (4, 12, 40)[column % 3] for column in range(shape.columns) if column % 5}
    if shape.kind == "categories":
        for column, count in levels.items():
            x[column] = np.floor(x[column] * count) / count
    u = [x[column % shape.columns] for column in range(17)]
    y = 10 * np.sin(np.pi * u[0] * u[1]) + 20 * (u[2] - 0.5) ** 2 + 10 * u[3] + 5 * u[4] + random.normal(size=rows)
    for first in (5, 9, 13):
        y += 2 * (u[first] > 0.5) + np.sin(2 * np.pi * u[first + 1]) + 3 * u[first + 2] * u[first + 3]

    if shape.kind == "missing":
        x[random.random(x.shape) < 0.7] = np.nan
    frame = pd.DataFrame((np.exp(8 * x) if shape.kind == "skewed" else x).T.round(6)).add_prefix("x")
    if shape.kind == "categories":
        for column, count in levels.items():
            names = np.array([f"level{number}" for number in random.permutation(count)])
            frame[f"x{column}"] = names[np.rint(x[column] * count).astype(int)]
    labels = [f"c{number:02}" for number in range(shape.classes)]
    return frame.assign(y=pd.qcut(y, shape.classes, labels=labels).astype(str) if labels else y.round(6))


def _write(shape: Shape) -> None:
    import pyarrow as pa
    from pyarrow import csv

    table = pa.Table.from_pandas(make_frame(shape, shape.rows + (TEST_ROWS if shape.columns < 500 else 2000)))
    options = csv.WriteOptions(quoting_style="none")
    csv.write_csv(table.slice(0, shape.rows), shape.path("train"), options)
    csv.write_csv(table.slice(shape.rows), shape.path("test"), options)


def ensure_written(shape: Shape) -> None:
    """In another process: a child's peak memory starts from its parent's, so the parent has to stay small."""
    if not shape.path("test").exists():
        FOLDER.mkdir(exist_ok=True)
        with ProcessPoolExecutor(1) as pool:
            pool.submit(_write, shape).result()
