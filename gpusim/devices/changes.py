"""Build a device from layers of changed fields, keeping coupled fields true."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from gpusim.devices.latencies import l2_hit_cycles
from gpusim.devices.schema import FIELDS, checked
from gpusim.devices.spec import Device, Origin, l2_cycle
from gpusim.errors import GpusimError

MAX_SECTORS_PER_LINE = 8
MAX_CACHE_LINES = 1 << 27
MAX_RESIDENT_WARPS = 1 << 20

Layer = Mapping[str, tuple[object, Origin]]
Values = Mapping[str, Any]

_LANE_GB_S = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.563}
"""One lane of each generation of PCI Express, after its line code."""

_PCIE = ("link.pcie_generation", "link.lanes")
_ON_CHIP = ("l2.latency_cycles", "l2.far_cycles", "l2.partitions", "dram.path_cycles")
_L2_CLOCK = ("sm.base_clock_mhz", "l2.base_clock_ratio", "l2.max_clock_mhz")


@dataclass
class Draft:
    """The fields gathered so far, by dotted name."""

    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)

    def apply(self, layer: Layer) -> None:
        """Set the layer's fields, and move the inherited fields that are coupled to them."""
        new = {name: checked(name, v) for name, (v, _) in layer.items() if not is_base(name, v)}
        if "sm.clock_mhz" in layer and "sm.clock_mhz" not in new:
            new["sm.clock_mhz"] = (self.values | new).get("sm.base_clock_mhz")
        if None in new.values():
            raise GpusimError("sm.clock_mhz is 'base', but there is none. Set sm.base_clock_mhz.")
        for name, leader, value in list(_coupled(self.values, new)):
            if name not in new:
                self._follow(name, leader, value)
        self.values |= new
        self.origins |= {name: origin for name, (_, origin) in layer.items()}

    def _follow(self, name: str, leader: str, value: float) -> None:
        try:
            self.values[name] = checked(name, value)
        except GpusimError as error:
            raise GpusimError(f"{name} follows {leader}, and {error}") from None
        self.origins[name] = Origin(kind="assumed", source=f"follows {leader}")

    def build(self, name: str, description: str) -> Device:
        """The finished device. Refuses one that is incomplete or impossible."""
        if missing := [key for key in FIELDS if key not in self.values]:
            raise GpusimError(
                f"no value for {', '.join(missing[:8])}{' and more' * (len(missing) > 8)}."
                ' Set them, or inherit them with a first line such as parent = "a100-sxm4-40gb".'
            )
        _check_geometry(self.values)
        _check_size(self.values)
        tree: dict[str, Any] = {"name": name, "description": description}
        for key, value in self.values.items():
            section, _, leaf = key.rpartition(".")
            (tree.setdefault(section, {}) if section else tree)[leaf] = value
        return msgspec.structs.replace(msgspec.convert(tree, Device), origins=dict(self.origins))


def is_base(name: str, value: object) -> bool:
    """Whether a change selects the base clock."""
    return name == "sm.clock_mhz" and isinstance(value, str) and value.strip().lower() == "base"


def _coupled(old: Values, new: Values) -> Iterator[tuple[str, str, float]]:
    """Each inherited field that follows a changed one: its name, its leader and its new value."""

    def moves(leader: str, *needed: str) -> bool:
        inherited = all(name in old for name in (leader, *needed))
        return inherited and new.get(leader, old[leader]) != old[leader]

    if moves("dram.clock_mhz", "dram.bandwidth_gb_s"):
        scaled = old["dram.bandwidth_gb_s"] * new["dram.clock_mhz"] / old["dram.clock_mhz"]
        yield "dram.bandwidth_gb_s", "dram.clock_mhz", scaled
    if moves("sm.clock_mhz", "dram.latency_ns", *_L2_CLOCK, *_ON_CHIP):
        for name, value in _latencies_at(old, new["sm.clock_mhz"]).items():
            if value != old[name]:
                yield name, "sm.clock_mhz", value
    if moves("sm.clock_mhz", "dispatch.overhead_ns") and old["dispatch.overhead_ns"]:
        scaled = old["dispatch.overhead_ns"] * old["sm.clock_mhz"] / new["sm.clock_mhz"]
        yield "dispatch.overhead_ns", "sm.clock_mhz", scaled
    if moves("warp_size", "sm.register_allocation_unit"):
        scaled = old["sm.register_allocation_unit"] * new["warp_size"] // old["warp_size"]
        yield "sm.register_allocation_unit", "warp_size", max(1, scaled)
    if leaders := [name for name in _PCIE if moves(name, "link.bandwidth_gb_s", *_PCIE)]:
        scaled = old["link.bandwidth_gb_s"] * _pcie_gb_s({**old, **new}) / _pcie_gb_s(old)
        yield "link.bandwidth_gb_s", leaders[0], scaled


def _pcie_gb_s(values: Values) -> float:
    return float(_LANE_GB_S[values["link.pcie_generation"]] * values["link.lanes"])


def _latencies_at(old: Values, clock_mhz: float) -> dict[str, float]:
    """L2's and DRAM's latencies at another SM clock. Half of an L2 hit is in L2's own cycles."""
    near, far, partitions, path = (old[name] for name in _ON_CHIP)
    old_mhz, clocks = old["sm.clock_mhz"], [old[name] for name in _L2_CLOCK]
    before, after = l2_cycle(old_mhz, *clocks), l2_cycle(clock_mhz, *clocks)
    new_near, new_far = near * ((1 + after) / (1 + before)), far * (after / before)
    hit_ns = 1000 * l2_hit_cycles(near, far, partitions) / old_mhz
    new_hit_ns = 1000 * l2_hit_cycles(new_near, new_far, partitions) / clock_mhz
    # The path is an estimate, and may exceed all that a miss adds. It cannot save more than that.
    added_ns = old["dram.latency_ns"] - hit_ns
    path_ns = 1000 * path * (after / clock_mhz - before / old_mhz)
    new_added_ns = max(added_ns + path_ns, min(added_ns, 0.0))
    return {
        "l2.latency_cycles": new_near,
        "l2.far_cycles": new_far,
        "dram.latency_ns": max(new_hit_ns + new_added_ns, 0.0),
    }


def _check_geometry(values: Values) -> None:
    line, sector = values["l1.line_bytes"], values["l1.sector_bytes"]
    sectors, rest = divmod(line, sector)
    if rest or sectors.bit_count() != 1 or sectors > MAX_SECTORS_PER_LINE:
        raise GpusimError(
            f"l1.line_bytes ({line}) must be 1, 2, 4 or 8 times l1.sector_bytes ({sector})."
            " Change one of them."
        )
    if line.bit_count() != 1:
        raise GpusimError(f"l1.line_bytes ({line}) must be a power of two. Change it.")
    slices, partitions = values["l2.slices"], values["l2.partitions"]
    if slices % partitions:
        raise GpusimError(
            f"l2.slices ({slices}) must be a multiple of l2.partitions ({partitions})."
            " Change one of them."
        )


def _check_size(values: Values) -> None:
    """Refuse fields that are each in range but together too large to hold in memory."""
    cache_bytes = values["sm.count"] * values["l1.size_bytes"] + values["l2.size_bytes"]
    if (lines := cache_bytes // values["l1.line_bytes"]) > MAX_CACHE_LINES:
        raise GpusimError(
            f"the caches have {lines:,} lines, and the limit is {MAX_CACHE_LINES:,}."
            " Lower sm.count, l1.size_bytes or l2.size_bytes, or raise l1.line_bytes."
        )
    warps = values["sm.count"] * (values["sm.max_threads"] // values["warp_size"])
    if not 0 < warps <= MAX_RESIDENT_WARPS:
        raise GpusimError(
            f"the chip holds {warps:,} warps, and must hold 1 to {MAX_RESIDENT_WARPS:,}."
            " Change sm.count, sm.max_threads or warp_size."
        )
