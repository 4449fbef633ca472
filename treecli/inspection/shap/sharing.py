"""From the contributions of features to those of their columns.

Fixed shares would be wrong row by row: of `a + b`, the part of `a` must follow `a`. So the feature's main effect is
split among its inputs by their Shapley values against the stage's background. Only what is left of its contribution,
which comes of its interplay with other features, goes by the credits.
"""

from functools import cache
from itertools import product
from math import comb

import numpy as np

from treecli.data.schema import Schema
from treecli.data.texts import Texts
from treecli.features.arithmetic import Rotation
from treecli.features.stage import BACKGROUND_SIZE, FeatureStage, Transformer
from treecli.inspection.shap.main_effects import MainEffect, main_effects
from treecli.inspection.staged import broadcast_transform
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.parallel import run_blocks
from treecli.runtime.progress import task
from treecli.runtime.random import generator
from treecli.trees.ensemble import Ensemble

MOST_PLAYERS = 4  # each doubles the work
SHORTEST_SECANT = 0.1  # of a rotation's spread; over less, a curve of steps has no slope to speak of
BLOCK_ROWS = 512
LATTICE = (1, 7, 9)  # strides that spread the first inputs evenly over the background's cube; any others are shuffled


@cache
def _order(position: int) -> Ints:
    if position < len(LATTICE):
        return (np.arange(BACKGROUND_SIZE) * LATTICE[position] + 3 * position) % BACKGROUND_SIZE
    return generator(0, "background", position).permutation(BACKGROUND_SIZE)


def _background(stage: FeatureStage, transformer: Transformer) -> list[Floats]:
    """[input][point]: the inputs' typical values, dealt so that none follows another."""
    return [stage.typical(value)[_order(position)] for position, value in enumerate(transformer.inputs)]


def _of_sum(rotation: Rotation, effect: MainEffect, inputs: list[Floats], background: list[Floats]) -> Floats:
    """[input, row, output]. From each point of the background to the row, the effect changes at some mean slope, and
    each input has that slope times its own part of the way. For a straight line or a parabola that is exact."""
    own, typical = (np.array([rotation.term(*each) for each in enumerate(values)]) for values in (inputs, background))
    sums, starts = (rotation.transform(values, None)[0] for values in (inputs, background))
    unit = np.std(typical, axis=1).max() or 1.0
    runs, rises = (sums[:, None] - starts) / unit, effect.at(sums)[:, None] - effect.at(starts)
    slopes = rises * (runs / (runs**2 + (SHORTEST_SECANT * (np.std(starts) / unit or 1.0)) ** 2))[:, :, None]
    centres = typical.mean(axis=1, keepdims=True)  # so that the difference below loses no digits
    by_point = np.ascontiguousarray(slopes.transpose(0, 2, 1))
    parts = (own - centres)[:, :, None] * by_point.sum(axis=2) - np.einsum("ip,rop->iro", typical - centres, by_point)
    return parts / (unit * BACKGROUND_SIZE)


class Sharing:
    """For one ensemble over a stage's features, and some of its outputs."""

    def __init__(self, stage: FeatureStage, trees: Ensemble, schema: Schema, outputs: Ints) -> None:
        self.stage = stage
        is_wanted = np.array([self._can_split(value) for value in stage.outputs])
        effects = main_effects(trees, is_wanted, stage.schema(schema).level_counts) if is_wanted.any() else {}
        self.effects = {feature: each._replace(heights=each.heights[:, outputs]) for feature, each in effects.items()}
        self.places = {first + at: at for first, maker in stage.steps for at in range(maker.width)}  # by made value

    def _players(self, transformer: Transformer) -> list[list[int]]:
        """Its inputs' positions. Those of the same columns, such as two parts of a date, become known together."""
        players: dict[frozenset[int], list[int]] = {}
        for position, value in enumerate(transformer.inputs):
            players.setdefault(frozenset(self.stage.credits[value]), []).append(position)
        return list(players.values())

    def _can_split(self, value: int) -> bool:
        if (maker := self.stage.makers[value]) is None or not all(len(self.stage.typical(at)) for at in maker.inputs):
            return False
        return 1 < len(self._players(maker)) <= (len(maker.inputs) if isinstance(maker, Rotation) else MOST_PLAYERS)

    def _by_subsets(self, feature: int, maker: Transformer, inputs: list[Floats], texts: Texts | None) -> Floats:
        """[input, row, output]: exact Shapley values, each player's at its first input."""
        players, effect, background = self._players(maker), self.effects[feature], _background(self.stage, maker)
        which = self.places[self.stage.outputs[feature]]
        parts = np.zeros((len(inputs), len(inputs[0]), effect.heights.shape[1]))
        for subset in product((False, True), repeat=len(players)):
            known = {position for player, is_in in zip(players, subset, strict=True) if is_in for position in player}
            mixed = [inputs[at][:, None] if at in known else background[at][None] for at in range(len(inputs))]
            heights = effect.at(broadcast_transform(maker, mixed, texts)[which])
            worth = np.ascontiguousarray(heights.transpose(0, 2, 1)).mean(axis=2)
            for player, is_in in zip(players, subset, strict=True):
                orders = len(players) * comb(len(players) - 1, sum(subset) - is_in)
                parts[player[0]] += worth / orders if is_in else -worth / orders
        return parts

    def _shares(
        self, feature: int, amounts: Floats, values: list[Floats], texts: Texts | None
    ) -> list[tuple[int, Floats]]:
        """Some of the stage's values, each with a part of the feature's `amounts[row, output]`."""
        value = self.stage.outputs[feature]
        if feature not in self.effects or (maker := self.stage.makers[value]) is None:
            return [(value, amounts)]
        inputs = [values[at] for at in maker.inputs]
        with np.errstate(all="ignore"):
            if isinstance(maker, Rotation):
                parts = _of_sum(maker, self.effects[feature], inputs, _background(self.stage, maker))
            else:
                parts = self._by_subsets(feature, maker, inputs, texts)
        parts[~np.isfinite(parts)] = 0  # beyond the range of a double, the credits decide
        return [*zip(maker.inputs, parts, strict=True), (value, amounts - sum(parts))]

    def to_columns(self, by_feature: Floats, values: list[Floats], texts: Texts | None) -> Floats:
        """[row, column, output] from [row, feature, output], for rows with these `values` of the stage."""
        by_column = np.zeros((self.stage.column_count, len(by_feature), by_feature.shape[2]))

        def share(start: int, stop: int) -> None:
            own = [each[start:stop] for each in values]
            for feature in range(by_feature.shape[1]):
                for value, amounts in self._shares(feature, by_feature[start:stop, feature], own, texts):
                    for column, credit in self.stage.credits[value].items():
                        by_column[column, start:stop] += credit * amounts
            advance(stop - start)

        with task("Sharing among columns", len(by_feature)) as advance:
            run_blocks(share, len(by_feature), BLOCK_ROWS)
        return np.ascontiguousarray(by_column.transpose(1, 0, 2))
