"""Screening columns against random ones, which show how important a useless column can look."""

from dataclasses import replace
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.names import NameIndex
from treecli.data.schema import Column
from treecli.explain.importance import Ranking, worsening
from treecli.explain.refits import Bench, every_column, for_columns, judge, on_folds, require_values
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import counted
from treecli.runtime.jobs import run_jobs
from treecli.runtime.limits import require_memory
from treecli.runtime.random import generator

DRAWS = 5
FOLDS = 3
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


def _spare_names(data: Dataset, stem: str, wanted: int) -> list[str]:
    taken = NameIndex([*data.schema.names, *(name for name, _ in data.schema.left_out)])
    return list(islice((name for number in count(1) if not taken.matches(name := f"{stem}_{number}")), wanted))


def _widened(data: Dataset, columns: list[Column], x: Floats) -> Dataset:
    return replace(
        data, schema=replace(data.schema, columns=(*data.schema.columns, *columns)), x=np.vstack([data.x, x])
    )


def with_copies(data: Dataset, seed: int, draw: int) -> Dataset:
    """The columns, then a shuffled copy of each: as many values, levels and blanks, and no bearing on the target."""
    names = _spare_names(data, "shuffled", len(data.x))
    columns = [replace(column, name=name) for column, name in zip(data.schema.columns, names, strict=True)]
    return _widened(data, columns, generator(seed, "copies", draw).permuted(data.x, axis=1))


def with_probes(data: Dataset, probes: int, seed: int) -> Dataset:
    """The columns, then some of normal random numbers."""
    require_memory(probes * (24 * len(data) + 10_000), f"{probes:,} probes", "Use fewer --probes.")
    columns = [Column(name) for name in _spare_names(data, "random", probes)]
    return _widened(data, columns, generator(seed, "probes").normal(size=(probes, len(data))))


def _measure_with_copies(shared: tuple[Config, Dataset, int], job: tuple[int, int]) -> Floats:
    (config, data, folds), (draw, fold) = shared, job
    bench = on_folds(config, with_copies(data, config.seed, draw), folds, draw)
    if fold >= bench.size:  # groups that overlap in time can leave a fold without rows
        return np.full(len(bench.data.x), np.nan)
    return judge(bench, (fold, every_column(bench.data), SHUFFLES)).increases.mean(axis=0)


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


def _screen_once(bench: Bench, draws: int, folds: int) -> pd.DataFrame:
    """A row for each column, in their order."""
    jobs, columns = [(draw, fold) for draw in range(1, draws + 1) for fold in range(bench.size)], len(bench.data.x)
    measured = run_jobs(_measure_with_copies, (bench.config, bench.data, folds), jobs, "Refitting with shuffled copies")
    by_fold = np.reshape(measured, (draws, bench.size, 2 * columns))
    require_values(not np.isnan(by_fold).all(axis=1).any(), bench.metric)
    by_draw = np.nanmean(by_fold, axis=1)
    real, thresholds = by_draw[:, :columns], _thresholds(by_draw[:, columns:])
    means, errors = real.mean(axis=0), real.std(axis=0, ddof=min(draws - 1, 1)) / np.sqrt(draws)
    verdicts = np.select([means > thresholds, means + errors > thresholds], ["keep", "borderline"], "drop")
    return verdict_table(bench.data.schema.names, means, thresholds, verdicts).assign(std_error=errors)


def screen_against_copies(config: Config, data: Dataset, draws: int = DRAWS, folds: int = FOLDS) -> Screening:
    bench = on_folds(config, data, folds)
    table, meaning = _screen_once(bench, draws, folds), f"{worsening(bench.metric)} when shuffled"
    method = COPIES_METHOD.format(folds=bench.size, draws=draws, meaning=meaning)
    # A model spends its splits on a useless column with many levels, and overlooks weak ones.
    distracts = (table["verdict"] == "drop") & (table["threshold"] > DISTRACTING * table["threshold"].min())
    if distracts.any():
        rest = list(table.index[~distracts])
        again = bench._replace(config=for_columns(config, data.schema, rest), data=data.keep_columns(rest))
        table = pd.concat([_screen_once(again, draws, folds), table[distracts]])
        method += SECOND_PASS.format(columns=counted(int(distracts.sum()), "dropped column"))
    return Screening(ranked(table), meaning, "set by shuffled copies", method)


def screen_against_probes(ranking: Ranking, probes: int) -> Screening:
    """The classic rule, from a ranking of the table that `with_probes` gave."""
    threshold = float(ranking.values[-probes:].max())
    verdicts = np.where(ranking.values > threshold, "keep", "drop").astype(object)
    verdicts[-probes:] = "probe"
    added, best = "One column of normal random numbers was", "the random column"
    if probes > 1:
        added, best = f"{probes:,} columns of normal random numbers were", "the best random column"
    method = (
        f"{added} added to the table, and the model was refitted. Columns are ranked by {ranking.method} "
        f"importance ({ranking.meaning}, on {ranking.basis}), and those that do not beat {best} are dropped. "
        "The verdicts of this classic rule change from one seed to the next, and it tends to keep noise with many "
        "values and to lose real columns with few. Without `--probes`, a calibrated rule is used."
    )
    return Screening(
        ranked(verdict_table(ranking.names, ranking.values, threshold, verdicts)), ranking.meaning, best, method
    )
