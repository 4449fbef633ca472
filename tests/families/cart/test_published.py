import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import ROOT


def tables(config):
    model = treecli.fit(config=ROOT / "configs" / f"{config}.yaml")
    return model.predictor.tables(model.schema)


def cuts(found):
    splits = found["splits"]
    return [(rule.split()[0], float(rule.split()[2])) for rule in splits["rule"][splits["role"] == "primary"]]


def test_boston_on_lstat():
    found = tables("boston-cart")
    cps = [0.442365, 0.152834, 0.06275014, 0.01374053, 0.01200979, 0.01159492, 0.01]
    errors = [1, 0.557635, 0.404801, 0.3420509, 0.3283103, 0.3163005, 0.3047056]
    np.testing.assert_allclose(found["cp"][["cp", "rel_error"]].T, [cps, errors], rtol=5e-7)
    assert [cut for _, cut in cuts(found)] == [9.725, 16.085, 19.9, 4.65, 5.495, 3.325]
    leaves = found["nodes"].query("leaf")
    assert list(leaves["n"]) == [75, 69, 150, 134, 28, 32, 18]
    means = [12.32533, 16.36667, 20.302, 25.84701, 30.47143, 37.31563, 43.98889]
    np.testing.assert_allclose(leaves["value"], means, rtol=5e-7)


def test_boston_on_two_columns():
    leaves = tables("boston-cart-two-columns")["nodes"].query("leaf")
    assert (len(leaves), leaves["deviance"].sum()) == (9, pytest.approx(10325.77, abs=0.005))


def test_log_wages():
    found = tables("slid-cart")
    root, leaves = found["nodes"].iloc[0], found["nodes"].query("leaf")
    assert [root["n"], root["deviance"], root["value"]] == pytest.approx([4014, 1018.099, 2.619255], rel=5e-7)
    assert cuts(found) == [("age", 23.5), ("education", 15.65), ("age", 31.5), ("education", 13.95), ("age", 29.5)]
    assert list(leaves["n"]) == [615, 554, 1560, 422, 209, 654]
    np.testing.assert_allclose(leaves["value"], [2.064677, 2.488905, 2.646745, 2.822866, 2.617102, 3.054915], rtol=5e-7)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification"])
def test_one_stump_gets_seven_of_ten(criterion):
    table = pd.DataFrame({"x": range(1, 11), "y": [1, 1, 1, 0, 0, 0, 0, 1, 1, 1]})
    model = treecli.fit(table, "y", model="cart", max_depth=1, min_split=2, criterion=criterion)
    assert model.evaluate(table).set_index("metric")["value"]["accuracy"] == pytest.approx(0.7)
    assert treecli.show(model, "splits")["rule"][0].endswith(" 3.5")  # 7.5 is as good, and higher
