"""The report's findings in plain words."""

from typing import Literal, NamedTuple

import numpy as np

from treecli.data.schema import Target
from treecli.inspection.dependence.effect import Effect
from treecli.model.metrics import choose_class
from treecli.model.model import Model
from treecli.model.predictions import Basis
from treecli.output.plots.feature_axes import value_label
from treecli.output.report.findings import Findings
from treecli.output.text import readable_number
from treecli.runtime.errors import counted

Grade = Literal["better", "unclear", "worse"]

FEW_ROWS = 100
FEWEST_AT_A_LEVEL = 10
NEARLY_PERFECT = 0.999  # of R² or AUC
HINDSIGHT = 0.02  # the guess is made from the held-out rows, so a model that learnt nothing falls just short of it
LEAST_GAIN = 0.005  # a smaller share rounds to 0%
USUAL = 0.9
LEADING_COLUMNS = 3

# For each measure that may judge a model: what to call it, and what it is.
MEASURES = {
    "rmse": ("typical error", "the root mean squared error, in which large misses count for more"),
    "mae": ("average miss", "the mean absolute error"),
    "pinball": ("quantile error", "the pinball loss, which is least at the level aimed at"),
    "deviance": ("misfit", "the {} deviance, which weighs each miss against the size of the prediction"),
    "brier": ("error in the probabilities", "the Brier score, their mean squared error"),
}
DEVIANCES = {1.0: "Poisson", 2.0: "gamma"}

HEADLINES: dict[Grade, str] = {
    "better": "The model predicts {} better than a simple guess{}.",
    "unclear": "These rows do not show that the model predicts {} better than a simple guess.",
    "worse": "The model predicts {} worse than a simple guess.",
}
BASES: dict[Basis, str] = {
    "data": "Measured on {rows} that the model was not fitted to.",
    "holdout": "Measured on {rows} that were set aside before fitting.",
    "valid": "Measured on {rows}, the validation file, which the model was not fitted to.",
    "test": "Measured on {rows} that tuning never saw, by a model with the same settings fitted to the other rows.",
    "oob": "Measured out of bag on {rows}: each is predicted only by the trees that did not see it.",
    "inner": "Measured on {rows}, each predicted by a part of the fit, or a quicker refit, that left it out.",
    "cv": "Measured by cross-validation on {rows}: each is predicted by a refit, with the same settings, "
    "that did not see it.",
}


class Tile(NamedTuple):
    """One figure to remember."""

    value: str
    name: str
    detail: str


class Verdict(NamedTuple):
    grade: Grade
    headline: str
    sentences: list[str]
    tiles: list[Tile]
    basis: str
    cautions: list[str]


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    if share != share:
        return "n/a"
    digits = next((digits for digits in range(1, 5) if 0 < round(100 * share, digits) < 100), 0)
    return f"{share:.{digits}%}"


def amount(value: float, target: Target, digits: int = 3) -> str:
    return f"{readable_number(value, digits)} {target.unit}".strip()


def judging_measure(model: Model) -> str:
    """The one that the comparison with a simple guess tests."""
    return model.task.robust_metric.name


def _gain(findings: Findings, name: str) -> float:
    """The share of the simple guess's error that the model saves, by this measure."""
    ours, guessed = findings.comparison.assessment.metrics[name], findings.comparison.baseline[name]
    if name == "accuracy":
        ours, guessed = 1 - ours, 1 - guessed
    return (guessed - ours) / (guessed or np.nan)


def _bears_out(findings: Findings, name: str, grade: Grade) -> bool:
    """A figure that points the other way is not set beside the verdict. The table of measures has it."""
    gain = _gain(findings, name)
    return {"better": gain > LEAST_GAIN, "worse": gain < -LEAST_GAIN, "unclear": True}[grade]


def _grade(findings: Findings) -> Grade:
    """With costs, the probabilities and the cost must agree."""
    low, high = findings.comparison.advantage or (0, 0)
    grade: Grade = "better" if low > 0 else "worse" if high < -HINDSIGHT else "unclear"
    return "unclear" if "cost" in findings.comparison.baseline and not _bears_out(findings, "cost", grade) else grade


def _headline(findings: Findings, grade: Grade) -> str:
    """By how much, in the terms that the sentences below it use."""
    target, name = findings.model.schema.target, judging_measure(findings.model)
    words = "with {} less error"
    if "cost" in findings.comparison.baseline:
        name, words = "cost", "at {} less cost"
    elif target.classes and _bears_out(findings, "accuracy", grade):
        name, words = "accuracy", "with {} fewer mistakes"
    elif target.classes:
        words = "with {} less error in its probabilities"
    gain = _gain(findings, name)
    saving = ", " + words.format(f"{gain:.0%}") if LEAST_GAIN < gain < 1 - LEAST_GAIN else ""
    return HEADLINES[grade].format(target.name, saving)


def _judgement(findings: Findings) -> tuple[str, Tile]:
    """The measure behind the verdict, beside the simple guess's."""
    target, name = findings.model.schema.target, judging_measure(findings.model)
    plain = name.removeprefix("log_")
    called, meaning = MEASURES[plain]
    if plain == "deviance" and target.loss_metric:
        meaning = meaning.format(DEVIANCES.get(target.loss_metric.shape, "Tweedie"))
    if plain != name:
        called += " on the log scale"
    scores = findings.comparison.assessment.metrics[name], findings.comparison.baseline[name]
    digits = next((digits for digits in range(3, 7) if len({readable_number(each, digits) for each in scores}) > 1), 3)
    has_unit = name in ("rmse", "mae", "pinball")
    ours, guessed = (amount(each, target, digits) if has_unit else readable_number(each, digits) for each in scores)
    sentence = (
        f"On rows that it did not see, its {called} is {ours}, against {guessed} for the best guess that uses none "
        f"of the columns. That is {meaning}; lower is better."
    )
    return sentence, Tile(ours, called, f"against {guessed} for a simple guess")


def _on_numbers(findings: Findings, grade: Grade) -> tuple[list[str], list[Tile]]:
    data, predicted, target = findings.held_out.data, findings.held_out.values, findings.model.schema.target
    scores, actual = findings.comparison.assessment.metrics, target.untransform(data.y)
    misses = np.abs(actual - target.untransform(predicted[:, 0]))
    usual = amount(np.quantile(misses, USUAL, weights=data.weight, method="inverted_cdf"), target)
    middle = amount(np.quantile(actual, 0.5, weights=data.weight, method="inverted_cdf"), target)
    judgement, tile = _judgement(findings)
    sentences = [judgement, f"The middle value of {target.name} is {middle}."]
    if judging_measure(findings.model) != "mae":
        sentences.insert(1, f"Its predictions miss by {amount(scores['mae'], target)} on average.")
    if target.loss_metric and target.loss_metric.name == "pinball":
        below = percent(float(np.average(data.y <= predicted[:, 0], weights=data.weight)))
        sentences.append(
            f"It aims at a level that {percent(target.loss_metric.shape)} of outcomes stay under; {below} do."
        )
    tiles = [tile, Tile(usual, "or less", "is the miss in nine rows of ten")]
    if scores["r2"] > 0 and grade != "worse":
        tiles.append(Tile(percent(scores["r2"]), "of the variation", f"in {target.name} is accounted for (R²)"))
    return sentences, tiles


def _on_classes(findings: Findings, grade: Grade) -> tuple[list[str], list[Tile]]:
    model, assessment, baseline = findings.model, findings.comparison.assessment, findings.comparison.baseline
    classes, scores, counts = model.schema.target.classes, assessment.metrics, assessment.confusion
    assert counts is not None
    with np.errstate(invalid="ignore"):
        recalls, precisions = np.diag(counts) / counts.sum(axis=1), np.diag(counts) / counts.sum(axis=0)
    shown = 1 if len(classes) == 2 else int(np.nanargmin(recalls))
    name, commonest = f"“{classes[shown]}”", f"“{classes[counts.sum(axis=1).argmax()]}”, the commonest class"
    right, guessed = percent(scores["accuracy"]), percent(baseline["accuracy"])
    judgement, tile = _judgement(findings)
    sentences = [judgement]
    if "cost" in scores:
        cost, least = readable_number(scores["cost"], 3), readable_number(baseline["cost"], 3)
        sentences.insert(
            0,
            f"It answers {name} from a probability of {percent(scores['cutoff'])} up, to keep the cost of mistakes "
            f"low rather than their number: {cost} a row, against {least} for the cheapest fixed answer.",
        )
        tile = Tile(cost, "cost a row", f"against {least} for a simple guess")
    elif _bears_out(findings, "accuracy", grade):
        sentences.append(
            f"It picks the right class {right} of the time. "
            f"Always answering {commonest}, is right {guessed} of the time."
        )
        tile = Tile(right, "right", f"against {guessed} for a simple guess")
    elif grade == "better":
        sentences.append(
            f"Use its probabilities rather than its answers, which gain nothing on always answering {commonest}."
        )
    tiles = [tile]
    hardest = "" if len(classes) == 2 or recalls[shown] == 1 else ", the hardest class"
    if np.isfinite(recalls[shown]):
        tiles.append(Tile(percent(recalls[shown]), "found", f"of the rows that are {name}{hardest}"))
    if np.isfinite(precisions[shown]):
        tiles.append(Tile(percent(precisions[shown]), "right", f"when it answers {name}"))
    if len(classes) == 2 and np.isfinite(scores["auc"]):
        sentences.append(f"Given one row of each class, it ranks them rightly {percent(scores['auc'])} of the time.")
    return sentences, tiles


def _leaders(findings: Findings) -> list[str]:
    table = findings.ranking.table
    names = list(table["feature"][table["importance"] > 0][:LEADING_COLUMNS])
    joined = " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
    return [f"It relies most on {joined}."] if names else []


def _cautions(findings: Findings) -> list[str]:
    model, basis = findings.model, findings.held_out.basis
    data, predicted = findings.held_out.data, findings.held_out.values
    config, scores, target = model.config, findings.comparison.assessment.metrics, model.schema.target
    is_reserved = basis in ("holdout", "valid")
    is_training = not is_reserved and basis != "data"
    answered = set(choose_class(predicted, model.cutoff)) if target.classes else set()
    never = [f"“{name}”" for code, name in enumerate(target.classes) if code not in answered and code in data.y]
    conditions = {
        f"{target.name} is the same in all these rows, so no model could beat the guess.": not np.ptp(data.y),
        f"With only {counted(len(data), 'row')} to judge by, these figures are rough.": len(data) < FEW_ROWS,
        "The fit is nearly perfect. Check that no column gives the answer away, and that all are known at the "
        "time of predicting.": scores["auc" if target.classes else "r2"] >= NEARLY_PERFECT,
        f"The model never answers {' or '.join(never[:5])} on these rows.": bool(never),
        "These rows may have told the model when to stop, which flatters it slightly.": is_reserved
        and bool(getattr(config.model, "early_stopping", None)),
        "The model was given a list of columns. If they were selected on these rows, the figures are optimistic.": (
            is_training and bool(config.data.features)
        ),
    }
    return [text for text, applies in conditions.items() if applies]


def _basis(findings: Findings) -> str:
    data = findings.held_out.data
    rows = counted(len(data), "row") + (f" of {findings.origin.held_out_file}" if findings.origin.held_out_file else "")
    weighted = f" Rows are weighted by {data.schema.weight}." if data.schema.weight and np.ptp(data.weight) else ""
    return BASES[findings.held_out.basis].format(rows=rows) + weighted


def verdict(findings: Findings) -> Verdict:
    target, grade = findings.model.schema.target, _grade(findings)
    sentences, tiles = (_on_classes if target.classes else _on_numbers)(findings, grade)
    leaders = _leaders(findings) if grade == "better" else []
    headline = _headline(findings, grade)
    return Verdict(grade, headline, sentences + leaders, tiles, _basis(findings), _cautions(findings))


def precision_of(findings: Findings) -> str:
    """How far the leading figure could be off by chance."""
    target, (low, high) = findings.model.schema.target, findings.comparison.limits or (0, 0)
    if not low < high:
        return ""
    if target.classes:
        return f"Allowing for chance, the share right lies between {percent(low)} and {percent(high)} (95% limits)."
    limits = f"{amount(low, target)} and {amount(high, target)}"
    return f"Allowing for chance, the average miss lies between {limits} (95% limits)."


def effect_sentence(effect: Effect) -> str:
    """The extremes of an effect, passing over rare levels; of many classes, for the one that it moves most."""
    grid, target = effect.grids[0], effect.target
    common = np.flatnonzero(effect.counts >= FEWEST_AT_A_LEVEL)
    points = common if grid.column.levels and len(common) > 1 else np.arange(len(grid.values))
    means, values = effect.first.mean[points], grid.values[points]
    output = max(effect.outputs, key=lambda each: np.ptp(means[:, each]))
    curve = means[:, output]
    what = f"chance of “{target.classes[output]}”" if target.classes else "prediction"
    if not np.ptp(curve):
        return f"The average {what} does not move with {grid.column.name}."
    heights = [percent(height) if target.classes else amount(height, target) for height in curve]
    low, high = (
        f"{heights[at]} (at {value_label(grid.column, values[at])})" for at in (curve.argmin(), curve.argmax())
    )
    rare = ", rare levels aside" if len(points) < len(grid.values) else ""
    return f"With {grid.column.name}, the average {what} ranges from {low} to {high}{rare}."
