import pytest

import treecli
from tests.support import mixed_table
from treecli.config.resolve import make_parameters

TABLE = mixed_table(150)


@pytest.mark.parametrize(
    ("family", "low", "high"),
    [
        ("gbm", {"bags": 1, "learning_rate": 0.15, "early_stopping": 20}, {"bags": 25}),
        ("ebm", {"bags": 2}, {"bags": 28}),
    ],
)
def test_an_effort_is_short_for_some_settings(family, low, high):
    for effort, settings in ("low", low), ("high", high):
        models = [treecli.fit(TABLE, "y", model=family, **given) for given in ({"effort": effort}, settings)]
        assert models[0].predict(TABLE).equals(models[1].predict(TABLE))


def test_what_the_user_sets_wins_except_in_trials():
    parameters = make_parameters("bart", {"effort": "low", "chains": 3})
    assert parameters.spelled_out(100).chains == 3 and parameters.spelled_out(100).burn == 300
    assert parameters.at_effort("low", 100).chains == 1


def test_the_plain_algorithm_has_no_effort():
    with pytest.raises(treecli.UserError, match="no effect with `trees`"):
        treecli.fit(TABLE, "y", trees=5, effort="low")
