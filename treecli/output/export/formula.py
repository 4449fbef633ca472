"""A model as the parts that exports can write: a base, trees, lookup tables and straight lines, then a link."""

from dataclasses import replace
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from treecli.config.losses import Link
from treecli.data.binning import Axis
from treecli.data.schema import Schema
from treecli.families.linear.design import Scaling
from treecli.features.stage import Transformer
from treecli.model.abilities import Posterior, TreePredictor
from treecli.model.model import Model
from treecli.model.pipeline import stage_of
from treecli.model.terms import Tabulated
from treecli.output.export.features import needed_values, whole_stage
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.trees.ensemble import NODE, SURROGATE, Ensemble, leaf_mask

# Other programs add the trees in another order. Probabilities this close are a tie, whatever the rounding.
TIE = 1 - 1e-12


class LookupTable(NamedTuple):
    axes: tuple[Axis, ...]
    scores: Floats  # [*cells, output]


class Line(NamedTuple):
    """Adds `slopes` for each `spread` that a number lies above `centre`, and nothing if it is missing."""

    column: int
    slopes: Floats  # [output]
    centre: float
    spread: float
    lowest: float  # stands in for -inf
    highest: float  # and for +inf


class Formula(NamedTuple):
    """Its parts read values, numbered in one run: a table's columns, then the feature that each transformer makes."""

    schema: Schema  # with a column for each value
    link: Link
    cutoff: float | None
    base: Floats  # [output]
    trees: Ensemble | None = None
    tables: tuple[LookupTable, ...] = ()
    lines: tuple[Line, ...] = ()
    transformers: tuple[Transformer, ...] = ()
    derived_offset: int | None = None  # a value; the schema then names no offset

    @property
    def column_count(self) -> int:
        return len(self.schema.columns) - len(self.transformers)

    @property
    def table(self) -> Schema:
        """With only the columns that are read."""
        return replace(self.schema, columns=self.schema.columns[: self.column_count])

    @property
    def inputs(self) -> list[str]:
        return self.table.names + ([self.schema.offset] if self.schema.offset else [])

    @property
    def used(self) -> set[int]:
        """The values that go into the scores."""
        used = {line.column for line in self.lines} | {axis.column for table in self.tables for axis in table.axes}
        used |= set() if self.derived_offset is None else {self.derived_offset}
        return used if self.trees is None else used | split_features(self.trees)

    @property
    def outputs(self) -> list[str]:
        return ["prediction", *(f"p_{name}" for name in self.schema.target.classes)]


@runtime_checkable
class Sloped(Protocol):
    """The ability of a predictor with a slope for each number, and an effect for each level and for blanks."""

    intercept: Floats
    scaling: Scaling
    slopes: Floats

    def effects_of(self, column: int) -> Floats: ...


def _with_slopes(formula: Formula, predictor: Sloped) -> Formula:
    tables, lines = [], []
    for index, column in enumerate(formula.schema.columns):
        axis = Axis(index, np.empty(0), np.arange(len(column.levels)) + 1)
        tables.append(LookupTable((axis,), np.roll(predictor.effects_of(index), 1, axis=0)))  # a table has blanks first
        if not column.levels:
            lines.append(Line(index, predictor.slopes[index], *(float(each[index]) for each in predictor.scaling)))
    return formula._replace(base=predictor.intercept, tables=tuple(tables), lines=tuple(lines))


def split_features(trees: Ensemble) -> set[int]:
    features = np.append(trees.nodes["feature"][~leaf_mask(trees.nodes)], trees.surrogates["feature"])
    return set(np.unique(features).tolist())


def _of_learner(model: Model, cutoff: float | None) -> Formula:
    """Its values are the learner's features."""
    predictor = model.learner
    formula = Formula(model.feature_schema, predictor.link, model.cutoff_in_force(cutoff), np.empty(0))
    if isinstance(predictor, Posterior) and predictor.link != "identity":
        raise UserError(
            "This model's probabilities are a mean over posterior draws, which an export cannot express. "
            "Score with `treecli predict`, or fit gbm or ebm."
        )
    if isinstance(predictor, TreePredictor):
        return formula._replace(base=predictor.trees.base, trees=predictor.trees)
    if isinstance(predictor, Tabulated):
        tables = tuple(LookupTable(term.axes, term.scores) for term in predictor.terms)
        return formula._replace(base=predictor.intercept, tables=tables)
    if isinstance(predictor, Sloped):
        return _with_slopes(formula, predictor)
    raise UserError("This model cannot be exported. Score with `treecli predict`.")


def _renumbered(formula: Formula, place: list[int]) -> Formula:
    if (trees := formula.trees) is not None and place != list(range(len(place))):
        nodes, surrogates = trees.nodes.copy(), trees.surrogates.copy()
        nodes["feature"] = np.take(place, nodes["feature"]) * ~leaf_mask(nodes)
        surrogates["feature"] = np.take(place, surrogates["feature"])
        trees = trees._replace(nodes=nodes, surrogates=surrogates)
    tables = tuple(
        table._replace(axes=tuple(replace(axis, column=place[axis.column]) for axis in table.axes))
        for table in formula.tables
    )
    lines = tuple(line._replace(column=place[line.column]) for line in formula.lines)
    return formula._replace(trees=trees, tables=tables, lines=lines)


def formula_of(model: Model, cutoff: float | None = None) -> Formula:
    """Features that the learner does not use are left out."""
    formula = _of_learner(model, cutoff)
    table, stage = whole_stage(model.schema, stage_of(model.predictor, model.schema))
    features, offset = stage.outputs[: len(formula.schema.columns)], stage.outputs[len(formula.schema.columns) :]
    values = needed_values(stage, table, {*(features[at] for at in formula.used), *offset})
    place, columns = {value: at for at, value in enumerate(values)}, stage.columns(table)
    makers = filter(None, (stage.makers[value] for value in values))
    return _renumbered(formula, [place.get(value, 0) for value in features])._replace(
        schema=replace(table, columns=tuple(columns[value] for value in values)),
        transformers=tuple(replace(each, inputs=tuple(place[value] for value in each.inputs)) for each in makers),
        derived_offset=place[offset[0]] if offset else None,
    )


def require_size(size: int, most: int, form: str) -> None:
    if size > most:
        raise UserError(
            f"This model would be {size:,} nodes long as {form}, and the most is {most:,}. "
            "Fit fewer or smaller trees (trees, max_depth, min_leaf), or score with `treecli predict`."
        )


class Fork(NamedTuple):
    """Cells from `cell` up go right. Missing values are in cell 0, so they go left."""

    axis: Axis
    cell: int
    left: "Fork | Floats"
    right: "Fork | Floats"

    @property
    def threshold(self) -> float:
        if self.axis.is_category:
            return self.cell - 0.5
        return self.axis.cuts[self.cell - 2] if self.cell > 1 else -np.inf


def _search(axes: tuple[Axis, ...], scores: Floats) -> Fork | Floats:
    """A balanced tree, in which neighbouring cells with equal scores share a leaf."""
    if not axes:
        return scores
    rows = scores.reshape(len(scores), -1)
    firsts = [0, *(np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1)) + 1).tolist()]

    def halve(cells: list[int]) -> Fork | Floats:
        if middle := len(cells) // 2:
            return Fork(axes[0], cells[middle], halve(cells[:middle]), halve(cells[middle:]))
        return _search(axes[1:], scores[cells[0]])

    return halve(firsts)


def as_trees(formula: Formula) -> Ensemble:
    """The formula's trees, or a tree for each of its tables. These are not for kernels: their ranks are wider."""
    if formula.trees is not None:
        return formula.trees
    nodes: list[tuple] = []
    values: list[Floats] = []
    starts, depths, slots, ranks = [0], [], {}, list[int]()
    for table in formula.tables:
        for axis in table.axes:
            if (key := axis.level_cells.tobytes()) not in slots:
                slots[key] = len(ranks)
                ranks += axis.level_cells.tolist()
        slot_of = {axis: slots[axis.level_cells.tobytes()] for axis in table.axes}
        waiting = [(_search(table.axes, table.scores), 0)]
        for index, (node, depth) in enumerate(waiting):
            if isinstance(node, Fork):
                axis = node.axis
                nodes.append((node.threshold, axis.column, len(waiting), slot_of[axis], 0, False, axis.is_category))
                waiting += [(node.left, depth + 1), (node.right, depth + 1)]
            else:
                nodes.append((np.nan, 0, index, len(values), 0, False, False))
                values.append(node)
        starts.append(len(nodes))
        depths.append(waiting[-1][1])
    return Ensemble(
        nodes=np.array(nodes, dtype=NODE),
        starts=np.array(starts),
        depths=np.array(depths),
        values=np.array(values),
        level_ranks=np.array(ranks, dtype=np.int64),
        surrogates=np.empty(0, dtype=SURROGATE),
        surrogate_starts=np.empty(0, dtype=np.int64),
        tree_weights=np.ones(len(depths)),
        tree_outputs=np.zeros(len(depths), dtype=np.int64),
        base=formula.base,
        by_median=False,
    )
