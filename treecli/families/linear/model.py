"""A fitted linear model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from treecli.data.schema import Schema
from treecli.families.linear.design import Scaling, level_codes
from treecli.model.abilities import Predictor
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.records import require, require_finite, require_starts, stored

KINDS = {"identity": "linear", "log": "log-linear", "logit": "logistic", "softmax": "multinomial"}


@stored("linear", "link intercept scaling slopes effects effect_starts level_counts mean_sizes")
@dataclass(frozen=True, eq=False)
class LinearPredictor(Predictor):
    """An intercept and a term a column, each with a mean of zero over the training rows."""

    intercept: Floats  # [output]
    scaling: Scaling
    slopes: Floats  # [column, output], per standard deviation; 0 for categories
    # A category has an effect for each level, a number one for any value; then comes that of a missing value.
    effects: Floats  # [place, output]
    effect_starts: Ints  # [column + 1]
    level_counts: Ints
    mean_sizes: Floats  # [column]: the term's mean absolute value over the training rows

    def effects_of(self, column: int) -> Floats:
        return self.effects[self.effect_starts[column] : self.effect_starts[column + 1]]

    def term(self, values: Floats, column: int) -> Floats:
        """[row, output]"""
        if self.level_counts[column]:
            return self.effects_of(column).take(level_codes(values, self.level_counts[column]), axis=0)
        line = self.scaling.standardise(values, column)[:, None] * self.slopes[column]
        return line + self.effects_of(column).take(np.isnan(values), axis=0)

    def scores(self, x: Floats) -> Floats:
        scores = np.tile(self.intercept, (x.shape[1], 1))
        for column, values in enumerate(x):
            scores += self.term(values, column)
        return scores

    def term_columns(self) -> list[tuple[int, ...]]:
        return [(column,) for column in range(len(self.slopes))]

    def term_scores(self, x: Floats) -> Floats:
        return np.stack([self.term(values, column) for column, values in enumerate(x)], axis=1)

    def importances(self) -> dict[str, Floats]:
        return {"mean_abs_score": self.mean_sizes}

    def summary(self, schema: Schema) -> dict[str, str | int | float]:
        return {"kind": f"{KINDS[self.link]} regression", "terms": len(self.slopes)}

    def tables(self, schema: Schema) -> dict[str, pd.DataFrame]:
        """Coefficients in the columns' own units: a score is the intercept, plus coefficient × value for
        each number, plus the coefficient of each level or missing value."""
        intercept, names, rows = self.intercept.copy(), [], []
        for index, column in enumerate(schema.columns):
            effects = self.effects_of(index)
            if column.levels:
                names += [(column.name, "level", level) for level in column.levels]
                rows += list(effects[:-1])
                at_zero = np.zeros_like(intercept)
            else:
                names.append((column.name, "slope", ""))
                rows.append(self.slopes[index] / self.scaling.spread[index])
                at_zero = effects[0] - rows[-1] * self.scaling.centre[index]
            intercept += at_zero
            if column.missing:
                names.append((column.name, "missing", ""))
                rows.append(effects[-1] - at_zero)
        table = pd.DataFrame([("", "intercept", ""), *names], columns=["term", "kind", "level"])
        headers = [f"coefficient_{name}" for name in schema.target.classes] if len(intercept) > 1 else ["coefficient"]
        return {"terms": table.join(pd.DataFrame(np.array([intercept, *rows]), columns=headers))}

    def check(self, schema: Schema) -> None:
        columns, outputs = len(schema.columns), task_of(schema).score_count(self.link)
        require(outputs and self.link in KINDS, "the outputs")
        require(np.array_equal(self.level_counts, schema.level_counts), "the levels")
        require_starts(self.effect_starts, len(self.effects), "the effects")
        require(np.array_equal(np.diff(self.effect_starts), np.maximum(self.level_counts, 1) + 1), "the effects")
        require_finite(self.effects, (len(self.effects), outputs), "the effects")
        require_finite(self.intercept, (outputs,), "the coefficients")
        require_finite(self.slopes, (columns, outputs), "the coefficients")
        for values in (*self.scaling, self.mean_sizes):
            require_finite(values, (columns,), "the columns' scales")
        require((self.scaling.spread > 0).all(), "the columns' scales")
