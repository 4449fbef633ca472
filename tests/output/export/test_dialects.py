"""What differs between databases."""

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.output.export.engines import assert_agrees, in_duckdb
from tests.output.export.test_agreement import prepared, with_trees
from tests.support import mixed_table


def linear(table, **settings):
    return treecli.fit(table, "y", model="linear", **settings)


def test_only_duckdb_gets_lists_and_a_large_plain_query_says_so(caplog):
    model, rows = with_trees([1, 1, 2], [600, np.nan, np.nan], 3400)
    caplog.clear()
    queries = {dialect: treecli.export(model, "sql", dialect=dialect) for dialect in ("sqlite", "duckdb", "postgres")}
    treecli.export(prepared("gbm-0")[0], "sql")
    assert "DuckDB" not in caplog.text
    assert [dialect for dialect, query in queries.items() if "list_aggregate" in query] == ["duckdb"]
    assert_agrees(in_duckdb(queries["duckdb"], rows), model.predict(rows))
    assert treecli.export(model, "sql") == queries["sqlite"] and "/*" not in queries["sqlite"]
    assert "DuckDB is slow to plan" in caplog.text and "dialect" in caplog.text


@pytest.mark.parametrize("table", ["step1", "STEP9", "layer1", "source"])
def test_a_table_may_have_the_name_of_a_layer(table, database):
    model, rows, expected = prepared("cart-0")
    assert_agrees(database.score(model, rows, table=table), expected)


def test_numbers_in_words_and_out_of_range(database):
    model, rows, _ = prepared("linear-0")
    sizes = ["Infinity", "-INF", "+inf", "NaN", "1e999", "-1e999", "1e-999", "+.5", "5.", "1E2", "0e0", None]
    rows = rows[: len(sizes)].assign(size=sizes)
    assert_agrees(database.score(model, rows), model.predict(rows))


def test_a_missing_token_that_looks_like_a_date(database):
    table = pd.DataFrame({"day": [*pd.date_range("2020-01-01", periods=30).astype(str), "1900-01-01"]})
    model = linear(table.assign(y=np.arange(31) / 2), missing=["1900-01-01"])
    assert_agrees(database.score(model, table), model.predict(table))


@pytest.mark.parametrize("database", ["duckdb", "postgres"], indirect=True)
def test_malformed_cells_give_null_where_there_are_regular_expressions(database):
    model, rows, _ = prepared("linear-0")
    sizes = ["1-2", "e5", "1e", "1.2.3", "--1", "1e99999999999", "１２", "12 kg", "0x1f"]
    assert database.score(model, rows[: len(sizes)].assign(size=sizes)).prediction.isna().all()
    model, rows, _ = prepared("dates_and_times")
    assert database.score(model, rows[:3].assign(clock=["12:30:..", "12:30:1.2.3", "noon"])).prediction.isna().all()


def test_postgres_reads_its_own_types(on_postgres):
    model, rows, expected = prepared("dates_and_times")
    types = {"day": "date", "moment": "timestamp", "clock": "time"}
    assert_agrees(on_postgres.score(model, rows, types=types), expected)
    table = mixed_table().assign(flag=lambda rows: rows.y > 1, code=lambda rows: rows["count"] * 10, sold=False)
    table.loc[::3, "sold"] = True
    model = linear(table, categorical=["code", "sold"])
    types = {"size": "numeric", "count": "smallint", "colour": "char(12)", "code": "numeric(9, 4)"}
    assert_agrees(on_postgres.score(model, table, types=types), model.predict(table))


def test_postgres_tells_names_apart_by_case_and_by_63_bytes(on_postgres, caplog):
    table = mixed_table().rename(columns={"noise": "SIZE", "count": "é" * 40})
    model = linear(table)
    assert_agrees(on_postgres.score(model, table), model.predict(table))
    with pytest.raises(treecli.UserError, match="differ only after 63 bytes"):
        treecli.export(linear(table.rename(columns={"SIZE": "é" * 41})), "sql", dialect="postgres")

    table = mixed_table(classes=2).replace({"a": "a" * 70})
    assert list(on_postgres.score(linear(table), table)) == ["prediction", "p_" + "a" * 61, "p_b"]
    assert "cuts the names" in caplog.text
    with pytest.raises(treecli.UserError, match="differ only after 63 bytes"):
        treecli.export(linear(table.replace({"b": "a" * 71})), "sql", dialect="postgres")


def test_postgres_keeps_backslashes_under_the_old_string_syntax(on_postgres, postgres):
    model, rows, expected = prepared("awkward_text")
    with postgres.transaction(force_rollback=True):
        postgres.execute("SET LOCAL standard_conforming_strings = off")
        assert_agrees(on_postgres.score(model, rows), expected)


def test_the_widest_query_fits_postgres(on_postgres):
    model, rows = with_trees([1, 1, 2], [600, np.nan, np.nan], 1700 * 9)
    trees = model.predictor.trees
    trees.nodes["threshold"][::3] = np.arange(1700).repeat(9)  # more common conditions than there is room for
    assert_agrees(on_postgres.score(model, rows), model.predict(rows))
    with pytest.raises(treecli.UserError, match="over 1,664 columns"):
        treecli.export(model, "sql", dialect="postgres", keep=[f"id{index}" for index in range(1664)])


def test_postgres_does_not_compile_the_query_for_a_long_table(postgres):
    query = treecli.export(prepared("gbm-0")[0], "sql", dialect="postgres")
    with postgres.transaction(force_rollback=True):
        columns = "n AS size, n AS count, n AS noise, n AS colour"
        postgres.execute(f"CREATE VIEW data AS SELECT {columns} FROM generate_series(1, 1000000) AS n")
        ((plan,),) = postgres.execute(f"EXPLAIN (FORMAT JSON) {query}").fetchone()
        (threshold,) = postgres.execute("SHOW jit_above_cost").fetchone()
    assert plan["Plan"]["Total Cost"] < float(threshold) and "JIT" not in plan
