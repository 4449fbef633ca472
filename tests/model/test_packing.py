"""Packed trees come back as they were, and an edited packing is refused or safe."""

import numpy as np
import pytest

import treecli
from tests.families.every_family import usual_model
from tests.model.test_edited_models import check_edit, repack, unpack
from tests.trees.test_predict import random_case
from treecli.model import storage
from treecli.model.packing import PackedEnsemble


@pytest.fixture
def always_packing(monkeypatch):
    monkeypatch.setattr(storage, "LEAST_NODES", 1)


def assert_same_bytes(found, expected):
    for one, other in zip(map(np.asarray, found), map(np.asarray, expected), strict=True):
        assert (one.dtype, one.shape, one.tobytes()) == (other.dtype, other.shape, other.tobytes())


@pytest.mark.parametrize("sizes", [[1], [1, 2, 9, 2500]])
def test_unpacking_undoes_packing(sizes):
    trees, _ = random_case(sizes, [0, 5, 300], 0, width=2, outputs=3)
    trees.nodes["cover"] = np.random.default_rng(0).random(len(trees.nodes))
    trees.values[:2, 0] = 0.0, -0.0
    assert_same_bytes(PackedEnsemble.of(trees, 20).unpacked(), trees)


@pytest.mark.parametrize("family", ["gbm", "forest", "cart", "adaboost"])
def test_a_packed_model_is_whole_and_an_edited_one_is_refused_or_safe(family, always_packing, tmp_path):
    (model := usual_model(family)).save(path := tmp_path / "model")
    assert_same_bytes(treecli.load(path).learner.trees, model.learner.trees)
    assert "packed_ensemble" in str(unpack(path)[0])
    assert 0 < sum(check_edit(unpack(path), seed, tmp_path / "edited") for seed in range(60)) < 60


def test_trees_that_pack_hugely_are_padded(always_packing, tmp_path):
    trees, _ = random_case([2], [0], 0)
    trees = trees._replace(values=np.zeros((100_000, 1)))
    storage.write_archive(trees, tmp_path / "trees")
    assert (tmp_path / "trees").stat().st_size * storage.MOST_SWELLING >= trees.values.nbytes


def test_trees_that_claim_to_unpack_hugely_are_refused(always_packing, tmp_path):
    usual_model("forest").save(path := tmp_path / "model")
    manifest, arrays = unpack(path)
    manifest["model"]["predictor"]["trees"]["value_count"] = 10**8
    repack(path, manifest, arrays)
    with pytest.raises(treecli.UserError, match="unpack"):
        treecli.load(path)
