import numpy as np
import pytest

from tests.support import encoded, mixed_table
from treecli.model.metrics import Metric, mae
from treecli.model.predictions import Predictions
from treecli.validation.comparison import loss_difference, paired_difference

MAE = Metric("mae", mae)


def test_the_limits_are_those_of_students_paired_test():
    """His sleep data, for which R's t.test gives 0.7001 to 2.4599."""
    first = np.array([1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4])
    second = np.array([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0])
    assert paired_difference(first, second).limits == pytest.approx((0.7001, 2.4599), abs=0.002)
    assert paired_difference(np.append(first, np.nan), np.append(second, 1)) == paired_difference(first, second)


def test_for_a_mean_the_jackknife_gives_the_usual_standard_error():
    data, random = encoded(mixed_table(50), "y"), np.random.default_rng(0)
    first, second = random.normal(size=(2, 50))
    found = loss_difference(MAE, Predictions("cv", data, (data.y + first)[:, None]), (data.y + second)[:, None])
    differences = np.abs(first) - np.abs(second)
    assert found[:2] == pytest.approx((differences.mean(), differences.std(ddof=1) / 50**0.5))


def test_a_rival_must_win_by_more_than_chance():
    data, random = encoded(mixed_table(300), "y"), np.random.default_rng(0)
    y, misses = data.y[:, None], random.normal(size=(300, 1))
    assert loss_difference(MAE, Predictions("cv", data, y + 0.99 * misses), y + misses).limits[1] < 0
    assert (
        loss_difference(MAE, Predictions("cv", data, y + 0.99 * random.permutation(misses)), y + misses).limits[1] > 0
    )


def test_rows_of_a_group_count_as_one():
    frame = mixed_table(40).assign(g=range(40))
    errors = []
    for copies in 1, 5:
        data = encoded(frame.loc[frame.index.repeat(copies)], "y", group="g")
        errors.append(loss_difference(MAE, Predictions("cv", data, np.zeros((len(data), 1)))).standard_error)
    assert errors[0] == pytest.approx(errors[1])
