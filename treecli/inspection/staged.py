"""Any predictor as a stage and a learner, and what becomes of its features when columns take other values."""

from collections.abc import Iterable
from typing import TypeGuard

import numpy as np

from treecli.data.texts import Texts
from treecli.features.stage import Credits, FeatureStage, Transformer
from treecli.model.abilities import Predictor, TreePredictor
from treecli.model.pipeline import Pipeline
from treecli.runtime.arrays import Floats


def as_pipeline(predictor: Predictor, columns: int, texts: Texts | None = None) -> Pipeline:
    """For rows with these texts. Without a stage of its own, its features are its columns."""
    if isinstance(predictor, Pipeline):
        return predictor.reading(texts)
    return Pipeline(predictor.link, FeatureStage.adding((), columns), predictor.reading(texts))


def sums_paths(learner: Predictor) -> TypeGuard[TreePredictor]:
    """Whether its trees add up and each split reads one feature, so that only the paths that change need a walk."""
    return isinstance(learner, TreePredictor) and not (learner.trees.by_median or len(learner.trees.surrogates))


def features_reading(stage: FeatureStage, columns: Iterable[int]) -> list[int]:
    """Those that depend on any of the columns, however little credit it has."""
    wanted = set(columns)
    return [feature for feature, value in enumerate(stage.outputs) if not wanted.isdisjoint(stage.credits[value])]


def term_credits(stage: FeatureStage, features: tuple[int, ...]) -> Credits:
    """Of a term in which these features have equal parts, in the columns' order."""
    credits = [stage.credits[stage.outputs[feature]] for feature in features]
    columns = sorted(set().union(*credits))
    return {column: sum(each.get(column, 0.0) for each in credits) / len(credits) for column in columns}


def terms_by_columns(stage: FeatureStage, terms: Iterable[tuple[int, ...]]) -> dict[tuple[int, ...], list[int]]:
    """The positions of a learner's terms, by the columns that they read; lone columns first."""
    found: dict[tuple[int, ...], list[int]] = {}
    for position, features in enumerate(terms):
        found.setdefault(tuple(term_credits(stage, features)), []).append(position)
    return dict(sorted(found.items(), key=lambda entry: entry[0][0] if len(entry[0]) == 1 else stage.column_count))


def broadcast_transform(transformer: Transformer, inputs: list[Floats], texts: Texts | None) -> Floats:
    """[feature, *shape], for inputs that broadcast to that shape."""
    spread = np.broadcast_arrays(*inputs)
    return transformer.transform([each.flatten() for each in spread], texts).reshape(-1, *spread[0].shape)


def altered_together(pipeline: Pipeline, values: list[Floats], replaced: dict[int, Floats]) -> dict[int, Floats]:
    """The features that change when some columns are `replaced`. Those broadcast against `values[value]`, so a
    feature of replaced columns alone is worked out once for all the rows."""
    stage, changed = pipeline.stage, dict(replaced)
    for first, transformer in stage.steps:
        if not changed.keys().isdisjoint(transformer.inputs):
            inputs = [changed.get(value, values[value]) for value in transformer.inputs]
            changed.update(enumerate(broadcast_transform(transformer, inputs, pipeline.texts), first))
    return {feature: changed[value] for feature, value in enumerate(stage.outputs) if value in changed}


def altered_in_turn(pipeline: Pipeline, values: list[Floats], replaced: dict[int, Floats]) -> list[dict[int, Floats]]:
    """[feature][column]: what the feature becomes when that column alone is `replaced` by its [repeat, row]."""
    stage = pipeline.stage
    changed = [{column: replaced[column]} if column in replaced else {} for column in range(stage.column_count)]
    for first, transformer in stage.steps:
        columns = [column for column in stage.credits[first] if column in replaced]
        if not columns:
            changed += [{}] * transformer.width
            continue
        inputs = np.empty((len(transformer.inputs), len(columns), *replaced[columns[0]].shape))
        for copies, value in zip(inputs, transformer.inputs, strict=True):
            copies[:] = values[value]
            for column, cells in changed[value].items():
                copies[columns.index(column)] = cells
        made = broadcast_transform(transformer, list(inputs), pipeline.texts)
        changed += [dict(zip(columns, feature, strict=True)) for feature in made]
    return [changed[value] for value in stage.outputs]
