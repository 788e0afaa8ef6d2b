"""What a model may know of a launch and its device, under the names that equations use."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, fields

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


@dataclass(frozen=True)
class _Counts:
    """Of the whole launch. Instructions are the machine's, by warps. Global includes local."""

    blocks: float
    warps_per_block: float
    blocks_per_sm: float
    l1_free_bytes: float
    instructions: float
    barriers: float
    fp32_flops: float
    fp64_flops: float
    shared_requests: float
    shared_wavefronts: float
    global_requests: float
    global_sectors: float
    global_lines: float
    uncoalesced_requests: float
    uncoalesced_lines: float


INTERVAL_INPUTS = tuple(f"interval_{name}" for name in Interval._fields)
LAUNCH_INPUTS = (
    *(each.name for record in (_Counts, Counters) for each in fields(record)),
    *(f"{unit.name.lower()}_instructions" for unit in _PIPES),
)
INPUTS = (*LAUNCH_INPUTS, *INTERVAL_INPUTS, *_DEVICE_FIELDS.values(), "l2_cycle")


def inputs(examined: Examined) -> Values:
    """A value for each of ``INPUTS``."""
    target, stats = examined.job.placement.target, examined.simulation.measurement.stats
    ops = target.code.ops
    passes = np.bincount(ops["unit"], stats["issued"] * ops["passes"], len(Unit))
    columns = np.array(intervals(examined), float).reshape(-1, len(INTERVAL_INPUTS)).T
    return {
        **asdict(_counts(examined, float(passes[Unit.BARRIER]))),
        **asdict(examined.prediction.counters),
        **{f"{unit.name.lower()}_instructions": passes[unit] for unit in _PIPES},
        **dict(zip(INTERVAL_INPUTS, columns, strict=True)),
        **device_inputs(target.device),
    }


def device_inputs(device: DeviceLike) -> Values:
    """A device's numbers, with ``_`` for the dot in their names."""
    spec = devices.device(device)
    known = devices.fields(spec)
    numbers: Values = {name: float(known[dotted]) for dotted, name in _DEVICE_FIELDS.items()}
    return numbers | {"l2_cycle": spec.l2_cycle}


def _counts(examined: Examined, barriers: float) -> _Counts:
    placement, prediction, traffic = examined.job.placement, examined.prediction, _traffic(examined)
    return _Counts(
        blocks=placement.blocks,
        warps_per_block=placement.warps_per_block,
        blocks_per_sm=placement.occupancy.blocks_per_sm,
        l1_free_bytes=placement.occupancy.l1_bytes,
        instructions=prediction.machine_instructions,
        barriers=barriers,
        fp32_flops=prediction.flops.fp32,
        fp64_flops=prediction.flops.fp64,
        shared_requests=traffic["shared"]["requests"],
        shared_wavefronts=traffic["shared"]["wavefronts"],
        global_requests=traffic["global"]["requests"],
        global_sectors=traffic["global"]["sectors"],
        global_lines=traffic["global"]["lines"],
        uncoalesced_requests=traffic["uncoalesced"]["requests"],
        uncoalesced_lines=traffic["uncoalesced"]["lines"],
    )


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
