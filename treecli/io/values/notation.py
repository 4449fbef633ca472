"""How one file writes its numbers, dates and missing values."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from treecli.config.schema import DateOrder, DecimalMark
from treecli.data.names import NUMBER

# Among labels these may be levels. The first kind is doubtful enough to ask about in a target.
NOT_AVAILABLE = frozenset(["na", "n/a", "nan", "null", "?", "#n/a", "<na>", "\\n"])
MISSING_WORDS = NOT_AVAILABLE | {"", "none", "nat", "n.a.", "#na", "-nan", "."}


@dataclass
class Notation:
    """What the user says holds for every cell. Otherwise a column's own cells decide; where they could be read
    two ways, the rest of the file does, and then the file that the model was trained on."""

    missing: tuple[str, ...] = ()
    given_decimal: DecimalMark | None = None
    given_order: DateOrder | None = None
    file_decimal: DecimalMark | None = None
    file_orders: set[DateOrder] = field(default_factory=set)
    trained_decimal: DecimalMark | None = None
    trained_order: DateOrder | None = None
    doubts_points: bool = False  # in a semicolon file, 1.234 may well be a thousand and more
    assumed_order: DateOrder | None = None  # the trained order, once it has been relied on
    comma_read_as: DecimalMark | None = None  # the decimal mark of a column that had commas in its numbers

    @property
    def decimal(self) -> DecimalMark | None:
        return self.given_decimal or self.file_decimal

    @property
    def settled_decimal(self) -> DecimalMark | None:
        """The mark worth remembering: a file without commas in its numbers says nothing of what 1,234 means."""
        return (
            self.given_decimal
            or self.comma_read_as
            or (self.file_decimal if self.file_decimal == "," or self.doubts_points else None)
        )

    @property
    def settled_order(self) -> DateOrder | None:
        return self.given_order or (next(iter(self.file_orders)) if len(self.file_orders) == 1 else None)

    @cached_property
    def missing_numbers(self) -> list[float]:
        spelled = [token.replace(",", ".") if self.decimal == "," else token for token in self.missing]
        return [float(token) for token in spelled if NUMBER.fullmatch(token)]

    @cached_property
    def blanks(self) -> list[str]:
        """The user's tokens as they may stand among labels."""
        return [*self.missing, *(f"{token}.0" for token in self.missing if NUMBER.fullmatch(token))]

    @cached_property
    def usual_gaps(self) -> pa.Array:
        """The spellings of a missing number that the fast path knows."""
        usual = ["", "NA", "N/A", "n/a", "NULL", "null", "None", "?", "#N/A", "\\N"]
        return pa.array([*usual, *self.missing], pa.string())

    def without_missing(self, values: np.ndarray) -> np.ndarray:
        if self.missing_numbers and (is_missing := np.isin(values, self.missing_numbers)).any():
            return np.where(is_missing, np.nan, values)
        return values
