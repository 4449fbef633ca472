"""Selecting columns: against shuffled copies as in Boruta, against random probes, or by backward elimination."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from treecli.config.resolve import with_data
from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.schema import Schema
from treecli.families.training import Training
from treecli.inspection.decoys import constant_in_groups, with_copies, with_probes
from treecli.inspection.importance import own_ranking, permute_on_folds, worsening
from treecli.inspection.refits import every_column, metric_of, require_values, score_column_sets, shuffling_job
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError, counted
from treecli.runtime.jobs import run_jobs
from treecli.runtime.progress import muted, task, warn
from treecli.validation.comparison import paired_difference, pooled_difference
from treecli.validation.cross_predict import FoldJob, at_low_effort, fit_fold, pool_folds, refit, with_columns
from treecli.validation.resampling import Resampling, refit_folds

DRAWS = 5
FOLDS = 3
ROUGH_DRAWS = ROUGH_FOLDS = 2  # of a screening within a fold
SHUFFLES = 3  # of each column, in each refit
PERCENTILE = 90
NORMAL_95TH = 1.645
DISTRACTING = 8  # times the least threshold; ordinary noise reaches about 4, and 50 levels about 25

COPIES_METHOD = (
    "A shuffled copy of every column was added to the table, and the model was refitted on {folds} folds. A column's "
    "importance is the {meaning} in the held-out fold, averaged over {draws} fresh sets of copies and folds. The "
    f"copies cannot bear on the target, so they set the threshold: the {PERCENTILE}th percentile of all their "
    "importances, or, if that is higher, the 95th percentile estimated for the column's own copies. A column above "
    "its threshold is kept; one below it by less than its standard error is borderline, and is kept too."
)
SECOND_PASS = (
    " The model leaned heavily on {columns}, which can hide weak effects, so the others were then screened again "
    "on their own."
)


class Screening(NamedTuple):
    """Each column's verdict, and how it was reached."""

    table: pd.DataFrame  # `feature, importance, threshold, verdict, …`, the most important first
    meaning: str  # of `importance`
    threshold_name: str
    method: str  # a paragraph


def _measure_with_copies(shared: tuple[Config, Dataset, int], job: tuple[int, int]) -> Floats:
    (config, data, folds), (draw, fold) = shared, job
    resampling = refit_folds(with_copies(data, config.seed, draw), config, folds, draw)
    if fold >= len(resampling):  # groups that overlap in time can leave a fold without rows
        return np.full(len(resampling.data.x), np.nan)
    # Stopping on the held-out fold spares a second fit, and flatters the copies as much as the columns.
    stops = bool(getattr(config.model, "early_stopping", 0))
    return fit_fold(resampling, shuffling_job(config, fold, SHUFFLES)._replace(may_stop_early=stops)).inspected.mean(0)


def verdict_table(names: list[str], values: Floats, threshold: float | Floats, verdicts: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {"feature": names, "importance": values + 0.0, "threshold": threshold + 0.0, "verdict": verdicts}
    )


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _thresholds(copies: Floats) -> Floats:
    """From the copies' importances [draw, column]. Those of a column with many levels swing so widely that
    they would clear a shared threshold every other time, so each column must also beat its own copies."""
    unit = float(np.abs(copies).max()) or 1.0  # squares of huge or tiny errors leave the range of a double
    own = NORMAL_95TH * unit * np.sqrt(np.mean((copies / unit) ** 2, axis=0))
    return np.maximum(np.percentile(copies, PERCENTILE), own)


def _screen_once(config: Config, data: Dataset, draws: int, folds: int) -> pd.DataFrame:
    """A row for each column, in their order."""
    jobs, columns = [(draw, fold) for draw in range(1, draws + 1) for fold in range(folds)], len(data.x)
    measured = run_jobs(_measure_with_copies, (config, data, folds), jobs, "Refitting with shuffled copies")
    by_fold = np.reshape(measured, (draws, folds, 2 * columns))
    require_values(not np.isnan(by_fold).all(axis=1).any(), metric_of(config, data))
    by_draw = np.nanmean(by_fold, axis=1)
    real, thresholds = by_draw[:, :columns], _thresholds(by_draw[:, columns:])
    means = real.mean(axis=0)
    errors = np.nan_to_num([paired_difference(values, 0.0).standard_error for values in real.T])
    verdicts = np.select([means > thresholds, means + errors > thresholds], ["keep", "borderline"], "drop")
    return verdict_table(data.schema.names, means, thresholds, verdicts).assign(std_error=errors)


def screen_against_copies(config: Config, data: Dataset, draws: int = DRAWS, folds: int = FOLDS) -> Screening:
    folds = len(refit_folds(data, config, folds))
    table, meaning = _screen_once(config, data, draws, folds), f"{worsening(metric_of(config, data))} when shuffled"
    method = COPIES_METHOD.format(folds=folds, draws=draws, meaning=meaning)
    # A model spends its splits on a useless column with many levels, and overlooks weak ones.
    distracts = (table["verdict"] == "drop") & (table["threshold"] > DISTRACTING * table["threshold"].min())
    if distracts.any():
        rest = list(table.index[~distracts])
        again = _screen_once(with_columns(config, data.schema, rest), data.keep_columns(rest), draws, folds)
        table = pd.concat([again, table[distracts]])
        method += SECOND_PASS.format(columns=counted(int(distracts.sum()), "dropped column"))
    return Screening(ranked(table), meaning, "set by shuffled copies", method)


def screen_against_probes(
    config: Config, data: Dataset, probes: int, measure: str | None, repeats: int, folds: int | None = None
) -> Screening:
    """The classic rule. `measure` is "permutation", or one of the model's own."""
    widened = with_probes(data, probes, config.seed)
    if measure == "permutation":
        ranking = permute_on_folds(config, refit_folds(widened, config, folds), repeats)
    else:
        predictor = refit(config, Training(widened, config.seed, measures_itself=False)).predictor
        ranking = own_ranking(predictor, widened.schema, None if measure == "own" else measure)
    real, of_groups = len(data.x), constant_in_groups(widened)
    threshold = np.array([ranking.values[real:][of_groups[real:] == kind].max() for kind in of_groups])
    verdicts = np.where(ranking.values > threshold, "keep", "drop").astype(object)
    verdicts[real:] = "probe"
    added, best = "One column of normal random numbers was", "the random column"
    if probes > 1:
        added, best = f"{probes:,} columns of normal random numbers were", "the best random column"
    if len(widened.x) > real + probes:
        added, best = (
            f"For columns that are constant within groups, and for the others, {added.lower()}",
            f"{best} of its kind",
        )
    method = (
        f"{added} added to the table, and the model was refitted. Columns are ranked by {ranking.method} "
        f"importance ({ranking.meaning}, on {ranking.basis}), and those that do not beat {best} are dropped. "
        "The verdicts of this classic rule change from one seed to the next, and it tends to keep noise with many "
        "values and to lose real columns with few. Without probes, a calibrated rule is used."
    )
    return Screening(
        ranked(verdict_table(ranking.names, ranking.values, threshold, verdicts)), ranking.meaning, best, method
    )


SHARE_PER_STEP = 0.15  # rounded down, and at least one column


class Step(NamedTuple):
    losses: Floats  # [fold]
    loss: float  # pooled
    removed: list[int]  # after it, the weakest first


def _eliminate(config: Config, resampling: Resampling) -> tuple[list[Step], float]:
    """The steps from all columns down to one, and the loss with that one shuffled, which stands for none."""
    columns, steps = every_column(resampling.data), []
    with task("Removing columns", len(columns)) as advance:
        while columns:
            (scores,) = score_column_sets(config, resampling, [columns], SHUFFLES)
            importances = scores.increases.mean(axis=0)
            weakest = np.argsort(importances, kind="stable")[: max(int(SHARE_PER_STEP * len(columns)), 1)]
            steps.append(Step(scores.losses, scores.loss, [columns[at] for at in weakest]))
            columns = [column for column in columns if column not in steps[-1].removed]
            advance(len(weakest))
    return steps, float(steps[-1].loss + importances[0])


def _tolerance(losses: Floats, best: int) -> float:
    """The typical standard error of a step's difference from the best, from `losses[step, fold]`. Folds differ far
    more than two sets of columns do on one fold, so the error of the loss itself would hide real losses."""
    errors = np.array([paired_difference(step, losses[best]).standard_error for step in losses])
    return float(np.median(errors[errors > 0])) if (errors > 0).any() else 0.0


def screen_by_elimination(config: Config, resampling: Resampling) -> Screening:
    steps, loss_of_none = _eliminate(config, resampling)
    losses = np.array([step.losses for step in steps])
    means = np.array([step.loss for step in steps])
    best = int(means.argmin())
    least_after = np.minimum.accumulate(np.append(means[1:], loss_of_none)[::-1])[::-1]
    costs, tolerance = np.maximum(least_after - means[best], 0), _tolerance(losses, best)
    sizes = np.array([len(step.removed) for step in steps])
    step_of = np.repeat(np.arange(len(steps)), sizes)[::-1]
    names = [resampling.data.schema.names[column] for step in steps for column in step.removed][::-1]
    metric = metric_of(config, resampling.data)
    table = verdict_table(names, costs[step_of], tolerance, np.where(costs[step_of] > tolerance, "keep", "drop"))
    table["columns"] = np.cumsum(sizes[::-1])[::-1][step_of]
    table[f"cv_{metric.name}"] = means[step_of] * (-1 if metric.higher_is_better else 1)
    method = (
        f"The model was cross-validated on {len(resampling)} folds, the columns with the least held-out permutation "
        f"importance were removed, and this was repeated down to one column, in {len(steps)} steps. A column's "
        f"importance is the least {worsening(metric)}, against the best step, of any step that goes without it. The "
        "threshold is the typical standard error of such a difference, so the columns kept are the fewest that do as "
        f"well as the best step. `columns` and `cv_{metric.name}` describe the last step that had the column."
    )
    return Screening(table, f"{worsening(metric)} without it and all weaker columns", "one standard error", method)


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """What `select` returns. `treecli.fit(data, config=selection.config)` fits the smaller model."""

    screening: Screening
    schema: Schema  # before selecting
    rows: int
    config: Config
    errors: pd.DataFrame  # `data, metric, before, after, std_error`; the last is that of the change, over folds
    folds: int
    held_out_rows: int

    def __repr__(self) -> str:
        return repr(self.table)

    @property
    def table(self) -> pd.DataFrame:
        """`feature, importance, threshold, verdict`, the most important first."""
        return self.screening.table

    @property
    def features(self) -> list[str]:
        """The columns that remain, in the table's own order."""
        return list(self.config.data.features)


def _remaining(table: pd.DataFrame, schema: Schema) -> list[int]:
    names = set(table["feature"][table["verdict"].isin(["keep", "borderline"])])
    if not names:
        names = {best := table["feature"][table["verdict"] == "drop"].iloc[0]}
        warn(f"No column does better than chance. The selected config keeps {best!r} only because a model needs one.")
    return [column for column, name in enumerate(schema.names) if name in names]


def _errors(part: str, config: Config, resampling: Resampling, kept: list[list[int]]) -> pd.DataFrame:
    """With all columns, and with those that are `kept[fold]`."""
    columns, task = every_column(resampling.data), task_of(resampling.data)
    jobs = [FoldJob(config, fold) for fold in range(len(resampling))]
    smaller = [FoldJob(config, fold, own) for fold, own in enumerate(kept) if own != columns]
    results = run_jobs(fit_fold, resampling, jobs + smaller, "Refitting")
    by_fold = {job.fold: result for job, result in zip(jobs + smaller, results, strict=True)}
    before, after = pool_folds(resampling, results[: len(jobs)]), pool_folds(resampling, list(by_fold.values()))
    figures = {
        "before": task.score(*before.predictions.arrays),
        "after": task.score(*after.predictions.arrays),
        "std_error": {each.name: pooled_difference(each, [after], [before]).standard_error for each in task.metrics},
    }
    return pd.concat({part: pd.DataFrame(figures)}, names=["data", "metric"]).reset_index()


def _kept_in_folds(screen: Callable[[Dataset], Screening], resampling: Resampling) -> list[list[int]]:
    """What the rule keeps of each fold's training rows, so that no row helps to choose the columns that score it."""
    kept = []
    with task("Selecting within folds", len(resampling)) as advance:
        for fold in range(len(resampling)):
            try:
                with muted():
                    kept.append(_remaining(screen(resampling.parts(fold)[0]).table, resampling.data.schema))
            except UserError:  # too few rows or moments to select on
                kept.append(every_column(resampling.data))
            advance(1)
    return kept


def conclude(
    screening: Screening,
    rough_screen: Callable[[Dataset], Screening],
    config: Config,
    data: Dataset,
    held_out: Dataset | None,
) -> Selection:
    """`rough_screen` is a quick form of the screening, to repeat within folds. `held_out` rows had no part in it."""
    kept, resampling = _remaining(screening.table, data.schema), refit_folds(data, config)
    keeps_all = kept == every_column(data)
    in_folds = [kept] * len(resampling) if keeps_all else _kept_in_folds(rough_screen, resampling)
    errors = [_errors("cv", at_low_effort(config, len(data)), resampling, in_folds)]
    if held_out is not None:
        errors.append(_errors("valid", config, Resampling.train_and_test(data, held_out), [kept]))
    features = tuple(data.schema.names[column] for column in kept)
    selected = with_data(with_columns(config, data.schema, kept), features=features, drop=())
    table = pd.concat(errors, ignore_index=True)
    return Selection(screening, data.schema, len(data), selected, table, len(resampling), len(held_out or ()))
