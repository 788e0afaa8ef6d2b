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


class _Problem(NamedTuple):
    inputs: tuple[Any, ...]
    answer: Any
    sizes: dict[str, int]


class _Maker:
    """Makes problems of some size. Their values are small integers, so answers are exact."""

    def __init__(self, machine: MemoryMachine, size: int, m: int, seed: int) -> None:
        self._machine, self._size, self._m = machine, size, m
        self._random = np.random.default_rng(seed)

    def _numbers(self, *shape: int) -> Array:
        return self._random.integers(-99, 100, shape)

    def _square(self) -> Array:
        return self._numbers(*[whole("size", self._size, _MAX_SIDE)] * 2)

    def _vector(self, answer: Callable[[Array], Any]) -> _Problem:
        a = self._numbers(self._size)
        return _Problem((a,), answer(a), {"n": len(a)})

    def access(self) -> _Problem:
        return self._vector(np.copy)

    def total(self) -> _Problem:
        return self._vector(np.sum)

    def prefixes(self) -> _Problem:
        return self._vector(np.cumsum)

    def transpose(self) -> _Problem:
        a = self._square()
        return _Problem((a,), a.T, {"r": len(a)})

    def shifted(self) -> _Problem:
        a, by_row = self._square(), self._random.integers(self._size, size=self._size)
        return _Problem((a, by_row), a.T, {"r": len(a), "c": int(np.bincount(by_row).max())})

    def permutation(self) -> _Problem:
        a, places = self._numbers(self._size), self._random.permutation(self._size)
        sizes = {"n": len(a), "D": permutations.distribution(self._machine, places)}
        return _Problem((a, places), a[np.argsort(places)], sizes)

    def convolution(self) -> _Problem:
        a, b = self._numbers(self._m), self._numbers(self._m + self._size - 1)
        return _Problem((a, b), np.correlate(b, a), {"n": self._size, "m": self._m})

    def product(self) -> _Problem:
        a, b = self._square(), self._square()
        return _Problem((a, b, self._m), a @ b, {"r": len(a), "m": self._m})


_PROBLEMS: dict[Callable[..., Any], Callable[[_Maker], _Problem]] = {
    transposes.contiguous_access: _Maker.access,
    transposes.stride_access: _Maker.access,
    transposes.straightforward_transpose: _Maker.transpose,
    transposes.diagonal_transpose: _Maker.transpose,
    transposes.rotating_transpose: _Maker.transpose,
    transposes.tiled_transpose: _Maker.transpose,
    shifts.shifted_transpose: _Maker.shifted,
    permutations.direct_permutation: _Maker.permutation,
    permutations.conflict_free_permutation: _Maker.permutation,
    permutations.coalesced_permutation: _Maker.permutation,
    permutations.scheduled_permutation: _Maker.permutation,
    sums.pairwise_sum: _Maker.total,
    sums.hierarchical_sum: _Maker.total,
    sums.simple_prefix_sums: _Maker.prefixes,
    sums.optimal_prefix_sums: _Maker.prefixes,
    products.convolution: _Maker.convolution,
    products.matrix_product: _Maker.product,
}


def trial(
    name: str, machine: MemoryMachine, size: int, *, m: int | None = None, seed: int = 0
) -> Trial:
    """Run an algorithm on ``size`` words, or on matrices of that side.

    ``m`` is the number of weights of a convolution, or the side of a tile; by default the width.
    """
    by_name = {each.__name__: each for each in _PROBLEMS}
    if name not in by_name:
        raise GpusimError(f"unknown algorithm {name!r}; give one of {', '.join(by_name)}")
    maker = _Maker(
        machine, whole("size", size), machine.width if m is None else whole("m", m), seed
    )
    inputs, answer, sizes = _PROBLEMS[by_name[name]](maker)
    machine.barrier()
    start, result = machine.time, by_name[name](machine, *inputs)
    return Trial(machine.time - start, np.array_equal(result, answer), sizes)
