"""What a column's cells are taken for."""

import re
from datetime import datetime

import numpy as np
import pytest

from tests.io.tables import one_column, refusal, score, train
from treecli.data.schema import Column

AMOUNTS = [str(number * 3) for number in range(40)]
NAN = np.nan


def days(text):
    return (datetime.fromisoformat(text) - datetime(1970, 1, 1)).total_seconds() / 86400


def read(saved, cells, sep=",", **settings):
    data = train(saved(one_column(cells, sep)), task="regression", **settings)
    return data.schema.columns[0], data.x[0]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "NA", "NaN", "n/a", "null", "?", "  ", "#N/A", "2"], [1, *[NAN] * 7, 2]),
        (["1,234.5", "1,234", "12"], [1234.5, 1234, 12]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1.234,5", "1.234", "0,5"], [1234.5, 1234, 0.5]),
        (["1\xa0234,5", "12,25"], [1234.5, 12.25]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["$1,200.50", "-$3", "($4)", "5"], [1200.5, -3, -4, 5]),
        (["12 kg", "7.5 kg", "3kg"], [12, 7.5, 3]),
        (["45%", "7.5 %"], [45, 7.5]),
        (["−5", "5-", "+5", "５", ".5", "1E3", "-inf"], [-5, -5, 5, 5, 0.5, 1000, -np.inf]),
        (["93.6-", "93.7-"], [-93.6, -93.7]),
        (["20240101", "20240102"], [20240101, 20240102]),
    ],
)
def test_numbers(cells, values, saved):
    column, x = read(saved, cells)
    assert column.kind == "number"
    np.testing.assert_array_equal(x, values)


@pytest.mark.parametrize(("cell", "sep", "point", "comma"), [("1,234", ",", 1234, 1.234), ("1.234", ";", 1.234, 1234)])
def test_a_mark_that_could_be_either_is_asked_about(cell, sep, point, comma, saved):
    assert re.search(f"line 3, column 'x': '{cell}'.*--decimal", refusal(read, saved, ["5", cell], sep))
    assert read(saved, ["5", cell], sep, decimal=".")[1][1] == point
    assert read(saved, ["5", cell], sep, decimal=",")[1][1] == comma


@pytest.mark.parametrize("stray", ["oops", "#DIV/0!", "12 kg", "12k", "about 5", "<5", "-"])
def test_a_word_among_numbers_is_named(stray, saved):
    assert f"line 42, column 'x': {stray!r}" in refusal(read, saved, [*AMOUNTS, stray, "1"])
    assert np.isnan(read(saved, [*AMOUNTS, stray], missing=stray)[1][-1])
    assert stray in read(saved, [*AMOUNTS, stray], categorical="x")[0].levels


def test_a_word_is_named_among_few_numbers_and_when_it_is_common(saved):
    assert "'oops'" in refusal(read, saved, ["0", "1"] * 20 + ["oops"])
    assert "'unknown'" in refusal(read, saved, AMOUNTS + ["unknown"] * 90)
    assert "'900 g'" in refusal(read, saved, [f"{amount} kg" for amount in AMOUNTS] + ["900 g"])


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["None", "NA", "", "Brick"], ("Brick", "NA", "None")),
        (["02134", "90210", "NA", "00501"], ("00501", "02134", "90210")),
        (["007", "7"], ("007", "7")),
        (["b10", "b2", "A1"], ("A1", "b2", "b10")),
        (["4WD", "2WD"], ("2WD", "4WD")),
        (["3.9.12", "3.11.7"], ("3.9.12", "3.11.7")),
        (["10-19", "0-9"], ("0-9", "10-19")),
        (["50-", "55-"], ("50-", "55-")),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
        (["Male", "Male", "male", " Male ", "Male."], ("Male",)),
        (["caf\xe9", "cafe\u0301"], ("caf\xe9",)),
    ],
)
def test_labels(cells, levels, saved):
    assert read(saved, cells * 3)[0].levels == levels


def test_labels_that_are_mostly_numbers_are_pointed_out(saved, notes):
    assert read(saved, ["0", "1", "2", "3+"] * 10)[0].levels == ("0", "1", "2", "3+")
    assert re.search(r"'3\+' \(.*line 5\)", notes.text)


def test_case_can_be_kept(saved):
    assert read(saved, ["Male", "male"] * 3, label_case="keep")[0].levels == ("Male", "male")


def test_a_missing_number_is_matched_by_value_and_remembered(saved):
    data = train(saved(one_column(["-200", "-200,0", "1,5"], ";")), task="regression", missing="-200")
    np.testing.assert_array_equal(data.x[0], [NAN, NAN, 1.5])
    np.testing.assert_array_equal(score(saved("x\n-200.0\n3\n"), data.schema)[0], [NAN, 3])


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        *(
            (cell, "2024-01-31")
            for cell in ["2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31-Jan-24"]
        ),
        *((cell, "2024-01-31") for cell in ["31 January 2024", "Jan 31, 2024", "Wed, 31st Jan 2024", "31JAN2024"]),
        *((cell, "2024-01-01") for cell in ["2024-01", "January 2024"]),
        ("31/12/99", "1999-12-31"),
        ("2024-01-31T18:30:05.25", "2024-01-31 18:30:05.25"),
        ("2024-01-31 18:30:00+05:30", "2024-01-31 13:00"),
        ("31/01/2024 18:30 -0100", "2024-01-31 19:30"),
        ("1/31/2024 6:30 PM", "2024-01-31 18:30"),
        ("1/31/2024 12:05 am", "2024-01-31 00:05"),
    ],
)
def test_dates(cell, moment, saved):
    column, x = read(saved, [cell, ""])
    assert (column.kind, x[0], column.spell(x[0])[:16]) == ("date", days(moment), moment[:16])
    assert column.parse(column.spell(x[0])) == x[0]


@pytest.mark.parametrize(
    ("cell", "hours"), [("18:30", 18.5), ("6:30 pm", 18.5), ("18.30.00", 18.5), ("0:00:36", 0.01), ("12 AM", 0)]
)
def test_times(cell, hours, saved):
    column, x = read(saved, [cell, "NA"])
    assert (column.kind, x[0], column.parse(column.spell(x[0]))) == ("time", hours, hours)


def test_day_or_month_first(saved):
    cells = ["01/01/2024", "03/04/2024"]
    assert re.search("line 3.*2024-04-03 or 2024-03-04.*--date-order dmy", refusal(read, saved, cells))
    assert read(saved, cells, date_order="mdy")[1][1] == days("2024-03-04")
    assert read(saved, [*cells, "13/04/2024"])[1][1] == days("2024-04-03")
    assert train(saved("a,b,y\n03/04/2024,04/13/2024,p\n03/05/2024,,q\n")).x[0, 0] == days("2024-03-04")


def test_an_impossible_date_is_named(saved):
    assert "'2024-02-30' is not a date" in refusal(read, saved, ["2024-02-01", "2024-02-02", "2024-02-30"])


@pytest.mark.parametrize("count", [60, 300, 5000])
def test_levels_have_no_cap(count, saved):
    assert len(read(saved, [f"k{row % count}" for row in range(2 * count)])[0].levels) == count


def test_identifiers_and_empty_columns_are_left_out_with_a_note(saved, notes):
    path = saved(",Id,code,step,same,void,y\n" + "".join(f"{n},{n},c{n}x,{n % 7},1,NA,{n}.5\n" for n in range(30)))
    assert train(path).schema.names == ["step", "same"]
    assert "identifiers: 'column 1', 'Id', 'code'" in notes.text and "no values: 'void'" in notes.text
    assert train(path, features="code,Id").schema.names == ["code", "Id"]


def test_a_users_value_is_parsed_or_refused():
    colour = Column("colour", "category", ("blue", "red"))
    assert (colour.parse(" RED"), Column("size").parse("1e3")) == (1, 1000)
    assert "Did you mean 'blue'" in refusal(colour.parse, "bleu")
    assert "such as 2024-01-31" in refusal(Column("day", "date").parse, "soon")
