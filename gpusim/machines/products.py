"""Convolution and the matrix product on the HMM, both computed in shared memory."""

import numpy as np
from numpy.typing import ArrayLike

from gpusim._util.arrays import Array
from gpusim.machines.inputs import hierarchical, require, square, vector
from gpusim.machines.machine import HMM, MemoryMachine, Words, whole


def convolution(machine: MemoryMachine, weights: ArrayLike, values: ArrayLike) -> Array:
    """``c[i] = sum(weights[j] * values[i + j])``, from m weights and m + n - 1 values.

    Each DMM copies the weights and its part of the values, and computes its part of the n results.
    """
    hmm, a = hierarchical(machine), machine.array(vector(weights))
    b = hmm.array(np.pad(vector(values), (0, 1)))
    m, n, dtype = len(a), len(b) - len(a), np.result_type(a.values, b.values)
    require(n > 0 and n % hmm.dmms == 0, "a number of results that the number of DMMs divides")
    part, c = n // hmm.dmms, hmm.zeros(n, dtype)
    own_a, own_b, own_c = (hmm.shared(size, dtype) for size in (m, part + m, part))
    for i in hmm.local_rounds(part):
        own_b[i] = b[hmm.dmm * part + i]
    hmm.barrier()
    for j in hmm.local_rounds(m):
        own_a[j] = a[j]
        own_b[part + j] = b[hmm.dmm * part + part + j]
    hmm.barrier()
    for i in hmm.local_rounds(part):
        own_c[i] = sum(own_a[np.full_like(i, j)] * own_b[i + j] for j in range(m))
    hmm.barrier()
    for i in hmm.local_rounds(part):
        c[hmm.dmm * part + i] = own_c[i]
    return c.values


def matrix_product(machine: MemoryMachine, left: ArrayLike, right: ArrayLike, tile: int) -> Array:
    """Each DMM computes one tile of the product at a time, from pairs of tiles that it copies."""
    hmm, r, m = hierarchical(machine), len(square(left)), whole("tile", tile)
    require(len(square(right)) == r and r % m == 0, "two matrices of a side that the tile divides")
    a, b = hmm.array(left), hmm.array(right)
    c, across = hmm.zeros(r * r, np.result_type(a.values, b.values)), r // m
    for first in range(0, across**2, hmm.dmms):
        top, side = np.divmod(first + hmm.dmm, across)
        with hmm.where(top < across):
            corners = [((top * r + k) * m, (k * r + side) * m) for k in range(across)]
            sums = np.sum([_tile_product(hmm, a, b, each, r, m) for each in corners], axis=0)
            for i, result in zip(hmm.local_rounds(m * m), sums, strict=True):
                c[(top * m + i // m) * r + side * m + i % m] = result
        hmm.barrier()
    return c.values.reshape(r, r)


def _tile_product(
    machine: HMM, a: Words, b: Words, corners: tuple[Array, Array], r: int, m: int
) -> Array:
    """The product of two tiles, with a row for each round and a column for each thread."""
    own_a, own_b = (machine.shared(m * m, each.values.dtype) for each in (a, b))
    for i in machine.local_rounds(m * m):
        own_a[i] = a[corners[0] + i // m * r + i % m]
        own_b[i] = b[corners[1] + i // m * r + i % m]
    machine.barrier()
    products = [
        sum(own_a[i - i % m + k] * own_b[k * m + i % m] for k in range(m))
        for i in machine.local_rounds(m * m)
    ]
    machine.barrier()
    return np.array(products)
