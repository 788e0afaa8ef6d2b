"""Calls to the functions that CUDA supplies: ``printf``, ``assert``, ``malloc`` and ``free``."""

from collections.abc import Callable

import numpy as np

from gpusim._util.arrays import Array
from gpusim.launch.buffers import HEAP
from gpusim.ptx.calls import arguments_of, target_of
from gpusim.ptx.stack import OVERFLOW, STACK_BYTES
from gpusim.ptx.syntax import Instruction, Symbol
from gpusim.trace.faults import Fault
from gpusim.trace.frame import Action, Frame, Slots
from gpusim.trace.printf import Reader, formatted, string_at
from gpusim.trace.semantics.dtypes import S64

MAX_PRINTS = 1 << 20
"""How many times ``printf`` may be called in one run."""

_HEAP_ALIGN_BYTES = 16  # as CUDA's malloc promises
_HEAP_HEADER_BYTES = 256  # keeps the first allocation on a line's edge


def refusing(message: str) -> Action:
    """An action that stops the kernel."""

    def action(_: Frame) -> None:
        raise Fault(message)

    return action


def decode_call(call: Instruction, slots: Slots) -> Action | None:
    """The action of a call that was not inlined."""
    target, arguments = target_of(call), arguments_of(call)
    name = target.name if isinstance(target, Symbol) else ""
    count, function = _FUNCTIONS.get(name, (0, None))
    if function is None or len(arguments) != count:
        return refusing(_refusal(name))
    inputs = [slots.source(each, S64) for each in arguments]
    outputs = slots.outputs(call)

    def action(frame: Frame) -> None:
        result = function(frame, *(frame.active(frame.values[slot]) for slot in inputs))
        for slot in outputs:
            frame.write_active(slot, result.astype(f"u{frame.bits[slot] // 8}"))

    return action if slots.is_computed(call) or function is _fail else None


def _refusal(name: str) -> str:
    if name == OVERFLOW:
        return f"a thread's stack passes {STACK_BYTES} bytes; recurse less deeply, or alloca less"
    if not name:
        return "this pointer is to no function of the file that fits the call; check its value"
    return f"{name} is not defined in this file; define it there, or remove the call"


def _readers(frame: Frame) -> list[Reader]:
    """A reader of memory for each active lane."""
    return [Reader(frame.memory, *lane) for lane in np.argwhere(frame.active_lanes).tolist()]


def _print(frame: Frame, formats: Array, arguments: Array) -> Array:
    """Returns how many arguments each lane's format took, as in CUDA."""
    memory, counts = frame.memory, []
    if len(memory.printed) + len(formats) > MAX_PRINTS:
        raise Fault(f"printf is called more than {MAX_PRINTS:,} times; print less")
    for read, at, values in zip(_readers(frame), formats.tolist(), arguments.tolist(), strict=True):
        text, count = formatted(read, at, values) if at else ("", -1)
        memory.printed.append(text)
        counts.append(count)
    return np.array(counts)


def _fail(frame: Frame, expression: Array, file: Array, line: Array, *_: Array) -> Array:
    read = _readers(frame)[0]
    text, path = (string_at(read, int(each[0])) for each in (expression, file))
    block = frame.geometry.blocks[read.row, 0]
    raise Fault(
        f"the assertion `{text}` at {path}:{line[0]} failed in thread {read.thread} of block "
        f"{block}; check the arguments"
    )


def _allocate(frame: Frame, sizes: Array) -> Array:
    """The heap's first word counts its bytes in use, so that later launches carry on from there."""
    used = frame.memory.span(HEAP, 8, 0, writing=True).view(np.int64)
    sizes = np.maximum(sizes + -sizes % _HEAP_ALIGN_BYTES, _HEAP_ALIGN_BYTES)
    ends = used[0] + np.cumsum(sizes)
    used[0] = ends[-1]
    return np.asarray(HEAP + _HEAP_HEADER_BYTES + ends - sizes)


_FUNCTIONS: dict[str, tuple[int, Callable[..., Array]]] = {
    "vprintf": (2, _print),
    "__assertfail": (5, _fail),
    "malloc": (1, _allocate),
    "free": (1, lambda _, pointers: pointers),
}
