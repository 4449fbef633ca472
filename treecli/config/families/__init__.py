"""The families' parameters. Each has a module of its name here, and a `fit` in treecli.families."""

from importlib import import_module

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
