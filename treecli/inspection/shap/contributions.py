"""Contributions for any predictor, by the way that suits its abilities; their table, and a sample for pictures."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from treecli.data.schema import Schema
from treecli.inspection.naming import free_names
from treecli.model.abilities import Additive, Predictor, TreePredictor
from treecli.model.model import beside_kept
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.random import generator

SAMPLES = 32


@dataclass(frozen=True, eq=False)
class Contributions:
    """A row's score is its base plus its values. Two classes have one output, for the positive class."""

    method: str
    scale: str  # what the scores are, such as "log-odds of Churn = Yes"
    classes: tuple[str, ...]  # of the outputs, if there are several
    names: tuple[str, ...]  # [term]
    columns: tuple[tuple[int, ...], ...]  # [term]: the features that it reads; an offset reads none
    base: Floats  # [row, output]
    values: Floats  # [row, term, output]

    @property
    def scores(self) -> Floats:
        """[row, output]"""
        return self.base + self.values.sum(axis=1)

    def by_column(self, count: int) -> Floats:
        """[row, column, output] for `count` features: each of a pair has half of the pair's term."""
        values = np.zeros((len(self.values), count, self.values.shape[2]))
        for term, columns in enumerate(self.columns):
            for column in columns:
                values[:, column] += self.values[:, term] / len(columns)
        return values


def _split_scores(predictor: Predictor, schema: Schema, x: Floats, samples: int) -> tuple[str, Floats, Floats]:
    """The method's name, the base and the values. Kernels are imported only where they are needed."""
    if isinstance(predictor, Additive):
        return "the model's own terms", predictor.intercept, predictor.term_scores(x)
    if not isinstance(predictor, TreePredictor):
        raise TypeError("a predictor is either additive or made of trees")
    if predictor.trees.by_median:
        from treecli.inspection.shap.median_shap import median_shap

        return "sampled Shapley values", *median_shap(predictor.trees, x, samples)
    from treecli.inspection.shap.tree_shap import mean_scores, tree_shap

    outputs = np.arange(task_of(schema).score_count(predictor.link))
    if predictor.link == "identity" and len(outputs) == 2:
        outputs = outputs[1:]  # the other class's are their negatives
    return "TreeSHAP", mean_scores(predictor.trees)[outputs], tree_shap(predictor.trees, x, outputs)


def contributions(
    predictor: Predictor, schema: Schema, x: Floats, offset: Floats | None = None, samples: int = SAMPLES
) -> Contributions:
    """Explain the rows `x[column, row]`. `samples` matters only where trees do not add up."""
    method, base, values = _split_scores(predictor, schema, x, samples)
    if values.shape[2] == 2:  # of two classes, one contrast says all
        contrast = np.array([[-1.0 if predictor.link == "softmax" else 0.0], [1.0]])
        base, values = base @ contrast, values @ contrast
    columns = predictor.term_columns() if isinstance(predictor, Additive) else [(at,) for at in range(len(x))]
    found = Contributions(
        method=method,
        scale=task_of(schema).score_words(predictor.link),
        classes=schema.target.classes if values.shape[2] > 1 else (),
        names=tuple(" & ".join(schema.columns[column].name for column in term) for term in columns),
        columns=tuple(columns),
        base=np.broadcast_to(base, values.shape[::2]),
        values=values,
    )
    if offset is None:
        return found
    offsets = np.broadcast_to(offset[:, None, None], (len(values), 1, values.shape[2]))
    names = (*found.names, schema.offset or "offset")
    return replace(found, names=names, columns=(*columns, ()), values=np.concatenate([values, offsets], axis=1))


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
