"""`pdp`: partial dependence."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from treecli.api.destination import Out, require_plot
from treecli.api.run import ModelSource, ReadingOptions, Run, Versus, open_rivals
from treecli.config.keywords import READING, passing_on_to, with_keywords
from treecli.data.dataset import Dataset
from treecli.inspection.dependence.effect import Effect, joint_table
from treecli.inspection.dependence.estimate import Population
from treecli.inspection.dependence.grid import DatePart, find_varied
from treecli.inspection.dependence.study import EffectOptions, Subject, leading_columns, study_each
from treecli.inspection.naming import class_positions
from treecli.inspection.sampling import some_of
from treecli.io.load import Source, load_labelled, load_unlabelled
from treecli.output.effects import effect_pictures, write_effects
from treecli.output.run_folder import ResultsFolder
from treecli.output.text import readable_number
from treecli.runtime.errors import UserError, listing
from treecli.runtime.naming import option
from treecli.runtime.parallel import use_threads
from treecli.runtime.progress import note
from treecli.runtime.random import generator

TOP = 4
MOST_ROWS = 100_000


class Effects(list[Effect]):
    """What `effects` returns: an effect for each column or pair, with the data frames `table`, `ice` and
    `cluster_table`."""

    def __init__(self, found: list[Effect], is_joint: bool, outputs: list[int]) -> None:
        super().__init__(found)
        self._is_joint, self.outputs = is_joint, outputs  # the classes to draw, if not all

    @property
    def table(self) -> pd.DataFrame:
        """What the command prints."""
        return joint_table(self) if self._is_joint else self[0].table

    def charts(self) -> list[str]:
        """The effects drawn in characters."""
        from treecli.output.terminal.chart import terminal_chart

        return [terminal_chart(effect, self.outputs) for effect in self]


def _subjects(rivals: dict[str, Run], data: Source | None, reading: ReadingOptions, labelled: bool) -> list[Subject]:
    """Every model reads the same table in its own way."""
    runs = list(rivals.values())
    first = runs[0]
    load = load_labelled if labelled or data is None else load_unlabelled
    tables = [first.rows()] if data is None else []
    source: Any = first.training_path if data is None else data
    tables += [load(source, run.model.schema, first.reading(source, reading)) for run in runs[len(tables) :]]
    return [Subject(name, run.model.predictor, rows) for name, run, rows in zip(rivals, runs, tables, strict=True)]


def _sample(rows: Dataset, most: int, seed: int) -> Dataset:
    if most < 1:
        raise UserError(f"{option('rows')} must be 1 or more, not {most}.")
    if len(rows) <= most:
        return rows
    note(f"Averaging over a random {most:,} of the {len(rows):,} rows; {option('rows')} changes that.")
    return rows.take(np.sort(generator(seed, "dependence").choice(len(rows), most, replace=False)))


def _to_average(subject: Subject, wanted: int | None, seed: int) -> Subject:
    """Only a number of rows that was asked for has to be used in full."""
    rows = _sample(subject.rows, MOST_ROWS if wanted is None else wanted, seed)
    return subject._replace(rows=rows, population=None if wanted else Population(subject.predictor, rows, seed))


def _tell_of_samples(effect: Effect) -> None:
    rows = len(effect.rows)
    for name, each in effect.by_model.items():
        if each.used < rows:
            what = " by ".join(effect.names) + f" in {name}" * (len(effect.by_model) > 1)
            note(
                f"{what}: estimated from {some_of(each.used, rows)}, with standard errors up to "
                f"{readable_number(each.error, 2)}; {option('rows', rows)} uses all."
            )


def _column_sets(subject: Subject, features: list[str], each: bool, top: int | None) -> list[list[int | DatePart]]:
    if top is not None and (features or top < 1):
        raise UserError(
            f"{option('top')} takes a number from 1 up, and stands in for {option('feature')}. Give one or the other."
        )
    positions = [find_varied(subject.rows.schema, name) for name in features]
    if len(set(positions)) < len(positions):
        raise UserError(f"{option('feature')} names the same column twice. Choose two different ones.")
    if len(positions) > 2 and not each:
        raise UserError(
            f"Give one column for a curve or two for a heat map. For a curve of each, add {option('each', True)}."
        )
    if positions and not each:
        return [positions]
    return [[position] for position in positions or leading_columns(subject.predictor, subject.rows, top or TOP)]


def _value_lists(values: Sequence[Any] | None) -> list[Any]:
    """One column's values may come bare."""
    if values is None:
        return []
    return list(values) if len(values) and all(map(pd.api.types.is_list_like, values)) else [values]


def _save(found: Effects, folder: ResultsFolder, plot: bool, surface: bool, image: str) -> None:
    with folder.writing() as scratch:
        write_effects(scratch, found)
        if plot:
            from treecli.output.plots.canvas import save_figures

            save_figures(effect_pictures(found, found.outputs, surface), scratch, image)
        written = sorted(path.name for path in scratch.iterdir())
    note(f"Values are the {found[0].scale}. Saved {listing(written, 6)} in {folder}")


@with_keywords(READING)
def effects(
    model: ModelSource,
    data: Source | None = None,
    features: str | Sequence[str] = (),
    *,
    each: bool = False,
    top: int | None = None,
    grid: int | None = None,
    values: Sequence[Any] | None = None,
    blanks: bool = False,
    ice: bool = False,
    center: bool = False,
    clusters: int | None = None,
    points: bool = False,
    surface: bool = False,
    interval: float | None = None,
    versus: Versus = (),
    classes: Sequence[str] = (),
    rows: int | None = None,
    out: Out = None,
    plot: bool | None = None,
    image: str = "png",
    threads: int | None = None,
    **reading: Any,
) -> Effects:
    """The effect of one column, or of two together; or of `each` of several; by default, of the `top` few.

    A costly mean over many rows is estimated from a sample; given `rows`, it is exactly the mean over so many.
    `out=True` saves the tables in the run folder, and the pictures too unless `plot=False`.
    """
    require_plot(plot is not False, image)
    named = [features] if isinstance(features, str) else list(features)
    options = EffectOptions(grid, _value_lists(values), blanks, ice, center, clusters, points, interval)
    if options.values and not named:
        raise UserError(f"{option('values')} needs {option('feature')}, to say whose values they are.")
    if surface and (len(named) != 2 or each or points):
        raise UserError(f"{option('surface')} draws two columns together, without {option('points')}. Name two.")
    runs = open_rivals(model, versus, data)
    run = next(iter(runs.values()))
    outputs, folder = (
        class_positions(run.model.schema.target, classes),
        run.results_folder(out or plot, (), data, versus),
    )
    seed = run.model.config.seed
    with use_threads(threads):
        whole = _subjects(runs, data, reading, points)
        subjects = [_to_average(subject, rows, seed) for subject in whole]
        studied = study_each(subjects, _column_sets(subjects[0], named, each, top), options, seed)
    found = Effects(studied, each or not named, outputs)
    for effect in found:
        _tell_of_samples(effect)
        for remark in effect.remarks:
            note(f"{remark} To draw a cycle, give {option('feature')} as hour(COLUMN) or weekday(COLUMN).")
    if folder:
        _save(found, folder, plot is not False, surface, image)
    return found


@passing_on_to(effects)
def pdp(
    model: ModelSource, data: Source | None = None, features: str | Sequence[str] = (), **options: Any
) -> pd.DataFrame:
    """Partial dependence as the command prints it. It takes the options of `effects`, which returns more."""
    return effects(model, data, features, **options).table
