"""A prediction on one screen: the time and the limiter first, and then the evidence."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Column

from gpusim.report.names import LIMITERS, OCCUPANCY_LIMITS, STALLS, stall_label
from gpusim.report.text import (
    count,
    counted,
    duration,
    figures,
    file_name,
    listed,
    percent,
    plain,
    sections,
    size,
    table,
    words,
)
from gpusim.result import DataRange, LineCost, Prediction

_BOUND_ROWS = 4
_STALL_ROWS = 3
_LINE_ROWS = 3
_LEAST_SHARE = 0.01
COALESCED_SECTORS = 4  # for 32 lanes and 4-byte words
_BAR_COLUMNS = 30
_NAME_COLUMNS = 60
_PLACE_COLUMNS = 20


class Bar(NamedTuple):
    """A row of a bar chart, in the text and on the page."""

    label: str
    figure: str
    share: float
    is_marked: bool
    note: str = ""


def prediction_report(result: Prediction, changed: Iterable[str] = ()) -> Iterator[RenderableType]:
    """The report, part by part. ``changed`` names the device's fields that the user set."""
    headline, *remarks = verdict(result)
    yield Group(plain(headline, "bold"), *map(plain, remarks), plain(setting(result, changed)))
    yield from sections(
        *(each(result) for each in (_bounds, _occupancy, _traffic, _stalls, _lines, _basis))
    )


def verdict(result: Prediction) -> Iterator[str]:
    """The time and the limiter in a sentence, then what qualifies them."""
    kernel, limiter = _shortened(result.kernel, _NAME_COLUMNS), LIMITERS[result.limiter].phrase
    time = duration(result.time_us)
    if spread := result.data_range:
        keys = listed(spread.arguments)
        yield f"{kernel} takes {time_range(spread)} on {result.device}, depending on {keys}."
        options = " ".join(f"--arg {key}=VALUE" for key in spread.arguments)
        yield f"That data was not given. Add {options}: @FILE.npy for a buffer, or else a number."
        if spread.untimed:
            yield f"Some data leads to code that cannot be timed: {spread.untimed}"
        yield f"What follows is for made-up data: {time}, limited by {limiter}."
    else:
        yield f"{kernel} takes {time} on {result.device}, limited by {limiter}."
    if result.limiter not in result.bounds_us:
        yield "No resource is near its limit: the warps mostly wait."
    if uneven := result.imbalance:
        times = f"{uneven.ratio:.{uneven.ratio < 10:d}f} times"
        yield f"The load is uneven: the busiest {uneven.part} has {times} the mean shown below."
    if result.near_ties:
        ties = listed([LIMITERS[name].phrase for name in result.near_ties])
        yield f"Nearly tied with it: {ties}."
    ends = f"{duration(result.interval.low_us)} to {duration(result.interval.high_us)}"
    caveat = "" if result.interval.is_validated else " (wide: this device is not validated)"
    yield f"80% interval: {ends}{caveat}."


def time_range(spread: DataRange) -> str:
    """Such as "6.3 us to 50 us"."""
    ends = dict.fromkeys(map(duration, (spread.fastest_us, spread.slowest_us)))
    return " to ".join(ends) + " or more" * bool(spread.untimed)


def setting(result: Prediction, changed: Iterable[str] = ()) -> str:
    """The launch, the clock, and the device's fields that ``changed`` names."""
    launch = result.launch
    facts = [
        f"Grid {_shape(launch.grid)}",
        f"block {_shape(launch.block)}",
        f"{launch.cache} caches",
        f"{count(result.cycles)} cycles at {result.spec['sm.clock_mhz']:g} MHz",
        *(f"{name}={result.spec[name]}".removesuffix(".0") for name in changed),
    ]
    return ", ".join(facts) + "."


def bound_bars(result: Prediction) -> list[Bar]:
    """The time that each resource needs, the longest first."""
    limiting = result.limiter, *result.near_ties
    return [
        Bar(LIMITERS[name].label, duration(us), us / result.time_us, name in limiting)
        for name, us in _ranked(result.bounds_us)
    ]


def _bounds(result: Prediction) -> Iterator[RenderableType]:
    """Resources that are far from the limit share one line."""
    bars, shown = bound_bars(result), max(_BOUND_ROWS, 1 + len(result.near_ties))
    if rows := [(b.label, b.figure, percent(b.share), _bar(b.share)) for b in bars[:shown]]:
        columns = [words("Speed Of Light"), *figures("time alone", "of duration"), Column()]
        yield table(columns, rows)
    if rest := [f"{bar.label} {percent(bar.share)}" for bar in bars[shown:]]:
        yield plain(", ".join(rest))


def _occupancy(result: Prediction) -> Iterator[RenderableType]:
    yield _labelled("Occupancy", *occupancy_facts(result))


def occupancy_facts(result: Prediction) -> tuple[str, ...]:
    """How full the SMs are, what limits that, and what a block uses."""
    held, launch = result.occupancy, result.launch
    limits = listed([OCCUPANCY_LIMITS[name] for name in held.limited_by])
    resources = [f"{launch.registers_per_thread} registers per thread"]
    if launch.spill_bytes:
        resources.append(f"{size(launch.spill_bytes)} of spills")
    if launch.shared_bytes:
        resources.append(f"{size(launch.shared_bytes)} shared per block")
    return (
        f"{percent(held.theoretical)} theoretical, {percent(held.achieved)} achieved, "
        f"{held.waves_per_sm:,.2f} waves per SM",
        f"{counted(held.blocks_per_sm, 'block')} ({counted(held.warps_per_sm, 'warp')}) per SM, "
        f"limited by {limits}",
        ", ".join(resources),
    )


def _traffic(result: Prediction) -> Iterator[RenderableType]:
    counters = result.counters
    if rows := list(request_rows(result)):
        yield table([words("Memory Workload"), *figures("requests"), words()], rows)
    moved_bytes = counters.dram_read_bytes + counters.dram_write_bytes
    levels = [
        f"{name} hit rate {percent(rate)}"
        for name, rate, sectors in (
            ("L1", counters.l1_hit_rate, counters.l1_hit_sectors + counters.l1_miss_sectors),
            ("L2", counters.l2_hit_rate, counters.l2_read_sectors),
        )
        if sectors
    ]
    if levels or moved_bytes:
        dram = f"{size(counters.dram_read_bytes)} read, {size(counters.dram_write_bytes)} written"
        rate = f"{size(moved_bytes / result.time_us * 1e6)}/s"
        yield plain("; ".join(filter(None, (", ".join(levels), f"DRAM {dram}, {rate}"))))


def request_rows(result: Prediction) -> Iterator[tuple[str, str, str]]:
    """Each kind of request that the kernel makes, how many there are, and what they cost."""
    counters = asdict(result.counters)
    for kind in (name.removesuffix("_requests") for name in counters if name.endswith("_requests")):
        if requests := counters[f"{kind}_requests"]:
            if (sectors := counters.get(f"{kind}_sectors")) is not None:
                cost = f"{sectors / requests:4.1f} sectors per request, {count(sectors)} in all"
            else:
                each = counters[f"{kind}_wavefronts"] / requests
                conflicts = counters[f"{kind}_bank_conflicts"]
                cost = f"{each:4.1f} wavefronts each, {count(conflicts)} bank conflicts"
            yield f"{kind.replace('_', ' ').capitalize()}s", count(requests), cost


def stall_bars(result: Prediction) -> list[Bar]:
    """The cycles in each state per instruction issued, the most first."""
    total = sum(result.stalls.values())
    return [
        Bar(stall_label(reason), f"{cycles:,.1f}", cycles / total, not at, STALLS[reason])
        for at, (reason, cycles) in enumerate(_ranked(result.stalls))
    ]


def _stalls(result: Prediction) -> Iterator[RenderableType]:
    rows = [(b.label, b.figure, percent(b.share), b.note) for b in stall_bars(result)[:_STALL_ROWS]]
    if rows:
        yield table([words("Warp State"), *figures("cycles/instr", "share"), words()], rows)


def line_bars(result: Prediction, most: int) -> list[Bar]:
    """The costliest source lines."""
    return [
        Bar(place(each.file, each.line), stall_label(each.stall), each.share, not at, each.text)
        for at, each in enumerate(result.lines[:most])
    ]


def _lines(result: Prediction) -> Iterator[RenderableType]:
    rows = [
        (bar.label, percent(bar.share), bar.figure, " ".join(bar.note.split()))
        for bar in line_bars(result, _LINE_ROWS)
        if bar.share >= _LEAST_SHARE or bar.is_marked
    ]
    if rows:
        where, why = Column("Source", no_wrap=True), Column("mainly", no_wrap=True)
        lines = table([where, *figures("share"), why, Column(no_wrap=True, ratio=1)], rows)
        lines.expand = True
        yield lines
        if worst := "; ".join(_worst_accesses(result.lines)):
            yield plain(f"Worst: {worst}")


def place(file: str, line: int) -> str:
    """A line of a file, without the file's folder."""
    return f"{_shortened(file_name(file), _PLACE_COLUMNS)}:{line}"


def _worst_accesses(lines: Sequence[LineCost]) -> Iterator[str]:
    """Where accesses spread the widest, and where banks conflict the most."""
    widest = max(lines, key=lambda line: line.sectors_per_request or 0)
    if (sectors := widest.sectors_per_request or 0) > COALESCED_SECTORS:
        yield f"{sectors:.1f} sectors per request at {place(widest.file, widest.line)}"
    conflicted = max(lines, key=lambda line: line.bank_conflicts)
    if conflicted.bank_conflicts:
        where = place(conflicted.file, conflicted.line)
        yield f"{count(conflicted.bank_conflicts)} bank conflicts at {where}"


def _basis(result: Prediction) -> Iterator[RenderableType]:
    """How much was simulated, and what was not known."""
    yield _labelled("Simulated", simulated(result))
    if result.assumptions:
        yield _labelled("Assumed", *result.assumptions)


def simulated(result: Prediction) -> str:
    """How much of the launch was simulated."""
    sampling = result.sampling
    instructions = f"{count(result.warp_instructions)} PTX warp instructions"
    if sampling.is_exact:
        return f"all {instructions}"
    part, error = percent(sampling.simulated_fraction), percent(sampling.relative_error)
    return f"{part} of {instructions}; likely within {error} of --exact"


def _labelled(label: str, *lines: str) -> RenderableType:
    rows = [("" if at else plain(label, "bold"), line) for at, line in enumerate(lines)]
    return table([Column(width=len("Occupancy")), words()], rows)


def _ranked(values: Mapping[str, float]) -> list[tuple[str, float]]:
    """The entries above zero, the largest first."""
    return sorted((pair for pair in values.items() if pair[1] > 0), key=lambda pair: -pair[1])


def _bar(share: float) -> RenderableType:
    return ProgressBar(1, share, _BAR_COLUMNS, complete_style="cyan", finished_style="cyan")


def _shape(sizes: tuple[int, ...]) -> str:
    return "x".join(map(str, sizes)).removesuffix("x1").removesuffix("x1")


def _shortened(name: str, most: int) -> str:
    kept = (most - 3) // 2
    return name if len(name) <= most else f"{name[:kept]}...{name[-kept:]}"
