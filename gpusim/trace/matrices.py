"""Decode the instructions that move and multiply matrices, on each 32 lanes."""

import numpy as np

from gpusim._util.arrays import Array
from gpusim.ptx.fragments import LANES, product_of
from gpusim.ptx.modifiers import PRODUCTS
from gpusim.ptx.syntax import Instruction
from gpusim.trace.calls import refusing
from gpusim.trace.faults import Fault
from gpusim.trace.frame import Action, Frame, Slots
from gpusim.trace.products import by_warp, fragments_of, multiplier, write_by_warp
from gpusim.trace.semantics.dtypes import U32
from gpusim.trace.transfers import Transfer
from gpusim.trace.warpgroups import decode_warpgroup_product

OPCODES = PRODUCTS | {"ldmatrix", "stmatrix", "movmatrix"}

_ROWS = 8
_COMMON = {"sync", "aligned", "m8n8", "b16"}
_COUNTS = {"x1": 1, "x2": 2, "x4": 4}


def decode_matrix(instruction: Instruction, slots: Slots) -> Action | None:
    """The action of a product or of ``movmatrix``, or None if it is not one that is supported."""
    if instruction.opcode == "movmatrix":
        return _transposition(instruction, slots)
    product = product_of(instruction) if instruction.opcode in PRODUCTS else None
    if product is None:
        return None
    if any(each.startswith(("sp", "kind", "block_scale")) for each in instruction.modifiers):
        return refusing(f"{instruction.mnemonic} can be timed, but not computed; use a dense one")
    if instruction.opcode == "wgmma.mma_async":
        return decode_warpgroup_product(instruction, product, slots)
    fragments = fragments_of(instruction, product, slots)
    multiply = multiplier(instruction, product)
    if not (fragments and multiply):
        return None
    d, a, b, c = fragments
    return lambda frame: d.write(frame, multiply(a.read(frame), b.read(frame), c.read(frame)))


def _transposed(words: Array) -> Array:
    """Transposes 8 by 8 matrices of 16-bit elements, each of which is 32 words on the last axis."""
    matrices = np.ascontiguousarray(words).view(np.uint16).reshape(-1, _ROWS, _ROWS)
    return np.ascontiguousarray(matrices.swapaxes(1, 2)).view(U32).reshape(words.shape)


def _transposition(instruction: Instruction, slots: Slots) -> Action | None:
    if set(instruction.modifiers) != {*_COMMON, "trans"} or len(instruction.operands) != 2:
        return None
    source = slots.source(instruction.operands[1], U32)
    target = slots.destination(instruction.operands[0])
    return lambda frame: write_by_warp(frame, [target], _transposed(by_warp(frame, [source], U32)))


def matrix_transfer(instruction: Instruction, slots: Slots) -> Action:
    """``ldmatrix`` or ``stmatrix``: the first lanes each move a row, which the warp shares out."""
    options = {each.partition("::")[0] for each in instruction.modifiers} - {"shared", "trans"}
    count = _COUNTS.get("".join(options - _COMMON), 0)
    is_load = instruction.opcode == "ldmatrix"
    registers = instruction.destinations if is_load else instruction.sources[1:]
    if not (options >= _COMMON and 0 < count == len(registers)):
        raise Fault(f"{instruction.mnemonic} is not a supported instruction; use .m8n8 and .b16")
    transfer, moves_data = _RowTransfer(instruction, slots), slots.is_computed(instruction)
    fragments = slots.outputs(instruction) if is_load else [slots.source(r, U32) for r in registers]

    def arrange(words: Array) -> Array:
        return _transposed(words) if "trans" in instruction.modifiers else words

    def action(frame: Frame) -> None:
        if moves_data and not is_load:
            matrices = np.zeros((frame.shape[0] * frame.shape[1] // LANES, 4, LANES), U32)
            matrices[:, :count] = arrange(by_warp(frame, fragments, U32).swapaxes(1, 2))
            write_by_warp(frame, transfer.row, matrices.reshape(-1, LANES, 4))
        has_row = frame.algebra.remember(
            ("rows", count), lambda: np.arange(frame.shape[1])[None] % LANES < _ROWS * count
        )
        if lanes := frame.masks.split(frame.mask, has_row)[0]:
            with frame.only(lanes):
                transfer(frame)
        if moves_data and is_load:
            matrices = arrange(by_warp(frame, transfer.row, U32).reshape(-1, 4, LANES)[:, :count])
            write_by_warp(frame, fragments, matrices.swapaxes(1, 2))

    return action


class _RowTransfer(Transfer):
    """Moves 16 bytes for each lane, to or from the four slots in ``row``."""

    def _decode_operation(self) -> str:
        return ""

    def _decode_data(self, slots: Slots) -> None:
        self._dtype = self._random_dtype = U32
        self.row = [slots.new(bits=32) for _ in range(4)]
        self._count, self._shift = len(self.row), 2
        self._inputs, self._outputs = ([], self.row) if self._is_load else (self.row, [])
