"""Permutation importance: how much worse a predictor does when one column's values are dealt to other rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.features.stage import FeatureStage
from treecli.inspection.permutation_kernel import (
    NO_SLOTS,
    PermutedBlock,
    Slots,
    add_permuted,
    add_permuted_features,
    make_scratch,
)
from treecli.inspection.sampling import CHEAP_STEPS, FEW_ROWS, steps_per_row
from treecli.inspection.staged import altered_in_turn, as_pipeline, sums_paths, term_credits
from treecli.model.abilities import Additive, Predictor
from treecli.model.links import apply_link
from treecli.model.metrics import Metric
from treecli.model.pipeline import Pipeline, learner_of
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Bytes, Floats, Ints, starts_of
from treecli.runtime.limits import require_memory
from treecli.runtime.naming import option
from treecli.runtime.parallel import run_blocks, run_parallel
from treecli.runtime.progress import task
from treecli.runtime.random import generator
from treecli.trees.ensemble import Ensemble

VALUES_AT_A_TIME = 1 << 24
VALUES_PER_BLOCK = 1 << 19
FEATURES_PER_BLOCK = 1 << 21  # values, with their stand-ins
STEPS_PER_CALL = 1 << 21  # row-tree-repeats, so that a call ends soon enough for Ctrl-C
FIRST_SHUFFLED, PARTS = 4000, 20  # rows, and the parts that tell their standard error
TOLERANCE = 0.02  # of a standard error, as a share of the largest importance
PASSES, PASSES_BY_OVERWRITING = 5, 100  # roughly what the shuffles cost, in predictions
ALL = slice(None)

Advance = Callable[[float], None]  # by the rows just done


class Shuffles(NamedTuple):
    """Rows, and for each repeat the row that each takes a shuffled column's value from."""

    data: Dataset
    donors: Ints  # [repeat, row]
    is_open: Bytes | None = None  # [tree, row], packed: a row is predicted by the mean of these trees alone


class Altered(NamedTuple):
    """Scores before and after shuffling."""

    scores: Floats  # [row, output]
    changes: Floats  # [column, repeat, row, output]


def draw_shuffles(data: Dataset, repeats: int, seed: int) -> Shuffles:
    require_memory(32 * repeats * len(data) * task_of(data).outputs, "The shuffles", f"Use fewer {option('repeats')}.")
    return Shuffles(
        data, np.array([generator(seed, "shuffle", each).permutation(len(data)) for each in range(repeats)])
    )


def _block_size(most: int, wanted: int) -> int:
    return max(min(most, wanted), 8) // 8 * 8  # packed rows come in eights


def _slots(stage: FeatureStage, columns: range) -> Slots:
    behind = [
        [column - columns.start for column in stage.credits[value] if column in columns] for value in stage.outputs
    ]
    sizes, places = [len(each) for each in behind], np.array([*chain(*behind)], dtype=np.uint32)
    table = np.full((len(columns), len(behind)), -1, dtype=np.int32)
    table[places, np.repeat(np.arange(len(behind)), sizes)] = np.arange(len(places))
    return Slots(starts_of(sizes).astype(np.uint32), places, table)


def _feature_stand_ins(pipeline: Pipeline, x: Floats, replaced: dict[int, Floats]) -> tuple[Floats, Floats]:
    """The features [feature, row], and their stand-ins [row, slot, repeat] in the order of `_slots`."""
    values, repeats = pipeline.stage.values(x, pipeline.texts), len(next(iter(replaced.values())))
    slots = [cells.T for feature in altered_in_turn(pipeline, values, replaced) for cells in feature.values()]
    stand_ins = np.zeros((x.shape[1], max(len(slots), 1), repeats))  # the kernel reads one even where none is wanted
    for slot, cells in enumerate(slots):
        stand_ins[:, slot] = cells
    return pipeline.stage.features(values), stand_ins


def _by_tree_paths(
    predictor: Predictor, trees: Ensemble, shuffles: Shuffles, columns: range, advance: Advance
) -> Altered:
    x, (repeats, rows), count = shuffles.data.x, shuffles.donors.shape, len(trees.depths)
    by_row = np.ascontiguousarray(x[columns.start : columns.stop].T)
    scores = np.tile(trees.base, (rows, 1))
    changes = np.empty((len(columns), repeats, *scores.shape))
    slots, add, most_rows = NO_SLOTS, add_permuted, VALUES_PER_BLOCK // (len(columns) * repeats * len(trees.base))
    if isinstance(predictor, Pipeline):
        slots, add = _slots(predictor.stage, columns), add_permuted_features
        most_rows = min(most_rows, FEATURES_PER_BLOCK // (len(slots.columns) * repeats + len(predictor.stage.makers)))

    def alter(start: int, stop: int) -> None:
        is_open = np.empty((0, 0), dtype=np.uint8)
        if shuffles.is_open is not None:
            is_open = np.unpackbits(shuffles.is_open[:, start // 8 :], axis=1, count=stop - start, bitorder="little")
        own, dealt = x[:, start:stop].copy(), by_row[shuffles.donors[:, start:stop]]
        if isinstance(predictor, Pipeline):
            replaced = dict(zip(columns, dealt.transpose(2, 0, 1), strict=True))
            own, stand_ins = _feature_stand_ins(predictor, own, replaced)
        else:
            stand_ins = dealt.transpose(1, 2, 0).copy()
        swap = PermutedBlock(own, columns.start, len(columns), slots, stand_ins, is_open)
        block, scratch = np.zeros((len(trees.base), dealt.size)), make_scratch(trees, swap)
        for first in range(0, count, step := max(STEPS_PER_CALL // ((stop - start) * repeats), 1)):
            add(trees, (first, min(first + step, count)), swap, scratch, (scores[start:stop], block))
            advance((stop - start) * min(step, count - first) / count)
        changes[:, :, start:stop] = block.reshape(-1, stop - start, len(columns), repeats).transpose(2, 3, 1, 0)
        if shuffles.is_open is not None:
            scale = count / is_open.sum(axis=0)
            scores[start:stop] *= scale[:, None]
            changes[:, :, start:stop] *= scale[:, None]

    # Large trees must serve many rows once they are in the cache.
    run_blocks(alter, rows, _block_size(most_rows, max(len(trees.nodes) // max(count, 1) // 2, 128)))
    return Altered(scores, changes)


def _apart(terms: list[tuple[int, ...]], columns: range) -> Iterator[list[int]]:
    """The columns in sets of which no term reads two, so that each set can be shuffled at once."""
    partners: dict[int, set[int]] = {column: set() for column in columns}
    for term in terms:
        for column in partners.keys() & term:
            partners[column].update(term)
    while partners:
        together: list[int] = []
        for column in list(partners):
            if partners[column].isdisjoint(together):
                together.append(column)
                del partners[column]
        yield together


def _by_terms(predictor: Predictor, learner: Additive, shuffles: Shuffles, columns: range, advance: Advance) -> Altered:
    x, (repeats, rows) = shuffles.data.x, shuffles.donors.shape
    stage = as_pipeline(predictor, len(x)).stage
    terms = [tuple(term_credits(stage, features)) for features in learner.term_columns()]
    scores = np.tile(learner.intercept, (rows, 1))
    changes = np.zeros((len(columns), repeats, *scores.shape))
    sets = list(_apart(terms, columns))

    def alter(start: int, stop: int) -> None:
        own = learner.term_scores(predictor.features(x[:, start:stop].copy()))
        scores[start:stop] += own.sum(axis=1)
        for together in sets:
            copies = np.tile(x[:, start:stop], repeats)
            copies[together] = x[np.array(together)[:, None], shuffles.donors[:, start:stop].ravel()]
            moved = learner.term_scores(predictor.features(copies)).reshape(repeats, *own.shape) - own
            for index, term in enumerate(terms):
                for column in set(term).intersection(together):
                    changes[column - columns.start, :, start:stop] += moved[:, :, index]
        advance(stop - start)

    run_blocks(alter, rows, max(4 * VALUES_PER_BLOCK // (len(terms) * repeats * scores.shape[1]), 1))
    return Altered(scores, changes)


def _shortcut(predictor: Predictor) -> Callable[[Shuffles, range, Advance], Altered] | None:
    """A way to redo only the part of the scores that a column bears on, if the predictor is a sum of parts."""
    if not predictor.predicts_from_scores:
        return None
    if isinstance(learner := learner_of(predictor), Additive):
        return partial(_by_terms, predictor, learner)
    if sums_paths(learner):
        return partial(_by_tree_paths, predictor, learner.trees)
    return None


def _losses(data: Dataset, metric: Metric, parts: Sequence[slice], predicted: Floats) -> Floats:
    return np.array([metric.loss(data.y[part], predicted[part], data.weight[part]) for part in parts])


def increases_by_overwriting(
    predictor: Predictor, shuffles: Shuffles, metric: Metric, parts: Sequence[slice] = (ALL,)
) -> Floats:
    """`increases_in_parts` for any predictor."""
    data, x, predictor = shuffles.data, shuffles.data.x.copy(), predictor.reading(shuffles.data.texts)
    before = _losses(data, metric, parts, predictor.predict(x, data.offset))
    found = np.empty((len(parts), len(shuffles.donors), len(x)))
    with task("Shuffling columns", found[0].size) as advance:
        for column, values in enumerate(data.x):
            for repeat, donors in enumerate(shuffles.donors):
                x[column] = values[donors]
                found[:, repeat, column] = _losses(data, metric, parts, predictor.predict(x, data.offset)) - before
                advance(1)
            x[column] = values
    return found


def increases_in_parts(predictor: Predictor, shuffles: Shuffles, metric: Metric, parts: Sequence[slice]) -> Floats:
    """[part, repeat, column]: `increases` over each of some parts of the rows."""
    if (alter := _shortcut(predictor.reading(shuffles.data.texts))) is None:
        return increases_by_overwriting(predictor, shuffles, metric, parts)
    data, count = shuffles.data, len(shuffles.data.x)

    def loss(scores: Floats) -> Floats:
        moved = scores if data.offset is None else scores + data.offset[:, None]
        return _losses(data, metric, parts, apply_link(predictor.link, moved))

    def measure(columns: range) -> Floats:
        scores, changes = alter(shuffles, columns, lambda rows: advance(rows * len(columns)))
        losses = run_parallel(lambda repeats: [loss(scores + change) for change in repeats], list(changes))
        return (np.array(losses) - loss(scores)).T

    per_column = shuffles.donors.size * task_of(data).score_count(predictor.link)
    size = max(
        VALUES_AT_A_TIME // (per_column + (len(predictor.stage.outputs) if isinstance(predictor, Pipeline) else 0)), 1
    )
    with task("Shuffling columns", count * len(data)) as advance:
        return np.dstack([measure(range(first, min(first + size, count))) for first in range(0, count, size)])


def increases(predictor: Predictor, shuffles: Shuffles, metric: Metric) -> Floats:
    """[repeat, column]: how much the loss rises when that column is shuffled, and with it all its features."""
    return increases_in_parts(predictor, shuffles, metric, [ALL])[0]


def sampled_increases(
    predictor: Predictor, rows: int, shuffled: Callable[[Ints], Shuffles], metric: Metric, seed: int
) -> tuple[Floats, int]:
    """`increases` on enough of the `rows`, and how many that is. `shuffled` prepares those that are chosen.

    A metric need not be a mean over rows, so a first sample is cut into parts, whose spread tells how many are needed.
    """
    passes = PASSES if _shortcut(predictor) else PASSES_BY_OVERWRITING
    if rows > FEW_ROWS and rows * steps_per_row(predictor) * passes > CHEAP_STEPS:
        order, size = generator(seed, "shuffled rows").permutation(rows), FIRST_SHUFFLED
        parts = [slice(start, None, PARTS) for start in range(PARTS)]
        found = increases_in_parts(predictor, shuffled(order[:size]), metric, [ALL, *parts])
        with np.errstate(all="ignore"):
            variance = (found[1:].mean(axis=1) / found[0].mean(axis=0).max()).var(axis=0, ddof=1).max() / PARTS
            needed = 1 / (TOLERANCE**2 / (size * variance) + 1 / rows)  # NaN where the metric has no value
        if needed <= size:
            return found[0], size
        if needed < rows:
            return increases(predictor, shuffled(order[: int(needed)]), metric), int(needed)
    return increases(predictor, shuffled(np.arange(rows)), metric), rows
