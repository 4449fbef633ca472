"""Boosting one recipe on one or more sets of rows, round for round, until the held-out loss stops falling."""

import time
from typing import NamedTuple

import numpy as np

from treecli.config.families.gbm import Gbm
from treecli.data.dataset import Dataset
from treecli.models.gbm.booster import Booster, Grown, Lesson
from treecli.models.gbm.losses import LOSS
from treecli.models.gbm.problem import Problem
from treecli.models.gbm.table import build_table, constrain
from treecli.models.gbm.watcher import Watcher
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.executor import run_parallel
from treecli.runtime.limits import require_memory
from treecli.runtime.progress import task
from treecli.runtime.random import derive_seed

BATCH_SECONDS = 0.15
MOST_BATCH_LEAVES = 1 << 18
BYTES_PER_LEAF = 130  # two nodes and a value, copied once into the model
LEAST_PROGRESS = 4e-4  # of the loss, or of what has been saved if that is less; less does not renew the patience


class Bag(NamedTuple):
    """The rows of one booster."""

    train: Ints | None  # None for all
    held_out: Dataset | None
    seed: int


def _lesson(data: Dataset, bag: Bag, problem: Problem, recipe: Gbm) -> Lesson:
    def prepare() -> Lesson:
        own = data if bag.train is None else data.take(bag.train)
        return Lesson(*build_table(own, problem, recipe, bag.seed), problem.rows(own))

    levels = data.schema.level_counts
    layout = recipe.max_bins, np.count_nonzero(levels > (recipe.max_levels or 0))
    rows = None if bag.train is None else hash(bag.train.tobytes())
    lesson = data.derived(("gbm", rows, bag.seed, layout, problem.objective, problem.base.tobytes()), prepare)
    return lesson._replace(table=constrain(lesson.table, data.schema, recipe))


class Patience:
    """Looks at the held-out losses one by one, so that where batches happen to end makes no difference."""

    def __init__(self, rounds: int, is_strict: bool) -> None:
        self.rounds, self.least_progress = rounds, 0.0 if is_strict else LEAST_PROGRESS
        self.seen = self.best_round = self.renewed = 0
        self.first = self.best = self.to_beat = np.inf

    @property
    def left(self) -> int:
        return self.renewed + self.rounds - self.seen

    def observe(self, losses: Floats) -> None:
        for loss in losses.tolist():
            if self.left <= 0:
                return
            self.seen += 1
            self.first = loss if self.seen == 1 else self.first
            if loss < self.best or self.seen == 1:
                self.best, self.best_round = loss, self.seen
            if loss < self.to_beat:
                self.to_beat, self.renewed = loss - self.least_progress * min(abs(loss), self.first - loss), self.seen


def boost_cohort(
    data: Dataset, bags: list[Bag], problem: Problem, recipe: Gbm, patience: Patience | None
) -> list[Grown]:
    """Up to `recipe.trees` rounds for each bag; with `patience`, all stop at the best round of their pooled loss."""
    assert recipe.trees

    def start(bag: Bag) -> tuple[Booster, Watcher | None]:
        booster = Booster(
            _lesson(data, bag, problem, recipe), problem, recipe, derive_seed(bag.seed, recipe.growth or "")
        )
        return booster, Watcher(bag.held_out, problem) if patience and bag.held_out else None

    def advance(member: tuple[Booster, Watcher | None]) -> Floats:
        booster, watcher = member
        booster.advance(batch)
        return watcher.follow([booster.trees(done)])[:, LOSS] if watcher else np.zeros(batch)

    members = run_parallel(start, bags)
    most_batch = max(MOST_BATCH_LEAVES // (members[0][0].settings.max_leaves * len(problem.base)), 1)
    done, batch = 0, 1
    with task(f"Boosting, {recipe.growth}", None if patience else recipe.trees) as advance_bar:
        while batch:
            started = time.perf_counter()
            losses = np.sum(run_parallel(advance, members), axis=0)
            done += batch
            advance_bar(batch)
            leaves = sum(int(booster.written["values"]) for booster, _ in members)
            size = BYTES_PER_LEAF * leaves * (1 if patience else recipe.trees / done)
            require_memory(size, "So many trees", "Set fewer trees or bags, or lower max_depth.")
            if patience:
                patience.observe(losses)
            in_time = int(batch * BATCH_SECONDS * len(bags) / (time.perf_counter() - started))
            batch = min(
                max(in_time, 1), 8 * batch, most_batch, recipe.trees - done, patience.left if patience else done * 8
            )
    return [booster.finish(patience.best_round if patience else done) for booster, _ in members]
