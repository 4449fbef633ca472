"""The model file's tags and keys."""

from dataclasses import dataclass

import numpy as np
import pytest

import treecli
from tests.model.test_edited_models import repack, unpack
from tests.support import FIXTURES
from treecli.model.storage import read_archive, write_archive
from treecli.runtime import records
from treecli.runtime.arrays import Floats

MODELS = FIXTURES / "models"


def test_a_renamed_field_keeps_its_key(tmp_path, monkeypatch):
    monkeypatch.setitem(records.BY_TAG, "example", None)
    del records.BY_TAG["example"]

    @records.stored("example", "size values")
    @dataclass
    class Example:
        size: int
        values: Floats

    write_archive(Example(2, np.ones(3)), tmp_path / "file")

    @records.stored("example", "values added", size="count")
    @dataclass
    class Example:
        values: Floats
        count: int
        added: str = "default"

        def check(self):
            pass

    found = read_archive(Example, tmp_path / "file")
    assert (found.count, list(found.values), found.added) == (2, [1, 1, 1], "default")


def test_a_field_without_a_key_fails_at_once():
    with pytest.raises(TypeError, match="count"):
        records.stored("careless", "size")(dataclass(type("Careless", (), {"__annotations__": {"count": int}})))


ADDED_KEYS = {
    "of_related_rows": False,
    "doubles": None,
    "latest": None,
    "groups_recur": False,
    "has_words": False,
    "is_named_text": False,
    "timeline": None,
    "derived": None,
    "sources": None,
}  # since format 1, with the defaults that its models get


def leaves(value):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if key in ADDED_KEYS and item is ADDED_KEYS[key]:
                continue
            if key not in ("tag", "part", "measure", "spread" if item is None else "", "array"):
                yield from leaves(item)
    else:
        yield repr(value)


@pytest.mark.parametrize("path", sorted(MODELS.glob("format-1/*.treecli")), ids=lambda path: path.stem)
def test_format_1_loses_nothing_on_its_way_to_the_latest(path, tmp_path):
    treecli.load(path).save(tmp_path / "again")
    (old, old_arrays), (new, new_arrays) = unpack(path), unpack(tmp_path / "again")
    assert sorted(old_arrays.values()) == sorted(new_arrays.values())
    assert sorted(leaves(old["model"])) == sorted(leaves(new["model"]))
    assert list(treecli.load(path).log)[1:] == list(old["model"]["curves"])


def test_a_tag_cannot_choose_a_class_that_does_not_belong(tmp_path):
    manifest, arrays = unpack(MODELS / "format-2/linear-numbers.treecli")
    manifest["model"]["sketch"] = manifest["model"]["schema"]["target"]
    repack(tmp_path / "model", manifest, arrays)
    with pytest.raises(treecli.UserError, match="tags are inconsistent"):
        treecli.load(tmp_path / "model")
