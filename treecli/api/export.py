"""`export`: taking a model elsewhere."""

from collections.abc import Sequence
from pathlib import Path

from treecli.api.run import ModelSource, open_run
from treecli.output.export.formula import formula_of
from treecli.output.export.json import to_json
from treecli.output.export.sql import to_sql
from treecli.runtime.errors import UserError, suggestion
from treecli.runtime.files import Inputs, atomic_write
from treecli.runtime.limits import require_extra
from treecli.runtime.naming import option
from treecli.runtime.progress import note

FORMS = ("sql", "onnx", "json")


def _check_destination(out: Path, overwrite: bool, to: str, inputs: Inputs) -> None:
    if out in inputs:
        raise UserError(f"{out} belongs to the model that is being exported. Use another {option('out')}.")
    if out.exists() and not out.is_file():
        raise UserError(f"{out} is not a file. Name one, such as {option('out', f'model.{to}')}")
    if out.exists() and not overwrite:
        raise UserError(f"{out} is there already. Give {option('overwrite', True)} to replace it.")


def export(
    model: ModelSource,
    to: str,
    *,
    dialect: str | None = None,
    table: str | None = None,
    keep: Sequence[str] = (),
    cutoff: float | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> str | bytes:
    """The model as a SQL query, an ONNX file's bytes or a JSON document, which give what `predict` gives.

    The query is for the `dialect` sqlite, duckdb or postgres; without one, SQLite and DuckDB both run it. It reads
    `table`, by default `data`, and copies the `keep` columns. `out` names a file to write as well.
    """
    if to not in FORMS:
        raise UserError(f"There is no export to {to!r}. {suggestion(to, FORMS)}")
    if to != "sql" and (table is not None or keep or dialect is not None):
        options = f"{option('table')}, {option('keep')} and {option('dialect')}"
        raise UserError(f"{options} apply only to {option('to', 'sql')}.")
    run = open_run(model)
    if out is not None:
        _check_destination(Path(out), overwrite, to, Inputs(run.files))
    fitted = run.model
    formula = formula_of(fitted, cutoff)
    written: str | bytes
    if to == "sql":
        written = to_sql(
            formula, "data" if table is None else table, [keep] if isinstance(keep, str) else keep, dialect
        )
    elif to == "json":
        written = to_json(formula, fitted.family)
    else:
        require_extra("onnx", "onnx")
        from treecli.output.export.onnx import to_onnx

        written = to_onnx(formula)
    if out is not None:
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(Path(out)) as file:
            file.write(written.encode() if isinstance(written, str) else written)
        note(f"Saved {out}")
    return written
