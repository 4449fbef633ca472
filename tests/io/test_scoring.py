"""Rows to score are matched to the model by name and level, never by position or spelling."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.io.tables import one_column, refusal, score, train

TRAINING = "size,Has Pool,code,y\n1.5,Yes,1,0.5\n2.5,No,2,1.5\n3.5,Yes,3,2.5\n"


@pytest.fixture
def data(saved):
    return train(saved(TRAINING), categorical="code")


def test_columns_are_found_by_name(data, saved):
    path = saved("CODE,other,has_pool, Size \n1,x,Yes,1.5\n2,y,No,2.5\n3,z,Yes,3.5\n")
    np.testing.assert_array_equal(score(path, data.schema), data.x)
    assert re.search("lacks the column 'size'.*'sizes'", refusal(score, saved("sizes,Has Pool,code\n"), data.schema))


def test_one_column_never_stands_in_for_another(saved):
    schema = train(saved("a,A,x1.1,x11,y\n1,2,3,4,p\n5,6,7,8,q\n")).schema
    assert score(saved("x11,x1.1,A,a\n4,3,2,1\n"), schema).ravel().tolist() == [1, 2, 3, 4]
    assert "'A', 'x11'" in refusal(score, saved("a,x1.1\n1,3\n"), schema)


@pytest.mark.parametrize("row", ["3.5,Yes,3", "3.5, yes ,3.0", "3.50,TRUE,3e0"])
def test_one_row_alone_is_encoded_as_in_the_full_file(row, data, saved):
    np.testing.assert_array_equal(score(saved(f"size,Has Pool,code\n{row}\n"), data.schema), data.x[:, 2:])


@pytest.mark.usefixtures("any_blocks")
def test_unseen_levels_and_new_blanks_are_missing_and_counted_once(data, saved, notes):
    notes.clear()
    x = score(saved("size,Has Pool,code\n" + ",Maybe,1\n2,No,0\n2,No,9\n" * 100), data.schema)
    assert np.isnan(x).sum(axis=1).tolist() == [100, 100, 200]
    unseen, blank = notes.messages
    assert "'Has Pool' 100 (such as 'Maybe'), 'code' 200" in unseen and blank.endswith("'size' 100.")


def test_padded_codes_match_without_their_zeros_only_if_nothing_else_could_be_meant(saved):
    postcodes = train(saved(one_column(["00501", "90210"]))).schema
    assert score(pd.DataFrame({"x": [501, 90210]}), postcodes).tolist() == [[0, 1]]
    ids = train(saved(one_column(["007", "7", "012"])), task="regression").schema
    np.testing.assert_array_equal(score(saved("x\n7\n007\n12\n07\n"), ids)[0], [1, 0, np.nan, np.nan])


def test_a_word_in_a_numeric_column_is_named(data, saved):
    assert "line 3, column 'size': 'big'" in refusal(
        score, saved("size,Has Pool,code\n1,No,1\nbig,No,1\n"), data.schema
    )


def test_training_settles_what_a_lone_row_leaves_open(saved):
    data = train(saved("day;size;y\n03/04/2024;1,234;p\n13/04/2024;2,5;q\n"))
    np.testing.assert_array_equal(score(saved("day;size\n03/04/2024;1,234\n"), data.schema), data.x[:, :1])
    american = saved("day,size\n04/03/2024,1.234\n04/13/2024,2.5\n")
    np.testing.assert_array_equal(score(american, data.schema), data.x)


@pytest.mark.usefixtures("any_blocks")
def test_a_date_order_is_never_switched_midway(saved):
    schema = train(saved(one_column(["13/04/2024", "14/04/2024"]))).schema
    path = saved(one_column(["03/04/2024"] * 400 + ["04/13/2024"]))
    try:
        assert schema.columns[0].spell(score(path, schema)[0, 0]) == "2024-03-04"
    except ValueError as error:
        assert "--date-order mdy" in str(error)


def test_units_must_agree(saved):
    kilograms, shares = (train(saved(one_column([f"1{unit}", f"2{unit}"]))).schema for unit in (" kg", "%"))
    assert score(saved("x\n3 kg\n4\n"), kilograms).tolist() == [[3, 4]]
    assert "'3 lb' is not a number in kg" in refusal(score, saved("x\n3 lb\n"), kilograms)
    assert "'0.45' is not a number in %" in refusal(score, saved("x\n0.45\n"), shares)


def test_a_file_of_one_column(saved):
    schema = train(saved(one_column(["1.5", "2.5"]))).schema
    np.testing.assert_array_equal(score(saved('x\n1,5\n""\n2,5\n\n'), schema)[0], [1.5, np.nan, 2.5])


def test_no_rows_give_one_empty_batch(data, saved):
    assert score(saved("size,Has Pool,code\n"), data.schema).shape == (3, 0)
    assert score(pd.read_csv(saved(TRAINING))[:0], data.schema).shape == (3, 0)


def test_predict_copies_kept_cells_from_a_pipe(cli, saved):
    cli("fit", saved(TRAINING), "-t", "y", "-m", "linear", "-o", "run")
    out = cli("predict", "run", "-", "--keep", "ID", stdin="id;size;has pool;code\n007;1,5;yes;1\n 7;2;no;2\n").out
    assert [line.split(",")[0] for line in out.splitlines()] == ["id", "007", " 7"]
