"""Checks of an algorithm's arguments."""

import numpy as np
from numpy.typing import ArrayLike

from gpusim._util.arrays import Array
from gpusim.errors import GpusimError
from gpusim.machines.machine import HMM, MemoryMachine


def require(holds: object, need: str) -> None:
    """Refuse an input or a machine for which an algorithm would not work."""
    if not holds:
        raise GpusimError(f"this algorithm needs {need}; change the input or the machine")


def vector(values: ArrayLike) -> Array:
    """A non-empty vector of numbers."""
    array = np.asarray(values)
    require(array.ndim == 1 and array.size and array.dtype.kind in "iufc", "a list of numbers")
    return array


def square(values: ArrayLike) -> Array:
    """A square matrix."""
    array = np.asarray(values)
    require(array.ndim == 2 and len(array) == array.shape[1] > 0, "a square matrix")
    return array


def permutation(places: ArrayLike, size: int) -> Array:
    """A permutation of ``range(size)``."""
    array = np.asarray(places)
    is_valid = array.shape == (size,) and array.dtype.kind in "iu"
    require(
        is_valid and (np.sort(array) == np.arange(size)).all(), f"a permutation of {size} places"
    )
    return array.astype(np.int64)


def hierarchical(machine: MemoryMachine) -> HMM:
    """The machine, which must be an HMM."""
    require(isinstance(machine, HMM), "an HMM")
    assert isinstance(machine, HMM)
    return machine
