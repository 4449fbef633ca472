"""The three parsers against Python's own `csv` and `float`."""

import csv
import io
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from tests.io.tables import assert_same, one_column, score, train
from treecli.config.schema import Reading
from treecli.data.schema import Column, Schema, Target
from treecli.io.csv import reader
from treecli.io.csv.blocks import Block
from treecli.io.csv.scan import scan
from treecli.io.load import load_batches
from treecli.io.values.notation import Notation
from treecli.runtime.errors import UserError
from treecli.runtime.parallel import use_threads

NUMBER_SCHEMA = Schema((Column("x"),), Target("y", "regression"))


def hard_numbers(count):
    """Doubles of every size in several spellings, and decimals at and beside the midpoint of two doubles."""
    random = np.random.default_rng(1)
    values = (random.normal(size=count) * 10.0 ** random.integers(-270, 270, count)).tolist()
    values += (random.random(count) * 10.0 ** random.integers(-4, 17, count)).tolist()
    midpoints = [(Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2 for value in values]
    spellings = [*map(repr, values), *(f"{value:.18e}" for value in values), *(f"{at:.18e}" for at in midpoints)]
    edges = "9007199254740993.0 9007199254740995.0 4.9e-324 1.7976931348623157e308 -0.0 1e23 8.5e22 0e999 1E+2"
    return [*spellings, *edges.split(), "18446744073709551616.5", "0." + "0" * 30 + "12345678901234567"]


def test_the_kernel_rounds_as_python_does():
    cells = hard_numbers(5000)
    block = Block(bytearray(",".join(cells).encode() + b"\n"), 1, 1, True)
    numbers = scan(block, ",", np.ones(len(cells), dtype=bool), Notation()).numbers()
    assert len(numbers) > 0.97 * len(cells)
    assert [values[0].hex() for values in numbers.values()] == [float(cells[at]).hex() for at in numbers]


def test_the_kernel_leaves_what_is_not_plainly_a_number():
    cells = ["007", "1e", "1e+", "-", "--1", "1.2.3", "1 ", "1x", "e5", "NA", "9007199254740993", '"1"', "1e400"]
    block = Block(bytearray(",".join(cells).encode() + b"\r\n"), 1, 1, True)
    scanned = scan(block, ",", np.ones(len(cells), dtype=bool), Notation())
    assert scanned.numbers() == {}
    assert [column[0].as_py() for column in scanned] == [cell.strip('"') for cell in cells]


@pytest.mark.usefixtures("any_blocks")
def test_every_road_rounds_correctly(saved):
    cells = hard_numbers(60)
    assert score(saved(one_column(cells)), NUMBER_SCHEMA)[0].tolist() == list(map(float, cells))


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("seed", range(8))
def test_kept_cells_come_back_as_written(seed, saved):
    random = np.random.default_rng(seed)
    pieces = ["007", "7", " ", "é", "1.50", "NA", "a", "a", "b", *[",", '"', "\n", "\r\n", ";"][: seed % 6]]
    rows = [["".join(random.choice(pieces, random.integers(4))) for _ in range(2)] for _ in range(150)]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=["\r\n", "\n"][seed % 2], quoting=int(seed > 5))
    writer.writerows([["id", "x", "note"], *([left, row, right] for row, (left, right) in enumerate(rows))])
    batches = list(load_batches(saved(text.getvalue()), NUMBER_SCHEMA, Reading(), ["id", "note"]))
    kept = pd.concat(batch.kept for batch in batches)
    assert kept.to_numpy().tolist() == rows
    assert kept.index.tolist() == np.hstack([batch.x[0] for batch in batches]).tolist() == list(range(150))


@pytest.mark.usefixtures("any_blocks")
def test_a_quote_inside_a_cell_is_text(saved):
    assert train(saved(one_column(['5" pipe', "plain", '3"x4"'] * 50))).schema.columns[0].levels == (
        '3"x4"',
        '5" pipe',
        "plain",
    )


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["NA"] * 150 + ["Pave"] * 5, ("NA", "Pave")),
        (["12", "7"] * 100 + ["007"] * 5, ("007", "7", "12")),
        (["1", "2"] * 60 + ["many"] * 100, ("1", "2", "many")),
        (["1.5", "2"] * 100 + ["NA"] * 200, ()),
    ],
)
def test_a_column_is_typed_from_all_its_rows(cells, levels, saved):
    assert train(saved(one_column(cells))).schema.columns[0].levels == levels


@pytest.mark.usefixtures("any_blocks")
def test_threads_change_nothing(saved):
    path = saved(one_column([f"level {row % 13}" for row in range(500)]))
    with use_threads(1):
        alone = train(path)
    with use_threads(4):
        assert_same(train(path), alone)


def test_scoring_reads_no_further_than_it_must(monkeypatch):
    class Endless(io.RawIOBase):
        served = 0

        def readable(self):
            return True

        def readinto(self, buffer):
            text = b"x,z\n" * (not self.served) + b"1.5,2.5\n" * ((len(buffer) - 4) // 8)
            buffer[: len(text)] = text
            self.served += len(text)
            return len(text)

    pipe = Endless()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(pipe)))
    with use_threads(1):
        batch = next(load_batches("-", NUMBER_SCHEMA, Reading()))
    assert (batch.x == 1.5).all() and 0 < pipe.served < 3 * reader.BATCH_BYTES


@pytest.mark.usefixtures("any_blocks")
def test_a_mangled_file_is_read_or_refused(saved):
    random = np.random.default_rng(0)
    rows = [f"{n}.5,{'ab'[n % 2]},{n + 1}/2/2020,{n % 9}:30,{n * n}" for n in range(25)]
    clean = "\n".join(["y,kind,day,clock,size", *rows]).encode()
    schema, outcomes = train(saved(clean)).schema, set()
    for _ in range(50):
        content = bytearray(clean)
        for at in random.integers(len(content), size=random.integers(1, 4)):
            content[at : at + random.integers(3)] = random.choice(list('",;\n\r\t\0 .-e9#é:/%')).encode()
        for read in (train, lambda path: score(path, schema)):
            try:
                read(saved(bytes(content)))
                outcomes.add("read")
            except UserError:
                outcomes.add("refused")
    assert outcomes == {"read", "refused"}
