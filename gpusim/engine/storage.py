"""Room for a trace: in memory, or in a temporary file once it is large.

A piece of a long loop is held until the slowest warp has passed it, and warps can drift any
distance apart. Holding the fast ones back would change the result.
"""

import mmap
import shutil
import sys
import tempfile
from typing import Any

import numpy as np

from gpusim._util.arrays import Array
from gpusim.errors import GpusimError

_MOST_MEMORY_BYTES = 1 << 28


class Storage:
    """Hands out arrays whose sizes add up to ``size_bytes``."""

    def __init__(self, size_bytes: int) -> None:
        self._is_in_files = size_bytes > _MOST_MEMORY_BYTES
        self._maps: list[mmap.mmap] = []

    def take(self, length: int, dtype: np.dtype[Any]) -> Array:
        """An array whose contents are not set."""
        if not (self._is_in_files and length):
            return np.empty(length, dtype)
        self._maps.append(_mapped_file(length * dtype.itemsize))
        return np.frombuffer(self._maps[-1], dtype, length)

    def release(self) -> None:
        """Drop the mapped pages from memory. Each is read back from its file when next used."""
        if sys.platform != "win32":  # which has no madvise
            for each in self._maps:
                each.madvise(mmap.MADV_DONTNEED)


def _mapped_file(size_bytes: int) -> mmap.mmap:
    """An anonymous file. Room is checked first, as a store to a map on a full disk is a SIGBUS."""
    folder = tempfile.gettempdir()
    if shutil.disk_usage(folder).free < 2 * size_bytes:
        raise GpusimError(
            f"{folder} has too little room for {size_bytes / 1e9:.1f} GB of trace; "
            "set TMPDIR to a folder with more, or leave out --exact"
        )
    with tempfile.TemporaryFile() as file:
        file.truncate(size_bytes)
        return mmap.mmap(file.fileno(), size_bytes)
