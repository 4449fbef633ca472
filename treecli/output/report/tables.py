"""The report's tables, as text ready to show."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treecli.config.settings import settings_of
from treecli.model.metrics import choose_class
from treecli.model.model import Model
from treecli.model.pipeline import feature_table
from treecli.output.plots.feature_axes import value_label
from treecli.output.report.findings import Findings
from treecli.output.report.wording import judging_measure, percent
from treecli.output.text import readable_number, shortened
from treecli.runtime.errors import counted, listing

MOST_CLASSES_CROSSED = 12
MOST_CONFUSIONS = 15
CONTEXT_COLUMNS = 4
LONGEST_HEADING = 40
SHOWN_TRIALS = 10
SHOWN_FEATURES = 8
LEAST_FEATURE_SHARE = 0.01
TRIAL_FIGURES = ("trial", "std", "state", "folds", "seconds")

METRIC_MEANINGS = {
    "mae": "average miss; lower is better",
    "rmse": "like the average miss, but large misses count for more",
    "r2": "share of the variation accounted for; 1 is perfect",
    "pinball": "miss from the quantile aimed at; lower is better",
    "deviance": "misfit for counts and amounts; lower is better",
    "accuracy": "share of rows given the right class",
    "auc": "how well the classes are ranked; 0.5 is chance, 1 is perfect",
    "logloss": "error of the probabilities, hard on confident mistakes; lower is better",
    "brier": "squared error of the probabilities; lower is better",
    "cutoff": "probability from which the positive class is answered",
    "precision": "share of positive answers that are right",
    "recall": "share of positive rows that are found",
    "cost": "cost of mistakes, a row",
}
PARTS = {
    "test": "kept from tuning",
    "valid": "held out",
    "cv": "cross-validated",
    "oob": "out of bag",
    "train": "training (optimistic)",
}


class HtmlTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    is_number: list[bool]  # by column


class Confusion(NamedTuple):
    classes: list[str]
    rows: list[tuple[str, list[tuple[str, float]], str]]  # a class, its (count, share) by answer, the share found


def spelled(value: Any, digits: int = 4) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, dict):
        return listing(f"{key}: {spelled(each)}" for key, each in value.items())
    if isinstance(value, list | tuple):
        return listing(map(spelled, value))
    return readable_number(value, digits) if isinstance(value, float) else "" if pd.isna(value) else str(value)


def from_frame(frame: pd.DataFrame) -> HtmlTable:
    rows = [[spelled(cell) for cell in row] for row in frame.itertuples(index=False)]
    return HtmlTable(list(frame.columns), rows, [pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes])


def _meaning(metric: str) -> str:
    plain = metric.removeprefix("log_")
    return METRIC_MEANINGS.get(metric) or f"{plain} on the log scale, which the model fits"


def score_table(findings: Findings) -> HtmlTable:
    """Those that the verdict rests on first, and then those in the target's units."""
    scores, baseline = findings.comparison.assessment.metrics, findings.comparison.baseline
    order = [name for name in METRIC_MEANINGS if name in scores]
    judges = [name for name in ("cost", judging_measure(findings.model)) if name in scores]
    names = list(dict.fromkeys([*judges, *order, *scores]))
    guessed = [round(baseline[name], 12) + 0.0 if name.endswith("r2") else baseline.get(name) for name in names]
    rows = [
        [
            name,
            spelled(scores[name]),
            spelled(guess),
            _meaning(name) + (". The verdict rests on this." if name in judges else ""),
        ]
        for name, guess in zip(names, guessed, strict=True)
    ]
    return HtmlTable(["Measure", "Model", "Simple guess", "Meaning"], rows, [False, True, True, False])


def fitting_scores(model: Model) -> HtmlTable:
    parts = model.assessments
    names = dict.fromkeys(name for each in parts for name in each.metrics)
    rows = [[name, *(spelled(each.metrics.get(name)) for each in parts)] for name in names]
    header = ["Measure", *(PARTS.get(each.part, each.part) for each in parts)]
    return HtmlTable(header, [["rows", *(spelled(each.rows) for each in parts)], *rows], [False] + [True] * len(parts))


def confusion_grid(findings: Findings) -> Confusion | None:
    counts, classes = findings.comparison.assessment.confusion, findings.model.schema.target.classes
    if counts is None or len(classes) > MOST_CLASSES_CROSSED:
        return None
    rows = []
    for code, row in enumerate(counts):
        cells = [(spelled(count), count / (row.sum() or 1)) for count in row.tolist()]
        rows.append((classes[code], cells, percent(cells[code][1]) if row.any() else ""))
    return Confusion(list(classes), rows)


def commonest_confusions(findings: Findings) -> HtmlTable | None:
    """In place of a grid that would be too large to read."""
    counts, classes = findings.comparison.assessment.confusion, findings.model.schema.target.classes
    if counts is None or len(classes) <= MOST_CLASSES_CROSSED:
        return None
    wrong = counts - np.diag(np.diag(counts))
    cells = [divmod(int(at), len(classes)) for at in np.argsort(-wrong, axis=None, kind="stable")[:MOST_CONFUSIONS]]
    rows = [
        [classes[actual], classes[answer], spelled(count), percent(count / counts[actual].sum())]
        for actual, answer in cells
        if (count := wrong[actual, answer])
    ]
    return HtmlTable(["Actual", "Mistaken for", "Rows", "Share of the class"], rows, [False, False, True, True])


def _worst_numbers(findings: Findings) -> tuple[np.ndarray, dict[str, list[str]]]:
    data, predicted, target = findings.held_out.data, findings.held_out.values, findings.model.schema.target
    actual, expected = target.untransform(data.y), target.untransform(predicted[:, 0])
    rows = np.argsort(-np.abs(actual - expected), kind="stable")[: findings.worst]
    columns = {"Actual": actual, "Predicted": expected, "Actual − predicted": actual - expected}
    return rows, {name: [spelled(value) for value in values[rows]] for name, values in columns.items()}


def _worst_classes(findings: Findings) -> tuple[np.ndarray, dict[str, list[str]]]:
    data, predicted, classes = findings.held_out.data, findings.held_out.values, findings.model.schema.target.classes
    actual, answers = data.y.astype(np.int64), choose_class(predicted, findings.model.cutoff)
    chances, wrong = predicted[np.arange(len(data)), actual], np.flatnonzero(answers != actual)
    rows = wrong[np.argsort(chances[wrong], kind="stable")][: findings.worst]
    return rows, {
        "Actual": [classes[code] for code in actual[rows]],
        "Predicted": [classes[code] for code in answers[rows]],
        "Chance given to the actual": [percent(chance) for chance in chances[rows]],
    }


def worst_rows(findings: Findings) -> HtmlTable:
    """With the values of the leading columns beside them."""
    data, ranking = findings.held_out.data, findings.ranking
    has_classes = bool(data.schema.class_count)
    rows, results = _worst_classes(findings) if has_classes else _worst_numbers(findings)
    header, cells = ["Row", *results], [[spelled(row + 1) for row in data.row[rows]], *results.values()]
    is_number = [True, not has_classes, not has_classes, True]
    for position in np.argsort(-ranking.values, kind="stable")[:CONTEXT_COLUMNS]:
        column = data.schema.columns[position]
        header.append(shortened(column.name, LONGEST_HEADING))
        cells.append([value_label(column, value, texts=data.texts) for value in data.x[position, rows]])
        is_number.append(column.kind not in ("category", "text"))
    return HtmlTable(header, [list(row) for row in zip(*cells, strict=True)], is_number)


def made_features(model: Model) -> HtmlTable:
    """The leading few, short of any that the model hardly uses."""
    table = feature_table(model.predictor, model.schema)
    rows = [
        [name, columns, percent(share)]
        for name, _, columns, share in table.head(SHOWN_FEATURES).itertuples(index=False)
        if share >= LEAST_FEATURE_SHARE
    ]
    return HtmlTable(["Feature", "Made from", "Share of the model's use"], rows, [False, False, True])


def facts(findings: Findings) -> list[tuple[str, str]]:
    """What was fitted on what."""
    model, config = findings.model, findings.model.config
    schema, target = model.schema, model.schema.target
    kinds = Counter(column.kind for column in schema.columns)
    plurals = {"category": "categories", "time": "times of day"}
    about = f"one of {listing(target.classes)}" if target.classes else "a number"
    about += f"; the positive class is {target.classes[1]}" if len(target.classes) == 2 else ""
    about += ", fitted on the log scale" if target.transform else ""
    rows = findings.origin.training_rows
    blanks = sum(column.missing > 0 for column in schema.columns)
    first_sentence = (type(config.model).__doc__ or "").partition(".")[0]
    listed = {
        "Model": f"{model.family}. {first_sentence}.",
        "Predicts": f"{target.name}: {about}",
        "Learnt from": " of ".join(filter(None, [counted(rows, "row") if rows else "", findings.origin.training_file])),
        "Set aside": config.data.holdout and f"{config.data.holdout:.0%} of the rows, for measuring",
        "Columns": ", ".join(counted(count, kind, plurals.get(kind, "")) for kind, count in kinds.items())
        + (f"; {blanks:,} with blanks" if blanks else ""),
        "Left out": listing(f"{name} ({why})" for name, why in schema.left_out),
        "Weights": schema.weight,
        "Offset": schema.offset,
        "Kept together": not schema.groups_recur and config.data.group and f"rows of the same {config.data.group}",
        "Ordered by": config.data.time and f"{config.data.time}; held-out rows come later than those learnt from",
    }
    own = {name[:1].upper() + name[1:]: spelled(value) for name, value in model.predictor.summary(schema).items()}
    return [(name, text) for name, text in (listed | own).items() if text]


def parameter_table(model: Model) -> HtmlTable:
    """Those that the family chooses for itself are left out."""
    config = model.config
    values = {name: (getattr(config.model, name), each) for name, each in settings_of(type(config.model)).items()}
    rows = [[name, spelled(value), each.description] for name, (value, each) in values.items() if spelled(value)]
    return HtmlTable(["Parameter", "Value", "Meaning"], [*rows, ["seed", str(config.seed), ""]], [False] * 3)


class Section(NamedTuple):
    summary: str
    table: HtmlTable


def selection_section(table: pd.DataFrame, model: Model) -> Section:
    by_verdict = {verdict: table["feature"][table["verdict"] == verdict] for verdict in ("keep", "borderline", "drop")}
    keep, borderline, drop = by_verdict.values()
    summary = f"Of {counted(len(model.schema.columns), 'column')}, selection keeps {len(keep):,}"
    summary += f": {listing(keep, 12)}." if len(keep) else "."
    summary += f" Borderline, and kept too: {listing(borderline, 8)}." if len(borderline) else ""
    summary += f" It drops {len(drop):,}, which add nothing that it can detect beside the rest." if len(drop) else ""
    return Section(summary, from_frame(table))


def tuning_section(trials: pd.DataFrame, model: Model) -> Section | None:
    if trials.empty:
        return None
    metric, parameters = model.task.metric(trials.columns[1]), model.config.model
    searched = [name for name in trials.columns[2:] if name not in TRIAL_FIGURES and hasattr(parameters, name)]
    chosen = [f"{name} {text}" for name in searched if (text := spelled(getattr(parameters, name)))]
    summary = f"The search ran {counted(trials['trial'].nunique(), 'trial')} over {listing(searched)}. "
    summary += f"The model uses {', '.join(chosen)}." if chosen else "It kept the default settings."
    complete = trials[trials["state"] == "complete"].drop(columns=["state", "folds", "seconds"])
    best = complete.sort_values(metric.name, ascending=not metric.higher_is_better, kind="stable")
    return Section(summary, from_frame(best.head(SHOWN_TRIALS).dropna(axis="columns", how="all")))
