"""AdaBoost."""

from dataclasses import dataclass

import numpy as np

from treecli.config.families.adaboost import Adaboost
from treecli.data.dataset import Dataset
from treecli.data.schema import Schema
from treecli.metrics import log_entries
from treecli.models.adaboost.kernels import running_medians
from treecli.models.adaboost.rounds import boost
from treecli.models.adaboost.temperature import Inputs, cross_validate_temperature
from treecli.models.base import Fit, Training, TreePredictor
from treecli.models.links import Link, apply_link
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.executor import checkpoint, run_blocks
from treecli.runtime.progress import note, task
from treecli.trees.checks import require_finite
from treecli.trees.ensemble import Ensemble
from treecli.trees.predict import add_trees, find_leaves, make_lanes

VOTES_PER_BLOCK = 1 << 19


@dataclass(frozen=True, eq=False)
class AdaboostPredictor(TreePredictor):
    impurity: Floats  # [column]: its share of each tree's decrease of impurity, averaged by the trees' votes
    temperature: float
    ending: str

    def importances(self) -> dict[str, Floats]:
        return {"impurity": self.impurity}

    def summary(self, schema: Schema) -> dict[str, str | int | float]:
        facts: dict[str, str | int | float] = {
            "method": "SAMME" if schema.class_count else "AdaBoost.R2",
            "trees": len(self.trees.depths),
            "greatest depth": int(self.trees.depths.max(initial=0)),
        }
        if schema.class_count:
            facts["temperature"] = self.temperature
        return facts | ({"ended because": self.ending} if self.ending else {})

    def check(self, schema: Schema) -> None:
        super().check(schema)
        require_finite(self.impurity, (len(schema.columns),), "the importances")


PREDICTOR = AdaboostPredictor


def _median_curve(trees: Ensemble, data: Dataset) -> Floats:
    """The root mean squared error after each tree."""
    count, shares = len(trees.depths), data.weight / data.weight.sum()
    unit = max(np.abs(data.y).max(), np.abs(trees.values).max()) or 1.0

    def squared_errors(start: int, stop: int) -> Floats:
        votes = trees.values[trees.nodes["slot"][find_leaves(trees, data.x[:, start:stop].copy())], 0]
        medians = np.empty((count, stop - start))
        running_medians(votes, np.argsort(votes, axis=1), trees.tree_weights, np.empty(count, dtype=np.int64), medians)
        return (((medians - data.y[start:stop]) / unit) ** 2 * shares[start:stop]).sum(axis=1)

    return unit * np.sqrt(np.sum(run_blocks(squared_errors, len(data), max(VOTES_PER_BLOCK // count, 1)), axis=0))


def _curves(part: str, predictor: AdaboostPredictor, data: Dataset) -> dict[str, Floats]:
    trees = predictor.trees
    if trees.by_median:
        return {f"{part}_rmse": _median_curve(trees, data)}
    scores, lanes, entries = np.zeros((len(data), len(trees.base))), make_lanes(), []
    for tree in range(len(trees.depths)):
        checkpoint()
        add_trees(trees, (tree, tree + 1), data.x, lanes, scores)
        entries.append(log_entries(part, data.y, apply_link(predictor.link, scores), data.weight))
    return {name: np.array([entry[name] for entry in entries]) for name in entries[0]}


def fit(training: Training, parameters: Adaboost) -> Fit:
    data, classes = training.data, training.data.schema.class_count
    if classes and parameters.loss:
        raise UserError("AdaBoost's loss applies only to a numeric target. Leave it out.")
    if not classes and parameters.temperature:
        raise UserError("temperature applies only to classes. Leave it out.")
    link: Link = "identity" if not classes else "logit" if classes == 2 else "softmax"
    with task("Boosting", parameters.trees) as advance:
        trees, importance, ending = boost(data, parameters, training.seed, advance)
    if ending:
        note(f"AdaBoost ended with {len(trees.depths):,} of {parameters.trees:,} trees: {ending}.")
    temperature, held_out = parameters.temperature or 1.0, None
    if classes and parameters.temperature is None:
        temperature, held_out = cross_validate_temperature(Inputs(data, parameters, training.seed), link)
    trees = trees._replace(tree_weights=trees.tree_weights / temperature)
    predictor = AdaboostPredictor(link, trees, importance, temperature, ending)
    if training.is_inner and training.valid is None:
        return Fit(predictor, held_out=held_out)
    log = _curves("train", predictor, data)
    if training.valid is not None:
        log |= _curves("valid", predictor, training.valid)
    return Fit(predictor, log, predictor.predict(data.x), held_out)
