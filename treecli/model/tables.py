"""The tables that `show` prints."""

from collections.abc import Callable

import pandas as pd

from treecli.data.schema import Schema
from treecli.model.model import Model, confusion_table
from treecli.model.pipeline import feature_table
from treecli.model.terms import Tabulated, Term, find_term, term_table
from treecli.runtime.errors import UserError, listing
from treecli.runtime.progress import note

MOST_LEVELS_LISTED = 50


def schema_table(schema: Schema) -> pd.DataFrame:
    """How the training table was read: a row for each column, with its role, kind, levels and blanks."""
    target = schema.target
    remark = f"fitted as {target.transform}({target.name})" if target.transform else ""
    remark = f"the positive class is {target.classes[1]}" if len(target.classes) == 2 else remark
    rows: list[tuple] = [
        (target.name, "target", "category" if target.classes else "number", target.classes, None, remark)
    ]
    for column in schema.columns:
        remark = "whole numbers" if column.whole and column.kind == "number" else ""
        rows.append((column.name, "feature", column.kind, column.levels, column.missing, remark))
    roles = {name: role for role, name in (("weight", schema.weight), ("offset", schema.offset)) if name}
    rows += [(name, role, "number", (), None, "") for name, role in roles.items()]
    rows += [(name, "left out", "", (), None, why) for name, why in schema.left_out if name not in roles]
    names, parts, kinds, levels, missing, remarks = zip(*rows, strict=True)
    return pd.DataFrame(
        {
            "column": names,
            "role": parts,
            "kind": kinds,
            "missing": pd.array(missing, dtype="Int64"),
            "level_count": pd.array([len(each) or None for each in levels], dtype="Int64"),
            "note": remarks,
            "levels": [listing(each, MOST_LEVELS_LISTED) for each in levels],
        }
    )


def summary_table(model: Model) -> pd.DataFrame:
    """`property, value`: what was fitted, to how many rows, how well, and what the family has to add."""
    target = model.schema.target
    facts: dict[str, object] = {"family": model.family, "target": target.name, "task": target.task}
    if target.transform:
        facts["transform"] = target.transform
    if target.classes:
        facts["classes"] = listing(target.classes)
    facts["features"] = len(model.schema.columns)
    facts |= model.predictor.summary(model.schema)
    for each in model.assessments:
        facts |= {f"{each.part} {name}": value for name, value in ({"rows": each.rows} | each.metrics).items()}
    return pd.DataFrame({"property": list(facts), "value": pd.Series(list(facts.values()), dtype=object)})


def _confusion(model: Model) -> pd.DataFrame:
    assessment = next(each for each in model.assessments if each.confusion is not None)
    note(f"Of the {assessment.rows:,} {assessment.part} rows.")
    return confusion_table(assessment, model.schema)


def _common_tables(model: Model) -> dict[str, Callable[[], pd.DataFrame]]:
    tables = {
        "summary": lambda: summary_table(model),
        "schema": lambda: schema_table(model.schema),
        "features": lambda: feature_table(model.predictor, model.schema),
        "metrics": lambda: model.metrics,
    }
    if model.curves:
        tables["log"] = lambda: model.log
    if any(each.confusion is not None for each in model.assessments):
        tables["confusion"] = lambda: _confusion(model)
    return tables


def term_called(model: Model, name: str | None) -> Term | None:
    """The lookup term that a user means by `name`, unless another table has that name."""
    if name is None or not isinstance(model.learner, Tabulated):
        return None
    if name.strip().casefold() in _common_tables(model) | model.predictor.tables(model.schema):
        return None
    return find_term(name, model.learner.terms, model.feature_schema)


def model_table(model: Model, name: str) -> pd.DataFrame:
    common, wanted = _common_tables(model), name.strip().casefold()
    if wanted in common:
        return common[wanted]()
    own = model.predictor.tables(model.schema)
    if term := term_called(model, name):
        return term_table(term, model.feature_schema)
    if wanted not in own:
        more = ", and one for each term that `terms` lists" if isinstance(model.learner, Tabulated) else ""
        raise UserError(f"This {model.family} model has no table {name!r}. It has: {listing([*own, *common])}{more}.")
    return own[wanted]
