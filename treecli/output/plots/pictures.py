"""What `show --plot` draws. Each picture depends on an ability of the model, never on its family."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from treecli.model.abilities import Traced
from treecli.model.model import Model
from treecli.model.outline import Outlined, Prunable
from treecli.model.terms import Tabulated
from treecli.output.plots.learning import learning_curve, trace_plot
from treecli.output.plots.terms import term_pictures
from treecli.output.plots.tree import cp_curve, tree_drawing


def pictures(model: Model, terms: bool = True) -> Iterator[tuple[str, Figure]]:
    """Each picture that the model allows, with its file's stem."""
    predictor, schema = model.learner, model.feature_schema
    if isinstance(predictor, Outlined):
        yield "tree", tree_drawing(predictor.outline(schema), schema.target)
    if isinstance(predictor, Prunable):
        yield "cp", cp_curve(predictor.cp_table(), schema.target)
    if isinstance(predictor, Traced):
        yield "trace", trace_plot(predictor.chain_trace(), schema.target)
    if terms and isinstance(predictor, Tabulated):
        yield from term_pictures(predictor.terms, schema)
    if model.curves.rounds > 1:
        yield "log", learning_curve(model.curves, schema.target, model.family)
