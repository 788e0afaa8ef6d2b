"""Two predictions side by side, as text and as a page."""

from collections.abc import Callable, Iterator
from typing import Any

from rich.console import RenderableType

from gpusim.analysis.advice.difference import Difference
from gpusim.report import prediction
from gpusim.report.advice import gain
from gpusim.report.doubt import on_which_data, untold
from gpusim.report.html import render
from gpusim.report.names import LIMITERS, stall_label
from gpusim.report.text import count, duration, figures, number, percent, plain, size, table, words

_CHANGED = 0.02
"""A measured figure that moves by less than this share of itself, or of 1, is left out."""
_LEAST_SHARE = 0.05
"""A bound or a stall is left out if it is under this share of the time on both sides."""

_WORK: dict[str, tuple[str, Callable[[Any], str]]] = {
    "machine_instructions": ("Instructions", count),
    "flops.fp32": ("FP32 operations", count),
    "flops.fp64": ("FP64 operations", count),
    "counters.global_load_sectors": ("Global load sectors", count),
    "counters.global_store_sectors": ("Global store sectors", count),
    "counters.global_atomic_sectors": ("Global atomic sectors", count),
    "counters.local_load_sectors": ("Local load sectors", count),
    "counters.shared_load_requests": ("Shared loads", count),
    "counters.shared_load_bank_conflicts": ("Shared load conflicts", count),
    "counters.shared_store_bank_conflicts": ("Shared store conflicts", count),
    "counters.l1_hit_rate": ("L1 hit rate", percent),
    "counters.l2_hit_rate": ("L2 hit rate", percent),
    "counters.dram_read_bytes": ("DRAM reads", size),
    "counters.dram_write_bytes": ("DRAM writes", size),
    "occupancy.theoretical": ("Theoretical occupancy", percent),
    "occupancy.achieved": ("Achieved occupancy", percent),
    "launch.registers_per_thread": ("Registers per thread", count),
    "launch.shared_bytes": ("Shared per block", size),
    "launch.spill_bytes": ("Spills", size),
}
_MAIN_FIELDS = (
    "sm.count",
    "sm.clock_mhz",
    "fp32.lanes",
    "fp64.lanes",
    "l1.size_bytes",
    "l2.size_bytes",
    "dram.bandwidth_gb_s",
    "dram.latency_ns",
)
"""Two boards differ in most fields, so only these are shown."""


Row = tuple[str, str, str, str]
"""A label, the values for A and B, and their ratio."""


def difference_report(difference: Difference) -> Iterator[RenderableType]:
    """Which is faster, and the figures that differ."""
    yield plain(_headline(difference), "bold")
    for letter, verdict, setting in _sides(difference):
        yield from (plain(f"{letter}: {verdict}"), plain(f"   {setting}"))
    for title, rows in _tables(difference).items():
        columns = [words(title), *figures("A", "B", "B / A")]
        for column, width in zip(columns, (28, 13, 13, 7), strict=True):
            column.min_width = width
        yield from ("", table(columns, rows))


def difference_page(difference: Difference, is_whole: bool = True) -> str:
    """The same as a page."""
    values = {"headline": _headline(difference), "sides": _sides(difference)}
    return render("difference.html", is_whole, **values, tables=_tables(difference))


def _headline(difference: Difference) -> str:
    data = on_which_data(difference.before, difference.after)
    if not difference.is_clear:
        return untold(f"A and B{data}", difference.speedup_error)
    headline = f"B is {gain(difference.speedup)} than A{data}."
    return headline.replace("no faster than", "about as fast as")


def _sides(difference: Difference) -> list[tuple[str, str, str]]:
    pairs = ("A", difference.before), ("B", difference.after)
    return [
        (letter, next(prediction.verdict(each)), prediction.setting(each)) for letter, each in pairs
    ]


def _tables(difference: Difference) -> dict[str, list[Row]]:
    before, after = difference.before, difference.after
    moved = {
        key: pair
        for key, pair in difference.changes.items()
        if all(type(each) in (int, float) for each in pair)
        and abs(pair[0] - pair[1]) > _CHANGED * max(*pair, 1)
    }

    def large(group: str, wholes: tuple[float, float]) -> Iterator[tuple[str, tuple[float, float]]]:
        for key, pair in sorted(moved.items(), key=lambda item: -max(item[1])):
            is_large = any(
                part >= _LEAST_SHARE * whole for part, whole in zip(pair, wholes, strict=True)
            )
            if key.startswith(f"{group}.") and is_large:
                yield key.removeprefix(f"{group}."), pair

    bounds = large("bounds_us", (before.time_us, after.time_us))
    stalls = large("stalls", (sum(before.stalls.values()), sum(after.stalls.values())))
    tables = {
        "Device": [_row(name, pair, number) for name, pair in _fields(difference)],
        "Time alone": [_row(LIMITERS[name].label, pair, duration) for name, pair in bounds],
        "Work": [
            _row(label, moved[key], form) for key, (label, form) in _WORK.items() if key in moved
        ],
        "Stalls, cycles/instr": [
            _row(stall_label(key), pair, "{:,.1f}".format) for key, pair in stalls
        ],
    }
    return {title: rows for title, rows in tables.items() if rows}


def _fields(difference: Difference) -> Iterator[tuple[str, tuple[Any, Any]]]:
    is_same_board = difference.before.device == difference.after.device
    for key, pair in difference.changes.items():
        group, _, name = key.partition(".")
        if group == "spec" and (is_same_board or name in _MAIN_FIELDS):
            yield name, pair


def _row(label: str, pair: tuple[Any, Any], form: Callable[[Any], str]) -> Row:
    first, second = pair
    if type(first) not in (int, float):
        return label, str(first), str(second), ""
    return label, form(first), form(second), f"{second / first:,.2f}" if first else ""
