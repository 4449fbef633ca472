"""One sequence of trees on one set of rows: the Python side of the boosting kernel."""

from typing import NamedTuple

import numpy as np

from treecli.config.families.gbm import MOST_LEAVES, Gbm
from treecli.models.gbm import state
from treecli.models.gbm.histograms import PACKED_CELLS
from treecli.models.gbm.losses import HUBER, MEASURES, QUANTILE, SQUARED, Rows
from treecli.models.gbm.problem import Problem
from treecli.models.gbm.rounds import Course, boost
from treecli.models.gbm.state import Desk, Harvest, Scan, Settings, Shared, Table
from treecli.runtime.arrays import Floats
from treecli.runtime.executor import thread_count
from treecli.runtime.layout import with_room
from treecli.runtime.limits import require_memory
from treecli.runtime.team import Team, Teamwork
from treecli.runtime.vectors import CACHE_LINE, aligned_zeros
from treecli.trees.ensemble import NODE, Ensemble, Ranks, leaf_mask, make_ensemble

CELLS_PER_MEMBER = 60_000  # rows × columns; with fewer, meeting costs more than sharing saves


class Lesson(NamedTuple):
    """The rows that a booster learns from."""

    table: Table
    statistic_ranks: Ranks
    rows: Rows  # at the starting score


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Zeros whose rows start on cache lines, so that no histogram cell straddles two."""
    return aligned_zeros((*shape[:-1], -(-shape[-1] // 8) * 8), np.int64)


def _block_size(rows: int) -> int:
    """Long blocks stream from memory best; their number is one that many team sizes divide."""
    blocks = 96 if rows > 3_000_000 else 48 if rows > 400_000 else 24 if rows > 100_000 else 12
    return -(-rows // (64 * blocks)) * 64


def _make_settings(lesson: Lesson, problem: Problem, recipe: Gbm, seed: int) -> Settings:
    assert recipe.max_depth and recipe.min_leaf and recipe.colsample and recipe.colsample_node
    rows, columns = len(lesson.rows.y), int(np.count_nonzero(lesson.table.columns["output"] <= 0))
    full = min(2**recipe.max_depth, MOST_LEAVES, max(rows // recipe.min_leaf, 2))
    order = {"leafwise": state.BEST_FIRST, "oblivious": state.OBLIVIOUS}.get(recipe.growth or "", state.DEPTH_FIRST)
    if order == state.DEPTH_FIRST and (recipe.max_leaves or full) < full:
        order = state.BREADTH_FIRST
    gradient_unit = 1.0 if problem.loss.kind == QUANTILE else problem.unit
    tree_columns = max(round(recipe.colsample * columns), 1)
    return Settings(
        order=order,
        max_depth=recipe.max_depth,
        max_leaves=min(recipe.max_leaves or full, full),
        min_leaf=recipe.min_leaf,
        min_child_weight=float(recipe.min_child_weight or 0),
        min_gain=recipe.min_gain / gradient_unit / gradient_unit,
        l1=recipe.l1 / gradient_unit,
        l2=float(recipe.l2 or 0),
        learning_rate=float(recipe.learning_rate or 0),
        largest_step=problem.loss.largest_step,
        subsample=float(recipe.subsample or 1),
        columns=columns,
        tree_columns=tree_columns,
        node_columns=max(round(recipe.colsample_node * tree_columns), 1),
        split_noise=float(recipe.split_noise or 0),
        is_monotone=bool(lesson.table.columns["monotone"].any()),
        unit_hessians=problem.loss.kind in (SQUARED, HUBER, QUANTILE) and bool((lesson.rows.weight == 1).all()),
        block=_block_size(rows),
        key=np.uint64(seed),
    )


def _histogram_count(settings: Settings) -> int:
    waiting = settings.max_depth + 1 if settings.order == state.DEPTH_FIRST else settings.max_leaves
    return min(waiting, settings.max_leaves) + 1


def _make_shared(table: Table, settings: Settings, members: int) -> Shared:
    rows, cells, histograms = len(table.by_row), len(table.thresholds), _histogram_count(settings)
    size = (histograms + members) * cells * 16 + members * settings.max_leaves * 400
    require_memory(size, "A tree's histograms", "Lower max_depth, max_leaves or max_bins.")
    return Shared(
        words=_aligned((2 * rows,)),
        lists=np.empty(rows + members * settings.block, dtype=np.uint32),
        leaves=np.empty(rows, dtype=np.uint16),
        stretches=np.empty((members, 2 * settings.max_leaves, 4), dtype=np.int64),
        histograms=_aligned((histograms, 2 * cells)),
        drafts=_aligned((members - 1, 2 * cells)),
        proposals=np.zeros((members, 2), dtype=state.SPLIT),
        reports=_aligned((members, 8)),
    )


def _make_desk(table: Table, settings: Settings) -> tuple[Desk, Scan]:
    bins = int(table.columns["bins"].max())
    desk = Desk(
        counts=np.zeros(4, dtype=state.COUNTS),  # padded, as small arrays would share a cache line
        buds=np.zeros(2 * settings.max_leaves, dtype=state.BUD),
        waiting=np.empty(settings.max_leaves + 16, dtype=np.int64),
        batch=np.empty(settings.max_leaves + 16, dtype=np.int64),
        free=np.empty(_histogram_count(settings), dtype=np.int64),
        active=np.empty(len(table.columns), dtype=np.int64),
        dense=np.empty(len(table.columns), dtype=state.DENSE),
        packed=_aligned((PACKED_CELLS,)),
        spare=np.empty(len(table.by_row), dtype=np.uint32),
        values=np.empty(2 * settings.max_leaves + 8),
        sides=np.empty(bins + CACHE_LINE, dtype=np.uint8),
    )
    return desk, Scan(np.zeros(bins), np.empty(bins, dtype=np.int64), np.empty(bins), _aligned((2 * bins,)))


class Booster:
    def __init__(self, lesson: Lesson, problem: Problem, recipe: Gbm, seed: int) -> None:
        self.table, self.problem, start = lesson.table, problem, lesson.rows.scores
        self.settings = _make_settings(lesson, problem, recipe, seed)
        self.rows = Rows(lesson.rows.y, lesson.rows.weight, start.copy(), np.empty_like(start), np.empty_like(start))
        self.block_sums = problem.refresh(self.rows, self.settings.block)
        self.rounds = 0
        self.measures = np.empty((0, MEASURES))  # [round, measure]: weighted means over the training rows

        members = min(thread_count(), self.table.by_column.size // CELLS_PER_MEMBER)
        self.teamwork = Teamwork(max(members, 1))
        self.shared = _make_shared(self.table, self.settings, self.teamwork.most)
        self.desks = [_make_desk(self.table, self.settings) for _ in range(self.teamwork.most)]
        self.written = self.desks[0][0].counts[0]
        self.written["ranks"] = self.statistic_count = len(lesson.statistic_ranks)
        empty = np.empty(0)
        self.harvest = Harvest(np.empty(0, NODE), empty, np.zeros(1, np.int64), empty, lesson.statistic_ranks)

    def _make_room(self, rounds: int) -> None:
        harvest, outputs, columns = self.harvest, len(self.problem.base), self.table.columns
        trees, leaves = self.rounds * outputs, rounds * outputs * self.settings.max_leaves
        most_levels = int((columns["bins"] * columns["unordered"]).max())
        self.harvest = Harvest(
            with_room(harvest.nodes, harvest.starts[trees], 2 * leaves),
            with_room(harvest.gains, harvest.starts[trees], 2 * leaves),
            with_room(harvest.starts, trees + 1, rounds * outputs),
            with_room(harvest.values, self.written["values"], leaves),
            with_room(harvest.level_ranks, self.written["ranks"], leaves * most_levels),
        )

    def advance(self, rounds: int) -> None:
        self._make_room(rounds)
        course = Course(self.problem.objective, self.rows, self.block_sums, self.rounds, np.zeros((rounds, MEASURES)))
        harvest = self.harvest._replace(starts=self.harvest.starts[self.rounds * len(self.problem.base) :])

        def work(team: Team) -> None:
            desk, scan = self.desks[team.member]
            boost(self.table, self.settings, course, self.shared, desk, scan, team, harvest)

        self.teamwork.run(work)
        self.rounds += rounds
        self.measures = np.concatenate([self.measures, course.measures / self.rows.weight.sum()])

    def trees(self, first_round: int = 0) -> Ensemble:
        """The rounds from `first_round` on, in the problem's units; a view of the harvest."""
        harvest, outputs = self.harvest, len(self.problem.base)
        starts = harvest.starts[: self.rounds * outputs + 1]
        nodes = harvest.nodes[starts[first_round * outputs] : starts[-1]]
        starts = starts[first_round * outputs :] - starts[first_round * outputs]
        values, ranks = harvest.values[: self.written["values"], None], harvest.level_ranks[: self.written["ranks"]]
        trees = make_ensemble(nodes, starts, values, ranks, np.zeros(outputs))
        return trees._replace(tree_outputs=np.arange(len(trees.depths)) % outputs)

    def finish(self, rounds: int) -> "Grown":
        """Keep the first `rounds` rounds, and nothing of the later ones."""
        nodes, outputs = self.harvest.nodes, len(self.problem.base)
        kept = self.harvest.starts[rounds * outputs]
        later = nodes[kept : self.harvest.starts[self.rounds * outputs]]
        own_ranks = later["slot"][later["by_level"] & (later["slot"] >= self.statistic_count)]
        self.written["ranks"] = own_ranks.min(initial=self.written["ranks"])
        self.written["values"] -= np.count_nonzero(leaf_mask(later))
        scores = self.rows.scores if rounds == self.rounds and not self.statistic_count else None
        self.rounds = rounds
        return Grown(self.trees(), self.harvest.gains[:kept], self.measures[:rounds], scores)


class Grown(NamedTuple):
    trees: Ensemble
    gains: Floats  # [node]
    measures: Floats  # [round, measure]
    scores: Floats | None  # [output, row]: the training rows', if they are what the trees would predict
