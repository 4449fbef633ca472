"""What docs/python.md promises of every function."""

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import ROOT

BOSTON = ROOT / "datasets" / "boston.csv"


@pytest.mark.parametrize("function", ["importance", "pdp", "contributions", "select", "prune"])
def test_reading_options_are_keywords_and_unknown_ones_are_refused(function, tmp_path):
    frame, file = pd.read_csv(BOSTON)[["rm", "lstat", "medv"]], tmp_path / "rows.csv"
    model, call = treecli.fit(frame, "medv", model="cart"), getattr(treecli, function)
    file.write_text(frame.to_csv(index=False) + "the end,,\n")
    options = {"leaves": 3} if function == "prune" else {}
    results = [call(model, file, skip_footer=1, **options), call(model, frame, **options)]
    attribute = {"select": "table", "prune": "metrics"}.get(function)
    pd.testing.assert_frame_equal(*(getattr(each, attribute) if attribute else each for each in results))
    with pytest.raises(treecli.UserError, match="Did you mean 'skip_footer'"):
        call(model, frame, skipfooter=1, **options)


def test_evaluate_gives_the_confusion_matrix_and_warns_of_training_rows(caplog):
    frame = pd.read_csv(BOSTON).assign(medv=lambda rows: np.where(rows["medv"] > 25, "dear", "cheap"))
    model = treecli.fit(frame, "medv", model="linear")
    counts = pd.crosstab(frame["medv"], model.predict(frame)["prediction"])
    found = model.evaluate(frame, table="confusion").set_index("actual")
    assert found.loc["dear", "predicted_cheap"] == counts.loc["dear", "cheap"]
    assert "optimistic" in caplog.text
