"""Choosing the features that every family gets, from the training rows alone."""

from treecli.config.parameters import Parameters
from treecli.data.dataset import Dataset
from treecli.data.names import NameIndex
from treecli.features.calendar import calendar_parts
from treecli.features.stage import FeatureStage, Transformer


def _is_named(parameters: Parameters, name: str) -> bool:
    """Whether a constraint or a pair names the column. It then stays whole, so that they hold for it."""
    index = NameIndex([name])
    return parameters.without_columns(lambda other: bool(index.matches(other))) != parameters.without_columns(
        lambda _: False
    )


def choose_features(data: Dataset, parameters: Parameters) -> FeatureStage | None:
    """None if the columns serve as they are."""
    transformers: list[Transformer] = []
    hidden: list[int] = []
    for position, column in enumerate(data.schema.columns):
        if column.kind == "date" and not _is_named(parameters, column.name):
            transformers += calendar_parts(position, data.x[position], parameters.fits_lines)
    return FeatureStage.adding(transformers, len(data.x), hidden) if transformers or hidden else None
