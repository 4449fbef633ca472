"""A model knows its training rows, however they have been stored since."""

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import FIXTURES, bundled, encoded
from treecli.config.schema import Reading
from treecli.data.sketch import stored_sketch
from treecli.io.load import load_labelled


def singles(rows=300):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.lognormal(size=(rows, 3)) * [1, 1e9, 5], columns=list("aby"), dtype="float32")
    frame.loc[::7, "a"], frame.loc[1::7, "a"] = -np.float32("nan"), np.float32(-0.0)
    return frame


@pytest.mark.parametrize("transform", [None, "log"])
def test_rows_are_known_after_a_trip_through_a_file(transform, tmp_path):
    frame, path = singles(), tmp_path / "rows.csv"
    frame.assign(a=frame["a"] + 0).to_csv(path, index=False)
    for source, other in ((frame, path), (path, frame)):
        data = encoded(source, "y", transform=transform)
        again = load_labelled(other, data.schema, Reading())
        assert again.fingerprint() == data.fingerprint()
        assert stored_sketch(data).overlap(again.take(np.arange(50))).is_found


def test_doubles_are_known_once_rounded():
    ames = bundled("ames")
    data = encoded(ames, "Sale_Price")
    rounded = ames.astype(dict.fromkeys(ames.select_dtypes("number"), "float32"))
    assert load_labelled(rounded, data.schema, Reading()).fingerprint() == data.fingerprint()


@pytest.mark.parametrize(
    "values",
    [10**15 + np.arange(2000), 1e-60 * np.arange(2000), pd.date_range("2024-01-01", periods=2000, freq="1100ms")],
    ids=["codes", "tiny", "moments"],
)
def test_rows_that_differ_in_their_last_digits_are_told_apart(values, tmp_path):
    frame = pd.DataFrame({"x": values, "y": np.random.default_rng(0).choice(["a", "b"], 2000)})
    data = encoded(frame[::2], "y")
    assert data.group is None
    assert not stored_sketch(data).overlap(load_labelled(frame[1::2], data.schema, Reading())).is_found
    frame[::2].to_csv(tmp_path / "rows.csv", index=False)
    assert load_labelled(tmp_path / "rows.csv", data.schema, Reading()).fingerprint() == data.fingerprint()


def test_the_rows_of_a_table_entered_twice_are_known():
    data = encoded(pd.concat([singles()] * 2), "y")
    assert stored_sketch(data).overlap(data.take(np.arange(50))).is_found


@pytest.mark.parametrize(("settings", "basis"), [({}, "oob"), ({"holdout": 0.3}, "holdout")])
def test_a_model_of_singles_is_not_judged_on_its_own_file(settings, basis, tmp_path):
    singles().to_csv(tmp_path / "rows.csv", index=False)
    treecli.fit(singles(), "y", model="forest", **settings).save(tmp_path / "model.treecli")
    assert treecli.Run(tmp_path / "model.treecli").evaluation_rows(tmp_path / "rows.csv").predictions().basis == basis


@pytest.mark.parametrize("name", ["cart", "gbm", "tuned"])
def test_models_of_the_first_release_know_their_rows(name):
    runs = FIXTURES / "runs" / "0.1.0"
    model = treecli.load(runs / name)
    rows = model.read(runs / "train.csv")
    assert rows.fingerprint() == model.fingerprint and model.sketch.overlap(rows).is_found
