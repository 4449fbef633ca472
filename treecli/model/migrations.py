"""Older model files' manifests as newer ones. These steps know only names in files, never today's classes."""

from collections.abc import Callable
from typing import Any

Manifest = dict[str, Any]

# Format 1 had no tags. For each kind of record: the keys that hold further records, and those records' tags.
FORMAT_1_CHILDREN = {
    "model": {"schema": "schema", "assessments": "assessment", "sketch": "row_sketch", "residuals": "residuals"},
    "schema": {"columns": "column", "target": "target"},
    "target": {"loss_metric": "loss_metric"},
    "cart": {"trees": "ensemble", "tree": "cart_tree"},
    "chaid": {"trees": "ensemble", "tree": "chaid_tree"},
    "forest": {"trees": "ensemble", "sampling": "bag_sampling"},
    "adaboost": {"trees": "ensemble"},
    "gbm": {"trees": "ensemble"},
    "ebm": {"terms": "term"},
    "term": {"axes": "axis"},
    "bart": {"kept": "bart_draws", "coding": "bart_coding", "scale": "bart_scale"},
    "linear": {"scaling": "linear_scaling"},
}
FORMAT_1_RENAMED = {"yardstick": "loss_metric", "recipes": "members"}


def _tagged(value: Any, tag: str) -> Any:
    if value is None:
        return None
    if isinstance(value, list):
        return [_tagged(item, tag) for item in value]
    record = {FORMAT_1_RENAMED.get(key, key): item for key, item in value.items()}
    for key, child_tag in FORMAT_1_CHILDREN.get(tag, {}).items():
        record[key] = _tagged(record[key], child_tag)
    return {"tag": tag} | record


def _curve(name: str, values: Any) -> Manifest:
    part, _, measure = name.rpartition("_")
    return {"tag": "curve", "part": part, "measure": measure, "values": values}


def _from_format_1(manifest: Manifest) -> Manifest:
    model = _tagged(manifest["model"], "model")
    parameters = model["settings"]["model"]
    family = parameters["family"]
    predictor_tag = "linear" if parameters.get("booster") == "linear" else {"bagging": "forest"}.get(family, family)
    model["predictor"] = _tagged(model["predictor"], predictor_tag)
    model["curves"] = {"tag": "curves", "entries": [_curve(*entry) for entry in model["curves"].items()]}
    return manifest | {"version": 2, "family": family, "model": model}


# MIGRATIONS[n] turns a manifest of format n into one of format n + 1.
MIGRATIONS: dict[int, Callable[[Manifest], Manifest]] = {1: _from_format_1}
