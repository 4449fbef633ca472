"""Every export takes a label for the level that `predict` takes it for."""

import json
import unicodedata
from functools import cache

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.output.export.engines import assert_agrees


def decomposed(text):
    return unicodedata.normalize("NFD", text)


# Each level, and other spellings that training merges with it.
WORDS = {
    "Master's": ["Master’s", "MASTER‘S", "master's."],
    'the "best"': ["The “Best”"],
    "part-time - paid": ["part–time - paid", "Part-Time — paid"],
    "New York": ["new   york", "New\tYork", "New\xa0York", "New \r\n York", "\ufeffNew York\u200b", "  New York\n"],
    "Élève émue": ["ÉLÈVE ÉMUE", "élÈve Émue", decomposed("ÉLÈVE émue"), "Élève " + decomposed("émue")],
    "Straße": ["STRASSE", "straẞe"],
    "Москва": ["МОСКВА", "мОсКвА"],
    "οδός": ["ΟΔΌΣ", decomposed("Οδός")],
    "πρωτεΐνη": ["Πρωτεΐνη", decomposed("πρωτεΐνη")],
    "προϊόν": ["ΠΡΟΪΌΝ"],
    "İzmir": ["İZMIR", decomposed("İzmir")],
    "Việt": ["VIỆT", "Viê\u0323t", "Vie\u0302\u0323t"],
    "한국어": [decomposed("한국어")],
    "ガスコンロ": ["ｶﾞｽｺﾝﾛ"],
    "office m2": ["oﬃce m²", "Ｏｆｆｉｃｅ\u3000m2"],
    "ℓ size": ["L size"],
    "ᏣᎳᎩ": [],
    "a\\b %_": ["A\\B %_"],
}
GROUPS = {
    "words": (WORDS, ["Masters", "Eleve emue", "NewYork", "Izmir", "New\u200b York", "master's..", "", " "]),
    "short twins": (
        {"AA": ["  AA   "], "Aa": [], "aa": [], "É": [decomposed("É")], "é": [], "b": []},
        ["aA", "B", "aa."],
    ),
    "codes": (
        {"1": ["1.0", "1.000", "1,0"], "10": ["10.00"], "2.5": [], "-3": ["-3.0"], "x": []},
        ["100", "2.50", "0"],
    ),
    "padded codes": ({"00501": [], "10001": ["10001.0"], "02100": []}, ["501", "501.0", "21"]),
    "flags": ({"yes": ["YES", "Yes."], "no": ["No"]}, ["true", "F", "1", "0.0", "maybe"]),
    "missing token": ({"Unknown": ["UNKNOWN"], "known": [], "other": []}, ["unknown", " unknown "]),
}


@cache
def prepared(name):
    levels, others = GROUPS[name]
    rows = [(label, 10.5 * at) for at, level in enumerate(levels) for label in [level] * 6 + levels[level]]
    table = pd.DataFrame([*rows, *[("", -50.0)] * 6], columns=["label", "y"])
    model = treecli.fit(table, "y", model="linear", categorical=["label"], missing=["unknown"])
    assert set(model.schema.columns[0].levels) == set(levels)
    rows = pd.DataFrame({"label": [*table.label.unique(), *others]})
    expected = model.predict(rows)
    assert expected.prediction.nunique() == len(levels) + 1
    return model, rows, expected


@pytest.mark.parametrize("name", GROUPS)
def test_spellings_agree_with_predict(name, engine):
    model, rows, expected = prepared(name)
    assert_agrees(engine(model, rows), expected)


def test_labels_that_were_kept_apart_stay_apart(engine):
    table = pd.DataFrame({"label": ["Master's", "Master’s", "master's", "Staff"] * 5, "y": np.tile([1.5, 5, 9, 20], 5)})
    model = treecli.fit(table, "y", model="linear", label_case="keep")
    rows = pd.DataFrame({"label": [*table.label[:4], "MASTER'S", "STAFF"]})
    assert model.predict(rows).prediction.nunique() == 5
    assert_agrees(engine(model, rows), model.predict(rows))


@pytest.mark.parametrize("labels", [["  "], ["\u200b"], ["0"], [""]])
def test_a_batch_of_only_blank_labels(labels, engine):
    model, rows = prepared("codes")[0], pd.DataFrame({"label": labels})
    assert_agrees(engine(model, rows), model.predict(rows))


def test_the_json_document_says_how_to_match_labels():
    document = json.loads(treecli.export(prepared("words")[0], "json"))
    assert ["’", "'"] in document["label_matching"]["replace"]
    assert all(key in " ".join(document["label_matching"]["steps"]) for key in document["columns"][0]["spellings"])
