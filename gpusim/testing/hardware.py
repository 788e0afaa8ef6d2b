"""Strategies for devices, and for programs of operations to run on them."""

from collections.abc import Mapping, Sequence

import numpy as np
from hypothesis import strategies as st

from gpusim.devices import Device, DeviceLike, device
from gpusim.devices.latencies import contradiction
from gpusim.devices.overrides import changed
from gpusim.lower.by_hand import Operation, Unit, Warps

Program = Sequence[Warps]
"""The blocks that ``gpusim.simulate`` takes."""

ARITHMETIC = (Unit.FP32, Unit.FP64, Unit.INT, Unit.IMUL, Unit.SFU, Unit.CONVERT)
GLOBAL = (Unit.GLOBAL_LOAD, Unit.GLOBAL_STORE, Unit.GLOBAL_ATOMIC)

_ON_CHIP = (Unit.SHARED_LOAD, Unit.SHARED_STORE, Unit.SHARED_ATOMIC, Unit.CONSTANT)
_MEMORY = (*GLOBAL, *_ON_CHIP, Unit.LOCAL_LOAD, Unit.LOCAL_STORE)
_ANY = (*_MEMORY, *GLOBAL, *ARITHMETIC, Unit.BARRIER, Unit.BRANCH, Unit.SHUFFLE, Unit.FENCE)

_PARENTS = ("a100-sxm4-40gb", "gtx-680", "rtx-2080-ti")
_FIELDS: Mapping[str, st.SearchStrategy[object]] = {
    "warp_size": st.sampled_from([32, 16, 64]),
    "sm.count": st.integers(1, 5),
    "sm.schedulers": st.integers(1, 4),
    "sm.max_blocks": st.integers(1, 3),
    "shared.banks": st.sampled_from([32, 5]),
    "l1.size_bytes": st.sampled_from([1 << 17, 0, 1000]),
    "l2.size_bytes": st.sampled_from([1 << 20, 0, 3000, 20000]),
    "dram.bandwidth_gb_s": st.sampled_from([1000, 1, 30]),
    "dispatch.overhead_ns": st.just(0),  # which would hide a short program's time
}


def devices(
    parents: Sequence[DeviceLike] = _PARENTS,
    fields: Mapping[str, st.SearchStrategy[object]] | None = None,
) -> st.SearchStrategy[Device]:
    """Boards cut down so far that a tiny program fills their SMs, caches and DRAM.

    ``fields`` gives strategies for more fields, or for those that are varied already. Draws
    in which a miss would be faster than a hit are skipped.
    """
    changes = st.fixed_dictionaries({**_FIELDS, **(fields or {})})
    drawn = st.builds(changed, st.sampled_from(parents).map(device), changes)
    return drawn.filter(lambda each: not contradiction(each))


@st.composite
def programs(draw: st.DrawFn, units: Sequence[Unit] = _ANY) -> Program:
    """Up to 7 blocks of 5 warps, each warp with up to 20 operations of its own on 16 lanes."""
    blocks, warps, longest = (draw(st.integers(1, most)) for most in (7, 5, 20))
    rng = np.random.default_rng(draw(st.integers(0, 1 << 16)))
    lengths = rng.integers(longest + 1, size=(blocks, warps))
    return [[[_operation(rng, units, at) for at in range(n)] for n in row] for row in lengths]


def _operation(rng: np.random.Generator, units: Sequence[Unit], position: int) -> Operation:
    unit = units[int(rng.integers(len(units)))]
    after = rng.integers(position, size=rng.integers(5)).tolist() if position else []
    if unit not in _MEMORY:
        return Operation(unit, after)
    width, stride = int(rng.choice([1, 4, 8, 16])), rng.choice([0, 1, 2, 9, 32])
    elements = rng.integers(300) + stride * rng.permutation(int(rng.integers(1, 17)))
    return Operation(unit, after, width * elements, width)
