"""Choosing the features that every family gets, from the training rows alone."""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

from treecli.config.parameters import Parameters
from treecli.data.dataset import Dataset
from treecli.data.names import NameIndex
from treecli.families.trends import choose_trend
from treecli.features.arithmetic import Arithmetic, equal_credits
from treecli.features.calendar import calendar_parts
from treecli.features.stage import FeatureStage, Transformer
from treecli.features.text.fit import FittedText, Reach, fit_text
from treecli.features.trend import fit_trend
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option

MOST_DATES_PAIRED = 4
SINGLE_TREES = ("cart", "chaid")


class ChosenFeatures(NamedTuple):
    stage: FeatureStage
    # [feature, training row], for the last features of the transformers that have learned from the targets
    out_of_fold: dict[Transformer, Floats]

    def for_learning(self, features: Dataset) -> Dataset:
        """The stage's features of the training rows, changed so that none has seen its own row's target."""
        if not self.out_of_fold:
            return features
        x = features.x.copy()
        for transformer, values in self.out_of_fold.items():
            own = [at for at, value in enumerate(self.stage.outputs) if self.stage.makers[value] is transformer]
            x[own[-len(values) :]] = values
        return replace(features, x=x)


def _is_named(parameters: Parameters, name: str) -> bool:
    """Whether a constraint or a pair names the column. It then stays whole, so that they hold for it."""
    index = NameIndex([name])
    return parameters.without_columns(lambda other: bool(index.matches(other))) != parameters.without_columns(
        lambda _: False
    )


def _reach(parameters: Parameters) -> Reach:
    """A single tree is there to be read. And rows out of bag are scored again later, when their out-of-fold scores
    are gone."""
    if parameters.family in SINGLE_TREES:
        return "words"
    return "components" if parameters.has_out_of_bag else "scores"


def _text_features(data: Dataset, position: int, parameters: Parameters, seed: int) -> FittedText | None:
    column, reach = data.schema.columns[position], _reach(parameters)
    if not _is_named(parameters, column.name):
        return data.derived(("text", position, reach, seed), lambda: fit_text(data, position, reach, seed))
    if column.kind == "text":
        raise UserError(
            f"{column.name!r} is free text, so neither monotone nor interactions can name it. "
            f"Take it out of them, or give it to {option('categorical')}."
        )
    return None


def _of_dates(data: Dataset, free: list[int], for_lines: bool) -> list[Transformer]:
    """The calendar parts of these columns' dates, and the days between them."""
    dates = [position for position in free if data.schema.columns[position].kind == "date"]
    made: list[Transformer] = []
    for position in dates:
        parts = calendar_parts(position, data.x[position], for_lines)
        is_timeline = data.schema.columns[position].name == data.schema.timeline
        made += [each for each in parts if not (is_timeline and each.part == "year")]  # that is a trend
    for earlier, later in combinations(dates[:MOST_DATES_PAIRED], 2):
        made.append(Arithmetic((later, earlier), equal_credits(2), "-"))
    return made


def choose_features(data: Dataset, parameters: Parameters, seed: int) -> ChosenFeatures | None:
    """None if the columns serve as they are."""
    columns, timeline = data.schema.columns, data.schema.timeline
    timed = [at for at, column in enumerate(columns) if column.kind == "date" or column.name == timeline]
    free = [position for position in timed if not _is_named(parameters, columns[position].name)]
    transformers = _of_dates(data, free, parameters.fits_lines)
    hidden = [position for position, column in enumerate(columns) if column.kind == "text"]
    for position in free:
        if columns[position].name == timeline and not columns[position].levels:
            key = ("trend", tuple(free), parameters.fits_lines and repr(parameters), parameters.chosen_loss(), seed)
            form = data.derived(key, partial(choose_trend, data, position, [*transformers], parameters, seed))
            if form != "exact":
                hidden.append(position)
            if form == "periods":
                transformers.append(fit_trend(position, data.x[position]))
    out_of_fold: dict[Transformer, Floats] = {}
    for position, column in enumerate(columns):
        if column.has_words and (text := _text_features(data, position, parameters, seed)):
            transformers.append(text.features)
            if text.out_of_fold is not None:
                out_of_fold[text.features] = text.out_of_fold
    if not (transformers or hidden):
        return None
    return ChosenFeatures(FeatureStage.adding(transformers, len(data.x), hidden), out_of_fold)
