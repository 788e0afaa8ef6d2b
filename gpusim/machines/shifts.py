"""Random address shift (RAS) and permute-shift (RAP): each row of a matrix is stored rotated."""

import math
from typing import Literal, get_args

import numpy as np
import sympy
from numpy.typing import ArrayLike

from gpusim._util.arrays import Array
from gpusim.errors import GpusimError
from gpusim.expressions import Expression
from gpusim.machines.inputs import require, square
from gpusim.machines.machine import MemoryMachine, whole
from gpusim.machines.stages import congestion

Layout = Literal["plain", "RAS", "RAP"]
Cells = Literal["contiguous", "stride", "diagonal", "random"]

MAX_EXACT_WIDTH = 128
MAX_SAMPLED_CELLS = 1 << 24


def row_shifts(layout: Layout, width: int, seed: int = 0) -> Array:
    """How far each row is rotated: not at all, independently, or by a random permutation."""
    shifts: Array = _shifts(layout, (1, whole("width", width)), np.random.default_rng(seed))[0]
    return shifts


def shifted_transpose(machine: MemoryMachine, matrix: ArrayLike, shifts: ArrayLike) -> Array:
    """The straightforward transpose, between two matrices whose row j is rotated by shifts[j]."""
    given, by_row = square(matrix), np.asarray(shifts)
    r = len(given)
    require(by_row.shape == (r,) and by_row.dtype.kind in "iu", "a whole shift for each row")
    place = np.arange(r)[:, None] * r + (np.arange(r) + by_row[:, None].astype(int)) % r
    a, b = (machine.zeros(r * r, given.dtype) for _ in range(2))
    a.values[place] = given
    for i in machine.rounds(r * r):
        j, k = np.divmod(i, r)
        b[place[k, j]] = a[place[j, k]]
    transposed: Array = b.values[place]
    return transposed


def mean_congestion(
    layout: Layout, cells: Cells, width: int, trials: int = 10_000, seed: int = 0
) -> float:
    """A Monte Carlo estimate, for a warp that reads a square of side ``width`` on a DMM."""
    _check("cells", cells, get_args(Cells))
    shape = whole("trials", trials, MAX_SAMPLED_CELLS // whole("width", width)), width
    random, lane, same = np.random.default_rng(seed), np.indices(shape)[1], np.zeros(shape, int)
    regular = {"contiguous": (same, lane), "stride": (lane, same), "diagonal": (lane, lane)}
    rows, columns = regular[cells] if cells in regular else random.integers(width, size=(2, *shape))
    shifts = np.take_along_axis(_shifts(layout, shape, random), rows, axis=1)
    return float(congestion(rows * width + (columns + shifts) % width, width).mean())


def expected_congestion(width: int) -> Expression:
    """The exact mean for RAS with stride access: the fullest of w bins, after w random balls."""
    w = whole("width", width, MAX_EXACT_WIDTH)
    return w - sympy.Rational(sum(_placements(w, most) for most in range(w)), w**w)


def _placements(w: int, most: int) -> int:
    """The ways to put w balls in w bins, with at most so many in each.

    That is a coefficient of the w-th power of a series, by J. C. P. Miller's recurrence.
    """
    ways = [1]
    for balls in range(1, w + 1):
        loads = range(1, min(most, balls) + 1)
        terms = (((w + 1) * k - balls) * math.comb(balls, k) * ways[-k] for k in loads)
        ways.append(sum(terms) // balls)
    return ways[-1]


def _shifts(layout: Layout, shape: tuple[int, int], random: np.random.Generator) -> Array:
    _check("layout", layout, get_args(Layout))
    if layout == "RAP":
        return random.permuted(np.indices(shape)[1], axis=1)
    return random.integers(shape[1] if layout == "RAS" else 1, size=shape)


def _check(name: str, value: str, known: tuple[str, ...]) -> None:
    if value not in known:
        raise GpusimError(f"{name}={value!r}: give one of {', '.join(known)}")
