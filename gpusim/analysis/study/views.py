"""NumPy views in a study. Views of one array are one buffer, and pickle would copy them apart."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.errors import GpusimError


class View(NamedTuple):
    """An array that is unpickled as a view again. One pickle holds each owner only once."""

    array: Array

    @property
    def owner(self) -> Array:
        """The array whose memory this is part of."""
        owner = self.array
        while isinstance(owner.base, np.ndarray) and owner.base.flags.forc:
            owner = owner.base
        return owner

    @property
    def offset(self) -> int:
        """Where it starts in its owner, in bytes."""
        return int(self.array.ctypes.data - self.owner.ctypes.data)

    def __reduce__(self) -> tuple[Any, ...]:
        array = self.array
        if self.owner is array:
            return np.asarray, (array,)
        return np.ndarray, (array.shape, array.dtype, self.owner, self.offset, array.strides)


def layout(arrays: Sequence[Array]) -> list[tuple[int, int]]:
    """The owner and the offset of each array, or nothing if each is a buffer to itself."""
    views = list(map(View, arrays))
    for a, b in combinations(views, 2):
        if a.owner is not b.owner and np.may_share_memory(a.array, b.array):
            raise GpusimError(
                "two arrays among the arguments overlap, but are not slices of one NumPy array, "
                "so a worker would get separate copies; slice both from one array"
            )
    owners = [id(each.owner) for each in views]
    places = [(owners.index(id(each.owner)), each.offset) for each in views]
    return places if places != [(at, 0) for at in range(len(views))] else []
