"""The text of commands.md and parameters.md, from the code. `docs.build` writes them."""

import inspect

import typer

from treecli.cli.app import make_app
from treecli.config.families import FAMILIES, parameters_of
from treecli.config.parameters import ALIASES, Range
from treecli.config.resolve import SECTIONS
from treecli.config.settings import settings_of

GENERATED = "<!-- Made by `python -m docs.build`; edit the code, not this page. -->"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def option_row(option, context):
    usage, meaning = option.get_help_record(context)
    return [f"`{usage.split()[0] if option.param_type_name == 'argument' else usage}`", meaning]


def commands_page():
    parts = [
        "# Commands",
        GENERATED,
        "Each command prints this with `--help`. The [guide](guide.md) shows them at work.",
    ]
    for name, command in typer.main.get_command(make_app()).commands.items():
        about, _, examples = command.help.partition("\b\nExample:\n")
        parts += [f"## {name}", about.strip(), f"```\n{inspect.cleandoc(chr(10) + examples)}\n```"]
        parts.append(
            table(
                ["argument or option", "meaning"],
                [option_row(option, typer.Context(command)) for option in command.params],
            )
        )
    return "\n\n".join(parts) + "\n"


def spelled(value):
    if isinstance(value, Range):
        return f"{value.low:g} to {value.high:g}" + " (log)" * value.log
    if isinstance(value, list | tuple):
        return ", ".join(map(spelled, value))
    return "" if value in (None, {}) else str(value).lower() if isinstance(value, bool) else str(value)


def setting_row(setting):
    return [f"`{setting.name}`", setting.description, setting.accepted, spelled(setting.default), spelled(setting.tune)]


def parameters_page():
    header = ["key", "meaning", "values", "default", "`tune` tries"]
    parts = [
        "# Config keys and parameters",
        GENERATED,
        "Flags override the YAML file, which overrides the defaults. A parameter goes under `model:`, beside "
        "`family:`, or after `--set`. A blank default is chosen from the data. `seed:` stands at the top, and is 1.",
        "These names from other tools work too: " + ", ".join(f"`{a}` (`{b}`)" for a, b in ALIASES.items()) + ".",
    ]
    for name, section in SECTIONS.items():
        parts += [f"## `{name}:`", table(header[:4], [setting_row(each)[:4] for each in settings_of(section).values()])]
    for family in FAMILIES:
        declared = parameters_of(family)
        parts += [
            f"## {family}",
            inspect.getdoc(declared),
            table(header, map(setting_row, settings_of(declared).values())),
        ]
    return "\n\n".join(parts) + "\n"


PAGES = {"commands.md": commands_page, "parameters.md": parameters_page}
