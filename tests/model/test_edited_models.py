"""Any model file is refused plainly, or gives a model that is safe to use."""

import copy
import json
import zipfile
from contextlib import suppress

import numpy as np
import pytest

import treecli
from tests.families.every_family import every_family, most_classes, numbers, usual_model
from tests.families.random_tables import pick
from tests.support import mixed_table
from treecli.model.storage import FORMAT_VERSION, MANIFEST

EDITS = 80
ROWS = mixed_table(12, seed=1).drop(columns="y")
ODD_VALUES = [None, True, -1, 0, 1, 2, 10**9, 10**30, 0.5, 1e308, "nan", "", "log", "logit", "softmax", "date", [], {}]


def unpack(path):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(entries.pop(MANIFEST)), entries


def repack(path, manifest, arrays, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in ({MANIFEST: json.dumps(manifest)} | arrays).items():
            archive.writestr(name, content)


def places(tree):
    """Every (container, key) of a manifest, but for the settings, which are checked as any config is."""
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list) and key != "settings":
            yield from places(tree[key])


def descriptions(manifest):
    return [holder for holder, key in places(manifest) if key == "array" and all(holder["shape"])]


def replace_value(random, manifest, arrays):
    holder, key = pick(random, [place for place in places(manifest) if not is_description(place[0])])
    holder[key] = pick(random, ODD_VALUES)


def is_description(holder):
    return isinstance(holder, dict) and "array" in holder


def drop_or_repeat_item(random, manifest, arrays):
    holder, key = pick(random, places(manifest))
    if isinstance(holder, list) and random.random() < 0.5:
        holder.append(holder[key])
    else:
        del holder[key]


def edit_array(random, manifest, arrays):
    name = pick(random, descriptions(manifest))["array"]
    content = bytearray(arrays[name])
    patch = pick(random, [b"\0", b"\1", b"\2", b"\x7f", b"\xff", b"\xff" * 8, b"\0" * 8, b"\xff\xff\xff\x7f"])
    at = random.integers(len(content)) // pick(random, [1, 1, 30]) & -pick(random, [1, 4, 8])
    content[at : at + len(patch)] = patch[: len(content) - at]
    arrays[name] = bytes(content)


def resize_array(random, manifest, arrays):
    """The shape and the bytes change together, so that only the model's own checks can object."""
    described = pick(random, descriptions(manifest))
    array = np.frombuffer(arrays[described["array"]], np.uint8).reshape(*described["shape"], -1)
    axis = random.integers(max(array.ndim - 1, 1))
    size = array.shape[axis]
    resized = array.take(np.arange(pick(random, [0, 1, size - 1, size + 1])), axis, mode="wrap")
    resized = pick(random, [resized, resized, array[None], array[..., None, :]])
    described["shape"], arrays[described["array"]] = list(resized.shape[:-1]), resized.tobytes()


USES = [
    lambda model: model.predict(ROWS, threads=1),
    lambda model: model.predict(ROWS, threads=1, interval=0.5),
    lambda model: treecli.contributions(model, ROWS, samples=2, threads=1),
    lambda model: treecli.pdp(model, ROWS, model.schema.names, each=True, grid=2, threads=1),
    lambda model: treecli.importance(model, threads=1),
    lambda model: treecli.show(model),
    lambda model: [treecli.show(model, name) for name in model.predictor.tables(model.schema)],
    lambda model: [treecli.show(model, name) for name in ("summary", "schema", "metrics", "log", "confusion")],
    lambda model: treecli.prune(model, leaves=2),
    lambda model: treecli.export(model, "sql"),
    lambda model: treecli.export(model, "json"),
]


def check_edit(original, seed, path):
    """Whether the edited file was accepted."""
    random, (manifest, arrays) = np.random.default_rng(seed), copy.deepcopy(original)
    pick(random, [replace_value, drop_or_repeat_item, edit_array, edit_array, resize_array])(random, manifest, arrays)
    repack(path, manifest, arrays)
    try:
        model = treecli.load(path)
    except treecli.UserError as error:
        assert str(path) in str(error)
        return False
    for use in USES:
        with suppress(treecli.UserError), np.errstate(all="ignore"):  # edited numbers may well overflow
            use(model)
    return True


@every_family
def test_an_edited_model_is_refused_or_safe(family, tmp_path):
    accepted = 0
    for classes in (0, most_classes(family)):
        usual_model(family, classes).save(tmp_path / "model")
        original = unpack(tmp_path / "model")
        accepted += sum(check_edit(original, [classes, seed], tmp_path / "edited") for seed in range(EDITS // 2))
    assert 0 < accepted < EDITS


@every_family
def test_a_cut_or_corrupted_file_is_refused_or_unchanged(family, tmp_path):
    model, path, random = usual_model(family), tmp_path / "model", np.random.default_rng(0)
    model.save(path)
    whole, expected = path.read_bytes(), numbers(model, ROWS)
    for at in (0, len(whole) - 1, *random.integers(len(whole), size=6)):
        path.write_bytes(whole[:at])
        with pytest.raises(treecli.UserError, match="damaged"):
            treecli.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        with suppress(treecli.UserError):
            np.testing.assert_array_equal(numbers(treecli.load(path), ROWS), expected)


def test_a_newer_format_is_named(tmp_path):
    usual_model("linear").save(path := tmp_path / "model")
    manifest, arrays = unpack(path)
    repack(path, manifest | {"version": FORMAT_VERSION + 1}, arrays)
    with pytest.raises(treecli.UserError, match="Upgrade"):
        treecli.load(path)


@pytest.mark.parametrize("swollen", ["array", "manifest"])
def test_a_small_file_that_unpacks_hugely_is_refused(swollen, tmp_path):
    usual_model("linear").save(path := tmp_path / "model")
    manifest, arrays = unpack(path)
    if swollen == "array":
        manifest["model"]["curves"] = {"train_rmse": {"array": "zeros", "shape": [5 << 20]}}
        arrays["zeros"] = bytes(40 << 20)
    else:
        manifest["padding"] = " " * (40 << 20)
    repack(path, manifest, arrays, zipfile.ZIP_DEFLATED)
    with pytest.raises(treecli.UserError, match="unpack"):
        treecli.load(path)
