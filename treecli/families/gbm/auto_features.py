"""The features that a default gbm makes for itself: each bag's own, found without the rows that it holds out."""

import numpy as np

from treecli.data.binning import level_bins
from treecli.data.dataset import Dataset
from treecli.families.gbm.bagging import Bag
from treecli.families.gbm.booster import BoostedRounds
from treecli.families.gbm.defaults import FeatureCounts
from treecli.families.gbm.objective import Objective
from treecli.features.arithmetic import Rotation
from treecli.features.cell_gains import Residuals
from treecli.features.credits import with_credits
from treecli.features.cross_search import CrossSearch
from treecli.features.pair_search import PairSearch
from treecli.features.pool import FeaturePool
from treecli.features.rotations import MOST_INPUTS, Design, Scale, Scales
from treecli.features.stage import FeatureStage
from treecli.features.target_encoding import LevelEffect, level_effects
from treecli.runtime.arrays import Bools, Floats, Ints
from treecli.runtime.random import generator

MOST_RANKING_CELLS = 20_000  # rows × outputs
MOST_FITTING_ROWS, MOST_CREDITING_ROWS = 10_000, 2000
MOST_COLUMNS = 100  # that stand beside the features
# Past these, the effect of a level would give its own rows' targets away.
MOST_LEVELS, LEAST_ROWS_A_LEVEL = 32, 30


def _some(rows: Ints, most: int, random: np.random.Generator) -> Ints:
    return rows if len(rows) <= most else np.sort(random.choice(rows, most, replace=False))


def _derivatives(data: Dataset, objective: Objective, steps: Floats | float = 0.0) -> tuple[Floats, Floats]:
    """The gradients and hessians after `steps[output, row]` from the starting score."""
    rows = objective.rows(data)
    rows.scores[:] += steps
    objective.refresh(rows, len(data))
    return rows.gradients, rows.hessians


class AutoFeatures:
    """`first[bag]` was boosted on the columns alone. `held_out[bag]` are the rows that it holds out, and what it adds
    to their scores."""

    def __init__(
        self,
        data: Dataset,
        objective: Objective,
        first: list[BoostedRounds],
        held_out: list[tuple[Ints, Floats]],
        is_fixed: Bools,
        seed: int,
    ) -> None:
        """A column that `is_fixed` is in no feature, and is never left out."""
        self.data, self.objective, self.seed, self.is_fixed = data, objective, seed, is_fixed
        self.pool, self._targets = FeaturePool(len(data.x)), data.keep_columns([])
        self.rankings = [_by_gain(grown, len(data.x)) for grown in first]
        self.leaders = [[column for column in own if not is_fixed[column]] for own in self.rankings]
        self._designs: dict[int, tuple[Design | None, Floats]] = {}
        parts = [rows for rows, _ in held_out]
        rows, steps = np.concatenate(parts), np.hstack([steps for _, steps in held_out])
        fold = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        chosen = _some(
            np.arange(len(rows)), max(MOST_RANKING_CELLS // len(steps), MOST_CREDITING_ROWS), generator(seed, "ranking")
        )
        sample, targets = rows[chosen], self._targets.take(rows[chosen])
        # A wide cross is reached through narrow ones, whose effects the first model has taken; so half is put back.
        missed, self._half_missed = (
            Residuals(*_derivatives(targets, objective, share * steps[:, chosen]), fold[chosen], len(parts))
            for share in (1.0, 0.5)
        )
        self._scales = Scales(data)
        self._pairs = PairSearch(data, sample, missed, self.leaders, self._scales)
        self._crosses = CrossSearch(data, sample, missed, self.leaders)

    def draw(self, number: int, bag: Bag, counts: FeatureCounts, name: int) -> list[int]:
        """The pool's values for a bag of the member `name`: columns, then features."""
        assert bag.train is not None
        random = generator(self.seed, "features", name, number)
        made = [
            *self._pairs.best(number, counts.arithmetic),
            *self._crosses.small(number, counts.crosses),
            *self._crosses.wide(number, counts.wide_crosses, bag.train, self._half_missed, random),
            *self._rotations(number, bag, counts, random),
        ]
        columns = np.arange(len(self.data.x))
        if len(columns) > MOST_COLUMNS:
            columns = np.union1d(self.rankings[number][:MOST_COLUMNS] or [0], columns[self.is_fixed])
        return [*columns.tolist(), *map(self.pool.add, made)]

    def _rotations(self, number: int, bag: Bag, counts: FeatureCounts, random: np.random.Generator) -> list[Rotation]:
        if not counts.rotations:
            return []
        if number not in self._designs:
            self._designs[number] = self._design(number, bag)
        design, gradients = self._designs[number]
        if design is None:
            return []
        numbers = set(self._scales.numbers(self.leaders[number][:MOST_INPUTS]))
        places = [place for place, value in enumerate(design.inputs) if value in numbers]
        scored = range(len(design.inputs)) if counts.with_levels else places
        found = design.ridge_scores(scored, gradients, counts.ridge_scores, random)
        if len(places) > 1:
            found += design.components(places, counts.components) + design.directions(places, counts.directions, random)
        return found

    def _design(self, number: int, bag: Bag) -> tuple[Design | None, Floats]:
        """Of the bag's leading columns, with categories as their levels' effects; and its rows' gradients."""
        assert bag.train is not None
        rows = _some(bag.train, MOST_FITTING_ROWS, generator(self.seed, "design", number))
        gradients, hessians = _derivatives(self._targets.take(rows), self.objective)
        output, inputs = number % len(gradients), []
        for column in self.leaders[number][:MOST_INPUTS]:
            described, values = self.data.schema.columns[column], self.data.x[column, rows]
            if not described.levels and described.kind != "date":
                inputs.append((column, self._scales.of(column), values))
            elif 0 < len(described.levels) <= min(len(rows) / LEAST_ROWS_A_LEVEL, MOST_LEVELS):
                levels = level_bins(values)
                effects = level_effects(
                    levels, len(described.levels) + 1, gradients[output], np.maximum(hessians[output], 1e-100)
                )
                value = self.pool.add(LevelEffect((column,), (1.0,), np.nan_to_num(effects)))
                inputs.append((value, Scale.of(effects[levels]), effects[levels]))
        inputs = [each for each in inputs if each[1].spread]
        return (Design(*zip(*inputs, strict=True)) if len(inputs) > 1 else None), gradients

    def finished_stage(self, outputs: list[int]) -> FeatureStage:
        """The model's own, with each feature's worth shared among its inputs."""
        random = generator(self.seed, "credits")
        rows = self.data.take(_some(np.arange(len(self.data)), MOST_CREDITING_ROWS, random))
        residuals = Residuals(*_derivatives(rows, self.objective), np.zeros(len(rows), dtype=np.int64), 1)
        stage = with_credits(self.pool.stage(outputs), rows.x, residuals, random.permutation(len(rows)))
        return stage.with_background(rows)


def _by_gain(grown: BoostedRounds, columns: int) -> list[int]:
    """The columns that a booster used, the most useful first."""
    gains = np.bincount(grown.trees.nodes["feature"], grown.gains, columns)
    return np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)].tolist()
