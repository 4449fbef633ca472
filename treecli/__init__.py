"""Tree models from a table: honest errors, the variables that matter, and their effects.

Each command is a function of its name. Names are imported on first use, so that `treecli --help` loads neither
pandas nor numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from treecli.runtime.errors import UserError as UserError

if TYPE_CHECKING:
    from treecli.api.cv import cv as cv
    from treecli.api.evaluate import evaluate as evaluate
    from treecli.api.explain import explain as explain
    from treecli.api.explain import explain_batches as explain_batches
    from treecli.api.export import export as export
    from treecli.api.fit import fit as fit
    from treecli.api.importance import importance as importance
    from treecli.api.importance import select as select
    from treecli.api.init import init as init
    from treecli.api.pdp import Effects as Effects
    from treecli.api.pdp import effects as effects
    from treecli.api.pdp import pdp as pdp
    from treecli.api.plot import plot as plot
    from treecli.api.plot import plot_contributions as plot_contributions
    from treecli.api.plot import plot_importance as plot_importance
    from treecli.api.predict import predict as predict
    from treecli.api.prune import prune as prune
    from treecli.api.report import report as report
    from treecli.api.run import Run as Run
    from treecli.api.show import show as show
    from treecli.api.tune import tune as tune
    from treecli.inspection.selection import Selection as Selection
    from treecli.model.model import Model as Model
    from treecli.model.model import load as load
    from treecli.output.report.page import Report as Report
    from treecli.runtime.cluster import use_cluster as use_cluster
    from treecli.runtime.parallel import use_threads as use_threads
    from treecli.tuning.result import Tuning as Tuning
    from treecli.validation.cross_validation import CrossValidation as CrossValidation

    contributions = explain

__version__ = "0.2.0"

_HOMES = {
    "CrossValidation": "validation.cross_validation",
    "Effects": "api.pdp",
    "Model": "model.model",
    "Report": "output.report.page",
    "Run": "api.run",
    "Selection": "inspection.selection",
    "Tuning": "tuning.result",
    "cv": "api.cv",
    "effects": "api.pdp",
    "evaluate": "api.evaluate",
    "explain": "api.explain",
    "explain_batches": "api.explain",
    "export": "api.export",
    "fit": "api.fit",
    "importance": "api.importance",
    "init": "api.init",
    "load": "model.model",
    "pdp": "api.pdp",
    "plot": "api.plot",
    "plot_contributions": "api.plot",
    "plot_importance": "api.plot",
    "predict": "api.predict",
    "prune": "api.prune",
    "report": "api.report",
    "select": "api.importance",
    "show": "api.show",
    "tune": "api.tune",
    "use_cluster": "runtime.cluster",
    "use_threads": "runtime.parallel",
}
_SYNONYMS = {"contributions": "explain"}
__all__ = ["UserError", *_HOMES, *_SYNONYMS]


def __getattr__(name: str) -> Any:
    name = _SYNONYMS.get(name, name)
    if name not in _HOMES:
        raise AttributeError(f"module 'treecli' has no attribute {name!r}")
    return getattr(import_module(f"treecli.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
