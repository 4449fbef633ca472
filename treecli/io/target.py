"""The target: which rows have one, whether it is classes or amounts, and its encoding."""

import re

import numpy as np

from treecli.config.schema import Config, DataConfig
from treecli.data.names import LevelIndex, fold, level_key
from treecli.data.schema import LabelType, LossMetric, Target
from treecli.io.cells import Cells, Numbers, Text, quoted
from treecli.io.encoding import amounts
from treecli.io.reader import LARGEST_TARGET, MAX_CLASSES
from treecli.io.values.kinds import case_twins, find_levels, read_values
from treecli.io.values.notation import NOT_AVAILABLE, Notation
from treecli.io.values.numbers import ParseAttempt, gaps, read_number, read_numbers
from treecli.runtime.arrays import Bools, Floats
from treecli.runtime.errors import UserError, counted, listing, suggestion
from treecli.runtime.naming import option
from treecli.runtime.progress import warn

AMBIGUOUS_COUNTS = range(3, 11)
RARE_CLASS_ROWS = 5
PLAIN_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
PLAIN_NUMBER = re.compile(r"(?!-0$)-?(0|[1-9][0-9]{0,8})(\.[0-9]{0,4}[1-9])?")
NEGATION = re.compile(r"(no|not|non|none|nein)\b|no[nt]?_")


def has_label(cells: Cells, notation: Notation, classes: tuple[str, ...] = ()) -> Bools:
    """Which rows have a target. NA counts as none among numbers, or where the known `classes` lack it."""
    if isinstance(cells, Numbers):
        return ~np.isnan(cells.values())
    is_gap = gaps(cells.words)
    if classes:
        index = LevelIndex(classes)
        return ~(is_gap & [index.get(word) is None for word in cells.words])[cells.codes]
    is_filled = np.array([bool(word) for word in cells.words], dtype=bool)
    if (is_gap & is_filled).any() and _are_numbers(cells, is_gap):
        is_filled = ~is_gap
    if notation.missing_numbers:
        values = [read_number(word)[notation.decimal == ","] for word in cells.words]
        is_filled &= ~np.isin(values, notation.missing_numbers)
    return is_filled[cells.codes]


def _are_numbers(text: Text, is_gap: Bools) -> bool:
    """Whether most of the rows that are not gaps hold numbers."""
    is_number = [not np.isnan(read_number(word)[:2]).all() for word in text.words]
    return bool(2 * text.counts[is_number].sum() > text.counts[~is_gap].sum() or is_gap.all())


def _asked_task(config: Config, is_category: bool) -> str | None:
    data = config.data
    if task := data.task or config.model.implied_task():
        return task
    if is_category or data.positive is not None:
        return "classification"
    return "regression" if data.transform else None


def _few_values(values: Floats) -> Floats:
    """The distinct values, or enough of them to show that there are many."""
    head = np.unique(values[:1000])
    return head if len(head) >= AMBIGUOUS_COUNTS.stop else np.unique(values)


def _task_of_numbers(name: str, values: Floats) -> str:
    distinct = _few_values(values)
    if len(distinct) in AMBIGUOUS_COUNTS and (np.floor(distinct) == distinct).all():
        shown = listing(f"{value:.15g}" for value in distinct)
        raise UserError(
            f"The target {name!r} has {len(distinct)} whole values ({shown}), which could be classes or amounts. "
            f"Give {option('task', 'classification')} or {option('task', 'regression')}."
        )
    return "classification" if len(distinct) == 2 else "regression"


def _check_labels(text: Text, data: DataConfig, is_category: bool) -> list[list[str]]:
    """Ask about labels that may not be what they seem; return those to merge."""
    if len(text.distinct) > 2 * MAX_CLASSES:
        raise _too_many(text.name, len(text.distinct))
    is_doubtful = np.array([word.casefold() in NOT_AVAILABLE for word in text.words])
    if is_doubtful.any() and not is_category:
        row, word = text.first(is_doubtful)
        raise text.error(
            row,
            f"{quoted(word)} could be a class or a missing target. "
            f"Give {option('missing', quoted=quoted(word))} to leave such "
            f"rows out, or {option('categorical', quoted=quoted(text.name))} to make it a class.",
        )
    twins = [] if data.label_case == "keep" else case_twins(text)
    if twins and data.label_case is None:
        usual, other = twins[0][:2]
        row, _ = text.first(np.array([level_key(word) == other for word in text.words]))
        raise text.error(
            row,
            f"the classes {quoted(other)} and {quoted(usual)} differ only in case or punctuation. "
            f"Give {option('label_case', 'merge')} if they are one, or {option('label_case', 'keep')}.",
        )
    return twins


def _too_many(name: str, count: int) -> UserError:
    return UserError(
        f"The target {name!r} has {count:,} different values, and the limit is {MAX_CLASSES:,} classes. "
        f"Check {option('target')}, or give {option('task', 'regression')} if they are amounts."
    )


def _positive_is_first(name: str, classes: tuple[str, ...], positive: str | None) -> bool:
    """Natural order already ends on 1, true and yes; it needs turning for `churn` and `no churn`."""
    if positive is None:
        first, second = fold(classes[0]), fold(classes[-1])
        is_negated = NEGATION.match(second) or second in (prefix + first for prefix in ("un", "non", "in"))
        return len(classes) == 2 and bool(is_negated) and not NEGATION.match(first)
    if len(classes) != 2:
        raise UserError(f"{option('positive')} needs two classes, and {name!r} has {len(classes):,}. Leave it out.")
    if (position := LevelIndex(classes).get(positive)) is None:
        raise UserError(f"{option('positive')}: {positive!r} is no class of {name!r}. {suggestion(positive, classes)}")
    return position == 0


def _label_type(text: Text, classes: tuple[str, ...]) -> LabelType:
    """A type other than text only where the labels would print just as they were written."""
    if text.is_string:
        return "text"
    if set(classes) == {"False", "True"}:
        return "flag"
    if all(map(PLAIN_WHOLE.fullmatch, classes)):
        return "whole"
    return "number" if all(map(PLAIN_NUMBER.fullmatch, classes)) else "text"


def _classes(text: Text, data: DataConfig, is_category: bool) -> tuple[Target, Floats]:
    if data.transform:
        raise UserError(
            f"{option('transform')} is for amounts, and the target {text.name!r} holds classes. Leave it out."
        )
    classes, codes = find_levels(text, _check_labels(text, data, is_category), spell=str)
    if len(classes) > MAX_CLASSES:
        raise _too_many(text.name, len(classes))
    if len(classes) < 2:
        raise UserError(f"The target {text.name!r} has only one class, {quoted(text.words[0])}. It needs two or more.")
    if _positive_is_first(text.name, classes, data.positive):
        classes, codes = classes[::-1], 1 - codes
    y = codes[text.codes]
    counts = np.bincount(y.astype(np.intp))
    if rare := [
        f"{quoted(classes[at])} ({counted(counts[at], 'row')})" for at in np.flatnonzero(counts < RARE_CLASS_ROWS)
    ]:
        warn(f"Too rare to learn or measure well: class {listing(rare, 5)}.")
    return Target(text.name, "classification", classes, label_type=_label_type(text, classes)), y


def require_within(cells: Cells, values: Floats, limit: float, role: str) -> Floats:
    if (is_beyond := np.abs(values) > limit).any():
        row = int(is_beyond.argmax())
        raise cells.error(
            row,
            f"the {role} {values[row]:.15g} is beyond the limit of {limit:g}. "
            f"Rescale the column, or use {option('missing')} if that stands for no value.",
        )
    return values


def _fitted_amounts(cells: Numbers, target: Target) -> Floats:
    y = cells.values()
    if np.isinf(y).any():
        raise cells.error(int(np.isinf(y).argmax()), "the target is infinite. Mend it, or leave the cell blank.")
    require_within(cells, y, LARGEST_TARGET, "target")
    if target.transform is None:
        return y
    if (y <= 0).any():
        row = int((y <= 0).argmax())
        raise cells.error(
            row, f"{option('transform', 'log')} needs targets above 0, not {y[row]:.15g}. Mend it, or leave that out."
        )
    return np.log(y)


def _as_amounts(text: Text, task: str | None, notation: Notation) -> ParseAttempt | None:
    """A text target's values, unless it plainly holds classes."""
    if task == "regression":
        attempt = read_numbers(text, notation)
        if not attempt.resembles.any():
            raise text.error(
                0, f"regression needs a number, not {quoted(text.words[text.codes[0]])}. Check {option('target')}."
            )
        return attempt
    if task or text.is_category or len(text.distinct) == 2:
        return None
    return read_values(text, notation, f", or {option('task', 'classification')} if the column holds classes")


def _require_few_values(cells: Cells, config: Config, notation: Notation) -> None:
    """A setting for classes settles only a doubt: it does not turn amounts into classes."""
    if isinstance(cells, Text):
        attempt = _as_amounts(cells, None, notation) if len(cells.distinct) >= AMBIGUOUS_COUNTS.stop else None
        if attempt is None:
            return
        cells = attempt.numbers()
    count = len(np.unique(values := cells.values()))
    is_few = count < AMBIGUOUS_COUNTS.stop and (2 * count <= len(values) or (np.floor(values) == values).all())
    if count > 2 and not is_few:
        setting = next((f"`{name}`" for name in config.model.one_task_settings()), option("positive"))
        raise UserError(
            f"{setting} is for classes, and the target {cells.name!r} has {count:,} different numbers. "
            f"Leave it out, or give {option('task', 'classification')} if they are classes."
        )


def find_target(cells: Cells, config: Config, notation: Notation, is_category: bool) -> tuple[Target, Floats]:
    """The target and its encoded values, from rows that all have one."""
    task, numbers, unit = _asked_task(config, is_category), cells, ""
    if task == "classification" and config.data.task is None and not is_category:
        _require_few_values(cells, config, notation)
    if isinstance(cells, Text) and config.data.task is None and task == config.model.implied_task() == "regression":
        task = task if read_numbers(cells, notation).resembles.any() else None  # labels: the setting is what is wrong
    if isinstance(cells, Text) and (attempt := _as_amounts(cells, task, notation)):
        numbers, unit = attempt.numbers(), attempt.unit
    if isinstance(numbers, Text) or (task or _task_of_numbers(cells.name, numbers.values())) == "classification":
        return _classes(cells.as_text(), config.data, is_category)
    if numbers.kind != "number":
        raise UserError(f"The target {cells.name!r} holds {numbers.kind}s. Turn them into amounts first.")
    if config.data.positive is not None:
        raise UserError(f"{option('positive')} is for classes, and {cells.name!r} is read as amounts. Leave it out.")
    target = Target(
        cells.name,
        "regression",
        transform=config.data.transform,
        unit=unit,
        loss_metric=LossMetric.of(config.model.chosen_loss()),
    )
    return target, _fitted_amounts(numbers, target)


def encode_target(cells: Cells, target: Target, notation: Notation) -> Floats:
    """The values of rows that all have one, as the training rows' were encoded."""
    if not target.classes:
        return _fitted_amounts(amounts(cells, notation, target.unit), target)
    text, index = cells.as_text(), LevelIndex(target.classes)
    codes = np.array([index.get(word) for word in text.words], dtype=np.float64)
    if np.isnan(codes).any():
        row, word = text.first(np.isnan(codes))
        raise text.error(
            row,
            f"the model knows no class {quoted(word)}, only {listing(map(quoted, target.classes), 10)}. "
            f"Mend it, or give {option('missing', quoted=quoted(word))} to leave such rows out.",
        )
    return codes[text.codes]
