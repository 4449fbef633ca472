"""What `show --plot` draws. Each picture depends on an ability of the model, never on its family."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from treecli.models.base import Traced
from treecli.models.lookup import Tabulated
from treecli.models.model import Model
from treecli.models.outline import Outlined, Prunable
from treecli.output.plots.learning import learning_curve
from treecli.output.plots.terms import term_pictures
from treecli.output.plots.trace import trace_plot
from treecli.output.plots.tree import cp_curve, tree_drawing


def pictures(model: Model, terms: bool = True) -> Iterator[tuple[str, Figure]]:
    """Each picture that the model allows, with its file's stem."""
    predictor, schema = model.predictor, model.schema
    if isinstance(predictor, Outlined):
        yield "tree", tree_drawing(predictor.outline(schema), schema.target)
    if isinstance(predictor, Prunable):
        yield "cp", cp_curve(predictor.cp_table(), schema.target)
    if isinstance(predictor, Traced):
        yield "trace", trace_plot(predictor.chain_trace(), schema.target)
    if terms and isinstance(predictor, Tabulated):
        yield from term_pictures(predictor.terms, schema)
    if len(model.log) > 1:
        yield "log", learning_curve(model.log, schema.target, model.family)
