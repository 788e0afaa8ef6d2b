"""A sweep, or a ranking of configurations, as text."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from rich.console import RenderableType

from gpusim._util.grouping import grouped
from gpusim.analysis.study.results import Row, Sweep, compared, data_range
from gpusim.report.doubt import UNCLEAR, untold
from gpusim.report.prediction import time_range
from gpusim.report.text import (
    counted,
    duration,
    figures,
    listed,
    percent,
    plain,
    table,
    unbroken,
    words,
)

_MOST_REASONS, _MOST_RIVALS = 5, 3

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
    yield from map(plain, missing_data(sweep))
    yield _table(sweep, sweep.rows, _FORMATS)
    yield ""
    yield from map(plain, legend(sweep))
    yield from _notes(sweep, written)


def legend(sweep: Sweep) -> Iterator[str]:
    """What the table's columns mean."""
    yield "Speed-ups are over the first point."
    first, *others = sweep.launched
    if errors := [compared(first, row).speedup_error for row in others if not row["is_clear"]]:
        yield untold(f"Where one is {UNCLEAR}, that point and the first", max(errors))
    if sweep.cost:
        yield f"Cost is {sweep.cost}. No point beats a starred one in both cost and time."
    steps = (compared(*pair) for pair in pairwise(sweep.pareto))
    if errors := [each.speedup_error for each in steps if not each.is_clear]:
        yield untold("Some starred points", max(errors))


def missing_data(sweep: Sweep) -> Iterator[str]:
    """That the times are for made-up data, if other data could give very different ones."""
    if keys := list(dict.fromkeys(key for each in sweep.data_ranges for key in each.arguments)):
        options = " ".join(f"--arg {key}=VALUE" for key in keys)
        yield (
            f"These times are for made-up data, and depend on {listed(keys)}, which was not given. "
            f"Add {options}: @FILE.npy for a buffer, or else a number."
        )


def fastest(sweep: Sweep) -> str:
    """The best point, or those among which it lies."""
    best, rivals = sweep.best, sweep.rivals
    time = duration(best["time_us"]) + " on made-up data" * bool(sweep.data_ranges)
    if not rivals:
        return f"Fastest: {_place(sweep, best)}, at {time}."
    places = [_place(sweep, row) for row in (best, *rivals[:_MOST_RIVALS])]
    places += [f"{len(rivals) - _MOST_RIVALS:,} more"] * (len(rivals) > _MOST_RIVALS)
    error = max(compared(row, best).speedup_error for row in rivals)
    return f"No clear fastest, at about {time}: {untold(listed(places), error)}"


def ranking(sweep: Sweep, top: int, written: Sequence[str]) -> Iterator[RenderableType]:
    """The fastest configuration, and those that come next."""
    best, ranked = sweep.best, sweep.launched
    slower = ("slower by", lambda speedup: f"{best['speedup'] / speedup - 1:.1%}")
    yield plain(sweep.title, "bold")
    yield from map(plain, missing_data(sweep))
    yield plain(fastest(sweep))
    yield ""
    shown = [
        row | {"is_clear": row is best or compared(row, best).is_clear} for row in ranked[:top]
    ]
    yield _table(sweep, shown, _FORMATS | {"speedup": slower})
    yield ""
    spread, _, is_clear = compared(ranked[-1], best)
    slowest = f" The slowest takes {spread:.2f} times as long as the fastest." * is_clear
    yield plain(f"{counted(len(ranked), 'configuration')} predicted.{slowest}")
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
    headings = [heading for heading, _ in shown.values()]
    if sweep.data_ranges:
        headings.append("on other data")
        for own, spread in zip(cells, map(data_range, rows), strict=True):
            own.append(time_range(spread) if spread else "")
    return headings, cells


def _table(sweep: Sweep, rows: Sequence[Row], formats: Formats) -> RenderableType:
    headings, cells = tabulated(sweep, rows, formats)
    columns = [*map(words, sweep.axes), *figures(*headings)]
    for column in columns:
        column.header, column.no_wrap = plain(str(column.header)), True
    return table(columns, cells)


def _cell(row: Row, key: str, write: Callable[[Any], str]) -> str:
    if key == "speedup" and row["is_clear"] is False:
        return UNCLEAR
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
