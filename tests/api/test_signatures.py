"""Python offers what the command line does, and speaks of it in Python's words."""

import ast
import inspect
import re

import pytest
import typer

import treecli
from tests.support import ROOT, mixed_table
from treecli.cli.app import COMMANDS, make_app

OF_THE_TERMINAL = {"format", "quiet", "chart", "redundant", "assignments"}
KEYWORDS = {"feature": "features"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_is_a_function_with_its_options(name):
    flags = {each.name for each in typer.main.get_command(make_app()).commands[name].params} - OF_THE_TERMINAL
    missing = {KEYWORDS.get(flag, flag) for flag in flags} - set(inspect.signature(getattr(treecli, name)).parameters)
    assert name in dir(treecli)
    needless = {"init": {"threads"}, "show": {"threads"}, "export": {"threads"}, "cv": {"table"}}  # cv returns them all
    assert missing <= needless.get(name, set())


def test_a_mistake_names_the_keyword_in_python_and_the_flag_in_a_shell(cli):
    table = mixed_table().assign(y=lambda rows: rows["count"])
    with pytest.raises(treecli.UserError, match="task='classification' or task='regression'"):
        treecli.fit(table, "y")
    assert "--task classification or --task" in cli("fit", "-", "-t", "y", stdin=table.to_csv(), status=2).err


def test_no_message_of_the_library_spells_a_flag_itself():
    spelled = []
    for path in (ROOT / "treecli").rglob("*.py"):
        if {"cli", "terminal"}.isdisjoint(path.relative_to(ROOT).parts):
            for call in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(call, ast.Call) and getattr(call.func, "id", "") in ("UserError", "warn", "note"):
                    spelled += re.findall(r"--[a-z]+|\bDATA\b", ast.unparse(call))
    assert not spelled
