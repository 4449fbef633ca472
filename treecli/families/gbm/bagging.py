"""Boosting on one or more bags of rows, round for round, until the loss on their eval sets stops falling."""

import time
from typing import NamedTuple

import numpy as np

from treecli.config.families.gbm import Gbm
from treecli.data.dataset import Dataset
from treecli.families.early_stopping import EarlyStopping
from treecli.families.gbm.binning import build_table, constrain
from treecli.families.gbm.booster import BoostedRounds, Booster, TrainingSet
from treecli.families.gbm.losses import LOSS, MEASURES, Derivatives, ScoredRows, differentiate
from treecli.families.gbm.objective import Objective
from treecli.features.stage import FeatureStage
from treecli.runtime.arrays import Bools, Floats, Ints
from treecli.runtime.jit import kernel
from treecli.runtime.limits import require_memory
from treecli.runtime.parallel import run_blocks, run_parallel
from treecli.runtime.progress import task
from treecli.runtime.random import derive_seed
from treecli.trees.ensemble import Ensemble
from treecli.trees.predict import find_leaves

BLOCK = 1024
MOST_TREES = 512  # at a time, which bounds the table of leaves


@kernel
def _add_rounds(derivatives: Derivatives, rows: ScoredRows, start: int, steps: Floats, sums: Floats) -> None:
    """Add `steps[tree, row]` to the scores from row `start` on, and measure after each round."""
    outputs = len(rows.scores)
    for number in range(len(sums)):
        for output in range(outputs):
            scores, step = rows.scores[output, start:], steps[number * outputs + output]
            for row in range(len(step)):
                scores[row] += step[row]
        differentiate(derivatives, rows, start, start + steps.shape[1], sums[number])


@kernel
def _gather(trees: Ensemble, leaves: Ints, steps: Floats) -> None:
    for first in range(0, len(leaves), 32):
        for tree in range(leaves.shape[1]):
            for row in range(first, min(first + 32, len(leaves))):
                slot = trees.nodes[np.uint64(leaves[row, tree])]["slot"]
                steps[tree, row] += trees.tree_weights[tree] * trees.values[slot, 0]


def _some_trees(trees: Ensemble, first: int, stop: int) -> Ensemble:
    first = min(first, len(trees.depths))
    per_tree = {name: getattr(trees, name)[first:stop] for name in ("depths", "tree_weights", "tree_outputs")}
    return trees._replace(starts=trees.starts[first : stop + 1], **per_tree)


def _first_trees(trees: Ensemble, count: int) -> Ensemble:
    return _some_trees(trees, 0, count)._replace(nodes=trees.nodes[: trees.starts[count]])


def _in_blocks(x: Floats) -> list[Floats]:
    return [np.ascontiguousarray(x[:, start : start + BLOCK]) for start in range(0, x.shape[1], BLOCK)]


class EvalSet:
    def __init__(self, data: Dataset, objective: Objective) -> None:
        self.derivatives, self.rows, self.weight = objective.derivatives, objective.rows(data), float(data.weight.sum())
        self.blocks = _in_blocks(data.x)

    def follow(self, parts: list[Ensemble], features: list[Floats] | None = None) -> Floats:
        """Add the parts' rounds side by side. Returns [round, measure], as weighted sums over the rows.

        `features[part]` are the same rows as that part reads them."""
        blocks = [self.blocks] * len(parts) if features is None else [_in_blocks(x) for x in features]
        outputs = len(self.rows.scores)
        rounds, stride = max(len(part.depths) for part in parts) // outputs, max(MOST_TREES // outputs, 1)

        def follow_block(start: int, stop: int) -> Floats:
            sums = np.empty((rounds, MEASURES))
            for first in range(0, rounds, stride):
                steps = np.zeros((min(stride, rounds - first) * outputs, stop - start))
                for part, own in zip(parts, blocks, strict=True):
                    some = _some_trees(part, first * outputs, (first + stride) * outputs)
                    _gather(some, find_leaves(some, own[start // BLOCK]), steps)
                _add_rounds(self.derivatives, self.rows, start, steps, sums[first : first + stride])
            return sums

        return sum(run_blocks(follow_block, len(self.rows.y), BLOCK), start=np.zeros((rounds, MEASURES)))


BATCH_SECONDS = 0.15
MOST_BATCH_LEAVES = 1 << 18
BYTES_PER_LEAF = 130  # two nodes and a value, copied once into the model
MOST_OVERRUN = 100  # rounds
LEAST_PROGRESS = 4e-4  # of the loss, or of what has been saved if that is less; less does not renew the patience


class Bag(NamedTuple):
    """The rows of one booster."""

    train: Ints | None  # None for all
    held_out: tuple[Dataset, ...]  # in parts, for each of which all the other parts choose the round
    seed: int
    stage: FeatureStage | None = None  # what it learns from, if not the columns; `held_out` has been through it

    def rows(self, data: Dataset) -> Dataset:
        own = data if self.train is None else data.take(self.train)
        return own if self.stage is None else self.stage.apply(own)


class Boosted(NamedTuple):
    boosters: list[BoostedRounds]  # one for each bag
    judged: list[Ensemble]  # for each held-out part: its bag's trees, up to the round that the others chose


def _training_set(data: Dataset, bag: Bag, objective: Objective, parameters: Gbm) -> TrainingSet:
    def prepare() -> TrainingSet:
        own = bag.rows(data)
        return TrainingSet(*build_table(own, objective, parameters, bag.seed), objective.rows(own))

    if bag.stage:
        training_set, schema = prepare(), bag.stage.schema(data.schema)
    else:  # trials share it
        layout = parameters.max_bins, np.count_nonzero(data.schema.level_counts > (parameters.max_levels or 0))
        rows = None if bag.train is None else hash(bag.train.tobytes())
        key = ("gbm", rows, bag.seed, layout, objective.derivatives, objective.base.tobytes())
        training_set, schema = data.derived(key, prepare), data.schema
    return training_set._replace(table=constrain(training_set.table, schema, parameters))


def make_stopping(patience: int, is_strict: bool) -> EarlyStopping:
    """Unless it is strict, a slight improvement does not renew the patience."""
    first: list[float] = []

    def to_beat(loss: float) -> float:
        if not first:
            first.append(loss)
        return loss - LEAST_PROGRESS * min(abs(loss), first[0] - loss)

    return EarlyStopping(patience) if is_strict else EarlyStopping(patience, to_beat)


def others(parts: int) -> Bools:
    """[part, part]: those that choose for each. A lone part has only itself."""
    return ~np.eye(parts, dtype=bool) | (parts == 1)


def _chosen_by_others(losses: Floats) -> list[int]:
    """Each part's number of rounds, from `losses[part, round]`."""
    return [int(losses[voters].sum(axis=0).argmin()) + 1 for voters in others(len(losses))]


def _with_overrun(best_round: int, overrun: float) -> int:
    """A long run is flat at its end, so it gains little by going on."""
    return min(int(overrun * best_round), best_round + MOST_OVERRUN)


def boost_bags(
    data: Dataset,
    bags: list[Bag],
    objective: Objective,
    parameters: Gbm,
    stopping: EarlyStopping | None,
    overrun: float = 1,
) -> Boosted:
    """Up to `trees` rounds for each bag; with `stopping`, all stop at the best round of their pooled loss, or at
    `overrun` times as many."""
    assert parameters.trees

    def start(bag: Bag) -> tuple[Booster, list[EvalSet]]:
        booster = Booster(
            _training_set(data, bag, objective, parameters),
            objective,
            parameters,
            derive_seed(bag.seed, parameters.growth or ""),
        )
        return booster, [EvalSet(part, objective) for part in bag.held_out if stopping]

    def advance(member: tuple[Booster, list[EvalSet]]) -> Floats:
        """[part, round]: the losses."""
        booster, eval_sets = member
        booster.advance(batch)
        latest = [booster.trees(done)] if eval_sets else []
        return np.reshape([eval_set.follow(latest)[:, LOSS] for eval_set in eval_sets], (-1, batch))

    members = run_parallel(start, bags)
    most_batch = max(MOST_BATCH_LEAVES // (members[0][0].settings.max_leaves * len(objective.base)), 1)
    done, batch, by_part = 0, 1, []
    with task(f"Boosting, {parameters.growth}", None if stopping else parameters.trees) as advance_bar:
        while batch:
            started = time.perf_counter()
            by_part.append(np.vstack(run_parallel(advance, members)))
            done += batch
            advance_bar(batch)
            leaves = sum(int(booster.written["values"]) for booster, _ in members)
            size = BYTES_PER_LEAF * leaves * (1 if stopping else parameters.trees / done)
            require_memory(size, "So many trees", "Set fewer trees or bags, or lower max_depth.")
            for loss in by_part[-1].sum(axis=0).tolist():
                if stopping and stopping.rounds_left > 0:
                    stopping.observe(loss)
            wanted = done * 8
            if stopping:
                wanted = max(stopping.rounds_left, _with_overrun(stopping.best_round, overrun) - done)
            in_time = int(batch * BATCH_SECONDS * len(bags) / (time.perf_counter() - started))
            batch = min(
                max(in_time, 1),
                8 * batch,
                most_batch,
                parameters.trees - done,
                wanted,
            )
    of_parts = [booster.trees() for (booster, _), bag in zip(members, bags, strict=True) for _ in bag.held_out]
    rounds = _chosen_by_others(np.hstack(by_part)) if stopping else [done] * len(of_parts)
    judged = [_first_trees(trees, count * len(objective.base)) for trees, count in zip(of_parts, rounds, strict=True)]
    kept = min(_with_overrun(stopping.best_round, overrun), done) if stopping else done
    return Boosted([booster.finish(kept) for booster, _ in members], judged)
