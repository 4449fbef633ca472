"""The same table gives the same rows from every kind of source."""

import bz2
import gzip
import io
import lzma
import os
import threading
import zipfile
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.io.tables import assert_same, refusal, score, train
from treecli.config.schema import Reading
from treecli.io.load import load_batches

FRAME = pd.DataFrame(
    {
        "real": [0.1 + 0.2, np.nan, -1e-300, np.inf],
        "small": np.array([1, 2, 3, 4], dtype=np.uint8),
        "nullable": pd.array([1, None, 3, 4], dtype="Int64"),
        "arrow": pd.array([0.5, None, 3, 4], dtype="double[pyarrow]"),
        "flag": [True, False, True, True],
        "maybe": pd.array([True, None, False, True], dtype="boolean"),
        "word": ["b", None, "None", "a,\n"],
        "digits": ["1", "2.5", None, "4"],
        "kind": pd.Categorical(["z", "y", None, "z"], categories=["z", "unused", "y"]),
        "moment": pd.to_datetime(["2024-01-31 18:30:05", None, "1969-12-31 00:00:00", "2000-02-29 01:00:00"]),
        "zoned": pd.date_range("2024-03-30", periods=4, tz="Europe/Paris"),
        "day": [date(2024, 1, 31), None, date(1900, 1, 1), date(2024, 2, 1)],
        "clock": [time(18, 30), time(0, 0, 1), None, time(7)],
        "money": [Decimal("1.10"), Decimal("2.35"), None, Decimal("0.07")],
        "void": [None] * 4,
        "y": [1, 0, 0, 1],
    }
)
TEXT = FRAME.to_csv(index=False).encode()


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


CONTENTS = {
    "csv": TEXT,
    "gzip": gzip.compress(TEXT),
    "bzip2": bz2.compress(TEXT),
    "xz": lzma.compress(TEXT),
    "zstd": pa.compress(TEXT, "zstd", asbytes=True),
    "zip": zipped({"table.csv": TEXT}),
    "parquet": FRAME.set_axis([9, 3, 5, 1]).to_parquet(),
}


def test_a_frames_columns_are_typed():
    kinds = {column.name: column.levels or column.kind for column in train(FRAME).schema.columns}
    assert [name for name in kinds if kinds[name] == "date"] == ["moment", "zoned", "day"]
    assert (kinds["clock"], kinds["digits"], kinds["money"]) == ("time", "number", "number")
    assert (kinds["flag"], kinds["kind"], kinds["word"]) == (("False", "True"), ("y", "z"), ("a,", "b", "None"))


@pytest.mark.parametrize("name", CONTENTS)
def test_files_and_standard_input(name, saved, monkeypatch):
    expected = train(FRAME)
    assert_same(train(saved(CONTENTS[name])), expected)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CONTENTS[name])))
    np.testing.assert_array_equal(score("-", expected.schema), expected.x)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes here")
@pytest.mark.parametrize("name", CONTENTS)
def test_named_pipes(name, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[CONTENTS[name]], daemon=True).start()
    assert_same(train(pipe), train(FRAME))


@pytest.mark.parametrize("name", sorted(CONTENTS.keys() - {"csv"}))
def test_a_file_cut_short_is_refused(name, saved):
    assert "damaged or cut short" in refusal(train, saved(CONTENTS[name][:-30]))


def test_what_is_no_table_is_refused(saved, tmp_path):
    assert "No such file" in refusal(train, tmp_path / "absent.csv")
    assert "Cannot read" in refusal(train, tmp_path)
    assert "Save the sheet as CSV" in refusal(train, saved(zipped({"[Content_Types].xml": ""})))
    assert "no encoding 'klingon'" in refusal(train, saved(TEXT), encoding="klingon")
    assert "DataFrame" in refusal(train, np.zeros((3, 3)))
    assert "--drop" in refusal(train, FRAME.assign(nested=[[1], [2], [3], [4]]))


def test_odd_frames():
    frame = pd.DataFrame(
        {
            0: [1, "2", None, 3.5],
            1: pd.Categorical([10, 2, 10, 2]),
            ("a", "b"): pd.cut([1, 2, 3, 4], 2),
            "month": pd.period_range("2024-01", periods=4, freq="M"),
            "wait": pd.to_timedelta([1, 2, None, 30], "h"),
            "sparse": pd.arrays.SparseArray([0, 0, 1, 0]),
            "half": np.array([0.5, 1, 2, 3], dtype=np.float16),
            2: [0.5, 1.5, 2.5, 3.5],
        }
    )
    data = train(frame, 2)
    assert [column.kind for column in data.schema.columns] == [
        "number",
        "category",
        "category",
        "date",
        "time",
        "number",
        "number",
    ]
    np.testing.assert_array_equal(data.x[[0, 1, 4]], [[1, 2, np.nan, 3.5], [1, 0, 1, 0], [1, 2, np.nan, 30]])
    np.testing.assert_array_equal(score(frame, data.schema), data.x)


def test_a_frame_is_left_as_it_was_and_its_index_kept():
    frame = FRAME.set_axis(list("pqrs"))
    data = train(frame, missing="3")
    (batch,) = load_batches(frame, data.schema, Reading(), ["kind", "nullable"])
    pd.testing.assert_frame_equal(frame, FRAME.set_axis(list("pqrs")))
    pd.testing.assert_frame_equal(batch.kept, frame[["kind", "nullable"]])
    assert all(array.flags.c_contiguous and array.flags.writeable for array in (data.x, data.y, data.weight, batch.x))


@pytest.mark.parametrize("seed", range(20))
def test_random_tables_survive_a_trip_through_csv(seed, saved):
    random = np.random.default_rng(seed)
    rows = int(random.choice([1, 2, 5, 40]))
    pools = [[0.0], [np.nan], [1e308, -1e308], [5e-324, 0.0], [np.inf, -np.inf, 1.0], [1.0, np.nan], [2.0**60, 1.0]]
    columns = {f"c{n}": random.choice(pools[random.integers(len(pools))], rows) for n in range(random.integers(12))}
    frame = pd.DataFrame(columns | {"x": random.normal(size=rows), "y": random.normal(size=rows)})
    assert_same(train(saved(frame.to_csv(index=False)), task="regression"), train(frame, task="regression"))
