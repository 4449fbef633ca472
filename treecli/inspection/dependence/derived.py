"""Derived columns that follow their sources, so that overwriting a column is like overwriting it in the file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.expressions import behind, derivations_of, following
from treecli.data.schema import Column, Schema
from treecli.data.texts import Texts
from treecli.features.expression import deriving_stage
from treecli.features.stage import FeatureStage
from treecli.model.abilities import Predictor
from treecli.model.pipeline import after_stage
from treecli.runtime.arrays import Floats


@dataclass(frozen=True, eq=False)
class WithOwnOffset(Predictor):
    """Its offset comes from each row's columns, and is a part of its scores."""

    predictor: Predictor
    offset_stage: FeatureStage  # with the offset as its one feature

    def _offset(self, x: Floats) -> Floats:
        return self.offset_stage.transform(x, None)[0]

    def scores(self, x: Floats) -> Floats:
        return self.predictor.scores(x) + self._offset(x)[:, None]

    def predict(self, x: Floats, offset: Floats | None = None) -> Floats:
        return self.predictor.predict(x, self._offset(x) + (0 if offset is None else offset))

    def reading(self, texts: Texts | None) -> "WithOwnOffset":
        return replace(self, predictor=self.predictor.reading(texts))

    @property
    def predicts_from_scores(self) -> bool:
        return self.predictor.predicts_from_scores

    def check(self, schema: Schema) -> None:
        self.offset_stage.check(schema)
        self.predictor.check(schema)


def following_sources(predictor: Predictor, rows: Dataset, overwritten: Sequence[int]) -> tuple[Predictor, Dataset]:
    """A predictor and rows in which the derived columns are computed anew from the `overwritten` ones.

    Columns keep their positions, and any sources that are not features come after them. The predictor is a pipeline,
    unless the offset follows too: then it is `WithOwnOffset`, and the rows have none. If nothing follows, these are
    the very predictor and rows that were given.
    """
    schema, derivations = rows.schema, derivations_of(rows.schema)
    stale = following((schema.columns[at].name for at in overwritten), derivations) & {*schema.names, schema.offset}
    if not stale:
        return predictor, rows
    assert schema.sources and rows.sources is not None
    given = set(schema.names) - stale
    needed = behind(stale, derivations, given) - given
    carried = [at for at, source in enumerate(schema.sources) if source.name in needed]
    columns = (*schema.columns, *(schema.sources[at] for at in carried))
    derivations = [each for each in derivations if each.name in needed]
    predictor = after_stage(deriving_stage(columns, derivations, schema.columns), predictor)
    rows = replace(rows, schema=replace(schema, columns=columns), x=np.vstack([rows.x, rows.sources[carried]]))
    if schema.offset not in stale:
        return predictor, rows
    offset_stage = deriving_stage(columns, derivations, [Column(schema.offset)])
    return WithOwnOffset(predictor.link, predictor, offset_stage), replace(rows, offset=None)
