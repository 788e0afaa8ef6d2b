"""Hold the chunks that running warps still need, in the arrays that the engine reads."""

from collections.abc import Iterator

import numpy as np

from gpusim._util.arrays import Array
from gpusim.engine.state import CHUNK, LAST, NONE
from gpusim.engine.storage import Storage
from gpusim.lower.records import Chunk, Stream

_GROWTH = 2


class Feed:
    """Chunks are appended until the arrays are full, then those no longer needed are dropped."""

    def __init__(self) -> None:
        self.stream: Stream | None = None
        self.chunks = np.zeros(0, CHUNK)
        self.storage = Storage(0)
        self._sizes: dict[int, Array] = {}
        self._rest: dict[int, Iterator[Chunk]] = {}
        self._ends = np.zeros(len(Stream._fields), np.int64)

    def start(self, batch: Iterator[Chunk], in_use: Array) -> tuple[int, int]:
        """Add a batch's first chunk. Returns its index, and the number of blocks."""
        chunk = next(batch)
        index = self._add(chunk, in_use)
        if not chunk.is_last:
            self._rest[index] = batch
        return index, chunk.blocks

    def extend(self, index: int, in_use: Array) -> None:
        """Add the chunk that follows another."""
        following = self.start(self._rest.pop(index), in_use)[0]
        self.chunks["next"][index] = following

    def _add(self, chunk: Chunk, in_use: Array) -> int:
        sizes = np.array([len(part) for part in chunk.stream])
        if self.stream is None or np.any(self._ends + sizes > [len(part) for part in self.stream]):
            self._repack(self._reachable(in_use), chunk.stream, sizes)
        index = next(at for at in range(len(self._sizes), -1, -1) if at not in self._sizes)
        if index >= len(self.chunks):
            self.chunks = np.concatenate([self.chunks, np.zeros(index + 1, CHUNK)])
        self._place(index, chunk.stream)
        self.chunks["step_count"][index] = sizes[0]
        self.chunks["next"][index] = LAST if chunk.is_last else NONE
        return index

    def _reachable(self, in_use: Array) -> set[int]:
        found: set[int] = set()
        for index in np.unique(in_use).tolist():
            while index >= 0 and index not in found:
                found.add(index)
                index = int(self.chunks["next"][index])
        return found

    def _repack(self, kept: set[int], like: Stream, more: Array) -> None:
        parts = {index: self._parts(index) for index in sorted(kept)}
        sizes = (more + sum(self._sizes[index] for index in kept)) * (_GROWTH if self.stream else 1)
        previous = self.storage
        self.storage = Storage(int(sizes @ [part.itemsize for part in like]))
        types = (part.dtype for part in like)
        self.stream = Stream(*map(self.storage.take, sizes, types))
        self._sizes, self._ends = {}, np.zeros_like(self._ends)
        for index, stream in parts.items():
            self._place(index, stream)
            previous.release()

    def _parts(self, index: int) -> Stream:
        assert self.stream
        spans = zip(self.stream, self.chunks[index].item(), self._sizes[index], strict=False)
        return Stream(*(part[start : start + size] for part, start, size in spans))

    def _place(self, index: int, stream: Stream) -> None:
        assert self.stream
        for name, part, whole, end in zip(
            Stream._fields, stream, self.stream, self._ends, strict=True
        ):
            whole[end : end + len(part)].view(np.uint8)[:] = part.view(np.uint8)
            self.chunks[name][index] = end
        self._sizes[index] = np.array([len(part) for part in stream])
        self._ends += self._sizes[index]
        self.storage.release()
