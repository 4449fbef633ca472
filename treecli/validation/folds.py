"""The folds that a config asks for."""

from typing import NamedTuple

import numpy as np

from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.splits import Split, make_folds, require_room_for_folds
from treecli.runtime.errors import UserError, counted
from treecli.runtime.progress import warn
from treecli.runtime.random import derive_seed


class Fold(NamedTuple):
    repeat: int
    number: int
    split: Split


def plan_folds(data: Dataset, config: Config) -> list[Fold]:
    if config.cv.repeats > 1 and (data.fold is not None or data.time is not None):
        raise UserError("--repeats would give the same folds again, as --time or --fold-column fixes them.")
    if data.fold is not None and data.fold.min() == data.fold.max():
        raise UserError(f"The fold column {config.cv.fold_column!r} has only one value; it needs two or more.")
    require_room_for_folds(data, config.cv.folds * config.cv.repeats)
    folds = [
        Fold(repeat, number, split)
        for repeat in range(1, config.cv.repeats + 1)
        for number, split in enumerate(make_folds(data, config.cv.folds, derive_seed(config.seed, repeat)), 1)
    ]
    _warn_of_rare_classes(data, len(folds) // config.cv.repeats)
    return folds


def _warn_of_rare_classes(data: Dataset, folds: int) -> None:
    for code, name in enumerate(data.schema.target.classes):
        if (count := int(np.count_nonzero(data.y == code))) < folds:
            warn(f"The class {name!r} is rare: {counted(count, 'row')} for {folds} folds, so some folds go without it.")
