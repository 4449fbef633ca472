"""Taking a model elsewhere."""

from collections.abc import Sequence
from pathlib import Path

from treecli.model.model import Model, load
from treecli.output.export.formula import formula_of
from treecli.output.export.json import to_json
from treecli.output.export.sql import to_sql
from treecli.runtime.errors import UserError, suggestion
from treecli.runtime.limits import require_extra

FORMS = ("sql", "onnx", "json")


def export(
    model: Model | str | Path,
    to: str,
    *,
    cutoff: float | None = None,
    table: str | None = None,
    keep: Sequence[str] = (),
    dialect: str | None = None,
) -> str | bytes:
    """The model as a SQL query, an ONNX file's bytes or a JSON document, which give what `predict` gives.

    The query reads `table`, by default `data`, and copies the `keep` columns. A `cutoff` overrides the model's own.
    It is for the `dialect` sqlite, duckdb or postgres; without one, SQLite and DuckDB both run it.
    """
    if to not in FORMS:
        raise UserError(f"There is no export to {to!r}. {suggestion(to, FORMS)}")
    if to != "sql" and (table is not None or keep or dialect is not None):
        raise UserError("--table, --keep and --dialect apply only to --to sql.")
    fitted = model if isinstance(model, Model) else load(model)
    formula = formula_of(fitted, cutoff)
    if to == "sql":
        return to_sql(formula, "data" if table is None else table, [keep] if isinstance(keep, str) else keep, dialect)
    if to == "json":
        return to_json(formula, fitted.family)
    require_extra("onnx", "onnx")
    from treecli.output.export.onnx import to_onnx

    return to_onnx(formula)
