"""The one schema of a config. YAML files, flags and Python keywords are all checked against it."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from treecli.config.losses import TaskName
from treecli.config.parameters import Count, CountOrZero, Parameters, Positive, Probability, about
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option

Transform = Literal["log"]
Names = tuple[str, ...]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]
FooterCount = Annotated[int, Meta(ge=0, le=1000)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Reading(Section, frozen=True):
    """How a text file is spelled. What is left unset is found from the file."""

    sep: Annotated[str | None, about("The character between cells, or 'tab' or 'space'.")] = None
    decimal: Annotated[DecimalMark | None, about("The decimal mark; the other parts thousands.")] = None
    date_order: Annotated[DateOrder | None, about("The order of day, month and year in 01/02/03.")] = None
    encoding: Annotated[str | None, about("The text encoding, if not UTF-8.")] = None
    skip_rows: Annotated[CountOrZero | None, about("Lines to skip above the header.")] = None
    skip_footer: Annotated[FooterCount | None, about("Lines to skip at the end, such as totals.")] = None
    units_row: Annotated[bool, about("Skip the line below the header.")] = False
    no_header: Annotated[bool, about("The first line is data; columns are named 1, 2, 3, …")] = False
    ragged: Annotated[
        Literal["pad", "skip"] | None, about("Pad short lines with blanks, or skip lines of the wrong length.")
    ] = None
    number_duplicates: Annotated[bool, about("Tell columns of one name apart as x, x_2, x_3, …")] = False
    missing: Annotated[Names, about("A further spelling of a missing value; repeatable.")] = ()


class DataConfig(Reading, frozen=True):
    """The table, and the part that each column plays."""

    path: Annotated[str | None, about("The training file, relative to the config file.")] = None
    target: Annotated[str | None, about("The column to predict.")] = None
    task: Annotated[TaskName | None, about("Needed only where the target could be either.")] = None
    transform: Annotated[Transform | None, about("Fit the target's logarithm.")] = None
    positive: Annotated[str | None, about("Of two classes, the one that counts as the event.")] = None
    features: Annotated[Names, about("Use only these columns.")] = ()
    drop: Annotated[Names, about("Leave these columns out.")] = ()
    categorical: Annotated[Names, about("Read these columns as categories, whatever they hold.")] = ()
    text: Annotated[Names, about("Make features of these columns' words, whatever they hold.")] = ()
    derive: Annotated[
        Names, about("A new column, as NAME=EXPRESSION, from others by + - * / ( ), log, sqrt and abs; repeatable.")
    ] = ()
    label_case: Annotated[
        Literal["merge", "keep"] | None, about("Merge labels that differ only in case, or keep them apart.")
    ] = None
    weight: Annotated[str | None, about("A column of row weights.")] = None
    offset: Annotated[str | None, about("A column added to the model's score, such as log exposure.")] = None
    group: Annotated[
        str | None, about("A column whose rows stay together in every split; a feature if they recur through `time`.")
    ] = None
    time: Annotated[str | None, about("A column of times; held-out rows always come later.")] = None
    valid: Annotated[str | None, about("A file of labelled rows to measure the error on.")] = None
    holdout: Annotated[Probability | None, about("The share of rows to set aside for measuring.")] = None

    def __post_init__(self) -> None:
        if self.valid is not None and self.holdout is not None:
            raise UserError(f"Give {option('valid')} or {option('holdout')}, not both.")


class CvConfig(Section, frozen=True):
    """How rows are dealt into folds, and what is measured on them."""

    folds: Annotated[Annotated[int, Meta(ge=2, le=10_000)], about("The number of folds.")] = 5
    repeats: Annotated[Annotated[int, Meta(ge=1, le=1000)], about("Times to deal the folds afresh.")] = 1
    fold_column: Annotated[str | None, about("A column that names each row's fold.")] = None
    metric: Annotated[str | None, about("The metric to rank by; rmse, logloss or the loss's own by default.")] = None
    calibrate: Annotated[bool, about("Cross-validate while fitting, for its error and for intervals.")] = False
    costs: Annotated[
        dict[str, Positive] | None,
        about("Set the cutoff by what getting a row of each of two classes wrong costs, as in yes:5,no:1."),
    ] = None


class TuneConfig(Section, frozen=True):
    """The search for parameters."""

    method: Annotated[Literal["tpe", "grid", "staged"], about("How to search.")] = "tpe"
    trials: Annotated[Count | None, about("The most trials to run; for tpe, 30 unless there is a time limit.")] = None
    time_limit: Annotated[Positive | None, about("Seconds to spend, the final fits included.")] = None
    all_folds: Annotated[bool, about("Score every trial on every fold, however hopeless.")] = False
    fixed: Annotated[Names, about("Parameters to keep out of the family's own space.")] = ()
    space: Annotated[dict[str, Any], about("For each parameter, a list or {low, high, log}.")] = field(
        default_factory=dict
    )


class Config(Section, frozen=True):
    model: Parameters
    data: DataConfig = DataConfig()
    cv: CvConfig = CvConfig()
    tune: TuneConfig = TuneConfig()
    seed: Annotated[Annotated[int, Meta(ge=0)], about("The seed of all random draws.")] = 1

    def __post_init__(self) -> None:
        if self.data.offset is not None and not self.model.takes_offset:
            raise UserError(
                f"{self.model.family} cannot use an offset. "
                f"Leave out {option('offset')}, or use {option('model', 'gbm')}."
            )
