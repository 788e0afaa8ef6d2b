"""Expand ``wmma.load`` and ``wmma.store`` into the accesses that each lane makes.

The manual leaves the layout of fragments open. Accumulators have that of ``mma``.
"""

from dataclasses import replace

from gpusim.ptx.editing import Editor, implied
from gpusim.ptx.fragments import LANES, Tiling, accumulator_tiling, factor_tiling, shape_of
from gpusim.ptx.modifiers import space_of, type_of
from gpusim.ptx.syntax import Address, Group, Instruction, Operand, Register, Special
from gpusim.ptx.types import TYPE_BITS

OPCODES = frozenset({"wmma.load", "wmma.store"})
_MATRICES_PER_LOAD = 4


def expand(instruction: Instruction, editor: Editor) -> list[Instruction] | None:
    """The steps of a load or a store, or None if it is malformed."""
    shape, name, address = shape_of(instruction), type_of(instruction), instruction.address
    matrix = [each for each in instruction.modifiers if each in ("a", "b", "c", "d")]
    is_row, is_column = (each in instruction.modifiers for each in ("row", "col"))
    is_whole = len(instruction.operands) in (2, 3) and len(matrix) == 1 and is_row != is_column
    if not (shape and name and address and is_whole):
        return None
    tile = _Tile(instruction, editor, address)
    if matrix[0] in "cd":
        steps = tile.accumulator(accumulator_tiling(shape.m, shape.n), is_row)
    else:
        outer, is_along_k = (shape.m, is_row) if matrix[0] == "a" else (shape.n, is_column)
        steps = tile.factor(factor_tiling(outer, shape.k, name, is_along_k))
    return steps and [*steps[:-1], replace(steps[-1], is_implied=False)]


class _Tile:
    """One load or store. A line is a row, or a column of a column-major matrix."""

    def __init__(self, instruction: Instruction, editor: Editor, address: Address) -> None:
        self._origin, self._editor, self._address = instruction, editor, address
        self._is_load = instruction.opcode == "wmma.load"
        self._bits = TYPE_BITS[type_of(instruction)]
        self._space = "" if space_of(instruction) == "generic" else f".{space_of(instruction)}"
        fragment = instruction.operands[not self._is_load]
        self._registers = fragment.items if isinstance(fragment, Group) else (fragment,)
        self._steps: list[Instruction] = []
        self._lines: dict[int, Register] = {}

    def factor(self, tiling: Tiling) -> list[Instruction] | None:
        """Load A or B. Further registers, which an f16 fragment has, repeat the first ones."""
        corners, registers = tiling.corners, self._registers
        if not (self._is_load and tiling.is_whole and len(registers) % len(corners) == 0):
            return None
        has_rows_of_16_bytes = tiling.across == 4 and self._bits <= 32
        if self._space == ".shared" and has_rows_of_16_bytes:
            self._load_matrices(tiling)
        else:
            row, column = self._lane_place(tiling)
            self._start(row, column, tiling.columns)
            for register, corner in zip(registers, corners, strict=False):
                self._access(f"b{max(self._bits, 32)}", register, *corner)
        for at in range(len(corners), len(registers)):
            self._add("mov.b32", registers[at], registers[at % len(corners)])
        return self._steps

    def _load_matrices(self, tiling: Tiling) -> None:
        """Each lane points to a row of a tile, for ``ldmatrix``."""
        lane = self._value("mov.u32", Special("%laneid"))
        count = min(len(tiling.corners), _MATRICES_PER_LOAD)
        number = self._value("rem.u32", lane, 8 * count)
        tile_column = self._value("div.u32", number, tiling.rows)
        column = self._value("mul.lo.u32", tile_column, 4 * tiling.run)
        self._start(self._value("rem.u32", number, tiling.rows), column, tiling.columns)
        for at in range(0, len(tiling.corners), count):
            registers = Group(self._registers[at : at + count])
            place = self._at(*tiling.corners[at])
            self._add(f"ldmatrix.sync.aligned.m8n8.x{count}.shared.b16", registers, place)

    def accumulator(self, tiling: Tiling, is_row: bool) -> list[Instruction] | None:
        is_packed = self._bits == 16
        if self._bits < 16 or len(self._registers) != len(tiling.corners) * (2 - is_packed):
            return None
        row, column = self._lane_place(tiling)
        self._start(*((row, column, tiling.columns) if is_row else (column, row, tiling.rows)))
        for at, corner in enumerate(tiling.corners):
            pair = self._registers[at] if is_packed else Group(self._registers[2 * at : 2 * at + 2])
            if is_row:
                self._access("b32" if is_packed else f"v2.b{self._bits}", pair, *corner)
            else:
                self._access_apart(pair, *corner)
        return self._steps

    def _access_apart(self, pair: Operand, row: int, column: int) -> None:
        """In a column-major matrix, the elements of a pair are on two lines."""
        halves = pair if isinstance(pair, Group) else self._editor.temporaries("b16", 2)
        if halves is not pair and not self._is_load:
            self._add("mov.b32", halves, pair)
        for at, half in enumerate(halves.items):
            self._access(f"b{self._bits}", half, column + at, row)
        if halves is not pair and self._is_load:
            self._add("mov.b32", pair, halves)

    def _lane_place(self, tiling: Tiling) -> tuple[Register, Register]:
        lane = self._value("rem.u32", self._value("mov.u32", Special("%laneid")), LANES)
        column = self._value("mul.lo.u32", self._value("rem.u32", lane, tiling.across), tiling.run)
        return self._value("div.u32", lane, tiling.across), column

    def _start(self, line: Register, element: Register, default_stride: int) -> None:
        """Find the address of each lane's first element."""
        stride = (*self._origin.operands[2:], default_stride)[0]
        self._pitch = self._in_bytes(stride)
        base = self._address.base
        is_narrow = base and TYPE_BITS.get(self._editor.registers.get(base.name, ""), 64) < 64
        start = self._value("cvt.u64.u32" if is_narrow else "mov.u64", base, kind="b64")
        start = self._value("mad.wide.u32", self._in_bytes(element), 1, start, kind="b64")
        self._lines[0] = self._value("mad.wide.u32", line, self._pitch, start, kind="b64")

    def _in_bytes(self, elements: Operand | int) -> Register:
        if self._bits < 8:
            return self._value("div.u32", elements, 8 // self._bits)
        return self._value("mul.lo.u32", elements, self._bits // 8)

    def _at(self, line: int, element: int) -> Address:
        if line not in self._lines:
            start = self._lines[0]
            self._lines[line] = self._value("mad.wide.u32", self._pitch, line, start, kind="b64")
        return Address(self._lines[line], self._address.offset + element * self._bits // 8)

    def _access(self, kind: str, data: Operand, line: int, element: int) -> None:
        place = self._at(line, element)
        operands = (data, place) if self._is_load else (place, data)
        self._add(f"{'ld' if self._is_load else 'st'}{self._space}.{kind}", *operands)

    def _value(self, mnemonic: str, *sources: Operand | int | None, kind: str = "b32") -> Register:
        result = self._editor.temporary(kind)
        self._steps.append(implied(replace(self._origin, guard=None), mnemonic, result, *sources))
        return result

    def _add(self, mnemonic: str, *operands: Operand) -> None:
        self._steps.append(implied(self._origin, mnemonic, *operands))
