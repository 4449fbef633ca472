"""A model saved by any release opens, whole, in this one."""

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import FIXTURES
from treecli.model.storage import FORMAT_VERSION

STORED = sorted((FIXTURES / "models").glob("format-*/*.treecli"))


def test_every_format_has_stored_models():
    assert {path.parent.name for path in STORED} == {f"format-{number + 1}" for number in range(FORMAT_VERSION)}


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_predicts_and_shows_as_it_did(path):
    model = treecli.load(path)
    predicted = model.predict(path.parent / "rows.csv", interval=None if model.schema.class_count else 0.8)
    np.testing.assert_allclose(predicted.iloc[:, -1], pd.read_csv(path.parent / "predicted.csv")[path.stem], rtol=1e-9)
    assert model.metrics["data"][0] == "valid" and path.stem.startswith(model.family)
    assert len(treecli.show(model)) and len(treecli.importance(model)) == 4
