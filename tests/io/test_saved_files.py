"""A file gives the clean file's result however it was saved, or a message that names the way out."""

import re

import numpy as np
import pytest

from tests.io.tables import assert_same, refusal, score, train
from tests.support import DATASETS

HEADER, *ROWS = (DATASETS / "penguins.csv").read_text().splitlines()
LINES = [HEADER, *ROWS[::4]]
CLEAN = "\n".join(LINES) + "\n"
EMPTY_ROW = "," * HEADER.count(",")
TARGET = "body_mass_g"


def joined(*lines):
    return "\n".join(lines) + "\n"


def with_cells(change, sep=","):
    return joined(*(sep.join(map(change, line.split(","))) for line in LINES))


def european(cell):
    return re.sub(r"^(\d)(\d{3})$", r"\1.\2", cell.replace(".", ","))


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": with_cells(european, ";"),
    "thousands commas": with_cells(lambda cell: re.sub(r"^(\d)(\d{3})$", r'"\1,\2"', cell)),
    "quoted decimal commas": with_cells(lambda cell: f'"{cell.replace(".", ",")}"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip("\n"),
    "end-of-file mark": CLEAN + "\x1a",
    "spaces": with_cells(lambda cell: f" {cell} "),
    "spaces before quotes": with_cells(lambda cell: f'"{cell}"', ", "),
    "all quoted": with_cells(lambda cell: f'"{cell}"'),
    "title": joined("Penguins" + EMPTY_ROW, EMPTY_ROW, *LINES),
    "comments": joined("# Exported: 2024-01-31", "# Source: Palmer, Antarctica", *LINES),
    "group names": joined("Where,,Size,,,,,", *LINES),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "code fence": joined("```csv", *LINES, "```"),
    "empty rows": joined(*LINES[:9], EMPTY_ROW, "", "   ", *LINES[9:], EMPTY_ROW, ""),
    "empty columns": joined(*(f",{line},," for line in LINES)),
    "separator after rows only": joined(HEADER, *(line + "," for line in LINES[1:])),
    "NA": with_cells(lambda cell: "NA" if cell == "" else cell).replace(",NA,20", ",,20"),
}

TOTALS = "Total,,,,," + str(sum(int(line.split(",")[5] or 0) for line in LINES[1:])) + ",,"
SETTLED = {
    "totals": (joined(*LINES, TOTALS), {"skip_footer": 1}, f"line {len(LINES) + 1} .* totals.*--skip-footer 1"),
    "source line": (joined(*LINES, "", "Source: LTER"), {"skip_footer": 1}, "--skip-footer"),
    "units": (joined(HEADER, ",,mm,mm,mm,g,,", *LINES[1:]), {"units_row": True}, "line 2 .* units.*--units-row"),
    "long line": (
        joined(*LINES[:40], LINES[5] + ",x", *LINES[40:]),
        {"ragged": "skip"},
        "line 41: .*9 cells.*--ragged",
    ),
    "short line": (joined(*LINES[:40], "Adelie,Dream,3", *LINES[40:]), {"ragged": "pad"}, "line 41: .*--ragged pad"),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}, "not UTF-8.*--encoding"),
    "utf-16 unmarked": (CLEAN.encode("utf-16-le"), {"encoding": "utf-16-le"}, "not UTF-8.*--encoding"),
    "cp1252": (("Espèces\n" + CLEAN).encode("cp1252"), {"encoding": "cp1252"}, "line 1,.*not UTF-8"),
    "spaces between": (with_cells(lambda cell: cell or '""', "  "), {"sep": "space"}, "--sep"),
}


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("name", SAME)
def test_a_file_saved_another_way_gives_the_same_rows(name, saved):
    clean = train(saved(CLEAN), TARGET)
    assert_same(train(saved(SAME[name]), TARGET), clean)
    np.testing.assert_array_equal(score(saved(SAME[name]), clean.schema), score(saved(CLEAN), clean.schema))


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("name", SETTLED)
def test_a_doubtful_file_is_refused_until_an_option_settles_it(name, saved):
    content, options, message = SETTLED[name]
    assert re.search(message, refusal(train, saved(content), TARGET))
    assert_same(train(saved(content), TARGET, **options), train(saved(CLEAN), TARGET))


def test_a_last_row_called_total_can_be_data(saved):
    rows = [f"{name},{size},{size * 1.5}" for size, name in enumerate(["Shell", "Esso", "Aral", "BP", "Total"])]
    assert len(train(saved(joined("brand,size,y", *rows)))) == 5
    assert len(train(saved(joined(*LINES, TOTALS)), TARGET, skip_footer=0)) == len(train(saved(CLEAN), TARGET)) + 1


def test_unlabelled_totals_are_known_by_their_sums(saved):
    assert "totals" in refusal(train, saved("a,y\n1,2.5\n4,1.5\n3,2\n2,3\n10,9\n"))


def test_a_title_shaped_like_a_header_is_passed_over(saved):
    assert train(saved("Sales, north\nx,y\n1,2.5\n2,3.5\n4,0.5\n")).schema.names == ["x"]


def test_a_file_without_a_header_keeps_its_first_row(saved):
    rows = (DATASETS / "iris.csv").read_text().splitlines()[1:]
    data = train(saved(joined(*rows)), "5")
    assert (len(data), data.schema.names, data.x[0, 0]) == (150, ["1", "2", "3", "4"], 5.1)
    np.testing.assert_array_equal(score(saved("5.1,3.5,1.4,0.2\n"), data.schema), data.x[:, :1])


def test_a_sparse_first_row_is_no_title(saved):
    assert len(train(saved("0.5,,,\n1.5,2,4,8\n2.5,6,1,1\n"), "1")) == 3


def test_columns_without_names_never_shift(saved):
    schema = train(saved("0.5,7,3,9\n1.5,2,4,8\n2.5,6,1,1\n"), "1", drop="4").schema
    assert "no header" in refusal(score, saved("7,3,9\n"), schema)


@pytest.mark.parametrize(("header", "target"), [("0,1,2", "2"), ("2019,2020,2021", "2021"), ("400,402,kind", "kind")])
def test_names_may_be_numbers(header, target, saved):
    assert len(train(saved(joined(header, "5,6,0.5", "7,8,1.5", "9,3,2.5")), target)) == 3


def test_two_columns_of_one_name(saved):
    path = saved("a,a,b,y\n1,2,3,0.5\n4,5,6,1.5\n7,9,8,2.5\n")
    assert re.search("Columns 1 and 2 .*--number-duplicates", refusal(train, path))
    assert train(path, number_duplicates=True).schema.names == ["a", "a_2", "b"]
    assert train(path, drop="a").schema.names == ["b"]


@pytest.mark.usefixtures("any_blocks")
def test_messages_count_lines_as_an_editor_does(saved):
    rows = [f'"two\nlines",{row},{row}.5' if row % 7 == 0 else f"one,{row},{row}.5" for row in range(200)]
    text = joined("Title", "", "note,x,y", *rows[:50], "", ",,", *rows[50:], "one,oops,1.5", *rows[:3])
    assert f"line {text[: text.index('oops')].count(chr(10)) + 1}, column 'x': 'oops'" in refusal(train, saved(text))


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("strays", [[30], [30, 33]])
def test_a_stray_quote_swallows_no_rows(strays, saved):
    rows = [f"{row}.5," + '"' * (row in strays) + "word" for row in range(60)]
    assert "line 32: a quote" in refusal(train, saved(joined("y,x", *rows)))


def test_a_bad_byte_is_placed(saved, any_blocks):
    assert f"line {len(LINES) + 1}," in refusal(train, saved(CLEAN.encode() + b"Ad\xe9lie,,,,,1,,\n"), TARGET)


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "is empty"), ("\n \n", "is empty"), ("x,y\n", "no rows"), ("y\n1.5\n2.5\n", "no column .* to predict from")],
)
def test_files_with_nothing_to_learn_from(content, message, saved):
    assert re.search(message, refusal(train, saved(content)))


def test_limits_are_refused(saved):
    assert "limit is 100,000" in refusal(train, saved(",".join(f"c{n}" for n in range(100_001)) + "\n"))
    assert "line 3: a row is over the limit" in refusal(train, saved("x,y\n1,2\n" + "a" * (26 << 20)))
    assert "limit is 1,000 classes" in refusal(train, saved("x,y\n" + "".join(f"1,c{n}\n" for n in range(1001))))
