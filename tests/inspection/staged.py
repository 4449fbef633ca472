"""Models with features of every kind, put together by hand and fitted once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

import treecli
from tests.inspection.fitted import SMALL
from tests.support import encoded, mixed_table
from treecli.config.resolve import resolve_config
from treecli.data.schema import Column
from treecli.data.texts import Texts, text_cells, text_keys
from treecli.families.base import fit_family
from treecli.families.training import Training
from treecli.features.arithmetic import Arithmetic, Rotation
from treecli.features.calendar import CalendarPart
from treecli.features.crosses import Cross, combination_keys
from treecli.features.stage import FeatureStage, Transformer
from treecli.model.pipeline import after_stage


def cross(inputs, credits, values):
    known = tuple(np.unique(values[at][~np.isnan(values[at])]) for at in inputs)
    return Cross(inputs, credits, known, np.unique(combination_keys([values[at] for at in inputs], known)))


def rotation(inputs, weights):
    weights, limits = np.array(weights, dtype=float), np.full(len(inputs), 1e9)
    return Rotation(inputs, tuple(np.abs(weights) / np.abs(weights).sum()), weights, 0 * weights, -limits, limits)


def fit_after(stage, data, family="gbm", **parameters):
    config = resolve_config(None, {"target": "y", "model": family, **parameters})
    stage = stage.with_background(data)
    return after_stage(stage, fit_family(Training(stage.apply(data), 0, measures_itself=False), config.model).predictor)


def dated_table(rows=300, classes=0, seed=0):
    hours = np.random.default_rng(seed + 9).integers(0, 24 * 500, rows)
    frame = mixed_table(rows, 0, seed)
    frame["y"] += 2 * (hours % 24 > 11) + 2 * (hours // 24 % 7 > 4)
    frame.insert(4, "when", pd.Timestamp("2021-01-04") + pd.to_timedelta(hours, "h"))
    return frame.assign(y=pd.qcut(frame["y"], classes, labels=list("abc")[:classes]).astype(str)) if classes else frame


@cache
def staged(family, classes=0):
    """A model of size, count, colour, noise and when, and its table. `count` is read only through features, and the
    family adds the date's parts in a stage of its own."""
    frame = dated_table(300, classes)
    model = treecli.fit(frame, "y", model=family, **SMALL.get(family, {}))
    data, hour = model.read(frame), CalendarPart((4,), (1.0,), "hour", False)
    values = FeatureStage.adding([hour], 5).values(data.x, None)
    transformers = [
        hour,
        Arithmetic((0, 1), (0.7, 0.3), "-"),
        rotation((0, 1, 3, 5), (2, -0.3, 0.01, 0.1)),
        cross((1, 2), (0.5, 0.5), values),
        cross((1,), (1.0,), values),
    ]
    predictor = fit_after(FeatureStage.adding(transformers, 5, (1, 5)), data, family, **SMALL.get(family, {}))
    return replace(model, predictor=predictor), frame


@dataclass(frozen=True, eq=False)
class Letters(Transformer):
    """The length of a text, and its count of the letter a."""

    kind = "letters"
    width = 2

    def columns(self, inputs: Sequence[Column]):
        return [Column(f"length({inputs[0].name})"), Column(f"a({inputs[0].name})")]

    def transform(self, inputs, texts):
        keys, made = text_keys(inputs[0]), np.full((2, len(inputs[0])), np.nan)
        if keys.any():
            strings = texts.find(keys[keys > 0]).to_pylist()
            made[:, keys > 0] = [[len(text) for text in strings], [text.count("a") for text in strings]]
        return made

    def check(self, inputs):
        pass


@cache
def with_text(family="gbm"):
    """A predictor, its rows and their texts. The last column is text, whose length bears on the target most."""
    data, lengths = encoded(mixed_table(300), "y"), np.random.default_rng(3).integers(0, 12, 300)
    strings = pa.array([f"${'ab' * length}\n{row}" for row, length in enumerate(lengths + 20)])
    cells = np.where(lengths > 0, text_cells(strings), np.nan)
    data = replace(
        data,
        schema=replace(data.schema, columns=(*data.schema.columns, Column("remark", "text", has_words=True))),
        x=np.vstack([data.x, cells]),
        y=data.y + 2 * lengths,
        texts=Texts.of([(text_cells(strings), strings)]),
    )
    stage = FeatureStage.adding([Letters((4,), (1.0,)), Arithmetic((5, 0), (0.5, 0.5), "-")], 5, (4,))
    return fit_after(stage, data, family, **SMALL.get(family, {})), data, strings.to_pylist()
