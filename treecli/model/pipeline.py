"""A predictor of a table's columns that makes features of them first."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from treecli.data.dataset import Dataset
from treecli.data.expressions import derivations_of
from treecli.data.schema import Schema
from treecli.data.texts import Texts
from treecli.features import arithmetic, calendar, crosses, target_encoding, trend  # noqa: F401  (they declare their records)
from treecli.features.stage import FeatureStage
from treecli.features.text import transformer  # noqa: F401  (so does this)
from treecli.model.abilities import Predictor
from treecli.runtime.arrays import Floats
from treecli.runtime.records import NOT_STORED, require, stored

FEATURES_AT_A_TIME = 1 << 23  # cells


@stored("pipeline", "link stage learner")
@dataclass(frozen=True, eq=False)
class Pipeline(Predictor):
    """It has no ability of its own: its learner may, over the features."""

    stage: FeatureStage
    learner: Predictor  # never a pipeline
    texts: Texts | None = field(default=None, metadata=NOT_STORED)  # of the rows in hand

    def reading(self, texts: Texts | None) -> "Pipeline":
        return replace(self, texts=texts)

    def features(self, x: Floats) -> Floats:
        return self.stage.transform(x, self.texts)

    def _in_blocks(self, function: Callable[[Floats, slice], Floats], x: Floats) -> Floats:
        """There may be many times more features than columns."""
        size = max(FEATURES_AT_A_TIME // len(self.stage.makers), 1)
        blocks = [slice(start, start + size) for start in range(0, max(x.shape[1], 1), size)]
        return np.concatenate([function(self.features(x[:, rows]), rows) for rows in blocks])

    def scores(self, x: Floats) -> Floats:
        return self._in_blocks(lambda features, _: self.learner.scores(features), x)

    def predict(self, x: Floats, offset: Floats | None = None) -> Floats:
        def predict(features: Floats, rows: slice) -> Floats:
            return self.learner.predict(features, None if offset is None else offset[rows])

        return self._in_blocks(predict, x)

    @property
    def predicts_from_scores(self) -> bool:
        return self.learner.predicts_from_scores

    def importances(self) -> dict[str, Floats]:
        return {name: self.stage.to_columns(values) for name, values in self.learner.importances().items()}

    def summary(self, schema: Schema) -> dict[str, str | int | float]:
        made = sum(value >= self.stage.column_count for value in self.stage.outputs)
        return {"features made": made} | self.learner.summary(self.stage.schema(schema))

    def tables(self, schema: Schema) -> dict[str, pd.DataFrame]:
        return self.learner.tables(self.stage.schema(schema))

    def check(self, schema: Schema) -> None:
        require(self.link == self.learner.link and not isinstance(self.learner, Pipeline), "the pipeline's parts")
        self.stage.check(schema)
        self.learner.check(self.stage.schema(schema))


def after_stage(stage: FeatureStage, predictor: Predictor) -> Pipeline:
    """A predictor of the stage's features, as one of its columns."""
    if isinstance(predictor, Pipeline):
        return replace(predictor, stage=stage.then(predictor.stage))
    return Pipeline(predictor.link, stage, predictor)


def learner_of(predictor: Predictor) -> Predictor:
    """What to ask for an ability. It reads features, which are the columns themselves unless there is a stage."""
    return predictor.learner if isinstance(predictor, Pipeline) else predictor


def with_learner(predictor: Predictor, learner: Predictor) -> Predictor:
    return replace(predictor, learner=learner) if isinstance(predictor, Pipeline) else learner


def feature_schema(predictor: Predictor, schema: Schema) -> Schema:
    """The schema that its learner knows."""
    return predictor.stage.schema(schema) if isinstance(predictor, Pipeline) else schema


def feature_rows(predictor: Predictor, data: Dataset) -> Dataset:
    """The rows as its learner reads them."""
    return predictor.stage.apply(data) if isinstance(predictor, Pipeline) else data


def stage_of(predictor: Predictor, schema: Schema) -> FeatureStage:
    """Its stage, or else one whose features are the columns."""
    return predictor.stage if isinstance(predictor, Pipeline) else FeatureStage.adding((), len(schema.columns))


def feature_table(predictor: Predictor, schema: Schema) -> pd.DataFrame:
    """`feature, kind, columns, importance`: what was made or derived, the most important first. The importance is the
    feature's share of the family's first measure, over columns and features alike."""
    stage = stage_of(predictor, schema)
    names, derived = stage.schema(schema).names, {each.name: each.reads for each in derivations_of(schema)}
    measure = next(iter(learner_of(predictor).importances().values()), np.full(len(names), np.nan))
    rows = []
    for value, name, share in zip(stage.outputs, names, measure / (measure.sum() or 1), strict=True):
        if maker := stage.makers[value]:
            behind = ", ".join(schema.columns[column].name for column in stage.credits[value])
            rows.append((name, maker.kind, behind, share))
        elif name in derived:
            rows.append((name, "derived", ", ".join(derived[name]), share))
    table = pd.DataFrame(rows, columns=["feature", "kind", "columns", "importance"])
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)
