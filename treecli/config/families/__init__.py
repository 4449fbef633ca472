"""The families' parameters. Each has a module of its name here, and one in treecli.models."""

from importlib import import_module

from treecli.config.parameters import Parameters
from treecli.runtime.errors import UserError, suggestion

FAMILIES = ("cart", "chaid", "bagging", "forest", "adaboost", "gbm", "ebm", "bart", "linear")
DEFAULT_FAMILY = "gbm"


def parameters_of(family: str) -> type[Parameters]:
    """The class that declares a family's parameters: `Cart` in `cart.py`, and so on."""
    if family not in FAMILIES:
        raise UserError(f"There is no model family {family!r}. {suggestion(family, FAMILIES)}")
    return getattr(import_module(f"{__name__}.{family}"), family.capitalize())
