"""This MkDocs hook writes the command reference from the command line's own definitions."""

import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

# Defining the commands imports only Typer, so the package and its dependencies need not be installed.
sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from harness.cli import app

PLACEHOLDER = "<!-- tools/manual/command_reference.py inserts the commands here. -->"
DEFAULT_IN_HELP = re.compile(r"\[default: (.*)\]")


def on_page_markdown(markdown: str, **_: object) -> str:
    """Replace the placeholder with a section for each command."""
    if PLACEHOLDER not in markdown:
        return markdown
    sections = [_section(name, command) for name, command in _commands(typer.main.get_command(app))]
    return markdown.replace(PLACEHOLDER, "\n\n".join(sections))


def _commands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each command with its whole name, such as "data fetch"."""
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def _section(name: str, command: Any) -> str:
    """Return a command's heading, help and usage, and a definition of each argument and option."""
    usage = ["nas-harness", name]
    for parameter in command.params:
        if parameter.required:
            usage.append(_spelling(parameter))
        elif parameter.param_type_name == "argument":
            usage.append(f"[{_spelling(parameter)}]")
    if any(parameter.param_type_name == "option" and not parameter.required for parameter in command.params):
        usage.append("[OPTIONS]")
    definitions = [f"`{_spelling(parameter)}`\n:   {_help(parameter)}" for parameter in command.params]
    return "\n\n".join(
        [f"## {name}", inspect.cleandoc(command.help), f"```text\n{' '.join(usage)}\n```", *definitions]
    )


def _spelling(parameter: Any) -> str:
    """Return an argument or an option as a user types it, such as "SUITE..." or "--tier NAME"."""
    if parameter.param_type_name == "argument":
        return f"{parameter.metavar}..." if parameter.nargs == -1 else parameter.metavar
    if parameter.is_flag:
        return parameter.opts[0]
    return f"{parameter.opts[0]} {parameter.metavar}"


def _help(parameter: Any) -> str:
    text = DEFAULT_IN_HELP.sub(r"Default: \1.", parameter.help)
    if parameter.default is None or parameter.default is False:
        return text
    return f"{text} Default: `{parameter.default}`."
