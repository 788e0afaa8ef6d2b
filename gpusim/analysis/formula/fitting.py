"""Turn the counts of a few launches into expressions in the symbols."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import sympy

from gpusim._util import progress
from gpusim._util.arrays import Array
from gpusim.analysis.formula.counting import counts_of, instructions_of
from gpusim.analysis.formula.equations import model
from gpusim.analysis.formula.family import Family, Sizes
from gpusim.analysis.formula.polynomials import MAX_DEGREE, TOLERANCE, Fit, fit
from gpusim.errors import GpusimError, inside
from gpusim.expressions import Expression, evaluate, symbol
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

_LEAST_STEP = 128
"""A multiple of the usual tile times the usual unrolling, so that no loop has a remainder."""
_COARSER, _CHEAP = 4, 1e7
"""An inexact fit is repeated at steps 4 times as long, if it took under 1e7 instructions."""
_STRIDES = 16
"""Trips of a grid-stride loop in one step: as many as both compilers' unrolling can hold."""
_SHORT_WARP = 5000  # instructions
_FURTHER = 4  # a fit is checked at this many times the largest size that it was made from
_WORST_ERROR = 0.05
_ESSENTIAL = ("warp_instructions", "load_sectors", "store_sectors", "shared_wavefronts")
"""These must fit a polynomial to within `_WORST_ERROR`. The others only refine the time."""


class Fitted(NamedTuple):
    """The counts as polynomials, and the launches that they come from."""

    counts: dict[str, Fit]
    traced: list[Sizes]

    def error(self, names: Collection[str]) -> float:
        """The greatest error among some counts."""
        return max(each.error for name, each in self.counts.items() if name in names)


def fit_counts(family: Family, job_at: Callable[[Sizes], Job], example: Sizes) -> Fitted | None:
    """Fit at small sizes, and if need be at larger ones. None if no polynomial holds up."""
    first = {name: math.lcm(family.period(name), _LEAST_STEP) for name in family.names}
    steps = first | _strides(family, job_at, first)
    fitted = _fitted(steps, job_at)
    attempts = [fitted] if _holds(fitted, job_at, example) else []
    instructions = evaluate(fitted.counts["warp_instructions"].polynomial, fitted.traced[-1])
    if not attempts or (fitted.error(fitted.counts) > TOLERANCE and instructions < _CHEAP):
        with suppress(GpusimError):  # a buffer that was given may be too small for these sizes
            coarse = _fitted({name: step * _COARSER for name, step in steps.items()}, job_at)
            attempts += [coarse] * _holds(coarse, job_at, example)
    return min(attempts, key=lambda each: each.error(each.counts), default=None)


def _strides(family: Family, job_at: Callable[[Sizes], Job], first: Sizes) -> dict[str, int]:
    """The step of each size that a grid-stride loop covers, in whole trips of that loop.

    Such a size leaves the grid as it is, and gives a warp little work even when it is large.
    """
    strides = {}
    for name, step in first.items():
        grid, larger = (family.at({**first, name: 1 << bits}).grid for bits in (30, 31))
        if grid == larger:
            threads = math.prod(grid) * job_at(first).launch.threads
            stride = math.lcm(step, threads * _STRIDES)
            with suppress(GpusimError):  # as a number of trips, it may be past a limit
                job = job_at({**first, name: stride})
                if instructions_of(job) * job.device.warp_size < _SHORT_WARP * threads:
                    strides[name] = stride
    return strides


def _fitted(steps: Sizes, job_at: Callable[[Sizes], Job]) -> Fitted:
    points = np.array(_MULTIPLES[len(steps)])
    traced: list[Sizes] = [
        dict(zip(steps, row, strict=True)) for row in (points * [*steps.values()]).tolist()
    ]
    rows = []
    for done, sizes in enumerate(traced):
        progress.report("Counting", done / len(traced))
        with inside("at " + ", ".join(f"{name}={size}" for name, size in sizes.items())):
            rows.append(counts_of(job_at(sizes)))
    variables = [symbol(name) / sympy.Integer(step) for name, step in steps.items()]
    return Fitted(_polynomials(points, rows, variables), traced)


def _polynomials(
    points: Array, rows: list[dict[str, float]], variables: list[Expression]
) -> dict[str, Fit]:
    """Fit each count, to no higher degree than the instructions of the launch or of a block."""

    def fitted(name: str, most: list[int]) -> Fit:
        return fit(points, np.array([row.get(name, 0) for row in rows], float), variables, most)

    def degrees(name: str) -> Array:
        polynomial = fitted(name, [MAX_DEGREE] * len(variables)).polynomial
        return np.array([int(sympy.degree(1 + polynomial, *v.free_symbols)) for v in variables])

    of_launch = degrees("warp_instructions")
    of_block = np.maximum(of_launch - degrees("blocks"), 0)
    return {
        name: fitted(name, (of_block if name in model().counts["block"] else of_launch).tolist())
        for name in model().meanings()
        if any(name in row for row in rows)
    }


def _holds(fitted: Fitted, job_at: Callable[[Sizes], Job], example: Sizes) -> bool:
    """Whether the fit is close, and still gives the instructions well beyond the fitted sizes."""
    if fitted.error(_ESSENTIAL) > _WORST_ERROR:
        return False
    last = fitted.traced[-1]
    sizes = {name: max(size * _FURTHER, example[name]) for name, size in last.items()}
    try:
        counted = instructions_of(job_at(sizes))
    except GpusimError:  # a buffer that was given, or CUDA's limits, allow no such launch
        return True
    expected = evaluate(fitted.counts["warp_instructions"].polynomial, sizes)
    return math.isclose(counted, expected, rel_tol=2 * _WORST_ERROR)
