"""A model as one query. Its layers, in order: cells, encoded values, features, scores, means, the named results."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from treecli.data.schema import LARGEST_LOG, Column, Target
from treecli.families.linear.design import FARTHEST
from treecli.model.links import LARGEST_EXPONENT
from treecli.output.export.formula import TIE, Formula, Line, as_trees, require_size, split_features
from treecli.output.export.sql_cells import input_layers, source_column
from treecli.output.export.sql_dialects import Dialect, Layer, chain, find_dialect, identifier, then
from treecli.output.export.sql_features import Features
from treecli.output.export.sql_trees import Conditions, Tree, is_large, suits_lists, walked_sum, with_rank_columns
from treecli.runtime.errors import UserError, listing
from treecli.runtime.naming import names_flags, option
from treecli.runtime.progress import warn
from treecli.trees.ensemble import Ensemble

LONG_QUERY = 10_000_000  # characters
PLUS = "\n    + "
# PostgreSQL raises an error where a result rounds to 0 or to infinity, so arithmetic stays clear of both.
SMALLEST_EXPONENT = -708.0
NEGLIGIBLE = 1e-150


# From encoded values to scores.


def _line(line: Line, output: int, dialect: Dialect) -> str:
    number, value = dialect.number, f"x{line.column}"
    reach = FARTHEST * line.spread
    lowest, highest = np.clip([line.lowest - line.centre, line.highest - line.centre], -reach, reach) / line.spread
    difference = f"({value} - ({number(line.centre)}))"
    cases = {
        f"{value} = {number(-math.inf)}": number(lowest),
        f"{value} = {number(math.inf)}": number(highest),
        f"{value} < {number(line.centre - reach)}": number(-FARTHEST),
        f"{value} > {number(line.centre + reach)}": number(FARTHEST),
        f"abs{difference} > {number(NEGLIGIBLE * line.spread)}": f"{difference} / {number(line.spread)}",
    }
    distance = " ".join(f"WHEN {test} THEN {result}" for test, result in cases.items())
    return f"CASE {distance} ELSE 0 END * {number(line.slopes[output])}"


def _sum(formula: Formula, conditions: Conditions, output: int) -> str:
    trees, dialect = conditions.trees, conditions.dialect
    if suits_lists(trees, dialect):
        terms = [walked_sum(trees, formula.schema, output)]
    else:
        parts = output - trees.tree_outputs
        own = np.flatnonzero((parts >= 0) & (parts < trees.values.shape[1])).tolist()
        terms = [Tree(conditions, tree, parts[tree], trees.tree_weights[tree]).expression() for tree in own]
    terms += [_line(line, output, dialect) for line in formula.lines if abs(line.slopes[output]) > NEGLIGIBLE]
    total = chain(PLUS, ["start", dialect.number(formula.base[output]), *terms])
    return f"CASE WHEN start IS NOT NULL THEN {total} END"  # DuckDB's slow search for repeats does not enter a CASE


def _median_layers(conditions: Conditions) -> list[Layer]:
    """Each tree's vote, then the least vote with half of the weight at or below it."""
    weights, number = conditions.trees.tree_weights, conditions.dialect.number
    votes = {f"v{tree}": Tree(conditions, tree, 0, 1.0).expression() for tree in range(len(weights))}
    rows = ", ".join(f"({tree}, {number(weight)})" for tree, weight in enumerate(weights))
    vote = " ".join(f"WHEN {tree} THEN {column}" for tree, column in enumerate(votes))
    voters = f"SELECT -1 AS tree, {number(0)} AS weight UNION ALL SELECT * FROM (VALUES {rows}) AS weights"
    cast = f"SELECT CASE tree {vote} END AS vote, weight FROM ({voters}) AS voters"
    counted = f"SELECT vote, sum(weight) OVER (ORDER BY vote) AS reached FROM ({cast}) AS votes WHERE vote IS NOT NULL"
    median = f"SELECT min(vote) FROM ({counted}) AS counted WHERE reached >= {number(weights.sum() / 2 * TIE)}"
    return [votes | {"start": "start"}, {"s0": f"start + {number(conditions.trees.base[0])} + ({median})"}]


def _score_layers(formula: Formula, conditions: Conditions) -> list[Layer]:
    if conditions.trees.by_median:
        return _median_layers(conditions)
    return [{f"s{output}": _sum(formula, conditions, output) for output in range(len(formula.base))}]


# From scores to results.


def _exp(value: str, largest: float = LARGEST_EXPONENT) -> str:
    bounded = f"CASE WHEN {value} > {largest} THEN {largest} ELSE {value} END"
    return f"CASE WHEN {value} < {SMALLEST_EXPONENT} THEN 0 ELSE exp({bounded}) END"


def _first_greatest(columns: list[str], results: Sequence[str], factor: str = "") -> str:
    cases = []
    for index, column in enumerate(columns):
        tests = [f"{column} >= {later}{factor}" for later in columns[index + 1 :]] or [f"{column} IS NOT NULL"]
        cases.append(f"WHEN {chain(' AND ', tests)} THEN {results[index]}")
    return f"CASE {' '.join(cases)} END"


def _link(formula: Formula, layers: list[Layer]) -> list[Layer]:
    """The last layer that this gives holds only the mean, or the classes' probabilities."""
    scores = list(layers[-1])
    if formula.link == "log":
        return [*layers, {"mean": _exp("s0")}]
    if formula.link == "logit":
        return [*layers, {"p0": f"1 / (1 + {_exp('s0')})", "p1": f"1 / (1 + {_exp('-s0')})"}]
    if formula.link == "softmax":
        layers = then(layers, {"greatest_score": _first_greatest(scores, scores)})
        odds = {f"o{index}": _exp(f"{score} - greatest_score") for index, score in enumerate(scores)}
        layers = then([*layers, odds], {"total": chain(" + ", list(odds))})
        return [*layers, {f"p{index}": f"{each} / total" for index, each in enumerate(odds)}]
    return layers


def _labels(target: Target, dialect: Dialect) -> list[str]:
    labels = target.labels.tolist()
    if target.label_type == "text":
        return list(map(dialect.text, labels))
    if target.label_type == "number":
        return list(map(dialect.exact_number, labels))
    return [str(label).upper() for label in labels]


def _results(formula: Formula, means: list[str], dialect: Dialect) -> Layer:
    target = formula.schema.target
    if not target.classes:
        return {identifier("prediction"): _exp(means[0], LARGEST_LOG) if target.transform == "log" else means[0]}
    labels = _labels(target, dialect)
    if formula.cutoff is None:
        choice = _first_greatest(means, labels, f" * {dialect.number(TIE)}")
    else:
        cutoff = dialect.exact_number(formula.cutoff * TIE)
        choice = f"CASE WHEN {means[1]} >= {cutoff} THEN {labels[1]} WHEN {means[1]} < {cutoff} THEN {labels[0]} END"
    return dict(zip(map(identifier, formula.outputs), [choice, *means], strict=True))


# The whole query.


def _require_distinct(names: Sequence[str], among: Sequence[str], dialect: Dialect) -> None:
    counts = Counter(map(dialect.name_key, set(among)))
    if twins := [repr(name) for name in names if counts[dialect.name_key(name)] > 1]:
        where = "in case" if dialect.ignores_name_case else f"after {dialect.longest_name} bytes"
        raise UserError(
            f"{dialect.title} cannot tell apart names that differ only {where}: {listing(twins)}. Rename and refit."
        )


def _check_names(formula: Formula, table: str, keep: Sequence[str], dialect: Dialect) -> None:
    if "" in table.split(".") or "" in keep:
        raise UserError(
            f"{option('table')} and {option('keep')} need names, such as {option('table', 'sales.orders')}."
        )
    if taken := [name for name in keep if name in formula.outputs]:
        raise UserError(f"The column {taken[0]!r} cannot be kept, because a result has that name. Rename it.")
    longest = dialect.longest_name
    if longest and (cut := [name for name in formula.outputs if len(name.encode()) > longest]):
        _require_distinct(cut, [*keep, *formula.outputs], dialect)
        warn(f"{dialect.title} cuts the names of these results to {longest} bytes: {listing(map(repr, cut))}.")


def _warn_of_limits(query: str, columns: dict[int, Column], trees: Ensemble, dialect: Dialect) -> None:
    if special := [repr(each.name) for each in columns.values() if each.unit or each.kind in ("date", "time")]:
        warn(
            f"The query needs plain numbers, and dates and times like 2024-01-31 18:30, in {listing(special)}. "
            "A row that has them in another form gets NULL."
        )
    if dialect.plans_cases_slowly and is_large(trees) and not suits_lists(trees, dialect):
        way_out = "Fewer or smaller trees make it faster."
        if suits_lists(trees, find_dialect("duckdb")):
            way_out = f"For DuckDB, give {option('dialect', 'duckdb')}."
        warn(f"DuckDB is slow to plan a query of {len(trees.nodes):,} nodes in CASE expressions. {way_out}")
    if len(query) > LONG_QUERY:
        warn(
            f"The query is {len(query) / 1e6:,.0f} MB long, which some tools cannot take. Fewer trees make it shorter."
        )


def _query(layers: list[Layer], table: str, keep: Sequence[str], dialect: Dialect) -> str:
    """Layers follow one another in a WITH, as SQLite cannot nest many."""
    prefix = "layer" if table.lower().startswith("step") else "step"  # a layer must not hide the table
    source, steps = ".".join(map(identifier, table.split("."))), list[str]()

    def add_step(select: str) -> str:
        name = f"{prefix}{len(steps) + 1}"
        steps.append(f"{name} AS ({select} {dialect.fence})")
        return name

    def select(layer: Layer) -> str:
        if len(layer) > dialect.most_columns:
            plain = "-s auto_features=false" if names_flags() else "auto_features=False"
            raise UserError(
                f"The query would need over {dialect.most_columns:,} columns. "
                f"Fit fewer columns or trees, or a gbm with {plain}."
            )
        passed = ", ".join(key for key, value in layer.items() if key == value)
        columns = [f"{value} AS {key}" for key, value in layer.items() if key != value]
        return "SELECT\n  " + ",\n  ".join([passed, *columns] if passed else columns) + f"\nFROM {source}"

    for _ in range(dialect.empty_layers):
        source = add_step(f"SELECT * FROM {source}")
    source += " AS source"
    kept = {f"k{index}": source_column(name) for index, name in enumerate(keep)}
    for layer in layers[:-1]:
        source, kept = add_step(select(kept | layer)), {key: key for key in kept}
    results = select(dict(zip(map(identifier, keep), kept, strict=True)) | layers[-1])
    return "WITH " + ",\n".join(steps) + f"\n{results}\n"


def to_sql(formula: Formula, table: str = "data", keep: Sequence[str] = (), dialect: str | None = None) -> str:
    """A query for the database that `dialect` names, or else one that SQLite and DuckDB both run."""
    engine, keep = find_dialect(dialect), list(dict.fromkeys(keep))
    _check_names(formula, table, keep, engine)
    trees = as_trees(formula)
    require_size(len(trees.nodes) * trees.values.shape[1], engine.most_nodes, engine.title)
    features, offset = Features(formula, engine), formula.derived_offset
    wanted = [*(f"x{at}" for at in sorted(split_features(trees) | {line.column for line in formula.lines})), "start"]
    with_offset = wanted if offset is None else [*wanted, f"x{offset}"]
    needed = features.needs(with_offset)
    columns = {at: column for at, column in enumerate(formula.table.columns) if f"x{at}" in needed}
    _require_distinct([column.name for column in columns.values()], formula.inputs, engine)

    layers = input_layers(formula.table, columns, engine) + features.layers(with_offset)
    layers = then(layers, {} if offset is None else {"start": f"start + x{offset}"})

    def room() -> int:
        return max(engine.most_columns - len(layers[-1]) - len(keep), 0)

    trees, ranks = with_rank_columns(trees, formula.schema, room())
    if ranks:
        used = {*(f"x{at}" for at in split_features(trees)), *(f"x{line.column}" for line in formula.lines), "start"}
        layers.append({key: key for key in layers[-1] if key in used} | ranks)
    conditions = Conditions(trees, formula.schema, engine)
    if not suits_lists(trees, engine):
        layers = then(layers, conditions.name_commonest(room()))
    layers = _link(formula, layers + _score_layers(formula, conditions))
    query = _query([*layers, _results(formula, list(layers[-1]), engine)], table, keep, engine)
    _warn_of_limits(query, columns, trees, engine)
    return query
