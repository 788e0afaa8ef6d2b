"""Atomic updates, applied one lane after another."""

from typing import NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim._util.jit import compiled
from gpusim.ptx.modifiers import ATOMIC_OPERATIONS
from gpusim.ptx.syntax import Instruction, Sink
from gpusim.trace.semantics import resolve
from gpusim.trace.semantics.dtypes import HALVES

_ADD, _MIN, _MAX, _EXCH, _CAS, _INC, _DEC, _AND, _OR, _XOR = range(len(ATOMIC_OPERATIONS))
_SMALLEST_NORMAL = float(np.finfo(np.float32).tiny)


class Update(NamedTuple):
    """An atomic operation on one type."""

    operation: str
    ptx_type: str
    is_global: bool

    def __call__(self, memory: Array, index: Array, operands: list[Array]) -> Array:
        """Update ``memory[index]`` in order, and return what each lane found there.

        ``index`` has a row for each element of a vector, and ``operands`` holds whole vectors.
        """
        found = np.empty(index.shape, memory.dtype)
        if self.operation == "cas" and len(index) > 1:
            _swap_vectors(memory, index, np.array(operands), found)
            return found
        for at in range(len(index)):
            # PTX calls the operands b and c. Only ``cas`` has both.
            b, c = operands[at], operands[at - len(index)]
            if self.ptx_type in HALVES:
                self._in_rounds(memory, index[at], b, found[at])
            elif memory.dtype.kind == "f":  # in global memory, ``add.f32`` flushes subnormals
                least = _SMALLEST_NORMAL if self.is_global and self.ptx_type == "f32" else 0.0
                _add_floats(memory, index[at], b, least, found[at])
            else:
                code = ATOMIC_OPERATIONS.index(self.operation)
                _update_integers(code, memory, index[at], b, c, found[at])
        return found

    def _in_rounds(self, memory: Array, index: Array, operand: Array, found: Array) -> None:
        """For types that numba lacks: in each round, the next lane on every address goes."""
        semantics = resolve(Instruction(self.operation, (self.ptx_type,), (Sink(),) * 3))
        assert semantics is not None
        order = np.argsort(index, kind="stable")
        turn = np.arange(len(index)) - np.searchsorted(index[order], index[order])
        ends = np.cumsum(np.bincount(turn))
        for lanes in np.split(order[np.argsort(turn, kind="stable")], ends[:-1]):
            old = found[lanes] = memory[index[lanes]]
            memory[index[lanes]] = semantics.compute(old[None], operand[None, lanes])[0][0]


@compiled
def _swap_vectors(memory: Array, index: Array, operands: Array, found: Array) -> None:
    length = len(index)
    for lane in range(index.shape[1]):
        is_equal = True
        for at in range(length):
            found[at, lane] = memory[index[at, lane]]
            is_equal &= found[at, lane] == operands[at, lane]
        for at in range(length * is_equal):
            memory[index[at, lane]] = operands[length + at, lane]


@compiled
def _add_floats(memory: Array, index: Array, addend: Array, least: float, found: Array) -> None:
    for lane in range(len(index)):
        old = found[lane] = memory[index[lane]]
        new = old * (abs(old) >= least) + addend[lane] * (abs(addend[lane]) >= least)
        memory[index[lane]] = new * 0 if abs(new) < least else new


@compiled
def _update_integers(
    code: int, memory: Array, index: Array, b: Array, c: Array, found: Array
) -> None:
    for lane in range(len(index)):
        at, operand = index[lane], b[lane]
        old = found[lane] = memory[at]
        one = type(old)(1)
        if code == _ADD:
            memory[at] = old + operand
        elif code == _MIN:
            memory[at] = min(old, operand)
        elif code == _MAX:
            memory[at] = max(old, operand)
        elif code == _EXCH or (code == _CAS and old == operand):
            memory[at] = c[lane]
        elif code == _INC:
            memory[at] = old - old if old >= operand else old + one
        elif code == _DEC:
            memory[at] = operand if old == 0 or old > operand else old - one
        elif code == _AND:
            memory[at] = old & operand
        elif code == _OR:
            memory[at] = old | operand
        elif code == _XOR:
            memory[at] = old ^ operand


@compiled
def count_down(words: Array, index: Array, changes: Array, bits: int, found: Array) -> None:
    """Add to mbarriers. One with no arrivals and no bytes pending starts its next phase."""
    count, phase = (1 << bits) - 1, 1 << 2 * bits
    for lane in range(len(index)):
        old = found[lane] = words[index[lane]]
        new = old + changes[lane]
        if changes[lane] and new & count == 0 and 0 <= new < 2 * phase:
            new = new ^ phase | new >> bits & count
        words[index[lane]] = new
