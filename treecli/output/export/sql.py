"""A model as one query. Its layers, in order: cells, encoded values, scores, means, the named results."""

import math
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from treecli.data.schema import LARGEST_LOG, Column, Schema, Target
from treecli.families.linear.design import FARTHEST
from treecli.io.values.notation import MISSING_WORDS
from treecli.model.links import LARGEST_EXPONENT
from treecli.output.export.formula import TIE, Formula, Line, as_trees, require_size
from treecli.output.export.spellings import PADDING, Spellings, level_spellings, missing_numbers, replacements
from treecli.output.export.sql_dialects import Dialect, chain, find_dialect, identifier
from treecli.output.export.sql_trees import Conditions, Tree, is_large, suits_lists, walked_sum
from treecli.runtime.errors import UserError, listing
from treecli.runtime.naming import option
from treecli.runtime.progress import warn
from treecli.trees.ensemble import Ensemble, leaf_mask

LONG_QUERY = 10_000_000  # characters
REPLACEMENTS_PER_LAYER = 18  # SQLite's parser has a small stack
PLUS = "\n    + "
# PostgreSQL raises an error where a result rounds to 0 or to infinity, so arithmetic stays clear of both.
SMALLEST_EXPONENT = -708.0
NEGLIGIBLE = 1e-150

DIGITS = "[0-9][0-9]"
DATE = f"{DIGITS}{DIGITS}-[01][0-9]-[0-3][0-9]"  # both a glob and a regular expression
CLOCK = f"{DIGITS}:{DIGITS}(:{DIGITS}([.][0-9]+)?)?"
DECIMAL = "[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)"
NUMBER_WORDS = {"true": 1.0, "false": 0.0} | {
    word: float(word) for word in ("inf", "+inf", "-inf", "infinity", "+infinity", "-infinity")
}

Layer = dict[str, str]  # expressions by the names of their columns


def _then(layers: list[Layer], changes: Layer) -> list[Layer]:
    """With one more layer, which passes on the columns that it does not change."""
    return [*layers, {key: key for key in layers[-1]} | changes] if changes else layers


# From cells to encoded values. Columns may be typed, or all text as after a plain import.


class Reading(NamedTuple):
    value: str  # NULL if missing
    is_sound: str  # false if the cell is neither a value nor missing


def _source_column(name: str) -> str:
    """With its table's name, or SQLite would take a column that is not there for a piece of text."""
    return f"source.{identifier(name)}"


def _cell_text(name: str, dialect: Dialect) -> str:
    return f"trim(CAST({_source_column(name)} AS TEXT){dialect.collation})"


def _field(cell: str, start: int, length: int, dialect: Dialect) -> str:
    return f"CAST('0' || substr({cell}, {start}, {length}) AS {dialect.double})"


def _seconds(cell: str, start: int, dialect: Dialect) -> str:
    hours, minutes = _field(cell, start, 2, dialect), _field(cell, start + 3, 2, dialect)
    return f"3600 * {hours} + 60 * {minutes} + {_field(cell, start + 6, 12, dialect)}"


def _days(cell: str, dialect: Dialect) -> str:
    """Since 1970. Years are counted from March, which puts the leap day last."""
    months = f"({_field(cell, 6, 2, dialect)} - 3)"
    year = f"({_field(cell, 1, 4, dialect)} + floor({months} / 12))"
    before_year = f"floor(365.25e0 * {year}) - floor({year} / 100) + floor({year} / 400)"
    before_month = f"floor((153 * ({months} - 12 * floor({months} / 12)) + 2) / 5)"
    return f"{before_year} + {before_month} + {_field(cell, 9, 2, dialect)} - 719469"


def _looks_like(kind: str, cell: str, dialect: Dialect) -> str:
    if dialect.regex_match:
        patterns = {"number": f"{DECIMAL}(e[+-]?[0-9]{{1,4}})?", "date": f"{DATE}([ t]{CLOCK})?", "time": CLOCK}
        return dialect.regex_match.format(cell=cell, pattern=patterns[kind])
    if kind == "time":
        return f"({cell} GLOB '{DIGITS}:{DIGITS}*' AND trim({cell}, '0123456789:.') = '')"
    if kind == "date":
        has_clock = _looks_like("time", f"substr({cell}, 12)", dialect)
        return f"({cell} GLOB '{DATE}' OR {cell} GLOB '{DATE}[ t]*' AND {has_clock})"
    return f"({cell} GLOB '*[0-9]*' AND trim({cell}, '0123456789+-.e') = '')"


def _as_number(name: str, cell: str, dialect: Dialect) -> str:
    if not dialect.raises_out_of_range:  # not from the text, for which SQLite keeps 15 digits
        return f"CAST({_source_column(name)} AS {dialect.double})"
    value, decimal = f"CAST({cell} AS {dialect.double})", f"CAST({cell} AS numeric)"
    return (
        f"CASE WHEN abs({decimal}) BETWEEN {math.ulp(0)} AND {sys.float_info.max} THEN {value} "
        f"WHEN abs({decimal}) < 1 THEN 0 ELSE sign({decimal}) * {dialect.number(math.inf)} END"
    )


def _is_among(cell: str, words: set[str], dialect: Dialect) -> str:
    """Without IN, since DuckDB turns every long list into a join."""
    joined = dialect.text("|" + "|".join(sorted(words)) + "|")
    return f"{dialect.find}({joined}, '|' || coalesce({cell}, '') || '|') > 0"


def _read_values(column: Column, schema: Schema, dialect: Dialect) -> Reading:
    """Each cell is looked at first: SQLite casts any text to a number, mostly 0, and the others raise an error."""
    written = _cell_text(column.name, dialect)
    cell, words = f"lower({written})", {}
    if column.kind == "time":
        value = f"({_seconds(cell, 1, dialect)}) / 3600"
    elif column.kind == "date":
        value = f"(86400 * ({_days(cell, dialect)}) + {_seconds(cell, 12, dialect)}) / 86400"
    else:
        value, words = _as_number(column.name, written, dialect), NUMBER_WORDS
        for token in missing_numbers(schema):
            value = f"NULLIF({value}, {dialect.exact_number(token)})"
    is_value, tokens = _looks_like(column.kind, cell, dialect), {token.lower() for token in schema.missing}
    cases = [f"WHEN {is_value} THEN {value}"]
    if tokens:  # which may look like values, as 1900-01-01 does
        cases.insert(0, f"WHEN {_is_among(cell, tokens, dialect)} THEN NULL")
    if words:
        named = " ".join(f"WHEN '{word}' THEN {dialect.number(number)}" for word, number in words.items())
        cases.append(f"ELSE CASE {cell} {named} END")
    is_word = _is_among(cell, {*MISSING_WORDS, *tokens, *words}, dialect)
    return Reading(f"CASE {' '.join(cases)} END", f"({is_value} OR {is_word})")


def _folding_steps(label: str, column: Column, dialect: Dialect) -> list[str]:
    """What the column `label` becomes in each of the layers that make the `replacements`."""
    text, pending = dialect.text, replacements([column])
    # Most labels have nothing to replace, which is quicker to see than to try.
    usual = {each for level in column.levels for each in level + level.lower() + level.upper() if each.isprintable()}
    usual -= {old[-1] for old in pending}
    is_usual = f"ltrim({label}, {text(''.join(sorted(usual)))}) = ''"
    value = label
    if dialect.has_translate:
        # Control characters stay out of the lists, which their escapes on a terminal would put out of step.
        singles = {old: new for old, new in pending.items() if len(old) == len(new) == 1 and old > "\x9f"}
        value = f"translate({label}, {text(''.join(singles))}, {text(''.join(singles.values()))})"
        pending = {old: new for old, new in pending.items() if old not in singles}
    steps, pairs = [], list(pending.items())
    for start in range(0, len(pairs), REPLACEMENTS_PER_LAYER):
        for old, new in pairs[start : start + REPLACEMENTS_PER_LAYER]:
            value = f"replace({value}, {text(old)}, {text(new)})"
        steps.append(f"CASE WHEN {is_usual} THEN {label} ELSE {value} END")
        value = label
    # No capitals are left, so A and B can mark a run of spaces.
    lowered = f"lower(trim({label}, ' {PADDING}'))"
    return [*steps, f"replace(replace(replace({lowered}, ' ', 'AB'), 'BA', ''), 'AB', ' ')"]


def _level_number(written: str, folded: str, spellings: Spellings, dialect: Dialect) -> str:
    """The level's position, counted from 1, or NULL."""
    lookups: list[tuple[str, Mapping[str, int | None]]] = [
        (f"rtrim(replace({folded}, ',', '.'), '0')", spellings.decimals),
        (folded, spellings.folded),
        (written, spellings.exact),
    ]
    found = "CAST(NULL AS INTEGER)"
    for label, codes in lookups:
        cases = [f"WHEN {dialect.text(word)} THEN {'NULL' if at is None else at + 1}" for word, at in codes.items()]
        if cases:
            found = f"CASE {label} {' '.join(cases)} ELSE {found} END"
    return found


def _input_layers(schema: Schema, columns: dict[int, Column], dialect: Dialect) -> list[Layer]:
    """`start` is what a row's scores start from: its offset or 0, or NULL if one of its cells cannot be read."""
    cells, encoded, checks, folding = {}, {}, [], {}
    for index, column in columns.items():
        key, written = f"x{index}", f"w{index}"
        if column.levels:
            spellings = level_spellings(column, schema)
            cells[key] = _cell_text(column.name, dialect)
            if spellings.exact:
                cells[written] = cells[key]
            folding[key] = _folding_steps(key, column, dialect)
            encoded[key] = _level_number(written, key, spellings, dialect)
        else:
            cells[key], is_sound = _read_values(column, schema, dialect)
            encoded[key] = key
            checks.append(is_sound)
    start = _read_values(Column(schema.offset), schema, dialect).value if schema.offset else dialect.number(0)
    if checks:
        all_sound = chain("\n    AND ", checks)
        start = f"CASE WHEN {all_sound} THEN {start} END"
    layers = [cells | {"start": start}]
    for steps in zip_longest(*folding.values()):
        layers = _then(layers, {key: step for key, step in zip(folding, steps, strict=True) if step})
    return [*layers, encoded | {"start": "start"}] if folding else layers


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
        layers = _then(layers, {"greatest_score": _first_greatest(scores, scores)})
        odds = {f"o{index}": _exp(f"{score} - greatest_score") for index, score in enumerate(scores)}
        layers = _then([*layers, odds], {"total": chain(" + ", list(odds))})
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


def _used_columns(formula: Formula, trees: Ensemble) -> dict[int, Column]:
    features = np.append(trees.nodes["feature"][~leaf_mask(trees.nodes)], trees.surrogates["feature"])
    used = {*np.unique(features).tolist(), *(line.column for line in formula.lines)}
    return {index: formula.schema.columns[index] for index in sorted(used)}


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
            raise UserError(f"The query would need over {dialect.most_columns:,} columns. Fit fewer columns or trees.")
        passed = ", ".join(key for key, value in layer.items() if key == value)
        columns = [f"{value} AS {key}" for key, value in layer.items() if key != value]
        return "SELECT\n  " + ",\n  ".join([passed, *columns] if passed else columns) + f"\nFROM {source}"

    for _ in range(dialect.empty_layers):
        source = add_step(f"SELECT * FROM {source}")
    source += " AS source"
    kept = {f"k{index}": _source_column(name) for index, name in enumerate(keep)}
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
    columns = _used_columns(formula, trees)
    _require_distinct([column.name for column in columns.values()], formula.inputs, engine)

    conditions = Conditions(trees, formula.schema, engine)
    layers = _input_layers(formula.schema, columns, engine)
    if not suits_lists(trees, engine):
        for shared_columns in conditions.rank_columns, conditions.name_commonest:
            room = engine.most_columns - len(layers[-1]) - len(keep)
            layers = _then(layers, shared_columns(max(room, 0)))
    layers = _link(formula, layers + _score_layers(formula, conditions))
    query = _query([*layers, _results(formula, list(layers[-1]), engine)], table, keep, engine)
    _warn_of_limits(query, columns, trees, engine)
    return query
