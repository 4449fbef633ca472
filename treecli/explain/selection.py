"""What a screening of the columns leads to: a smaller config, and the errors before and after."""

from dataclasses import dataclass

import pandas as pd

from treecli.config.resolve import with_data
from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.schema import Schema
from treecli.explain.probes import Screening
from treecli.explain.refits import Bench, every_column, for_columns, judge_all, on_folds
from treecli.runtime.progress import warn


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


def _errors(part: str, bench: Bench, kept: list[int]) -> pd.DataFrame:
    columns = every_column(bench.data)
    outcomes = judge_all(bench, [columns] if kept == columns else [columns, kept])
    before, after = (pd.DataFrame(outcome.metrics for outcome in each) for each in (outcomes[0], outcomes[-1]))
    figures = {"before": before.mean(), "after": after.mean(), "std_error": (after - before).sem()}
    return pd.concat({part: pd.DataFrame(figures)}, names=["data", "metric"]).reset_index()


def conclude(screening: Screening, config: Config, data: Dataset, held_out: Dataset | None) -> Selection:
    """`held_out` rows had no part in the screening, so their error is honest."""
    kept, bench = _remaining(screening.table, data.schema), on_folds(config, data)
    errors = [_errors("cv", bench, kept)]
    if held_out is not None:
        errors.append(_errors("valid", Bench(config, data, [], held_out), kept))
    features = tuple(data.schema.names[column] for column in kept)
    selected = with_data(for_columns(config, data.schema, kept), features=features, drop=())
    table = pd.concat(errors, ignore_index=True)
    return Selection(screening, data.schema, len(data), selected, table, bench.size, len(held_out or ()))
