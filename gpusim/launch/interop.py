"""Arrays of other libraries, such as PyTorch, JAX and CuPy, none of which is imported."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gpusim.launch.literals import read_value


class Opaque(NamedTuple):
    """An array whose contents cannot be read: it is on a GPU, or is only a shape and a type."""

    array: Any


def given_value(value: Any, label: str) -> Any:
    """An argument with its text read, or with its memory shared if it is an array on the CPU."""
    if isinstance(value, str):
        return read_value(value, label)
    is_array = hasattr(value, "shape") and hasattr(value, "dtype")
    if not is_array or isinstance(value, np.ndarray | np.generic | tuple):
        return value
    with suppress(AttributeError, BufferError, RuntimeError, TypeError, ValueError):
        return np.from_dlpack(value)
    return Opaque(value)
