"""Tables whose right model is plain to see, for every family."""

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.families.every_family import every_family, numbers, quick_fit
from tests.support import mixed_table


@pytest.mark.parametrize("family", ["cart", "chaid", "forest", "gbm", "ebm"])
@pytest.mark.parametrize("side", [1, -1])
def test_a_small_cluster_beyond_a_gap_is_parted_from_the_rest(family, side):
    x, y = np.random.default_rng(0).normal(size=(2, 20_000))
    x[:20], y[:20] = x[:20] + 50, 100
    model = quick_fit(family, pd.DataFrame({"x": side * x, "y": y}))
    assert numbers(model, pd.DataFrame({"x": [3 * side, 50 * side]}))[:, 0] == pytest.approx([0, 100], abs=3)


@every_family
def test_a_tick_or_a_blank_decides(family):
    random = np.random.default_rng(0)
    is_member = random.random(200) < 0.5
    frame = pd.DataFrame({"member": np.where(is_member, "yes", None), "z": random.normal(size=200), "y": is_member})
    assert list(quick_fit(family, frame).predict(frame)["prediction"]) == list(frame.y)


@every_family
@pytest.mark.parametrize("weight", [0.001, 1000])
def test_equal_weights_are_no_weights(family, weight):
    frame = mixed_table(200)
    weighted = quick_fit(family, frame.assign(w=weight), weight="w")
    np.testing.assert_allclose(numbers(weighted, frame), numbers(quick_fit(family, frame), frame), atol=0.01)


def test_equal_weights_are_no_weights_in_plain_boosting():
    frame = mixed_table(200)
    weighted = treecli.fit(frame.assign(w=1000), "y", weight="w", trees=20)
    assert weighted.predict(frame).equals(treecli.fit(frame, "y", trees=20).predict(frame))
