"""The shapes and types of matrix instructions, and how their matrices are spread over a warp."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.ptx.modifiers import types_of
from gpusim.ptx.syntax import Instruction
from gpusim.ptx.types import TYPE_BITS

LANES = 32
"""Fragments are spread over 32 lanes, whatever the device's warp size."""
WARPGROUP_WARPS = 4

_SHAPE = re.compile(r"m(8|16|32|64)n(\d{1,3})k(4|8|16|32|64|128|256)")

Places = tuple[Array, Array]
"""The row and the column of each element of each lane."""


class Shape(NamedTuple):
    """A product of an m by k and a k by n matrix."""

    m: int
    n: int
    k: int


class Product(NamedTuple):
    """``D = A B + C``: its shape, and the type of each matrix."""

    shape: Shape
    d: str
    a: str
    b: str
    c: str


def shape_of(instruction: Instruction) -> Shape | None:
    """The shape that an instruction names."""
    found = next(filter(None, map(_SHAPE.fullmatch, instruction.modifiers)), None)
    shape = Shape(*map(int, found.groups())) if found else None
    return shape if shape and shape.n and shape.n % 8 == 0 else None


def product_of(instruction: Instruction) -> Product | None:
    """What an ``mma``, ``wmma.mma`` or ``wgmma.mma_async`` multiplies."""
    shape, types = shape_of(instruction), types_of(instruction)
    if instruction.opcode == "wmma.mma" and len(types) == 2:
        types[1:1] = ["f16", "f16"]
    if instruction.opcode == "wgmma.mma_async":
        types += types[:1]
    return Product(shape, *types[:4]) if shape and len(types) >= 4 else None


def per_register(ptx_type: str) -> int:
    """How many elements of a type a register holds."""
    return max(32 // TYPE_BITS[ptx_type], 1)


class Tiling(NamedTuple):
    """A matrix cut into tiles, which are counted down its columns first.

    In a tile, ``across`` lanes share a row, and each holds ``run`` neighbouring elements.
    """

    rows: int
    columns: int
    run: int

    @property
    def across(self) -> int:
        """Four, unless the matrix is too narrow or too short for that."""
        return max(min(4, self.columns // self.run), LANES // self.rows, 1)

    @property
    def corners(self) -> list[tuple[int, int]]:
        """The first row and column of each tile."""
        rows = range(0, self.rows, LANES // self.across)
        return [(r, c) for c in range(0, self.columns, self.across * self.run) for r in rows]

    @property
    def is_whole(self) -> bool:
        """Whether the tiles cover the matrix exactly."""
        return len(self.corners) * LANES * self.run == self.rows * self.columns


@cache
def places(tiling: Tiling) -> Places:
    """Where the elements of each lane lie."""
    corners = np.repeat(tiling.corners, tiling.run, axis=0)
    row, column = np.divmod(np.arange(LANES)[:, None], tiling.across)
    within = np.arange(len(corners)) % tiling.run
    return corners[:, 0] + row, corners[:, 1] + column * tiling.run + within


def accumulator_tiling(rows: int, columns: int) -> Tiling:
    """C and D have pairs of elements, whatever their type."""
    return Tiling(rows, columns, 2)


def factor_tiling(outer: int, k: int, ptx_type: str, is_along_k: bool = True) -> Tiling:
    """A, or B transposed. A ``wmma`` fragment that is not stored along k is tiled as stored."""
    rows, columns = (outer, k) if is_along_k else (k, outer)
    return Tiling(rows, columns, per_register(ptx_type))
