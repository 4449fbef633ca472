"""A fitted explainable boosting machine."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from treecli.data.schema import Schema
from treecli.model.abilities import Predictor
from treecli.model.tasks import task_of
from treecli.model.terms import Term, importance_table
from treecli.runtime.arrays import Floats
from treecli.runtime.parallel import run_blocks
from treecli.runtime.records import require, require_finite, stored

BLOCK_ROWS = 16_384


@stored("ebm", "link intercept terms bags")
@dataclass(frozen=True, eq=False)
class EbmPredictor(Predictor):
    """An intercept plus lookup tables: one for each column, in the columns' order, then the pairs."""

    intercept: Floats  # [output]
    terms: tuple[Term, ...]
    bags: int

    def scores(self, x: Floats) -> Floats:
        scores = np.tile(self.intercept, (x.shape[1], 1))

        def add_terms(start: int, stop: int) -> None:
            for term in self.terms:
                scores[start:stop] += term.look_up(x[:, start:stop])

        run_blocks(add_terms, len(scores), BLOCK_ROWS)
        return scores

    def term_columns(self) -> list[tuple[int, ...]]:
        return [term.columns for term in self.terms]

    def term_scores(self, x: Floats) -> Floats:
        return np.stack([term.look_up(x) for term in self.terms], axis=1)

    def check(self, schema: Schema) -> None:
        outputs = task_of(schema).score_count(self.link)
        require(self.link in ("identity", "logit", "softmax") and outputs > 0, "the outputs")
        require_finite(self.intercept, (outputs,), "the outputs")
        for term in self.terms:
            term.check(schema, outputs)
        columns = len(schema.columns)
        require(self.term_columns()[:columns] == [(column,) for column in range(columns)], "the terms' columns")

    def importances(self) -> dict[str, Floats]:
        """A column has its own term's importance, and half of each of its pairs'."""
        columns = [column for term in self.terms for column in term.columns]
        shares = [term.importance / len(term.axes) for term in self.terms for _ in term.axes]
        return {"score": np.bincount(columns, shares).astype(np.float64)}

    def summary(self, schema: Schema) -> dict[str, str | int | float]:
        facts: dict[str, str | int | float] = {
            "terms": len(self.terms),
            "pairs": len(self.terms) - len(schema.columns),
            "bags": self.bags,
        }
        if len(self.intercept) == 1:
            return facts | {"intercept": float(self.intercept[0])}
        intercepts = zip(schema.target.classes, self.intercept.tolist(), strict=True)
        return facts | {f"intercept of {name}": value for name, value in intercepts}

    def tables(self, schema: Schema) -> dict[str, pd.DataFrame]:
        return {"terms": importance_table(self.terms, schema)}
