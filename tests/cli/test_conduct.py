"""What scripts pass, and what they are told."""

import pytest

from tests.support import DATASETS, bundled

BOSTON = (DATASETS / "boston.csv", "-t", "medv", "--features", "lstat,rm")


@pytest.mark.parametrize("command", [("importance",), ("pdp", "-f", "rm", "--no-plot")])
def test_overwrite_is_accepted_beside_out(cli, command):
    cli("fit", *BOSTON, "-s", "trees=3", "-o", "run")
    first = cli(command[0], "run", *command[1:], "-o", "found")
    assert cli(command[0], "run", *command[1:], "-o", "found", "--overwrite").out == first.out


def test_only_boosting_has_a_best_round(cli):
    told = cli("cv", *BOSTON, "-m", "forest,gbm", "-s", "trees=5", "--folds", 2).err
    assert "gbm: the test error is least" in told
    assert "forest: the test error is least" not in told


def test_tune_tells_only_of_the_winners_choices(cli):
    assert cli("tune", *BOSTON, "--trials", 6, "--folds", 2).err.count("Held-out rows chose") == 1


def test_explaining_one_row_warns_of_that_row_alone(cli):
    cli("fit", *BOSTON, "-s", "trees=3", "-o", "run")
    rows = "lstat,rm\n5,6\n,6\n5,\n"
    assert cli("explain", "run", "-", "--row", 1, "-q", stdin=rows).err == ""
    told = cli("explain", "run", "-", "--row", 2, "-q", stdin=rows).err
    assert "'lstat' 1" in told
    assert "'rm'" not in told


def test_quiet_explain_still_names_a_scale_that_is_not_the_targets(cli):
    cli("fit", *BOSTON, "--transform", "log", "-s", "trees=3", "-o", "run")
    assert "log" in cli("explain", "run", BOSTON[0], "--row", 1, "-q").err


def test_explaining_one_row_names_its_own_unseen_level(cli):
    cli("fit", DATASETS / "iris.csv", "-t", "Petal.Width", "--features", "Species", "-s", "trees=3", "-o", "run")
    rows = "Species\nsetosa\nrose\ntulip\n"
    assert cli("explain", "run", "-", "--row", 1, "-q", stdin=rows).err == ""
    assert "'Species' 1 (such as 'tulip')" in cli("explain", "run", "-", "--row", 3, "-q", stdin=rows).err


def test_validation_rows_that_are_training_rows_get_a_warning(cli):
    boston = bundled("boston")
    boston[:400].to_csv("train.csv", index=False)
    call = ("fit", "train.csv", "-t", "medv", "-s", "trees=3", "--valid", "-", "-q")
    assert "optimistic" in cli(*call, stdin=boston[350:].to_csv(index=False)).err
    assert "optimistic" not in cli(*call, stdin=boston[400:].to_csv(index=False)).err


def test_a_peers_name_points_to_its_family(cli):
    assert "Did you mean 'gbm'?" in cli("fit", *BOSTON, "-m", "xgboost", status=2).err
