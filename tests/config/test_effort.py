import pytest

import treecli
from tests.support import mixed_table
from treecli.config.resolve import make_parameters

TABLE = mixed_table(150)


def test_an_effort_is_short_for_some_settings():
    for effort, bags in ("low", 2), ("high", 28):
        models = [treecli.fit(TABLE, "y", model="ebm", **given) for given in ({"effort": effort}, {"bags": bags})]
        assert models[0].predict(TABLE).equals(models[1].predict(TABLE))


def test_more_effort_gives_gbm_more_trees_and_its_trials_no_features():
    sizes = [len(treecli.fit(TABLE, "y", effort=effort).learner.trees.depths) for effort in ("low", "normal", "high")]
    assert 2 * sizes[0] < sizes[1] < sizes[2] / 2
    trial = make_parameters("gbm", {"effort": "high"}).at_effort("low", len(TABLE))
    assert (trial.effort, trial.bags, trial.auto_features) == ("normal", 1, False)


def test_what_the_user_sets_wins_except_in_trials():
    parameters = make_parameters("bart", {"effort": "low", "chains": 3})
    assert parameters.spelled_out(100).chains == 3 and parameters.spelled_out(100).burn == 300
    assert parameters.at_effort("low", 100).chains == 1


def test_the_plain_algorithm_has_no_effort():
    with pytest.raises(treecli.UserError, match="no effect with `trees`"):
        treecli.fit(TABLE, "y", trees=5, effort="low")
