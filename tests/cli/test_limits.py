"""What could not finish is refused before the work."""

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.families.every_family import usual_model
from tests.support import mixed_table
from treecli.runtime import limits

ROWS = mixed_table(200)
MILLION, BILLION = 10**6, 10**9


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    monkeypatch.setattr(limits, "memory_limit", lambda: 1 << 30)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "cart", "xval": MILLION}, "xval must be"),
        ({"model": "chaid", "max_bins": 1000}, "max_bins must be"),
        ({"model": "bagging", "trees": MILLION}, "memory"),
        ({"model": "forest", "trees": BILLION}, "trees must be"),
        ({"model": "adaboost", "trees": MILLION}, "memory"),
        ({"model": "gbm", "trees": MILLION, "max_depth": 12, "growth": "oblivious"}, "memory"),
        ({"model": "gbm", "trees": MILLION, "bags": 100}, "memory"),
        ({"model": "ebm", "bags": MILLION}, "bags must be"),
        ({"model": "ebm", "bags": 1000, "trees": MILLION}, "memory"),
        ({"model": "bart", "trees": MILLION}, "memory"),
        ({"model": "bart", "burn": BILLION}, "memory"),
        ({"model": "bart", "draws": MILLION}, "memory"),
        ({"model": "bart", "chains": MILLION}, "chains must be"),
    ],
    ids=str,
)
def test_a_model_too_large_is_refused(settings, message):
    with pytest.raises(treecli.UserError, match=message):
        treecli.fit(ROWS, "y", threads=1, **settings)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_largest_double_stays_off_the_axes(cli):
    ROWS.assign(size=ROWS["size"].fillna(-np.finfo(float).max)).to_csv("rows.csv", index=False)
    cli("fit", "rows.csv", "-t", "y", "-m", "cart", "-o", "run")
    for options in (["--points"], ["-f", "noise"]):
        assert cli("pdp", "run", "-f", "size", *options).table["size"].min() > -9


def test_too_many_folds_are_refused():
    frame = pd.DataFrame({"x": np.arange(5000) / 7, "y": np.arange(5000) / 9})
    with pytest.raises(treecli.UserError, match="memory"):
        treecli.cv(frame, "y", model="linear", folds=5000, repeats=1000)


@pytest.mark.parametrize(
    ("call", "options"),
    [
        ("pdp", {"features": "size", "grid": BILLION}),
        ("pdp", {"features": "size", "clusters": MILLION}),
        ("contributions", {"samples": BILLION}),
        ("importance", {"repeats": BILLION}),
        ("select", {"probes": BILLION}),
    ],
    ids=str,
)
def test_a_study_too_large_is_refused(call, options):
    with pytest.raises(treecli.UserError, match=list(options)[-1]):
        getattr(treecli, call)(usual_model("linear"), ROWS, **options)


@pytest.mark.parametrize(("column", "value"), [("y", 1.7e308), ("weight", 1e31), ("offset", -1e300)])
def test_amounts_whose_sums_would_overflow_are_refused(column, value):
    frame = ROWS.assign(weight=1.0, offset=0.0)
    frame.loc[7, column] = value
    with pytest.raises(treecli.UserError, match="beyond the limit"):
        treecli.fit(frame, "y", model="linear", weight="weight", offset="offset")
