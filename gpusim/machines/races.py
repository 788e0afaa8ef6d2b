"""Detect data races, which mean that a barrier is missing.

Values are computed with all threads in lockstep, while warps are timed as if they ran freely.
The two agree only if a barrier lies between a write and any other warp's use of that word.
"""

import numpy as np

from gpusim._util.arrays import Array


class Races:
    """The reader and the writer of each word of an array since the last barrier.

    A user is a warp or a DMM. A mark encodes the barrier count as well as the user, so a barrier
    need not clear the marks. The user ``_many`` stands for several.
    """

    def __init__(self, words: int, users: int) -> None:
        self._reads, self._writes = np.full(words, -1), np.full(words, -1)
        self._many = users

    def clashes(self, words: Array, users: Array, barriers: int, is_write: bool) -> Array:
        """Note one access of all threads. Returns the words at which it races an earlier one."""
        oldest = barriers * (self._many + 1)
        marks = oldest + users

        def by_another(record: Array) -> Array:
            found: Array = (record[words] >= oldest) & (record[words] != marks)
            return found

        written, read = by_another(self._writes), by_another(self._reads)
        record, is_shared = (self._writes, written) if is_write else (self._reads, read)
        record[words] = marks
        record[words[is_shared | (record[words] != marks)]] = oldest + self._many
        racing: Array = words[written | read if is_write else written]
        return racing
