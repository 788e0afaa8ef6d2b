"""Choose the sizes at which a kernel is traced, given those that the user asks about."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.analysis.formula.counting import instructions_of
from gpusim.analysis.formula.family import Family, Sizes
from gpusim.errors import GpusimError
from gpusim.sampling.job import Job

_MULTIPLES = {
    1: [[2], [3], [4], [5], [6], [8]],
    2: [[2, 2], [2, 3], [3, 2], [3, 4], [4, 3], [2, 5], [5, 2], [4, 4], [3, 5], [5, 3], [6, 6]],
    3: [
        *([2, 2, 2], [2, 3, 3], [3, 2, 3], [3, 3, 2], [2, 2, 4], [2, 4, 2], [4, 2, 2]),
        *([3, 4, 4], [4, 3, 4], [4, 4, 3], [2, 3, 5], [5, 2, 3], [3, 5, 2], [5, 5, 5]),
    ],
}
"""For each number of symbols, the sizes that are traced, in multiples of each symbol's step."""
_FIRST, _MIDDLE = 2, 4

_USUAL_STEP = 128
"""A multiple of the usual tile times the usual unrolling, so that no loop has a remainder."""
_SHORT_STEP = 4
"""nvcc's unrolling: sizes this far apart leave a loop the same remainder."""
_WARP_STEP = 32
_COARSER = 4
_STRIDES = 16
"""Trips of a grid-stride loop in one step: as many as both compilers' unrolling can hold."""
_SHORT_WARP = 5000  # instructions


class Axis(NamedTuple):
    """The values of one symbol: ``origin + step * multiple``."""

    step: int
    origin: int = 0


class Lattice(NamedTuple):
    """Evenly spaced sizes for each symbol."""

    axes: dict[str, Axis]

    @property
    def points(self) -> Array:
        """The multiples that are traced, with a column for each symbol. The last is the largest."""
        return np.array(_MULTIPLES[len(self.axes)])

    def sizes(self, multiples: Array) -> Sizes:
        """The sizes at one point."""
        pairs = zip(self.axes.items(), multiples.tolist(), strict=True)
        return {name: axis.origin + axis.step * multiple for (name, axis), multiple in pairs}

    def coarser(self) -> "Lattice":
        """Longer steps, for each symbol that is not traced around a small value."""
        return Lattice(
            {
                name: Axis(axis.step * _COARSER) if axis.step >= _USUAL_STEP else axis
                for name, axis in self.axes.items()
            }
        )


def small(family: Family, job_at: Callable[[Sizes], Job], example: Sizes) -> Lattice:
    """The least sizes that fill whole blocks and trips. They are quick, and give tidy counts.

    A size that is asked about below those, such as a filter's width, is traced around its value.
    """
    axes = {name: Axis(_whole_step(family, name)) for name in family.names}
    short = [n for n in axes if example[n] < _FIRST * _USUAL_STEP and not family.in_grid(n)]
    axes |= {name: _around(example[name]) for name in short}
    first = {name: example[name] if name in short else axis.step for name, axis in axes.items()}
    strides = {name: _stride(family, job_at, first, name) for name in axes if name not in short}
    return Lattice(axes | {name: Axis(step) for name, step in strides.items() if step})


def up_to(family: Family, example: Sizes) -> Lattice:
    """Sizes that end at the example. They share its remainders, and keep within its limits."""
    top, axes = _MULTIPLES[len(example)][-1][0], {}
    for name, size in example.items():
        period = family.period(name)
        units = (math.lcm(period, each) for each in (_USUAL_STEP, _WARP_STEP, _SHORT_STEP))
        unit = next((each for each in units if size > (top - _FIRST) * each), period)
        step = unit * max(size // (top * unit), 1)
        axes[name] = _positive(Axis(step, size - top * step))
    return Lattice(axes)


def _whole_step(family: Family, name: str) -> int:
    return math.lcm(family.period(name), _USUAL_STEP)


def _around(size: int) -> Axis:
    """From about half a small size to twice it."""
    step = _SHORT_STEP * max(size // (_MIDDLE * _SHORT_STEP), 1)
    return _positive(Axis(step, size - _MIDDLE * step))


def _positive(axis: Axis) -> Axis:
    """Move an axis up by whole steps until its first size is at least 1."""
    shortfall = max(1 - axis.origin - _FIRST * axis.step, 0)
    return Axis(axis.step, axis.origin + math.ceil(shortfall / axis.step) * axis.step)


def _stride(family: Family, job_at: Callable[[Sizes], Job], first: Sizes, name: str) -> int | None:
    """The step of a size that a grid-stride loop covers, in whole trips of that loop.

    Such a size leaves the grid as it is, and gives a warp little work even when it is large.
    """
    with suppress(GpusimError):  # as a number of trips, it may be past a limit
        grid, larger = (family.at({**first, name: 1 << bits}).grid for bits in (30, 31))
        if grid == larger:
            threads = math.prod(grid) * job_at(first).launch.threads
            stride = math.lcm(first[name], threads * _STRIDES)
            job = job_at({**first, name: stride})
            if instructions_of(job) * job.device.warp_size < _SHORT_WARP * threads:
                return stride
    return None
