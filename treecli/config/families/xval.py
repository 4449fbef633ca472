"""`xval`: the folds on which a family measures itself."""

from typing import Annotated

from msgspec import Meta

from treecli.config.parameters import about
from treecli.runtime.errors import UserError

FoldCount = Annotated[int, Meta(ge=0, le=10_000)]
QuickXval = Annotated[
    FoldCount, about("Folds for the held-out error, of which a large table needs only some; 0 for none.")
]
QUICK_FOLDS = 5


def check_xval(folds: int) -> None:
    if folds == 1:
        raise UserError("xval must be 0, for no cross-validation, or at least 2.")
