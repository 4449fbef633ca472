"""Comparing configs."""

from pathlib import Path

import pandas as pd
import pytest

import treecli
from tests.support import mixed_table

CONFIGS = [
    {"model": {"family": "cart", "max_depth": 1}, "data": {"features": ["count", "noise"]}},
    {"model": "cart"},
    {"model": "cart", "data": {"drop": ["size"], "categorical": ["count"]}},
]


@pytest.mark.parametrize("holdout", [None, 0.2])
def test_each_config_scores_as_it_does_alone(holdout):
    table = mixed_table().assign(y=lambda rows: rows["y"].mask(rows.index % 9 == 0))
    together = treecli.cv(table, "y", config=CONFIGS, holdout=holdout).predictions
    for number, config in enumerate(CONFIGS, 1):
        own = together[together["model"] == f"cart_{number}"].drop(columns="model").reset_index(drop=True)
        pd.testing.assert_frame_equal(own, treecli.cv(table, "y", config=config, holdout=holdout).predictions)


def test_files_name_their_configs_and_the_saved_ones_repeat_the_comparison(cli):
    mixed_table().to_csv("rows.csv", index=False)
    Path("wide.yaml").write_text("{model: cart, data: {path: rows.csv, target: y}}")
    Path("narrow.yaml").write_text("{model: cart, data: {features: [noise]}}")
    first = cli("cv", "-c", "narrow.yaml", "-c", "wide.yaml", "-o", "cv", "--plot").table
    assert list(first["model"].unique()) == ["wide", "narrow"]
    again = cli("cv", "-c", "cv/config_narrow.yaml", "-c", "cv/config_wide.yaml").table
    assert list(again["mean"]) == list(first["mean"])
    assert set(cli("cv", "-c", "wide.yaml", "-m", "cart", "-m", "linear").table["model"]) == {"cart", "linear"}
    assert "not a pipe" in cli("cv", "-", "-c", "narrow.yaml", "-c", "wide.yaml", status=2).err


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [
        ("data", "target", "size"),
        ("data", "weight", "noise"),
        ("data", "transform", "log"),
        ("data", "group", "count"),
        ("cv", "folds", 3),
        ("cv", "metric", "mae"),
    ],
)
def test_configs_must_agree_on_rows_folds_and_scoring(section, key, value):
    with pytest.raises(treecli.UserError, match=f"cannot differ in `{key}`"):
        treecli.cv(mixed_table(), config=[{"data": {"target": "y"}}, {"model": "cart", section: {key: value}}])
