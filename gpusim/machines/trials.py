"""Run a shipped algorithm by name on seeded inputs, and check its values against NumPy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.errors import GpusimError
from gpusim.machines import permutations, products, shifts, sums, transposes
from gpusim.machines.machine import MemoryMachine, whole

_MAX_SIDE = 1 << 12


class Trial(NamedTuple):
    """One run. ``sizes`` has the values that the closed form needs, besides the machine's."""

    time: int
    is_right: bool
    sizes: dict[str, int]


_OF_A_VECTOR: dict[Callable[..., Any], Callable[[Array], Any]] = {
    transposes.contiguous_access: np.copy,
    transposes.stride_access: np.copy,
    sums.pairwise_sum: np.sum,
    sums.hierarchical_sum: np.sum,
    sums.simple_prefix_sums: np.cumsum,
    sums.optimal_prefix_sums: np.cumsum,
}
"""The algorithms that take one vector, and NumPy's answer to each."""

_PERMUTATIONS = (
    permutations.direct_permutation,
    permutations.conflict_free_permutation,
    permutations.coalesced_permutation,
    permutations.scheduled_permutation,
)
_ALGORITHMS: tuple[Callable[..., Any], ...] = (
    *_OF_A_VECTOR,
    transposes.straightforward_transpose,
    transposes.diagonal_transpose,
    transposes.rotating_transpose,
    transposes.tiled_transpose,
    shifts.shifted_transpose,
    *_PERMUTATIONS,
    products.convolution,
    products.matrix_product,
)


def trial(
    name: str, machine: MemoryMachine, size: int, *, m: int | None = None, seed: int = 0
) -> Trial:
    """Run an algorithm on ``size`` words, or on matrices of that side.

    ``m`` is the number of weights of a convolution, or the side of a tile; by default the width.
    """
    by_name = {each.__name__: each for each in _ALGORITHMS}
    if name not in by_name:
        raise GpusimError(f"unknown algorithm {name!r}; give one of {', '.join(by_name)}")
    size, m = whole("size", size), machine.width if m is None else whole("m", m)
    inputs, answer, sizes = _problem(by_name[name], machine, size, m, seed)
    machine.barrier()
    start, result = machine.time, by_name[name](machine, *inputs)
    return Trial(machine.time - start, np.array_equal(result, answer), sizes)


def _problem(
    algorithm: Callable[..., Any], machine: MemoryMachine, size: int, m: int, seed: int
) -> tuple[tuple[Any, ...], Any, dict[str, int]]:
    """Inputs, the answer, and the closed form's sizes. Small integers keep the answer exact."""
    random = np.random.default_rng(seed)

    def numbers(*shape: int) -> Array:
        return random.integers(-99, 100, shape)

    if algorithm in _OF_A_VECTOR:
        a = numbers(size)
        return (a,), _OF_A_VECTOR[algorithm](a), {"n": size}
    if algorithm in _PERMUTATIONS:
        a, places = numbers(size), random.permutation(size)
        sizes = {"n": size, "D": permutations.distribution(machine, places)}
        return (a, places), a[np.argsort(places)], sizes
    if algorithm is products.convolution:
        a, b = numbers(m), numbers(m + size - 1)
        return (a, b), np.correlate(b, a), {"n": size, "m": m}
    a = numbers(whole("size", size, _MAX_SIDE), size)
    if algorithm is products.matrix_product:
        b = numbers(size, size)
        return (a, b, m), a @ b, {"r": size, "m": m}
    if algorithm is shifts.shifted_transpose:
        by_row = random.integers(size, size=size)
        return (a, by_row), a.T, {"r": size, "c": int(np.bincount(by_row).max())}
    return (a,), a.T, {"r": size}
