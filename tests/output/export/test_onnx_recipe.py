"""The block of Python in docs/export.md prepares a frame as `predict` reads it."""

import re

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import ROOT, mixed_table


def typed_table():
    random, table = np.random.default_rng(0), mixed_table(120)
    moments = pd.Series(pd.Timestamp("1965-01-01") + pd.to_timedelta(random.integers(0, 10**7, 120), unit="min"))
    moments[:3] = pd.NaT
    return table.assign(
        moment=moments,
        zoned=moments.sample(frac=1, random_state=0, ignore_index=True).dt.tz_localize("Etc/GMT+5"),
        day=moments.sample(frac=1, random_state=1, ignore_index=True).dt.date,
        clock=moments.dt.time,
        flag=table.noise > 0.5,
        colour=table.colour.astype("category"),
        count=table["count"].astype("Int64").mask(table.noise > 0.9),
    )


def text_table():
    table = typed_table().astype("string")
    return table.assign(clock=table.clock.str[:5].fillna("NA"), day=table.day.fillna("never")).fillna("")


@pytest.mark.parametrize("table", [typed_table, text_table])
def test_the_recipe_agrees_with_predict(table, tmp_path, monkeypatch):
    pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    model, frame = treecli.fit(typed_table(), "y", model="linear", missing=["never"]), table()
    assert [column.kind for column in model.schema.columns][4:8] == ["date", "date", "date", "time"]
    (tmp_path / "ames.onnx").write_bytes(treecli.export(model, "onnx"))
    (block,) = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/export.md").read_text("utf-8"), re.M | re.S)
    exec(block, names := {"frame": frame})
    np.testing.assert_allclose(names["prediction"], model.predict(frame).prediction, rtol=1e-10)
