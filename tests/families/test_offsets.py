import numpy as np
import pandas as pd
import pytest

import treecli

RANDOM = np.random.default_rng(0)
EXPOSURES = {
    "holders": RANDOM.integers(5, 400, 1500),
    "months": RANDOM.integers(1, 13, 1500),
    "years": RANDOM.uniform(0.5, 5, 1500),
    "part of a year": RANDOM.uniform(0.02, 0.99, 1500),
    "mostly a whole year": np.minimum(RANDOM.uniform(0.1, 5, 1500), 1),
    "about two": RANDOM.uniform(1.1, 2.7, 1500),
}
LOG_SCALES = [{"loss": "poisson"}, {"loss": "tweedie"}, {"loss": "gamma"}, {"transform": "log"}]


def claims(exposure, settings):
    random = np.random.default_rng(1)
    x = random.integers(0, 2, len(exposure))
    mean = exposure * (2 + x)
    is_count = settings.get("loss") in ("poisson", "tweedie")
    return pd.DataFrame({"x": x, "y": random.poisson(mean) if is_count else random.gamma(4, mean / 4)})


@pytest.mark.parametrize("settings", LOG_SCALES)
@pytest.mark.parametrize("name", EXPOSURES)
def test_an_exposure_is_refused_and_its_logarithm_taken(name, settings):
    exposure = EXPOSURES[name]
    frame = claims(exposure, settings)
    with pytest.raises(treecli.UserError, match=r"looks like an exposure.*Give its logarithm"):
        treecli.fit(frame.assign(o=exposure), "y", offset="o", trees=1, task="regression", **settings)
    treecli.fit(frame.assign(o=np.log(exposure)), "y", offset="o", trees=1, task="regression", **settings)


def test_any_offset_suits_a_sum():
    frame = claims(EXPOSURES["holders"], {}).assign(o=EXPOSURES["holders"])
    treecli.fit(frame, "y", offset="o", trees=1)
