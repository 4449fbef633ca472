"""Partial dependence."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from treecli.api.keywords import Versus, open_rivals, split_keywords
from treecli.api.runs import ModelSource, ReadingOptions, Run
from treecli.data.dataset import Dataset
from treecli.inspection.dependence.effect import Effect, joint_table
from treecli.inspection.dependence.study import EffectOptions, Subject, leading_columns, study
from treecli.io.load import Source, load_labelled, load_unlabelled
from treecli.runtime.errors import UserError
from treecli.runtime.parallel import use_threads
from treecli.runtime.progress import note
from treecli.runtime.random import generator

TOP = 4
ROWS = 100_000


def _sample(rows: Dataset, most: int, seed: int) -> Dataset:
    if most < 1:
        raise UserError(f"--rows must be 1 or more, not {most}.")
    if len(rows) <= most:
        return rows
    note(f"Averaging over a random {most:,} of the {len(rows):,} rows; --rows changes that.")
    return rows.take(np.sort(generator(seed, "dependence").choice(len(rows), most, replace=False)))


def _subjects(rivals: dict[str, Run], data: Source | None, reading: ReadingOptions, labelled: bool) -> list[Subject]:
    """Every model reads the same table in its own way."""
    runs = list(rivals.values())
    first = runs[0]
    load = load_labelled if labelled or data is None else load_unlabelled
    tables = [first.training_rows] if data is None else []
    source: Any = first.training_path if data is None else data
    tables += [load(source, run.model.schema, first.reading(source, reading)) for run in runs[len(tables) :]]
    return [Subject(name, run.model.predictor, rows) for name, run, rows in zip(rivals, runs, tables, strict=True)]


def _column_sets(subject: Subject, features: list[str], each: bool, top: int | None) -> list[list[int]]:
    if top is not None and (features or top < 1):
        raise UserError("--top takes a number from 1 up, and stands in for -f. Give one or the other.")
    positions = [subject.rows.schema.find(name) for name in features]
    if len(set(positions)) < len(positions):
        raise UserError("-f names the same column twice. Choose two different ones.")
    if len(positions) > 2 and not each:
        raise UserError("Give one column for a curve or two for a heat map. For a curve of each, add --each.")
    if positions and not each:
        return [positions]
    return [[position] for position in positions or leading_columns(subject.predictor, subject.rows, top or TOP)]


def _value_lists(values: Sequence[Any] | None) -> list[Any]:
    """One column's values may come bare."""
    if values is None:
        return []
    return list(values) if len(values) and all(map(pd.api.types.is_list_like, values)) else [values]


def effects(
    model: ModelSource,
    data: Source | None = None,
    features: str | Sequence[str] = (),
    *,
    each: bool = False,
    top: int | None = None,
    versus: Versus = (),
    rows: int = ROWS,
    values: Sequence[Any] | None = None,
    threads: int | None = None,
    **options: Any,
) -> list[Effect]:
    """The effect of one column, or of two together; or of `each` of several; by default, of the `top` few.

    `options` are `grid`, `blanks`, `ice`, `center`, `clusters`, `points` and `interval`, as for the command, and
    how to read a file. An effect has the data frames `table`, `ice` and `cluster_table`.
    """
    named = [features] if isinstance(features, str) else list(features)
    own, reading = split_keywords(options, [field.name for field in fields(EffectOptions)])
    request = EffectOptions(values=_value_lists(values), **own)
    if request.values and not named:
        raise UserError("--values needs -f COLUMN, to say whose values they are.")
    runs = open_rivals(model, versus, data)
    seed = next(iter(runs.values())).model.config.seed
    with use_threads(threads):
        whole = _subjects(runs, data, reading, request.points)
        subjects = [subject._replace(rows=_sample(subject.rows, rows, seed)) for subject in whole]
        return [study(subjects, positions, request, seed) for positions in _column_sets(subjects[0], named, each, top)]


def pdp(
    model: ModelSource, data: Source | None = None, features: str | Sequence[str] = (), **options: Any
) -> pd.DataFrame:
    """Partial dependence as the command prints it. It takes the options of `effects`."""
    found = effects(model, data, features, **options)
    return found[0].table if len(features) and not options.get("each") else joint_table(found)
