import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

import treecli
from treecli.cli import options
from treecli.output.text import printable
from treecli.runtime.errors import UserError


def export(
    model: options.ModelPath,
    to: Annotated[Literal["sql", "onnx", "json"], typer.Option(help="The form to write.")],
    dialect: Annotated[
        str | None, typer.Option(metavar="NAME", help="The database that the SQL is for: sqlite, duckdb or postgres.")
    ] = None,
    table: Annotated[str | None, typer.Option(metavar="NAME", help="The table that the SQL reads; data.")] = None,
    keep: options.Keep = None,
    cutoff: options.Cutoff = None,
    out: Annotated[
        Path | None, typer.Option("-o", "--out", metavar="FILE", help="Write this file instead of printing.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
) -> None:
    """Write a model as a SQL query, an ONNX file or JSON.

    \b
    Example:
      treecli export runs/ames --to sql --table houses --keep id > score.sql
      treecli export runs/ames --to onnx -o ames.onnx
    """
    if out is None and to == "onnx" and sys.stdout.isatty():
        raise UserError("An ONNX model is not text. Write it to a file: --out model.onnx")
    kept = options.names_in(keep)
    written = treecli.export(
        model, to, dialect=dialect, table=table, keep=kept, cutoff=cutoff, out=out, overwrite=overwrite
    )
    if out is None:
        if isinstance(written, str):
            written = (printable(written) if sys.stdout.isatty() else written).encode()
        sys.stdout.buffer.write(written)
        sys.stdout.buffer.flush()
