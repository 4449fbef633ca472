"""The families' parameters. Each has a module of its name here, and a `fit` in treecli.families."""

from importlib import import_module
from types import ModuleType

from treecli.config.parameters import Parameters
from treecli.runtime.errors import UserError, suggestion

FAMILIES = ("cart", "chaid", "bagging", "forest", "adaboost", "gbm", "ebm", "bart", "linear")
DEFAULT_FAMILY = "gbm"
PEERS = {"xgboost": "gbm", "lightgbm": "gbm", "catboost": "gbm", "rpart": "cart", "rf": "forest", "ranger": "forest"}


def parameters_of(family: str) -> type[Parameters]:
    """The class that declares a family's parameters: `Cart` in `cart.py`, and so on."""
    if family not in FAMILIES:
        meant = PEERS.get(family.casefold(), family)  # by spelling, xgboost is nearest to adaboost
        raise UserError(f"There is no model family {family!r}. {suggestion(meant, FAMILIES)}")
    return getattr(import_module(f"{__name__}.{family}"), family.capitalize())


def family_module(family: str) -> ModuleType:
    """The module with the family's `fit`. It is imported on demand, so that a run loads only its own kernels."""
    return import_module("treecli.families." + (parameters_of(family).module or f"{family}.fit"))
