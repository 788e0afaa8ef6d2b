"""Reproductions as text and as a plot."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from rich.console import RenderableType

from gpusim.report.plots import panels
from gpusim.report.text import counted, figures, number, plain, table, words
from gpusim.reproduce.records import Chart, Reproduction, Value

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def listing(titles: Mapping[str, str]) -> RenderableType:
    """The names, each with its title."""
    return table([words(), words()], titles.items())


def sheets(
    titles: Mapping[str, str], results: Mapping[str, Reproduction]
) -> Iterator[RenderableType]:
    """Each reproduction's values and notes, then a line for each failure, and the totals."""
    for name, result in results.items():
        yield from _sheet(name, titles[name], result)
    yield from _verdict(results)


def _sheet(name: str, title: str, result: Reproduction) -> Iterator[RenderableType]:
    yield plain(f"{name}: {title}", "bold")
    yield from (plain(result.source), "")
    columns = [words("value"), *figures("published", "derived", "recomputed"), words("result")]
    yield from (table(columns, map(_row, result.values)), "")
    for note in result.notes:
        yield from (plain(note), "")


def _verdict(results: Mapping[str, Reproduction]) -> Iterator[RenderableType]:
    for name, result in results.items():
        yield from (plain(f"FAILS in {name}: {each.label}", "red") for each in result.failures)
    values = [each for result in results.values() for each in result.values]
    failed = sum(not each.passes for each in values)
    differing = sum(each.expected == "differs" for each in values)
    yield plain(
        f"{counted(len(values), 'value')}: {len(values) - failed - differing} hold, "
        f"{differing} differ as noted, {failed} fail."
    )


def _row(value: Value) -> list[RenderableType]:
    sign = {"at most": "<= ", "at least": ">= "}.get(value.expected, "")
    reference = sign + number(value.reference)
    outcome = "holds" if sign else f"within {value.tolerance:.2g}" if value.tolerance else "equal"
    if value.expected == "differs":
        outcome = "differs"
    return [
        value.label,
        *((reference, "") if value.origin == "published" else ("", reference)),
        number(value.recomputed),
        outcome if value.passes else plain("FAILS", "red"),
    ]


def reproduction_plot(charts: Sequence[Chart]) -> "Figure":
    """A panel for each chart."""
    figure, drawn = panels(len(charts), per_row=3, width=5.2, height=4)
    for axes, chart in zip(drawn, charts, strict=True):
        _panel(axes, chart)
    return figure


def _panel(axes: "Axes", chart: Chart) -> None:
    labels = list(dict.fromkeys(each.label for each in chart.series))
    width, unnamed = 0.8 / len(labels), set(labels)
    for each in chart.series:
        at = labels.index(each.label)
        colour, label = f"C{at}", each.label if each.label in unnamed else None
        unnamed.discard(each.label)
        if each.style == "bars":
            places = np.arange(len(each.x))
            shifted = places + (at + 0.5) * width - 0.4
            axes.bar_label(axes.bar(shifted, each.y, width, color=colour, label=label), fmt="%.3g")
            axes.set_xticks(places, [str(name) for name in each.x], fontsize="small")
        else:
            axes.plot(each.x, each.y, "-" if each.style == "line" else "o", c=colour, label=label)
    if "x" in chart.log:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:.0f}")
    if "y" in chart.log:
        axes.set_yscale("log")
    axes.margins(y=0.1)
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
    axes.set_title(chart.title, fontsize="medium")
    axes.legend(fontsize="small")
