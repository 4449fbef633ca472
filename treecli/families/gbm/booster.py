"""One sequence of trees on one set of rows: the Python side of the boosting kernel."""

from typing import NamedTuple

import numpy as np

from treecli.config.families.gbm import MOST_LEAVES, Gbm
from treecli.families.gbm import state
from treecli.families.gbm.histograms import PACKED_CELLS
from treecli.families.gbm.losses import HUBER, MEASURES, QUANTILE, SQUARED, ScoredRows
from treecli.families.gbm.objective import Objective
from treecli.families.gbm.rounds import BoostingState, boost
from treecli.families.gbm.state import BinnedTable, OutputTrees, SharedState, SplitScratch, ThreadState, TreeSettings
from treecli.runtime.arrays import Floats, with_room
from treecli.runtime.jit.simd import CACHE_LINE, aligned_zeros
from treecli.runtime.jit.team import Team, TeamRunner
from treecli.runtime.limits import require_memory
from treecli.runtime.parallel import thread_count
from treecli.trees.ensemble import NODE, Ensemble, Ranks, leaf_mask, make_ensemble

CELLS_PER_MEMBER = 60_000  # rows × columns; with fewer, meeting costs more than sharing saves


class TrainingSet(NamedTuple):
    """The rows that a booster learns from."""

    table: BinnedTable
    statistic_ranks: Ranks
    rows: ScoredRows  # at the starting score


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Zeros whose rows start on cache lines, so that no histogram cell straddles two."""
    return aligned_zeros((*shape[:-1], -(-shape[-1] // 8) * 8), np.int64)


def _block_size(rows: int) -> int:
    """Long blocks stream from memory best; their number is one that many team sizes divide."""
    blocks = 96 if rows > 3_000_000 else 48 if rows > 400_000 else 24 if rows > 100_000 else 12
    return -(-rows // (64 * blocks)) * 64


def _make_settings(training_set: TrainingSet, objective: Objective, parameters: Gbm, seed: int) -> TreeSettings:
    assert parameters.max_depth and parameters.min_leaf and parameters.colsample and parameters.colsample_node
    rows, columns = len(training_set.rows.y), int(np.count_nonzero(training_set.table.columns["output"] <= 0))
    full = min(2**parameters.max_depth, MOST_LEAVES, max(rows // parameters.min_leaf, 2))
    order = {"leafwise": state.BEST_FIRST, "oblivious": state.OBLIVIOUS}.get(parameters.growth or "", state.DEPTH_FIRST)
    if order == state.DEPTH_FIRST and (parameters.max_leaves or full) < full:
        order = state.BREADTH_FIRST
    gradient_unit = 1.0 if objective.derivatives.kind == QUANTILE else objective.unit
    tree_columns = max(round(parameters.colsample * columns), 1)
    return TreeSettings(
        order=order,
        max_depth=parameters.max_depth,
        max_leaves=min(parameters.max_leaves or full, full),
        min_leaf=parameters.min_leaf,
        min_child_weight=float(parameters.min_child_weight or 0),
        min_gain=parameters.min_gain / gradient_unit / gradient_unit,
        l1=parameters.l1 / gradient_unit,
        l2=float(parameters.l2 or 0),
        learning_rate=float(parameters.learning_rate or 0),
        largest_step=float(objective.loss.largest_step),
        subsample=float(parameters.subsample or 1),
        columns=columns,
        tree_columns=tree_columns,
        node_columns=max(round(parameters.colsample_node * tree_columns), 1),
        split_noise=float(parameters.split_noise or 0),
        is_monotone=bool(training_set.table.columns["monotone"].any()),
        unit_hessians=objective.derivatives.kind in (SQUARED, HUBER, QUANTILE)
        and bool((training_set.rows.weight == 1).all()),
        block=_block_size(rows),
        key=np.uint64(seed),
    )


def _histogram_count(settings: TreeSettings) -> int:
    waiting = settings.max_depth + 1 if settings.order == state.DEPTH_FIRST else settings.max_leaves
    return min(waiting, settings.max_leaves) + 1


def _make_shared(table: BinnedTable, settings: TreeSettings, members: int) -> SharedState:
    rows, cells, histograms = len(table.by_row), len(table.thresholds), _histogram_count(settings)
    size = (histograms + members) * cells * 16 + members * settings.max_leaves * 400
    require_memory(size, "A tree's histograms", "Lower max_depth, max_leaves or max_bins.")
    return SharedState(
        words=_aligned((2 * rows,)),
        lists=np.empty(rows + members * settings.block, dtype=np.uint32),
        leaves=np.empty(rows, dtype=np.uint16),
        stretches=np.empty((members, 2 * settings.max_leaves, 4), dtype=np.int64),
        histograms=_aligned((histograms, 2 * cells)),
        partial_sums=_aligned((members - 1, 2 * cells)),
        proposals=np.zeros((members, 2), dtype=state.SPLIT),
        reports=_aligned((members, 8)),
    )


def _make_thread_state(table: BinnedTable, settings: TreeSettings) -> tuple[ThreadState, SplitScratch]:
    bins = int(table.columns["bins"].max())
    local = ThreadState(
        counts=np.zeros(4, dtype=state.COUNTS),  # padded, as small arrays would share a cache line
        nodes=np.zeros(2 * settings.max_leaves, dtype=state.GROWING_NODE),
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
    return local, SplitScratch(np.zeros(bins), np.empty(bins, dtype=np.int64), np.empty(bins), _aligned((2 * bins,)))


class Booster:
    def __init__(self, training_set: TrainingSet, objective: Objective, parameters: Gbm, seed: int) -> None:
        self.table, self.objective, start = training_set.table, objective, training_set.rows.scores
        self.settings = _make_settings(training_set, objective, parameters, seed)
        self.rows = ScoredRows(
            training_set.rows.y, training_set.rows.weight, start.copy(), np.empty_like(start), np.empty_like(start)
        )
        self.block_sums = objective.refresh(self.rows, self.settings.block)
        self.rounds = 0
        self.measures = np.empty((0, MEASURES))  # [round, measure]: weighted means over the training rows

        members = min(thread_count(), self.table.by_column.size // CELLS_PER_MEMBER)
        self.runner = TeamRunner(max(members, 1))
        self.shared = _make_shared(self.table, self.settings, self.runner.most)
        self.thread_states = [_make_thread_state(self.table, self.settings) for _ in range(self.runner.most)]
        self.written = self.thread_states[0][0].counts[0]
        self.written["ranks"] = self.statistic_count = len(training_set.statistic_ranks)
        empty = np.empty(0)
        self.output_trees = OutputTrees(
            np.empty(0, NODE), empty, np.zeros(1, np.int64), empty, training_set.statistic_ranks
        )

    def _make_room(self, rounds: int) -> None:
        output_trees, outputs, columns = self.output_trees, len(self.objective.base), self.table.columns
        trees, leaves = self.rounds * outputs, rounds * outputs * self.settings.max_leaves
        most_levels = int((columns["bins"] * columns["unordered"]).max())
        self.output_trees = OutputTrees(
            with_room(output_trees.nodes, output_trees.starts[trees], 2 * leaves),
            with_room(output_trees.gains, output_trees.starts[trees], 2 * leaves),
            with_room(output_trees.starts, trees + 1, rounds * outputs),
            with_room(output_trees.values, self.written["values"], leaves),
            with_room(output_trees.level_ranks, self.written["ranks"], leaves * most_levels),
        )

    def advance(self, rounds: int) -> None:
        self._make_room(rounds)
        boosting = BoostingState(
            self.objective.derivatives, self.rows, self.block_sums, self.rounds, np.zeros((rounds, MEASURES))
        )
        output_trees = self.output_trees._replace(
            starts=self.output_trees.starts[self.rounds * len(self.objective.base) :]
        )

        def work(team: Team) -> None:
            local, scan = self.thread_states[team.member]
            boost(self.table, self.settings, boosting, self.shared, local, scan, team, output_trees)

        self.runner.run(work)
        self.rounds += rounds
        self.measures = np.concatenate([self.measures, boosting.measures / self.rows.weight.sum()])

    def trees(self, first_round: int = 0) -> Ensemble:
        """The rounds from `first_round` on, in the objective's units; a view of the output_trees."""
        output_trees, outputs = self.output_trees, len(self.objective.base)
        starts = output_trees.starts[: self.rounds * outputs + 1]
        nodes = output_trees.nodes[starts[first_round * outputs] : starts[-1]]
        starts = starts[first_round * outputs :] - starts[first_round * outputs]
        values, ranks = (
            output_trees.values[: self.written["values"], None],
            output_trees.level_ranks[: self.written["ranks"]],
        )
        trees = make_ensemble(nodes, starts, values, ranks, np.zeros(outputs))
        return trees._replace(tree_outputs=np.arange(len(trees.depths)) % outputs)

    def finish(self, rounds: int) -> "BoostedRounds":
        """Keep the first `rounds` rounds, and nothing of the later ones."""
        nodes, outputs = self.output_trees.nodes, len(self.objective.base)
        kept = self.output_trees.starts[rounds * outputs]
        later = nodes[kept : self.output_trees.starts[self.rounds * outputs]]
        own_ranks = later["slot"][later["by_level"] & (later["slot"] >= self.statistic_count)]
        self.written["ranks"] = own_ranks.min(initial=self.written["ranks"])
        self.written["values"] -= np.count_nonzero(leaf_mask(later))
        scores = self.rows.scores if rounds == self.rounds and not self.statistic_count else None
        self.rounds = rounds
        return BoostedRounds(self.trees(), self.output_trees.gains[:kept], self.measures[:rounds], scores)


class BoostedRounds(NamedTuple):
    trees: Ensemble
    gains: Floats  # [node]
    measures: Floats  # [round, measure]
    scores: Floats | None  # [output, row]: the training rows', if they are what the trees would predict
