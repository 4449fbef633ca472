"""A model as one query. Its layers, in order: cells, encoded values, scores, means, the named results."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treecli.data.schema import Column, Schema, Target
from treecli.families.linear.design import FARTHEST
from treecli.io.values.notation import MISSING_WORDS
from treecli.model.links import LARGEST_EXPONENT
from treecli.output.export.formula import TIE, Formula, Line, as_trees, require_size
from treecli.output.export.spellings import level_spellings, missing_numbers
from treecli.output.export.sql_dialects import chain, exact_number, name, number, text
from treecli.output.export.sql_trees import Conditions, Tree, either, suits_lists, walked_sum
from treecli.runtime.errors import UserError, listing
from treecli.runtime.progress import warn
from treecli.trees.ensemble import Ensemble, leaf_mask

DIGITS = "[0-9][0-9]"
DATE = f"{DIGITS}{DIGITS}-[01][0-9]-[0-3][0-9]"
MOST_NODES = 10_000_000
LONG_QUERY = 10_000_000  # characters
MOST_COLUMNS = 2000  # SQLite's limit
# Without an OFFSET, SQLite would copy a layer's expressions into every place that names them.
FENCE = "LIMIT 1000000000000000000 OFFSET 0"
PLUS = "\n    + "

Layer = dict[str, str]  # expressions by the names of their columns


class Reading(NamedTuple):
    value: str  # NULL if missing; for a category, its text
    is_sound: str | None = None  # false if the cell is neither a value nor missing


def source_column(column: str) -> str:
    """With its table's name, or SQLite would take a column that is not there for a piece of text."""
    return f"source.{name(column)}"


def _field(cell: str, start: int, length: int) -> str:
    return f"CAST('0' || substr({cell}, {start}, {length}) AS DOUBLE)"


def _seconds(cell: str, start: int) -> str:
    return f"3600 * {_field(cell, start, 2)} + 60 * {_field(cell, start + 3, 2)} + {_field(cell, start + 6, 12)}"


def _days(cell: str) -> str:
    """Since 1970. Years are counted from March, which puts the leap day last."""
    month = _field(cell, 6, 2)
    year = f"({_field(cell, 1, 4)} + floor(({month} - 3) / 12))"
    before_year = f"floor(365.25e0 * {year}) - floor({year} / 100) + floor({year} / 400)"
    return f"{before_year} + floor((153 * (({month} + 9) % 12) + 2) / 5) + {_field(cell, 9, 2)} - 719469"


def _is_clock(cell: str) -> str:
    return f"({cell} GLOB '{DIGITS}:{DIGITS}*' AND trim({cell}, '0123456789:.') = '')"


def _forms(column: Column, cell: str, schema: Schema) -> dict[str, str]:
    """For each way to write a value: how to tell it, and how to read it. `cell` is in lower case."""
    if column.kind == "time":
        return {_is_clock(cell): f"({_seconds(cell, 1)}) / 3600"}
    if column.kind == "date":
        is_date = f"({cell} GLOB '{DATE}' OR {cell} GLOB '{DATE}[ t]*' AND {_is_clock(f'substr({cell}, 12)')})"
        return {is_date: f"(86400 * ({_days(cell)}) + {_seconds(cell, 12)}) / 86400"}
    value = f"CAST({source_column(column.name)} AS DOUBLE)"
    for token in missing_numbers(schema):
        value = f"NULLIF({value}, {exact_number(token)})"
    return {
        f"({cell} GLOB '*[0-9]*' AND trim({cell}, '0123456789+-.e') = '')": value,
        f"{cell} = 'true'": "1",
        f"{cell} = 'false'": "0",
        f"{cell} = 'inf'": "9e999",
        f"{cell} = '-inf'": "-9e999",
    }


def read_column(column: Column, schema: Schema) -> Reading:
    """SQLite casts any text to a number, mostly 0, so each cell is looked at first."""
    cell = f"trim(CAST({source_column(column.name)} AS TEXT))"
    if column.levels:
        return Reading(cell)
    forms = _forms(column, cell := f"lower({cell})", schema)
    words = "|".join(sorted(MISSING_WORDS | {token.lower() for token in schema.missing}))
    is_missing = f"instr({text(f'|{words}|')}, '|' || coalesce({cell}, '') || '|') > 0"
    cases = " ".join(f"WHEN {test} THEN {value}" for test, value in forms.items())
    return Reading(f"CASE {cases} END", f"({' OR '.join([*forms, is_missing])})")


def level_number(column: Column, cell: str) -> str:
    """The level's position, counted from 1, or NULL. `cell` is its text."""
    spellings = level_spellings(column)
    folded = {word: code for word, code in spellings.items() if word == word.lower()}
    exact = {
        word: code
        for word, code in spellings.items()
        if not word.isascii() or folded.get(word.lower()) != code  # SQLite folds the case of ASCII only
    }
    cases = [f"WHEN {cell} = {text(word)} THEN {code + 1}" for word, code in exact.items()]
    cases += [f"WHEN lower({cell}) = {text(word)} THEN {code + 1}" for word, code in folded.items()]
    return f"CASE {' '.join(cases)} END"


def _used_columns(formula: Formula, trees: Ensemble) -> dict[int, Column]:
    features = np.append(trees.nodes["feature"][~leaf_mask(trees.nodes)], trees.surrogates["feature"])
    used = {*np.unique(features).tolist(), *(line.column for line in formula.lines)}
    columns = {index: formula.schema.columns[index] for index in sorted(used)}
    folded = [each.encode().lower() for each in formula.inputs]
    if twins := [repr(each.name) for index, each in columns.items() if folded.count(folded[index]) > 1]:
        raise UserError(f"SQL cannot tell apart names that differ only in case: {listing(twins)}. Rename and refit.")
    if special := [repr(each.name) for each in columns.values() if each.unit or each.kind in ("date", "time")]:
        warn(
            f"The query needs plain numbers, and dates and times like 2024-01-31 18:30, in {listing(special)}. "
            "A row that has them in another form gets NULL."
        )
    return columns


def _input_layers(formula: Formula, columns: dict[int, Column]) -> list[Layer]:
    """`start` is what a row's scores start from: its offset or 0, or NULL if one of its cells cannot be read."""
    schema = formula.schema
    readings = {f"x{index}": read_column(column, schema) for index, column in columns.items()}
    start = read_column(Column(schema.offset), schema).value if schema.offset else "0e0"
    if checks := [reading.is_sound for reading in readings.values() if reading.is_sound]:
        all_sound = chain("\n    AND ", checks)
        start = f"CASE WHEN {all_sound} THEN {start} END"
    cells = {key: reading.value for key, reading in readings.items()} | {"start": start}
    levels = {f"x{index}": level_number(column, f"x{index}") for index, column in columns.items() if column.levels}
    return _then([cells], levels)


def _then(layers: list[Layer], changes: Layer) -> list[Layer]:
    """With one more layer, which passes on the columns that it does not change."""
    return [*layers, {key: key for key in layers[-1]} | changes] if changes else layers


def _line(line: Line, output: int) -> str:
    value, centre, spread = f"x{line.column}", number(line.centre), number(line.spread)
    finite = (
        f"CASE {value} WHEN 9e999 THEN {number(line.highest)} WHEN -9e999 THEN {number(line.lowest)} ELSE {value} END"
    )
    distance, far = f"({finite} - ({centre})) / {spread}", number(FARTHEST)
    bounded = f"CASE WHEN abs({distance}) > {far} THEN sign({value}) * {far} ELSE {distance} END"
    return f"coalesce({bounded}, 0) * {number(line.slopes[output])}"


def _sum(formula: Formula, conditions: Conditions, output: int) -> str:
    trees = conditions.trees
    parts = output - trees.tree_outputs
    own = np.flatnonzero((parts >= 0) & (parts < trees.values.shape[1])).tolist()
    terms = [Tree(conditions, tree, parts[tree], trees.tree_weights[tree]).expression() for tree in own]
    if terms and suits_lists(trees):
        terms = [either(chain(PLUS, terms), walked_sum(trees, formula.schema, output))]
    total = chain(
        PLUS, ["start", number(formula.base[output]), *terms, *(_line(line, output) for line in formula.lines)]
    )
    return f"CASE WHEN start IS NOT NULL THEN {total} END"  # DuckDB's slow search for repeats does not enter a CASE


def _score_layers(formula: Formula, conditions: Conditions) -> list[Layer]:
    if conditions.trees.by_median:
        return _median_layers(conditions)
    return [{f"s{output}": _sum(formula, conditions, output) for output in range(len(formula.base))}]


def _median_layers(conditions: Conditions) -> list[Layer]:
    """Each tree's vote, then the least vote with half of the weight at or below it."""
    weights = conditions.trees.tree_weights
    votes = {f"v{tree}": Tree(conditions, tree, 0, 1.0).expression() for tree in range(len(weights))}
    rows = ", ".join(f"({tree}, {number(weight)})" for tree, weight in enumerate(weights))
    vote = " ".join(f"WHEN {tree} THEN {column}" for tree, column in enumerate(votes))
    voters = f"SELECT -1 AS tree, 0e0 AS weight UNION ALL SELECT * FROM (VALUES {rows}) AS weights"
    cast = f"SELECT CASE tree {vote} END AS vote, weight FROM ({voters}) AS voters"
    counted = f"SELECT vote, sum(weight) OVER (ORDER BY vote) AS reached FROM ({cast}) AS votes WHERE vote IS NOT NULL"
    median = f"SELECT min(vote) FROM ({counted}) AS counted WHERE reached >= {number(weights.sum() / 2 * TIE)}"
    return [votes | {"start": "start"}, {"s0": f"start + {number(conditions.trees.base[0])} + ({median})"}]


def _exp(value: str) -> str:
    return f"exp(CASE WHEN {value} > {LARGEST_EXPONENT} THEN {LARGEST_EXPONENT} ELSE {value} END)"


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
        total = chain(" + ", [f"exp({score} - greatest_score)" for score in scores])
        shares = {f"p{index}": f"exp({score} - greatest_score) / ({total})" for index, score in enumerate(scores)}
        return [*_then(layers, {"greatest_score": _first_greatest(scores, scores)}), shares]
    return layers


def _labels(target: Target) -> list[str]:
    spell = {"text": text, "whole": str, "number": exact_number, "flag": lambda flag: str(flag).upper()}
    return [spell[target.label_type](label) for label in target.labels.tolist()]  # type: ignore[operator]


def _results(formula: Formula, means: list[str]) -> Layer:
    target = formula.schema.target
    if not target.classes:
        return {name("prediction"): f"exp({means[0]})" if target.transform == "log" else means[0]}
    labels = _labels(target)
    if formula.cutoff is None:
        choice = _first_greatest(means, labels, f" * {number(TIE)}")
    else:
        cutoff = exact_number(formula.cutoff * TIE)
        choice = f"CASE WHEN {means[1]} >= {cutoff} THEN {labels[1]} WHEN {means[1]} < {cutoff} THEN {labels[0]} END"
    return dict(zip(map(name, formula.outputs), [choice, *means], strict=True))


def _select(layers: list[Layer], table: str, keep: Sequence[str]) -> str:
    kept = {f"k{index}": source_column(column) for index, column in enumerate(keep)}
    source = ".".join(map(name, table.split("."))) + " AS source"
    for depth, layer in enumerate(layers, 1):
        if depth == len(layers):
            kept = dict(zip(map(name, keep), kept, strict=True))
        if len(kept | layer) > MOST_COLUMNS:
            raise UserError(f"The query would need over {MOST_COLUMNS:,} columns. Fit fewer columns or trees.")
        columns = ",\n  ".join(key if key == value else f"{value} AS {key}" for key, value in (kept | layer).items())
        query = f"SELECT\n  {columns}\nFROM {source}"
        source, kept = f"({query}\n{FENCE}) AS step{depth}", {key: key for key in kept}
    return query + "\n"


def to_sql(formula: Formula, table: str = "data", keep: Sequence[str] = ()) -> str:
    if "" in table.split(".") or "" in keep:
        raise UserError("--table and --keep need names, such as --table sales.orders --keep id.")
    for column in set(keep) & set(formula.outputs):
        raise UserError(f"The column {column!r} cannot be kept, because a result has that name. Rename it.")
    trees = as_trees(formula)
    require_size(len(trees.nodes) * trees.values.shape[1], MOST_NODES, "SQL")
    conditions = Conditions(trees, formula.schema)
    layers = _then(_input_layers(formula, _used_columns(formula, trees)), conditions.rank_columns())
    room = MOST_COLUMNS - len(layers[-1]) - len(keep)
    layers = _then(layers, conditions.name_commonest(max(room, 0)))
    layers = _link(formula, layers + _score_layers(formula, conditions))
    query = _select([*layers, _results(formula, list(layers[-1]))], table, list(dict.fromkeys(keep)))
    if len(query) > LONG_QUERY:
        warn(
            f"The query is {len(query) / 1e6:,.0f} MB long, which some tools cannot take. Fewer trees make it shorter."
        )
    return query
