"""Arrays with a value for each lane, and views of their bits."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gpusim._util.arrays import Array

Lanes = Array
DType = np.dtype[Any]
Operation = Callable[..., Any]

_MANY_LANES = 2048


@cache
def unsigned(dtype: DType) -> DType:
    """The unsigned integer type of the same size."""
    return np.dtype(f"u{dtype.itemsize}")


def raw(values: Lanes) -> Lanes:
    """A view of the values' bits."""
    return values.view(unsigned(values.dtype))


def select(condition: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """``np.where`` for arrays of one type, without its branch in each lane when lanes are many."""
    if condition.size < _MANY_LANES:
        return np.where(condition, a, b)
    bits: Lanes = (raw(a) ^ raw(b)) * condition
    bits ^= raw(b)
    return bits.view(a.dtype)


def chain(first: Operation, second: Operation) -> Operation:
    """One operation applied to the result of another."""
    return lambda *operands: second(first(*operands))


def split(packed: Lanes, element: DType) -> tuple[Lanes, ...]:
    """Views of the elements packed in each lane, lowest first."""
    elements = packed[..., None].view(element)
    return tuple(elements[..., index] for index in range(elements.shape[-1]))


def join(*elements: Lanes) -> Lanes:
    """Pack the elements into an unsigned integer in each lane, lowest first."""
    size_bytes = elements[0].itemsize
    dtype = np.dtype(f"u{size_bytes * len(elements)}")
    packed = raw(elements[0]).astype(dtype)
    for index, element in enumerate(elements[1:], 1):
        packed = packed | (raw(element).astype(dtype) << 8 * size_bytes * index)
    return packed
