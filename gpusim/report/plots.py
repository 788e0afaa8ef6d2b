"""What the matplotlib figures share. It is an optional dependency, so it is imported late."""

import textwrap
from typing import TYPE_CHECKING

from gpusim.report.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def panels(count: int, per_row: int, width: float, height: float) -> "tuple[Figure, list[Axes]]":
    """An empty figure with a grid of panels, each of the given size in inches."""
    from matplotlib.figure import Figure

    columns, rows = max(min(count, per_row), 1), max(-(-count // per_row), 1)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(count)]


def literal(text: str, width: int | None = None) -> str:
    """Users' text, wrapped to a width and escaped so that ``$...$`` is not read as mathematics."""
    text = printable(text)
    return (textwrap.fill(text, width) if width else text).replace("$", r"\$")
