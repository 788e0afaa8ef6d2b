"""Work out how many trips a loop has left, from how its exit tests move."""

import operator

import numpy as np

from gpusim._util.arrays import Array
from gpusim.ptx.modifiers import type_of
from gpusim.ptx.syntax import Instruction
from gpusim.ptx.types import TYPE_BITS
from gpusim.trace.arithmetic import Ordering, ordering_of
from gpusim.trace.values import Algebra, Sum, Value, evaluate

NEVER = 1 << 62
UNKNOWN = -1

_LARGEST = (1 << 60) - 1
"""Wider values could overflow the int64 arrays in which trips are worked out."""

_ROUNDED_STEPS = 4
"""Rounding makes the steps of a float counter differ by at most this factor."""

Sides = tuple[Value, Value]


def trips_until_change(algebra: Algebra, test: Instruction, before: Sides, now: Sides) -> Array:
    """For each lane, on which later trip a comparison first gives the other answer.

    The next trip is 1. If a side overflows before that, the answer is the trip on which it does.
    It is UNKNOWN for 64-bit values that are too large to work with. For floats it is a lower bound.
    """
    name = type_of(test)
    if name[0] == "f":
        dtype = np.dtype(f"f{TYPE_BITS[name] // 8}")
        return _least_float_trips(*(algebra.array(side, dtype) for side in (*before, *now)))
    holds, bits, signed = ordering_of(test)
    steps = [
        algebra.exact(algebra.subtract(algebra.lift(side), algebra.lift(earlier)), bits, True)
        for side, earlier in zip(now, before, strict=True)
    ]
    if holds in (operator.eq, operator.ne):
        return _until_equality(algebra, [algebra.lift(side) for side in now], steps, bits)
    sides = [algebra.exact(side, bits, signed) for side in now]
    most = min((1 << (bits - signed)) - 1, _LARGEST)
    limits = (-most - 1 if signed else 0, most)
    gap, slope = evaluate(algebra.subtract(*sides)), evaluate(algebra.subtract(*steps))
    trips = _until_crossing(holds, gap, slope)
    algebra.work += 12 * trips.size
    longest = int(trips.max())
    if all(_stays_within(*each, longest, limits) for each in zip(sides, steps, strict=True)):
        return trips
    trips = _with_overflow(holds, trips, [*map(evaluate, (*sides, *steps))], limits)
    algebra.work += 24 * trips.size
    return trips


def _least_float_trips(*sides: Array) -> Array:
    """One side is fixed. Rounding can halve the other's step, or double it, but not reverse it."""
    a_before, b_before, a, b = (side.astype(float) for side in sides)
    gap, slope = a - b, (a - a_before) + (b_before - b)
    trips = np.clip(np.nan_to_num(np.abs(gap / slope) / _ROUNDED_STEPS), 1, _LARGEST)
    is_settled = (slope == 0) | (np.sign(gap) == np.sign(slope))
    return np.where(is_settled, NEVER, trips.astype(np.int64))


def _until_equality(algebra: Algebra, sides: list[Sum], steps: list[Sum], bits: int) -> Array:
    """Equality depends only on the difference of the sides, modulo their width."""
    gap = evaluate(algebra.exact(algebra.subtract(*sides), bits, True))
    slope = evaluate(algebra.exact(algebra.subtract(*steps), bits, True))
    step = np.maximum(np.abs(slope), 1)
    distance = -gap * np.sign(slope)
    distance = np.where(distance < 0, distance + min(1 << bits, _LARGEST), distance)
    trips = np.where(gap == 0, 1, (distance - 1) // step + 1)
    trips = np.where((_is_huge(gap) | _is_huge(slope)), UNKNOWN, trips)
    algebra.work += 12 * trips.size
    steps_over = gap & ((slope & -slope) - 1) != 0  # bits below the slope's lowest never change
    return np.where((slope == 0) | steps_over, NEVER, trips)


def _until_crossing(holds: Ordering, gap: Array, slope: Array) -> Array:
    """The trips until the difference of the sides changes the answer, if nothing overflows."""
    step = np.maximum(np.abs(slope), 1)
    gap = gap - (holds(0, 0) == holds(-1, 0))  # so that the answer changes between -1 and 0
    trips = np.where(gap < 0, (step - gap - 1) // step, gap // step + 1)
    return np.where((slope != 0) & ((gap < 0) == (slope > 0)), trips, NEVER)


def _stays_within(side: Sum, step: Sum, trips: int, limits: tuple[int, int]) -> bool:
    low = side.bounds[0] + trips * min(step.bounds[0], 0)
    high = side.bounds[1] + trips * max(step.bounds[1], 0)
    return limits[0] <= low and high <= limits[1]


def _with_overflow(
    holds: Ordering, trips: Array, terms: list[Array], limits: tuple[int, int]
) -> Array:
    """``trips``, cut at the first overflow; NEVER if even wrapping cannot change the answer."""
    a, b, a_step, b_step = terms
    reach = []
    for side, step in ((a, a_step), (b, b_step)):
        room = np.where(step > 0, limits[1] - side, side - limits[0])
        overflow = np.where(step == 0, NEVER, room // np.maximum(np.abs(step), 1) + 1)
        trips = np.minimum(trips, overflow)
        spacing = np.maximum(step & -step, 1)
        least = limits[0] + (side - limits[0]) % spacing
        greatest = limits[1] - (limits[1] - side) % spacing
        reach.append([np.where(step == 0, side, end) for end in (least, greatest)])
    (a_least, a_greatest), (b_least, b_greatest) = reach
    if limits[1] < _LARGEST:
        trips = np.where(holds(a_least, b_greatest) == holds(a_greatest, b_least), NEVER, trips)
    is_outside = (np.minimum(a, b) < limits[0]) | (np.maximum(a, b) > limits[1])
    trips = np.where(is_outside | _is_huge(a_step) | _is_huge(b_step), UNKNOWN, trips)
    return np.where((a_step == 0) & (b_step == 0), NEVER, trips)


def _is_huge(numbers: Array) -> Array:
    return (numbers > _LARGEST // 2) | (numbers < -_LARGEST // 2)


def earliest(candidates: list[Array]) -> Array:
    """The first of several changes. One that is UNKNOWN counts only if it is alone."""
    first = np.array([[NEVER]])
    for trips in candidates:
        first = np.minimum(first, np.where(trips == UNKNOWN, NEVER - 1, trips))
    return np.where(first == NEVER - 1, UNKNOWN, first)
