"""A sweep, or a ranking of configurations, as text."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import RenderableType

from gpusim._util.grouping import grouped
from gpusim.analysis.study.results import Row, Sweep
from gpusim.report.text import counted, duration, figures, percent, plain, table, unbroken, words

_MOST_REASONS = 5

Formats = dict[str, tuple[str, Callable[[Any], str]]]
"""For each key of a row, its heading and how its value is written."""

_FORMATS: Formats = {
    "time_us": ("time", duration),
    "speedup": ("speed-up", "{:.2f}x".format),
    "limiter": ("limiter", str),
    "occupancy": ("occupancy", percent),
    "registers_per_thread": ("registers", str),
    "cost": ("cost", "{:,.6g}".format),
    "is_pareto": ("Pareto", lambda is_on_front: "*" * is_on_front),
}


def label(value: object) -> str:
    """A value on an axis, as text."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def sweep_report(sweep: Sweep, written: Sequence[str]) -> Iterator[RenderableType]:
    """Every point, and what was refused or assumed."""
    yield plain(sweep.title, "bold")
    yield _table(sweep, sweep.rows, _FORMATS)
    yield ""
    yield from map(plain, legend(sweep))
    yield from _notes(sweep, written)


def legend(sweep: Sweep) -> Iterator[str]:
    """What the table's columns mean."""
    yield "Speed-ups are over the first point."
    if sweep.cost:
        yield f"Cost is {sweep.cost}. No point beats a starred one in both cost and time."


def fastest(sweep: Sweep) -> str:
    """The best point."""
    return f"Fastest: {_place(sweep, sweep.best)}, at {duration(sweep.best['time_us'])}"


def ranking(sweep: Sweep, top: int, written: Sequence[str]) -> Iterator[RenderableType]:
    """The fastest configuration, and those that come next."""
    best, ranked = sweep.best, sweep.launched
    slower = ("slower by", lambda speedup: f"{best['speedup'] / speedup - 1:.1%}")
    yield plain(sweep.title, "bold")
    yield plain(fastest(sweep))
    yield ""
    yield _table(sweep, ranked[:top], _FORMATS | {"speedup": slower})
    yield ""
    spread = ranked[-1]["time_us"] / best["time_us"]
    yield plain(
        f"{counted(len(ranked), 'configuration')} predicted. "
        f"The slowest takes {spread:.2f} times as long as the fastest."
    )
    yield from _notes(sweep, written)


def _place(sweep: Sweep, row: Row) -> str:
    return " ".join(f"{name}={label(row[name])}" for name in sweep.axes) or "the only point"


def tabulated(
    sweep: Sweep, rows: Sequence[Row], formats: Formats = _FORMATS
) -> tuple[list[str], list[list[str]]]:
    """The headings of the figures, and each row's axis values and figures."""
    shown = {key: each for key, each in formats.items() if key in rows[0]}
    shown |= {f"time_us.{name}": (name, duration) for name in sweep.suite}
    cells = [
        [
            *(label(row[name]) for name in sweep.axes),
            *(_cell(row, key, write) for key, (_, write) in shown.items()),
        ]
        for row in rows
    ]
    return [heading for heading, _ in shown.values()], cells


def _table(sweep: Sweep, rows: Sequence[Row], formats: Formats) -> RenderableType:
    headings, cells = tabulated(sweep, rows, formats)
    columns = [*map(words, sweep.axes), *figures(*headings)]
    for column in columns:
        column.header, column.no_wrap = plain(str(column.header)), True
    return table(columns, cells)


def _cell(row: Row, key: str, write: Callable[[Any], str]) -> str:
    if row[key] is not None:
        return write(row[key])
    return "refused" if key == "time_us" else ""


def _notes(sweep: Sweep, written: Sequence[str]) -> Iterator[RenderableType]:
    yield from map(plain, remarks(sweep))
    yield from (unbroken(f"Wrote {name}") for name in written)


def remarks(sweep: Sweep) -> Iterator[str]:
    """What was refused, sampled, assumed or resumed."""
    refused = grouped((row for row in sweep.rows if row["refused"]), lambda row: row["refused"])
    for reason, rows in list(refused.items())[:_MOST_REASONS]:
        others = f" and {len(rows) - 1:,} more" * (len(rows) > 1)
        yield from f"Refused: {_place(sweep, rows[0])}{others}: {reason}".split("\n")[:3]
    if len(refused) > _MOST_REASONS:
        yield f"Refused: more, for other reasons. --json gives all {len(refused):,}."
    if error := max(row["sampling_error"] for row in sweep.launched):
        yield f"Sampled: times may be about {percent(error)} from those of --exact."
    yield from (f"Assumed: {each}" for each in sweep.assumptions)
    if sweep.resumed:
        yield f"Resumed: {counted(sweep.resumed, 'prediction')} came from the journal."
