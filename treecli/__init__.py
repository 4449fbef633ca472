"""Tree models from a table: honest errors, the variables that matter, and their effects.

Names are imported on first use, so that `treecli --help` loads neither pandas nor numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from treecli.runtime.errors import UserError as UserError

if TYPE_CHECKING:
    from treecli.api.drawing import plot as plot
    from treecli.api.drawing import plot_contributions as plot_contributions
    from treecli.api.drawing import plot_importance as plot_importance
    from treecli.api.effects import effects as effects
    from treecli.api.effects import pdp as pdp
    from treecli.api.explaining import contributions as contributions
    from treecli.api.exporting import export as export
    from treecli.api.pruning import prune as prune
    from treecli.api.ranking import importance as importance
    from treecli.api.reporting import report as report
    from treecli.api.selecting import select as select
    from treecli.api.showing import show as show
    from treecli.api.starting import init as init
    from treecli.api.training import cv as cv
    from treecli.api.training import fit as fit
    from treecli.api.tuning import tune as tune
    from treecli.model.model import Model as Model
    from treecli.model.model import load as load
    from treecli.runtime.cluster import use_cluster as use_cluster

__version__ = "0.1.0"

_HOMES = {
    "Model": "model.model",
    "contributions": "api.explaining",
    "cv": "api.training",
    "effects": "api.effects",
    "export": "api.exporting",
    "fit": "api.training",
    "importance": "api.ranking",
    "init": "api.starting",
    "load": "model.model",
    "pdp": "api.effects",
    "plot": "api.drawing",
    "plot_contributions": "api.drawing",
    "plot_importance": "api.drawing",
    "prune": "api.pruning",
    "report": "api.reporting",
    "select": "api.selecting",
    "show": "api.showing",
    "tune": "api.tuning",
    "use_cluster": "runtime.cluster",
}

__all__ = ["UserError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'treecli' has no attribute {name!r}")
    return getattr(import_module(f"treecli.{_HOMES[name]}"), name)
