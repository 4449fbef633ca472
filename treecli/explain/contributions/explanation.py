"""Explained rows: their table, and a bounded sample of them for pictures."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from treecli.data.schema import Schema
from treecli.explain.contributions.parts import Contributions
from treecli.explain.naming import free_names
from treecli.models.model import beside_kept
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.random import generator

MOST_SAMPLED = 3000


@dataclass(frozen=True, eq=False)
class Explanation:
    """Some rows, their contributions and their predictions."""

    schema: Schema
    parts: Contributions
    row: Ints  # positions in the source, from 0
    x: Floats  # [column, row]
    predicted: Floats  # [row, output], as `Predictor.predict` gives

    def __len__(self) -> int:
        return len(self.row)

    def table(self, kept: pd.DataFrame, after: dict[str, Any]) -> pd.DataFrame:
        """The kept columns, `base`, the terms, their sum `prediction`, and the columns `after`. With several
        outputs, a row has a line for each `class`."""
        parts, (rows, terms, outputs) = self.parts, self.parts.values.shape
        lines = np.arange(rows).repeat(outputs)
        first = {"class": pd.array(parts.classes * rows, dtype="str")} if parts.classes else {}
        first |= {"base": parts.base.ravel()}
        last = {"prediction": parts.scores.ravel()} | {name: values.take(lines) for name, values in after.items()}
        names = free_names(parts.names, [*kept.columns, *first, *last], " (contribution)")
        values = dict(zip(names, parts.values.transpose(1, 0, 2).reshape(terms, -1), strict=True))
        table = beside_kept(kept.take(lines).reset_index(drop=True), first | values | last).set_axis(kept.index[lines])
        table.attrs = {"scale": parts.scale, "method": parts.method}
        return table

    def joined(self, other: "Explanation", rows: Ints) -> "Explanation":
        """Some of the rows of the two, counted in one run."""

        def both(mine: Any, theirs: Any) -> Any:
            return np.concatenate([mine, theirs])[rows]

        parts = replace(
            self.parts, base=both(self.parts.base, other.parts.base), values=both(self.parts.values, other.parts.values)
        )
        x = both(self.x.T, other.x.T).T
        return Explanation(self.schema, parts, both(self.row, other.row), x, both(self.predicted, other.predicted))


class Sampler:
    """Keeps a random sample of the rows that stream past."""

    def __init__(self) -> None:
        self.sample: Explanation | None = None
        self.seen = 0
        self._random, self._lots = generator(0, "explained rows"), np.empty(0)

    def add(self, rows: Explanation) -> None:
        self.seen += len(rows)
        lots = np.append(self._lots, self._random.random(len(rows)))
        chosen = np.argsort(lots)[:MOST_SAMPLED]
        self.sample, self._lots = (rows if self.sample is None else self.sample).joined(rows, chosen), lots[chosen]
