"""What a model may know of a launch and its device, under the names that equations use."""

from collections import Counter, defaultdict
from dataclasses import asdict, fields

import numpy as np

from gpusim import devices
from gpusim._util.arrays import Array
from gpusim.classic.intervals import Interval, intervals
from gpusim.codegen.operations import SHARED, Unit
from gpusim.devices import DeviceLike
from gpusim.devices.schema import FIELDS
from gpusim.prediction.predict import Examined
from gpusim.result import Counters

Values = dict[str, float | Array]
"""A number for each name, or an array with one for each interval."""

_PIPES = (Unit.FP32, Unit.FP64, Unit.INT, Unit.IMUL, Unit.SFU, Unit.CONVERT)
_NOT_NUMBERS = ("shared.carveouts_bytes", "l1.caches")
_DEVICE_FIELDS = {name: name.replace(".", "_") for name in FIELDS if name not in _NOT_NUMBERS}

_COALESCED_SPREAD = 2
"""A request is coalesced if it touches at most so many lines for each that its bytes would fill."""

_TRAFFIC = {  # of the whole launch. Global includes local.
    "shared": ("requests", "wavefronts"),
    "global": ("requests", "sectors", "lines"),
    "uncoalesced": ("requests", "lines"),
}
INTERVAL_INPUTS = tuple(f"interval_{name}" for name in Interval._fields)
LAUNCH_INPUTS = (
    *("blocks", "warps_per_block", "blocks_per_sm", "l1_free_bytes"),
    *("instructions", "barriers", "fp32_flops", "fp64_flops"),
    *(f"{kind}_{name}" for kind, names in _TRAFFIC.items() for name in names),
    *(each.name for each in fields(Counters)),
    *(f"{unit.name.lower()}_instructions" for unit in _PIPES),
)
INPUTS = (*LAUNCH_INPUTS, *INTERVAL_INPUTS, *_DEVICE_FIELDS.values(), "l2_cycle")


def inputs(examined: Examined) -> Values:
    """A value for each of ``INPUTS``. Instructions are machine instructions, counted by warps."""
    placement, prediction, traffic = examined.job.placement, examined.prediction, _traffic(examined)
    ops, issued = placement.code.ops, examined.simulation.measurement.stats["issued"]
    passes = np.bincount(ops["unit"], issued * ops["passes"], len(Unit))
    columns = np.array(intervals(examined), float).reshape(-1, len(INTERVAL_INPUTS)).T
    return {
        "blocks": placement.blocks,
        "warps_per_block": placement.warps_per_block,
        "blocks_per_sm": placement.occupancy.blocks_per_sm,
        "l1_free_bytes": placement.occupancy.l1_bytes,
        "instructions": prediction.machine_instructions,
        "barriers": float(passes[Unit.BARRIER]),
        "fp32_flops": prediction.flops.fp32,
        "fp64_flops": prediction.flops.fp64,
        **{f"{kind}_{name}": traffic[kind][name] for kind in _TRAFFIC for name in _TRAFFIC[kind]},
        **asdict(prediction.counters),
        **{f"{unit.name.lower()}_instructions": passes[unit] for unit in _PIPES},
        **dict(zip(INTERVAL_INPUTS, columns, strict=True)),
        **device_inputs(placement.device),
    }


def device_inputs(device: DeviceLike) -> Values:
    """A device's numbers, with ``_`` for the dot in their names."""
    spec = devices.device(device)
    known = devices.fields(spec)
    numbers: Values = {name: float(known[dotted]) for dotted, name in _DEVICE_FIELDS.items()}
    return numbers | {"l2_cycle": spec.l2_cycle}


def _traffic(examined: Examined) -> dict[str, Counter[str]]:
    """The traffic of the shared instructions, the global ones, and the uncoalesced among those."""
    sites: dict[tuple[Unit, object], Counter[str]] = defaultdict(Counter)
    for (name, unit, instruction), amount in examined.simulation.totals.items():
        if unit:
            sites[unit, instruction][name] += amount
    kinds: dict[str, Counter[str]] = defaultdict(Counter)
    for (unit, _), site in sites.items():
        if unit in SHARED:
            kinds["shared"].update(site)
        elif unit >= Unit.GLOBAL_LOAD:
            kinds["global"].update(site)
            if site["lines"] > _COALESCED_SPREAD * (site["wavefronts"] - site["conflicts"]):
                kinds["uncoalesced"].update(site)
    return kinds
