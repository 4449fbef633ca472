"""Any table gives a sound model or a plain refusal."""

from contextlib import suppress

import numpy as np
import pytest

import treecli
from tests.families.every_family import QUICK, every_family, numbers
from tests.families.random_tables import extreme_settings, random_table
from treecli.config.families import parameters_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TABLES = 24
NEARLY_DEFAULT = {"bart": {"chains": 1, "thin": 1}}  # its default takes seconds on any table


def check_explanations(model, frame):
    ranking = treecli.importance(model, frame, method="shap", threads=1)
    assert sorted(ranking["feature"]) == sorted(model.schema.names) and np.isfinite(ranking["importance"]).all()
    if model.predictor.importances():
        own = treecli.importance(model, threads=1)["importance"]
        assert np.isfinite(own).all() or frame["y"].abs().max() > 1e100  # these are in squared units
    assert np.isfinite(treecli.contributions(model, frame, samples=2, threads=1)["prediction"]).all()
    with suppress(treecli.UserError):  # the column may have no finite value to try
        curve = treecli.pdp(model, frame, model.schema.names[0], grid=3, threads=1)
        assert np.isfinite(curve.iloc[:, 1].to_numpy(float)).all()
    treecli.show(model)


def check_random_fit(family, seed, path):
    """Whether there was a model. Some tables get the defaults, some quick settings, and most extreme ones."""
    random = np.random.default_rng([seed, *family.encode()])
    frame, settings = random_table(random, parameters_of(family).takes_offset)
    settings |= [NEARLY_DEFAULT.get(family, {}), QUICK[family], QUICK[family] | extreme_settings(random, family)][
        min(seed % 6, 2)
    ]
    print(seed, frame.shape, list(frame), settings)
    try:
        model = treecli.fit(frame, "y", model=family, threads=1, **settings)
    except treecli.UserError:
        return False
    predicted = numbers(model, frame)
    assert np.isfinite(predicted).all()
    assert all(np.isfinite(next(iter(each.metrics.values()))) for each in model.assessments)
    if model.schema.class_count:
        np.testing.assert_allclose(predicted.sum(axis=1), 1, rtol=1e-6)
    model.save(path)
    loaded = treecli.load(path)
    np.testing.assert_array_equal(numbers(loaded, frame), predicted)
    check_explanations(loaded, frame)
    return True


@every_family
def test_a_random_table_gives_a_sound_model_or_a_refusal(family, tmp_path):
    fitted = sum(check_random_fit(family, seed, tmp_path / "model") for seed in range(TABLES))
    assert fitted >= TABLES // 3
