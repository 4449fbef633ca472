"""Contributions for any predictor, by the way that suits its abilities; their table, and a sample for pictures."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from treecli.data.schema import Schema
from treecli.data.texts import Texts
from treecli.features.stage import Credits
from treecli.inspection.naming import free_names, term_name
from treecli.inspection.staged import as_pipeline, term_credits, terms_by_columns
from treecli.model.abilities import Additive, Predictor, TreePredictor
from treecli.model.model import beside_kept
from treecli.model.pipeline import learner_of
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.random import generator
from treecli.trees.ensemble import Ensemble

if TYPE_CHECKING:
    from treecli.inspection.shap.sharing import Sharing

SAMPLES = 32


@dataclass(frozen=True, eq=False)
class Contributions:
    """A row's score is its base plus its values. Two classes have one output, for the positive class."""

    method: str
    scale: str  # what the scores are, such as "log-odds of Churn = Yes"
    classes: tuple[str, ...]  # of the outputs, if there are several
    names: tuple[str, ...]  # [term]
    credits: tuple[Credits, ...]  # [term]: the columns that it reads, and their shares; an offset reads none
    base: Floats  # [row, output]
    values: Floats  # [row, term, output]

    @property
    def scores(self) -> Floats:
        """[row, output]"""
        return self.base + self.values.sum(axis=1)

    @property
    def columns(self) -> tuple[tuple[int, ...], ...]:
        """[term]"""
        return tuple(map(tuple, self.credits))

    def by_column(self, count: int) -> Floats:
        """[row, column, output] for `count` columns: each of a pair has half of the pair's term."""
        values = np.zeros((len(self.values), count, self.values.shape[2]))
        for term, credits in enumerate(self.credits):
            for column, share in credits.items():
                values[:, column] += self.values[:, term] * share
        return values


class Explainer:
    """Explains any number of rows by one predictor. `samples` matters only where trees do not add up.
    Kernels are imported only where they are needed."""

    def __init__(self, predictor: Predictor, schema: Schema, samples: int = SAMPLES) -> None:
        self.schema, self.samples, self.link = schema, samples, predictor.link
        self.stage, self.learner = as_pipeline(predictor, len(schema.columns)).stage, learner_of(predictor)

    @cached_property
    def _outputs(self) -> Ints:
        outputs = np.arange(task_of(self.schema).score_count(self.link))
        is_mirrored = self.link == "identity" and len(outputs) == 2  # one class's values are the other's negatives
        return outputs[1:] if is_mirrored else outputs

    @cached_property
    def _sharing(self) -> "Sharing":
        from treecli.inspection.shap.sharing import Sharing

        assert isinstance(self.learner, TreePredictor)
        return Sharing(self.stage, self.learner.trees, self.schema, self._outputs)

    @cached_property
    def _terms(self) -> list[tuple[list[int], Credits]]:
        """The learner's terms that make up each of the columns' terms, and its credits."""
        if not isinstance(self.learner, Additive):
            return [([column], {column: 1.0}) for column in range(self.stage.column_count)]
        terms = self.learner.term_columns()
        return [
            (merged, term_credits(self.stage, tuple(feature for at in merged for feature in terms[at])))
            for merged in terms_by_columns(self.stage, terms).values()
        ]

    def _of_trees(self, trees: Ensemble, features: Floats) -> tuple[str, Floats, Floats]:
        if trees.by_median:
            from treecli.inspection.shap.median_shap import median_shap

            return "sampled Shapley values", *median_shap(trees, features, self.samples)
        from treecli.inspection.shap.tree_shap import mean_scores, tree_shap

        return "TreeSHAP", mean_scores(trees)[self._outputs], tree_shap(trees, features, self._outputs)

    def _split_scores(self, x: Floats, texts: Texts | None) -> tuple[str, Floats, Floats]:
        """The method's name, the base and the values."""
        learner, is_staged = self.learner, self.stage.outputs != tuple(range(len(x)))
        values = self.stage.values(x, texts)
        features = self.stage.features(values) if is_staged else x
        if isinstance(learner, Additive):
            scores = learner.term_scores(features)
            if is_staged:
                scores = np.stack([sum(scores[:, at] for at in merged) for merged, _ in self._terms], axis=1)
            return "the model's own terms", learner.intercept, scores
        if not isinstance(learner, TreePredictor):
            raise TypeError("a learner is either additive or made of trees")
        method, base, scores = self._of_trees(learner.trees, features)
        return method, base, self._sharing.to_columns(scores, values, texts) if is_staged else scores

    def contributions(self, x: Floats, offset: Floats | None = None, texts: Texts | None = None) -> Contributions:
        """Of the rows `x[column, row]`."""
        (method, base, values), schema = self._split_scores(x, texts), self.schema
        if values.shape[2] == 2:  # of two classes, one contrast says all
            contrast = np.array([[-1.0 if self.link == "softmax" else 0.0], [1.0]])
            base, values = base @ contrast, values @ contrast
        credits = tuple(each for _, each in self._terms)
        found = Contributions(
            method=method,
            scale=task_of(schema).score_words(self.link),
            classes=schema.target.classes if values.shape[2] > 1 else (),
            names=tuple(term_name(term, schema) for term in credits),
            credits=credits,
            base=np.broadcast_to(base, values.shape[::2]),
            values=values,
        )
        if offset is None:
            return found
        offsets = np.broadcast_to(offset[:, None, None], (len(values), 1, values.shape[2]))
        names = (*found.names, schema.offset or "offset")
        return replace(found, names=names, credits=(*credits, {}), values=np.concatenate([values, offsets], axis=1))


MOST_SAMPLED = 3000


@dataclass(frozen=True, eq=False)
class Explanation:
    """Some rows, their contributions and their predictions."""

    schema: Schema
    parts: Contributions
    row: Ints  # positions in the source, from 0
    x: Floats  # [column, row]
    predicted: Floats  # [row, output], as `Predictor.predict` gives
    texts: Texts | None = None  # dropped when rows with other texts are joined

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
        predicted, texts = both(self.predicted, other.predicted), self.texts if self.texts is other.texts else None
        return Explanation(self.schema, parts, both(self.row, other.row), x, predicted, texts)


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
