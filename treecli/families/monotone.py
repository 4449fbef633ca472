"""The `monotone` parameter, for the families that take it."""

import numpy as np

from treecli.data.schema import Schema
from treecli.runtime.arrays import Ints
from treecli.runtime.errors import UserError


def monotone_directions(monotone: dict[str, int] | None, schema: Schema) -> Ints:
    """[column]: 1 where the prediction may only rise, -1 where it may only fall, else 0."""
    directions = np.zeros(len(schema.columns), dtype=np.int64)
    for name, direction in (monotone or {}).items():
        column = schema.find(name)
        if direction and schema.columns[column].levels:
            raise UserError(f"monotone: {name!r} is a category, whose levels have no order.")
        directions[column] = direction
    if directions.any() and schema.class_count > 2:
        raise UserError("monotone needs a numeric target or two classes: of more, no one class must rise.")
    return directions
