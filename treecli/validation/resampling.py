"""Which rows are fitted to, and which are then predicted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.splits import (
    Split,
    folds_needed,
    given_folds,
    inner_splits,
    make_folds,
    make_holdout,
    most_folds,
    require_room_for_folds,
)
from treecli.runtime.errors import UserError, counted
from treecli.runtime.limits import require_memory
from treecli.runtime.naming import option
from treecli.runtime.progress import warn
from treecli.runtime.random import derive_seed, generator

SEARCH_TEST_SHARE = 0.2
MOST_TEST_ROWS = 20_000


class Fold(NamedTuple):
    repeat: int
    number: int
    split: Split  # without test rows, the fit is measured on those that it holds out itself


@dataclass(frozen=True, eq=False)
class Resampling:
    data: Dataset
    folds: list[Fold]
    test_data: Dataset | None = None  # the table that the test rows are in, if it is another one
    kept_parts: dict[int, tuple[Dataset, Dataset]] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, data: Dataset, splits: Sequence[Split]) -> "Resampling":
        return cls(data, [Fold(1, number, split) for number, split in enumerate(splits, 1)])

    @classmethod
    def train_and_test(cls, train: Dataset, test: Dataset) -> "Resampling":
        return cls(train, [Fold(1, 1, Split(np.arange(len(train)), np.arange(len(test))))], test)

    @classmethod
    def out_of_bag(cls, data: Dataset) -> "Resampling":
        return cls.of(data, [Split(np.arange(len(data)), np.arange(0))])

    def __len__(self) -> int:
        return len(self.folds)

    @property
    def tested(self) -> Dataset:
        return self.test_data or self.data

    @property
    def overlap(self) -> float:
        """Test rows for each training row."""
        return sum(len(fold.split.test) for fold in self.folds) / sum(len(fold.split.train) for fold in self.folds)

    def parts(self, fold: int) -> tuple[Dataset, Dataset]:
        """A fold's training rows and test rows."""
        if self.kept_parts and fold in self.kept_parts:
            return self.kept_parts[fold]
        split = self.folds[fold].split
        parts = self.data.take(split.train), self.tested.take(split.test)
        return parts if self.kept_parts is None else self.kept_parts.setdefault(fold, parts)

    def just_enough(self) -> "Resampling":
        """Without the first folds, if the others have test rows enough; and with no more than `MOST_TEST_ROWS`."""
        folds = []
        for repeat, number, (train, test) in self.folds[-folds_needed([fold.split for fold in self.folds]) :]:
            some = np.sort(generator(0, "test rows").permutation(test)[:MOST_TEST_ROWS])
            folds.append(Fold(repeat, number, Split(train, some)))
        return replace(self, folds=folds)

    def keeping_parts(self) -> "Resampling":
        """For many fits to the same folds: their tables live on, and with them the families' bins."""
        way_out = f"Use fewer {option('folds')} or {option('repeats')}."
        require_memory(2 * self.data.x.nbytes * len(self), f"Keeping {len(self):,} folds", way_out)
        return replace(self, kept_parts={})


def _warn_of_rare_classes(data: Dataset, folds: int) -> None:
    for code, name in enumerate(data.schema.target.classes):
        if (count := int(np.count_nonzero(data.y == code))) < folds:
            warn(f"The class {name!r} is rare: {counted(count, 'row')} for {folds} folds, so some folds go without it.")


def cv_folds(data: Dataset, config: Config) -> Resampling:
    """The folds that a config asks for."""
    if config.cv.repeats > 1 and (data.fold is not None or data.time is not None):
        fixers = f"{option('time')} or {option('fold_column')}"
        raise UserError(f"{option('repeats')} would give the same folds again, as {fixers} fixes them.")
    if data.fold is not None and not given_folds(data):
        raise UserError(f"The fold column {config.cv.fold_column!r} has only one value; it needs two or more.")
    require_room_for_folds(data, config.cv.folds * config.cv.repeats)
    folds = [
        Fold(repeat, number, split)
        for repeat in range(1, config.cv.repeats + 1)
        for number, split in enumerate(make_folds(data, config.cv.folds, derive_seed(config.seed, repeat)), 1)
    ]
    _warn_of_rare_classes(data, len(folds) // config.cv.repeats)
    return Resampling(data, folds)


def refit_folds(data: Dataset, config: Config, count: int | None = None, repeat: int = 1) -> Resampling:
    """For studying a fitted model: one repeat of the folds of `cv`, or fewer if the rows allow no more."""
    for role, column in (
        ("group", None if data.schema.groups_recur else config.data.group),
        ("time", config.data.time),
    ):
        if column is not None and getattr(data, role) is None:
            raise UserError(
                f"This refits the model on folds of {option('data')}, which needs its {role} column {column!r}."
            )
    if config.cv.fold_column is None:  # a number of folds has been asked for in its place
        data = replace(data, fold=None)
    if count and given_folds(data) > count:
        return Resampling.of(data, inner_splits(data, count, derive_seed(config.seed, repeat)))
    count = min(count or config.cv.folds, max(most_folds(data), 2 if data.time is None else 1))
    splits = make_folds(data, count, derive_seed(config.seed, repeat))
    return Resampling.of(data, [split for split in splits if len(split.test)])


def require_spare_fold(data: Dataset, taker: str) -> None:
    """Rows that are set aside are whole folds of the user's, and two must be left."""
    if given_folds(data) == 2:
        raise UserError(
            f"{taker} sets whole folds aside, and {option('fold_column')} makes only two. "
            f"Give three or more, or other rows as {option('valid')}."
        )


def split_holdout(data: Dataset, config: Config) -> tuple[Dataset, Dataset | None]:
    """The rows to train on, and those that the config sets aside."""
    if config.data.holdout is None:
        return data, None
    split = make_holdout(data, config.data.holdout, derive_seed(config.seed, "holdout"))
    return data.take(split.train), data.take(split.test)


def search_split(data: Dataset, seed: int) -> Split:
    """The rows for a search's trials, and the test rows that they never see."""
    if data.fold is not None and given_folds(data) > 2:  # the user's folds may keep related rows together
        is_last = data.fold == data.fold.max()
        return Split(np.flatnonzero(~is_last), np.flatnonzero(is_last))
    return make_holdout(data, min(SEARCH_TEST_SHARE, MOST_TEST_ROWS / len(data)), derive_seed(seed, "sealed"))
