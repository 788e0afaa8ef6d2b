"""Decode instructions in which the lanes of a warp work together."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusim._util.arrays import Array
from gpusim.ptx.modifiers import type_of
from gpusim.ptx.syntax import Instruction
from gpusim.trace.faults import Fault
from gpusim.trace.frame import Action, Frame, Reader, Slots
from gpusim.trace.semantics.dtypes import PRED, U32, dtype_of

_Results = tuple[Array, ...]
Collective = Callable[..., _Results]
"""Takes the modifiers, the active lanes and the operands. Arrays are (blocks, warps, lanes)."""


def decode_collective(instruction: Instruction, slots: Slots) -> Action | None:
    """The action of a shuffle, vote, match or reduction, or None if it is none of them."""
    name = type_of(instruction)
    modes = [each for each in instruction.modifiers if each not in ("sync", name)]
    entry = (_FLOAT_TABLE if name[:1] == "f" else _TABLE).get((instruction.opcode, *modes))
    if entry is None or bool(name) == (instruction.opcode == "elect") or name in ("f16", "f64"):
        return None
    compute, count = entry
    if len(instruction.sources) != count + ("sync" in instruction.modifiers):
        return None
    readers = operand_readers(instruction, slots)
    outputs = slots.outputs(instruction)

    def action(frame: Frame) -> None:
        is_narrow = instruction.opcode not in ("shfl", "elect") and name != "pred"
        if is_narrow and frame.warp_size > 32:
            raise Fault(f"{instruction.mnemonic} works on 32 lanes; use a warp_size of at most 32")
        mask, operands = frame.converged or (frame.mask, [read(frame) for read in readers])
        results = compute(*modes, *(_by_warp(each, frame) for each in (mask.lanes, *operands)))
        for slot, result in zip(outputs, results, strict=False):
            frame.write_array(slot, _by_thread(result, frame))

    return action


def operand_readers(instruction: Instruction, slots: Slots) -> list[Reader]:
    """A reader for each operand of a warp-wide instruction. Its member mask comes last."""
    first = PRED if instruction.opcode == "vote" else dtype_of(type_of(instruction) or "b32")
    dtypes = [first, U32, U32, U32]
    return list(map(slots.reader, instruction.sources, dtypes))


def has_member_in(frame: Frame, members: Array, lanes: Array) -> Array:
    """Whether each lane's member mask names any of some lanes."""
    named = _ballot(_by_warp(lanes, frame)) & _by_warp(members, frame) != 0
    return _by_thread(named, frame)


def _by_warp(array: Array, frame: Frame) -> Array:
    if array.shape[1] == 1:
        return array[:, :, None]
    return array.reshape(len(array), -1, frame.warp_size)


def _by_thread(array: Array, frame: Frame) -> Array:
    size = frame.warp_size
    whole = np.broadcast_to(array, (len(array), frame.shape[1] // size, size))
    return whole.reshape(len(array), -1)


def _lane_bits(active: Array) -> Array:
    return np.uint32(1) << np.arange(active.shape[2], dtype=np.uint32) % 32


def _ballot(truth: Array) -> Array:
    return np.asarray((truth * _lane_bits(truth)).sum(axis=2, keepdims=True, dtype=np.uint32))


def _shuffle(mode: str, active: Array, a: Array, b: Array, c: Array, *_: Array) -> _Results:
    """On a warp wider than 32 lanes, each group of 32 shuffles on its own."""
    size = active.shape[2]
    lane, group = np.arange(size) % 32, np.arange(size) // 32 * 32
    b, clamp, segment = (each.astype(np.int64) & 31 for each in (b, c, c >> 8))
    last = (lane & segment) | (clamp & ~segment)
    sources = {"up": lane - b, "down": lane + b, "bfly": lane ^ b}
    source = sources[mode] if mode in sources else (lane & segment) | (b & ~segment)
    is_valid = (source >= last if mode == "up" else source <= last) & (source + group < size)
    source = np.where(is_valid, source, lane) + group
    if a.shape[2] == 1:
        return a, is_valid
    if source.shape[:2] == (1, 1):
        return a.take(source[0, 0], axis=2), is_valid
    return np.take_along_axis(a, source, axis=2), is_valid


def _vote(mode: str, active: Array, truth: Array, members: Array | None = None) -> tuple[Array]:
    yes: Any
    no: Any
    if active.shape[2] > 32:  # too many lanes for a ballot
        yes, no = ((active & side).any(axis=2, keepdims=True) for side in (truth, ~truth))
    else:
        voters = np.uint32(0xFFFFFFFF) if members is None else members
        yes, no = _ballot(active & truth) & voters, _ballot(active & ~truth) & voters
    outcomes = {"ballot": yes, "any": yes != 0, "all": no == 0, "uni": (yes == 0) | (no == 0)}
    return (outcomes[mode],)


def _peers(active: Array, members: Array) -> Array:
    """For each lane, along a new last axis, the lanes that take part with it."""
    return np.asarray(active[:, :, None, :] & (members[..., None] & _lane_bits(active) != 0))


def _match(mode: str, active: Array, a: Array, members: Array) -> _Results:
    peers, bits = _peers(active, members), _lane_bits(active)
    equal = (peers & (a[..., None] == a[:, :, None, :])) @ bits
    if mode == "any":
        return (equal,)
    agree = equal == peers @ bits
    return equal * agree, agree


def _reduce(mode: str, active: Array, a: Array, members: Array) -> tuple[Array]:
    limits = np.iinfo(a.dtype)
    identities = {"min": limits.max, "max": limits.min, "and": ~a.dtype.type(0)}
    identity = a.dtype.type(identities.get(mode, 0))
    terms = np.where(_peers(active, members), a[:, :, None, :], identity)
    return (_REDUCTIONS[mode].reduce(terms, axis=3, dtype=a.dtype),)


def _reduce_floats(*arguments: Any) -> tuple[Array]:
    """-0 is less than +0. NaNs are passed over, unless ``.NaN`` is given or all are."""
    *modes, active, a, members = arguments
    a, peers = np.abs(a) if "abs" in modes else a, _peers(active, members)
    is_nan = np.isnan(a)
    (best,) = _reduce(modes[0], active & ~is_nan, _in_order(a.view(np.int32)), members)
    has_nan, has_number = ((peers & each[:, :, None, :]).any(axis=3) for each in (is_nan, ~is_nan))
    is_result_nan = has_nan if "NaN" in modes else ~has_number
    return (np.where(is_result_nan, np.int32(0x7FFFFFFF), _in_order(best)),)


def _in_order(bits: Array) -> Array:
    """Turns the bits of floats into integers that sort as they do, and back."""
    return np.asarray(bits ^ (bits >> 31 & 0x7FFFFFFF))


def _elect(active: Array, members: Array) -> tuple[Array, Array]:
    leader = _peers(active, members).argmax(axis=3)
    return leader.astype(np.uint32), leader == np.arange(active.shape[2])


_REDUCTIONS: dict[str, np.ufunc] = {"add": np.add, "min": np.minimum, "max": np.maximum}
_REDUCTIONS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}

# The function and the number of operands before the member mask.
_TABLE: dict[tuple[str, ...], tuple[Collective, int]] = {
    **{("shfl", mode): (_shuffle, 3) for mode in ("up", "down", "bfly", "idx")},
    **{("vote", mode): (_vote, 1) for mode in ("ballot", "any", "all", "uni")},
    **{("match", mode): (_match, 1) for mode in ("any", "all")},
    **{("redux", mode): (_reduce, 1) for mode in _REDUCTIONS},
    ("activemask",): (lambda active: (_ballot(active),), 0),
    ("elect",): (_elect, 0),
}
_FLOAT_TABLE: dict[tuple[str, ...], tuple[Collective, int]] = {
    ("redux", mode, *options): (_reduce_floats, 1)
    for mode in ("min", "max")
    for options in ((), ("abs",), ("NaN",), ("abs", "NaN"))
}

OPCODES = frozenset(key[0] for key in _TABLE)
