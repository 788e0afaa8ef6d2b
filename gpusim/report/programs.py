"""A program's timeline, the cost of copies, and whether offloading pays."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from rich.console import RenderableType

from gpusim._util.grouping import grouped
from gpusim.devices import Device
from gpusim.report.doubt import on_which_data
from gpusim.report.perfetto import Slice
from gpusim.report.prediction import time_range
from gpusim.report.text import (
    counted,
    duration,
    figures,
    listed,
    percent,
    plain,
    size,
    table,
    words,
)
from gpusim.system.timeline import GPU_KINDS, HOST, HOST_KINDS, Span, Timeline, Total

if TYPE_CHECKING:
    from gpusim.system.offload import Study

_MOST_TOTALS, _MOST_STREAMS, _CHART_COLUMNS = 12, 9, 60
_MARKS = {"upload": ">", "kernel": "#", "download": "<", "compute": "=", "wait": "."}
_SPARSE = "-"


def slices(timeline: Timeline) -> Iterator[Slice]:
    """The spans for `gpusim.report.perfetto.encode`: a track for the host and for each stream."""
    for span in timeline.spans:
        group, name, details = timeline.device, span.name, dict[str, object]()
        if span.kind in HOST_KINDS:
            group = "CPU"
        elif span.kind == "kernel":
            details = {"L2 warmth": span.warmth}
        else:
            name, details = f"{span.kind} {name}", {"bytes": span.size_bytes}
        duration_us = span.end_us - span.start_us
        yield Slice(group, span.stream, name, span.start_us, duration_us, span.kind, details)


def summary(timeline: Timeline) -> Iterator[RenderableType]:
    """The time, a chart of the streams, and where the time goes."""
    yield from _headline(timeline, f"on {timeline.device}")
    if not timeline.time_us:
        return
    kernels, up, down = (percent(timeline.busy_us(k) / timeline.time_us) for k in GPU_KINDS)
    idle = percent(max(1 - timeline.busy_us() / timeline.time_us, 0))
    yield plain(f"Kernels run {kernels} of it, uploads {up}, downloads {down}, and nothing {idle}.")
    yield from ("", *_chart(timeline), "")
    totals = timeline.totals()
    columns = [words("what"), *figures("calls", "time", "each", "bytes", "L2 warmth")]
    yield table(columns, map(_total_row, totals[:_MOST_TOTALS]))
    if len(totals) > _MOST_TOTALS:
        yield plain(f"and {len(totals) - _MOST_TOTALS} more")
    for name, time_us in list(timeline.events_us.items())[:_MOST_TOTALS]:
        yield plain(f"Event {name}: {duration(time_us)}")


def _headline(timeline: Timeline, where: str) -> Iterator[RenderableType]:
    """The time, and the launches to which other data would give very different times."""
    data = on_which_data(*timeline.predictions)
    yield plain(f"{duration(timeline.time_us)} {where}{',' * bool(data)}{data}", "bold")
    ranges = timeline.data_ranges
    for kernel, spread in ranges[:_MOST_TOTALS]:
        keys = listed(spread.arguments)
        yield plain(f"A launch of {kernel} takes {time_range(spread)}, depending on {keys}.")
    if ranges:
        yield plain("That data was not given. Give those buffers their contents.")


def _total_row(total: Total) -> list[str]:
    is_kernel, is_copy = total.kind == "kernel", total.kind in ("upload", "download")
    return [
        f"{total.kind} {total.name}" if is_copy else total.name,
        f"{total.calls:,}",
        duration(total.time_us),
        duration(total.time_us / total.calls),
        size(total.size_bytes) if is_copy else "",
        percent(total.warmth) if is_kernel else "",
    ]


def _chart(timeline: Timeline) -> Iterator[RenderableType]:
    """A row for the host and each stream or, if they are many, for each kind of work."""
    is_crowded = len({span.stream for span in timeline.spans}) > _MOST_STREAMS
    rows = {HOST: list[Span]()} | grouped(
        timeline.spans, lambda s: f"{s.kind}s" if is_crowded and s.kind in GPU_KINDS else s.stream
    )
    bars = [(name, f"|{_bar(spans, timeline.time_us)}|") for name, spans in rows.items()]
    yield table([words(), *figures("")], bars)
    legend = (f"{mark} {kind}" for kind, mark in _MARKS.items())
    yield plain("   ".join([*legend, f"{_SPARSE} mostly idle"]))


def _bar(spans: list[Span], time_us: float) -> str:
    """A row of the chart. Each character shows the kind of work that fills most of its time."""
    filled = [defaultdict[str, float](float) for _ in range(_CHART_COLUMNS)]
    for span in spans:
        start, end = (each * _CHART_COLUMNS / time_us for each in (span.start_us, span.end_us))
        for at in range(int(start), min(math.ceil(end), _CHART_COLUMNS)):
            filled[at][_MARKS[span.kind]] += min(end, at + 1) - max(start, at)
    return "".join(map(_mark, filled))


def _mark(shares: Mapping[str, float]) -> str:
    if sum(shares.values()) < 0.5:
        return _SPARSE if shares else " "
    return max(shares, key=shares.__getitem__)


def copies(device: Device, times_us: Mapping[int, Mapping[str, float]]) -> Iterator[RenderableType]:
    """For each size, the time and the rate with each kind of memory."""
    kinds = list(next(iter(times_us.values())))
    rows = [
        [size(count), *(cell for time_us in times.values() for cell in _cost(count, time_us))]
        for count, times in times_us.items()
    ]
    columns = figures("size", *(name for kind in kinds for name in (kind, "GB/s")))
    yield plain(f"One copy to or from {device.name}, and the wait for it", "bold")
    yield table(columns, rows)


def _cost(size_bytes: int, time_us: float) -> tuple[str, str]:
    return duration(time_us), f"{size_bytes / time_us / 1e3:.3g}" if time_us else ""


def offloading(study: "Study") -> Iterator[RenderableType]:
    """The best number of chunks, the CPU beside it, its chart, and the times of the others."""
    best = study.runs[study.best_chunks]
    where = f"for n = {study.size:,} on {best.device}, in {counted(study.best_chunks, 'chunk')}"
    yield from _headline(best, where)
    if study.cpu_us is not None:
        ratio = study.cpu_us / best.time_us
        yield plain(f"The CPU takes {duration(study.cpu_us)}, which is {ratio:.3g} times as long.")
        yield plain(f"In one chunk, the GPU {_winning(study)}.")
    yield from ("", *_chart(best), "")
    rows = [
        [
            f"{count:,}",
            duration(run.time_us),
            f"{study.runs[1].time_us / run.time_us:.2f}",
            *(duration(run.busy_us(kind)) for kind in GPU_KINDS),
        ]
        for count, run in study.runs.items()
    ]
    yield table(figures("chunks", "time", "speed-up", "kernels", "uploads", "downloads"), rows)


def _winning(study: "Study") -> str:
    if not (even := study.break_even):
        return "does not win at this size"
    times = f"{duration(even.gpu_us)} against {duration(even.cpu_us)}"
    return f"wins from about n = {even.size:,}: {times}"
