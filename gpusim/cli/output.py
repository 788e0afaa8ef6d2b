"""Standard output: a report as text, or data as JSON."""

import json
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import RenderableType

COLUMNS = 80
"""The width of text that does not go to a terminal."""


def show(parts: "Iterable[RenderableType]", columns: int = COLUMNS) -> None:
    """Print the parts of a report, fitted to the terminal or else to ``columns``."""
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = columns
    with console.capture() as captured:
        for part in parts:
            console.print(part, crop=False)
    lines = captured.get().splitlines()
    click.echo("\n".join(line.rstrip() for line in lines), color=console.is_terminal)


def show_json(data: object) -> None:
    """Print plain data as JSON."""
    click.echo(json.dumps(data, indent=2))


def show_result(
    as_json: bool, data: object, *reports: "Iterable[RenderableType]", columns: int = COLUMNS
) -> None:
    """Print the data as JSON, or else the reports as text."""
    if as_json:
        show_json(data)
    else:
        show(chain(*reports), columns)
