"""Devices as tables."""

from collections.abc import Iterable, Iterator

from rich.console import RenderableType
from rich.table import Column

from gpusim.devices import Device, describe, fields
from gpusim.report.text import figures, plain, table, words


def board_table(machines: Iterable[Device]) -> RenderableType:
    """A row of headline figures for each device."""
    rows = [
        (
            each.name,
            each.description,
            f"{each.compute_capability / 10:.1f}",
            str(each.sm.count),
            f"{each.sm.clock_mhz:.0f}",
            f"{each.l2.size_bytes / 2**20:.3g}",
            f"{each.dram.bandwidth_gb_s:.0f}",
        )
        for each in machines
    ]
    numbers = figures("CC", "SMs", "MHz", "L2 MiB", "GB/s")
    return table([Column("name", no_wrap=True), words("board"), *numbers], rows)


def field_sheet(machine: Device) -> Iterator[RenderableType]:
    """Every field with its value, origin and meaning, and then the sources that they cite."""
    values = fields(machine)
    sources = list(dict.fromkeys(machine.origins[name].source for name in values))
    rows = [
        (name, _value(value), f"{origin.kind} [{sources.index(origin.source) + 1}]", describe(name))
        for name, value in values.items()
        for origin in [machine.origins[name]]
    ]
    yield plain(": ".join(filter(None, (machine.name, machine.description))), "bold")
    yield ""
    value = Column("value", justify="right", max_width=10, overflow="fold")
    name, origin = Column("field", no_wrap=True), Column("origin", no_wrap=True)
    yield table([name, value, origin, words("meaning")], rows)
    yield ""
    cited = [(f"[{number}]", source) for number, source in enumerate(sources, start=1)]
    yield table([*figures(""), words("source")], cited)


def _value(value: object) -> str:
    """A value as ``--set`` takes it."""
    if isinstance(value, tuple):
        return ", ".join(map(_value, value)) or "[]"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()
