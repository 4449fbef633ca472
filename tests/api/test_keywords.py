"""An option that would have no effect is refused."""

from pathlib import Path

import pytest

import treecli
from tests.support import mixed_table


@pytest.mark.parametrize(
    ("command", "keywords"),
    [
        *((name, {key: 5}) for name in ("fit", "cv") for key in ("trials", "time_limit", "Time-Limit", "space")),
        ("fit", {"method": "grid"}),
        ("fit", {"path": "other.csv"}),
        ("fit", {"sep": ";"}),
        ("cv", {"calibrate": True}),
        ("cv", {"valid": "other.csv"}),
    ],
)
def test_a_keyword_without_effect_is_refused(command, keywords):
    with pytest.raises(treecli.UserError, match="no effect"):
        getattr(treecli, command)(mixed_table(), "y", model="cart", **keywords)


def test_one_config_serves_every_command(cli):
    mixed_table().to_csv("rows.csv", index=False)
    Path("all.yaml").write_text(treecli.init("rows.csv", "y", model="cart", trials=2, calibrate=True))
    cli("fit", "-c", "all.yaml")
    cli("cv", "-c", "all.yaml")
    assert len(cli("tune", "-c", "all.yaml").table) == 2


@pytest.mark.parametrize(
    ("call", "flag"),
    [
        ("importance run --sep ;", "--sep"),
        ("pdp run --missing x", "--missing"),
        ("report run --no-header", "--no-header"),
        ("prune run --leaves 2 --decimal ,", "--decimal"),
        ("show run --image svg", "--image"),
        ("pdp run --no-plot --image svg", "--image"),
        ("evaluate run rows.csv --image svg", "--image"),
        ("explain run rows.csv --top 3", "--top"),
        ("fit -c run/config.yaml -c run/config.yaml", "--config"),
        ("cv -c run/config.yaml --folds 3 --fold-column count", "--folds"),
    ],
)
def test_a_flag_without_effect_is_refused(cli, call, flag):
    mixed_table().to_csv("rows.csv", index=False)
    cli("fit", "rows.csv", "-t", "y", "-m", "cart", "-o", "run")
    assert flag in cli(*call.split(), status=2).err
