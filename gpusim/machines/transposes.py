"""Contiguous and stride access, and the transposes built on them."""

import numpy as np
from numpy.typing import ArrayLike

from gpusim._util.arrays import Array
from gpusim.machines.inputs import hierarchical, require, square, vector
from gpusim.machines.machine import HMM, MemoryMachine, Words


def contiguous_access(machine: MemoryMachine, values: ArrayLike) -> Array:
    """Read every word once, with neighbouring threads on neighbouring words."""
    a = machine.array(vector(values))
    return np.concatenate([a[i] for i in machine.rounds(len(a))])


def stride_access(machine: MemoryMachine, values: ArrayLike) -> Array:
    """Read every word once, with each thread on a contiguous range of its own."""
    a = machine.array(vector(values))
    stride = -(-len(a) // machine.threads)
    found = np.zeros_like(a.values)
    for step in range(stride):
        i = np.arange(step, len(a), stride)
        found[i] = a[i]
    return found


def straightforward_transpose(machine: MemoryMachine, matrix: ArrayLike) -> Array:
    """Read along rows and write along columns."""
    r, a, b = _source_and_target(machine, matrix)
    for i in machine.rounds(r * r):
        j, k = np.divmod(i, r)
        b[k * r + j] = a[j * r + k]
    return b.values.reshape(r, r)


def diagonal_transpose(machine: MemoryMachine, matrix: ArrayLike) -> Array:
    """Read and write along diagonals, which have no bank conflicts."""
    r, a, b = _source_and_target(machine, matrix)
    for i in machine.rounds(r * r):
        j, k = np.divmod(i, r)
        m = (j + k) % r
        b[m * r + k] = a[k * r + m]
    return b.values.reshape(r, r)


def rotating_transpose(machine: MemoryMachine, matrix: ArrayLike) -> Array:
    """A warp takes a tile. Each thread keeps one of its diagonals, so every access is to a row."""
    r, a, b = _source_and_target(machine, matrix)
    w = machine.width
    require(r % w == 0 == machine.threads_per_dmm % w, "a side and threads that the width divides")
    for i in machine.rounds(r * r // w):
        tile, lane = np.divmod(i, w)
        top, left = np.divmod(tile, r // w)
        kept = np.stack([a[(top * w + t) * r + left * w + (t + lane) % w] for t in range(w)])
        for t in range(w):
            m = (t - lane) % w
            b[(left * w + t) * r + top * w + m] = kept[m, np.arange(len(i))]
    return b.values.reshape(r, r)


def tiled_transpose(machine: MemoryMachine, matrix: ArrayLike) -> Array:
    """On an HMM: pass each tile through shared memory, where it is stored by diagonals."""
    r, a, b = _source_and_target(machine, matrix)
    transpose_tiles(hierarchical(machine), a, b, r)
    return b.values.reshape(r, r)


def transpose_tiles(machine: HMM, a: Words, b: Words, r: int) -> None:
    """Write the transpose of ``a``, whose side is ``r``, into ``b``."""
    w, threads = machine.width, machine.threads_per_dmm
    require(r % w == 0, "a side that the width divides")
    require(threads % (w * w) == 0, f"a multiple of {w * w} threads in each DMM")
    tiles = machine.shared(threads, a.values.dtype)
    for i in machine.rounds(r * r):
        top, left = np.divmod(i // (w * w), r // w)
        y, x = np.divmod(i % (w * w), w)
        corner = i % threads - i % (w * w)
        tiles[corner + y * w + (x + y) % w] = a[(top * w + y) * r + left * w + x]
        machine.local_barrier()
        b[(left * w + y) * r + top * w + x] = tiles[corner + x * w + (x + y) % w]
        machine.local_barrier()


def _source_and_target(machine: MemoryMachine, matrix: ArrayLike) -> tuple[int, Words, Words]:
    given = square(matrix)
    return len(given), machine.array(given), machine.zeros(given.size, given.dtype)
