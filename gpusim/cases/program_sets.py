"""The sets that time a whole program on the host's clock: a copy, and many small kernels."""

from functools import partial

from gpusim.cases.case import Case
from gpusim.cases.published import measured, shipped
from gpusim.cases.running import loaded
from gpusim.cases.table import Row
from gpusim.devices import Device

_SETTLING_PAIRS, _TIMED_PAIRS = 4, 16


def memcpy(row: Row) -> Case:
    """One upload of pinned memory, and the wait for it."""
    size_bytes, time_ms = row.integer("bytes"), row.number("time_ms")
    rate_gb_s = row.number("bandwidth_gb_s")
    # Both figures have two decimals, so the larger one is the more precise.
    by_rate = rate_gb_s > time_ms
    measured_us = size_bytes / rate_gb_s / 1e3 if by_rate else row.positive("time_ms") * 1e3
    return measured(row, measured_us, "bytes", program=partial(_upload_us, size_bytes))


def small_kernels(row: Row) -> Case:
    """The mean of many launches, in a stream or a graph, that pass two arrays back and forth."""
    is_graph = {"stream": False, "graph": True}[row["launch"]]
    elements, grid, block = map(row.integer, ("elements", "grid", "block"))
    program = partial(_launch_us, elements, grid, block, is_graph)
    measured_us = row.positive("derived_time_per_launch_us")
    return measured(row, measured_us, "launch block elements", program=program)


def _upload_us(size_bytes: int, device: Device) -> float:
    from gpusim.system import copy_time_us

    return copy_time_us(device, size_bytes)


def _launch_us(elements: int, grid: int, block: int, is_graph: bool, device: Device) -> float:
    from gpusim.system import Program

    program, kernel = Program(device), loaded(shipped("micro", "small_scale"), device)
    stream, (a, b) = program.stream(), (program.buffer(name, f"f64[{elements}]") for name in "ab")

    def issue() -> None:
        for event, pairs in (("settled", _SETTLING_PAIRS), ("done", _TIMED_PAIRS)):
            for out, x in [(a, b), (b, a)] * pairs:
                stream.launch(kernel, grid=grid, block=block, args=[out, x, elements])
            stream.record(event)

    if is_graph:
        with program.capture() as graph:
            issue()
        stream.replay(graph)
    else:
        issue()
    events_us = program.run().events_us
    return (events_us["done"] - events_us["settled"]) / (2 * _TIMED_PAIRS)
