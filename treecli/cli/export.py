import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

import treecli
from treecli.cli import options
from treecli.output.text import printable
from treecli.runtime.errors import UserError
from treecli.runtime.files import atomic_write
from treecli.runtime.progress import note


def _check_destination(out: Path | None, overwrite: bool, to: str) -> None:
    if out is None:
        if to == "onnx" and sys.stdout.isatty():
            raise UserError("An ONNX model is not text. Write it to a file: --out model.onnx")
    elif out.exists() and not out.is_file():
        raise UserError(f"{out} is not a file. Name one, such as --out model.{to}")
    elif out.exists() and not overwrite:
        raise UserError(f"{out} is there already. Give --overwrite to replace it.")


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
    _check_destination(out, overwrite, to)
    written = treecli.export(model, to, cutoff=cutoff, table=table, keep=options.names_in(keep), dialect=dialect)
    if isinstance(written, str):
        written = (printable(written) if out is None and sys.stdout.isatty() else written).encode()
    if out is None:
        sys.stdout.buffer.write(written)
        sys.stdout.buffer.flush()
        return
    out.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(out) as file:
        file.write(written)
    note(f"Saved {out}")
