"""Contributions for any predictor, by the way that suits its abilities."""

from dataclasses import dataclass, replace

import numpy as np

from treecli.data.schema import Schema
from treecli.models.base import Additive, Predictor, TreePredictor
from treecli.models.links import score_count
from treecli.runtime.arrays import Floats

SAMPLES = 32


@dataclass(frozen=True, eq=False)
class Contributions:
    """A row's score is its base plus its values. Two classes have one output, for the positive class."""

    method: str
    scale: str  # what the scores are, such as "log-odds of Churn = Yes"
    classes: tuple[str, ...]  # of the outputs, if there are several
    names: tuple[str, ...]  # [term]
    columns: tuple[tuple[int, ...], ...]  # [term]: the features that it reads; an offset reads none
    base: Floats  # [row, output]
    values: Floats  # [row, term, output]

    @property
    def scores(self) -> Floats:
        """[row, output]"""
        return self.base + self.values.sum(axis=1)

    def by_column(self, count: int) -> Floats:
        """[row, column, output] for `count` features: each of a pair has half of the pair's term."""
        values = np.zeros((len(self.values), count, self.values.shape[2]))
        for term, columns in enumerate(self.columns):
            for column in columns:
                values[:, column] += self.values[:, term] / len(columns)
        return values


def scale_name(predictor: Predictor, schema: Schema) -> str:
    """What the predictor's additive scale measures."""
    target = schema.target
    if not target.classes:
        name = f"{target.transform}({target.name})" if target.transform else target.name
        return f"log(mean {name})" if predictor.link == "log" else name
    words = {"identity": "probability", "logit": "log-odds", "probit": "probit score", "softmax": "softmax score"}
    event = f"{target.name} = {target.classes[1]}" if len(target.classes) == 2 else f"each {target.name}"
    return (
        f"{'log-odds' if (predictor.link, len(target.classes)) == ('softmax', 2) else words[predictor.link]} of {event}"
    )


def _split_scores(predictor: Predictor, schema: Schema, x: Floats, samples: int) -> tuple[str, Floats, Floats]:
    """The method's name, the base and the values. Kernels are imported only where they are needed."""
    if isinstance(predictor, Additive):
        return "the model's own terms", predictor.intercept, predictor.term_scores(x)
    if not isinstance(predictor, TreePredictor):
        raise TypeError("a predictor is either additive or made of trees")
    if predictor.trees.by_median:
        from treecli.explain.contributions.median_shap import median_shap

        return "sampled Shapley values", *median_shap(predictor.trees, x, samples)
    from treecli.explain.contributions.tree_shap import mean_scores, tree_shap

    outputs = np.arange(score_count(predictor.link, schema.class_count))
    if predictor.link == "identity" and len(outputs) == 2:
        outputs = outputs[1:]  # the other class's are their negatives
    return "TreeSHAP", mean_scores(predictor.trees)[outputs], tree_shap(predictor.trees, x, outputs)


def contributions(
    predictor: Predictor, schema: Schema, x: Floats, offset: Floats | None = None, samples: int = SAMPLES
) -> Contributions:
    """Explain the rows `x[column, row]`. `samples` matters only where trees do not add up."""
    method, base, values = _split_scores(predictor, schema, x, samples)
    if schema.class_count == 2 == values.shape[2]:
        contrast = np.array([[-1.0 if predictor.link == "softmax" else 0.0], [1.0]])
        base, values = base @ contrast, values @ contrast
    columns = predictor.term_columns() if isinstance(predictor, Additive) else [(at,) for at in range(len(x))]
    found = Contributions(
        method=method,
        scale=scale_name(predictor, schema),
        classes=schema.target.classes if values.shape[2] > 1 else (),
        names=tuple(" & ".join(schema.columns[column].name for column in term) for term in columns),
        columns=tuple(columns),
        base=np.broadcast_to(base, values.shape[::2]),
        values=values,
    )
    if offset is None:
        return found
    offsets = np.broadcast_to(offset[:, None, None], (len(values), 1, values.shape[2]))
    names = (*found.names, schema.offset or "offset")
    return replace(found, names=names, columns=(*columns, ()), values=np.concatenate([values, offsets], axis=1))
