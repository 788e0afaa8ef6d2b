"""Expand asynchronous copies into simple instructions.

Each becomes a read into a temporary and a write from it, so that every instruction has one
address. The data moves at once; a kernel that waits correctly cannot see the difference.

Completion matters only for timing, and is tracked by registers that hold no value. One depends on
every copy issued so far. A commit shifts it into a queue, and ``wait_group N`` waits for entry N.
"""

from gpusim.ptx.editing import Editor, implied, in_place_of
from gpusim.ptx.modifiers import ATOMIC_OPERATIONS, spaces_of, types_of, width_bytes
from gpusim.ptx.syntax import (
    AFTER,
    AWAIT,
    Address,
    Function,
    Immediate,
    Instruction,
    Operand,
    Register,
)

_QUEUES = ("cp.async", "cp.async.bulk", "wgmma")
_MOST_GROUPS = 16
_BULK = ("cp.async.bulk", "cp.reduce.async.bulk")
_SIGNAL, _MULTICAST = "mbarrier::complete_tx::bytes", "multicast::cluster"
_UNDERSTOOD = {
    *("global", "shared::cta", "shared::cluster", "L2::cache_hint", _MULTICAST),
    *("bulk_group", _SIGNAL, "tile", "noftz", "1d", "2d", "3d", "4d", "5d", *ATOMIC_OPERATIONS),
}

OPCODES = frozenset(
    {"cp.async", "cp.async.wait_all", "st.async", "red.async", "st.bulk", *_BULK}
    | {f"{name}.tensor" for name in _BULK}
    | {f"{queue}.{action}_group" for queue in _QUEUES for action in ("commit", "wait")}
)


class Copies:
    """Expands the copies of one function."""

    def __init__(self, function: Function, editor: Editor) -> None:
        self._editor = editor
        self._depths = dict.fromkeys(_QUEUES, 0)
        for each in function.instructions:
            queue, _, action = each.opcode.rpartition(".")
            if action == "wait_group" and queue in _QUEUES and (age := _age(each)) is not None:
                self._depths[queue] = max(self._depths[queue], age + 1)

    def expand(self, instruction: Instruction) -> list[Instruction] | None:
        """The steps of one of ``OPCODES``, or None if its form is not supported."""
        opcode = instruction.opcode
        queue, _, action = opcode.rpartition(".")
        if action == "commit_group":
            return self._commit(instruction, queue)
        if action in ("wait_group", "wait_all"):
            return self._wait(instruction, queue)
        if opcode in ("st.async", "red.async"):
            return _remote_store(instruction)
        if opcode == "st.bulk":
            return _fill(instruction)
        return self._small(instruction) if opcode == "cp.async" else self._bulk(instruction)

    def begun(self, origin: Instruction, queue: str, result: Operand) -> Instruction:
        """Make the next committed group depend on a result."""
        begun = self._group(queue, -1)
        return implied(origin, AFTER, begun, begun, result)

    def _group(self, queue: str, age: int) -> Register:
        return self._editor.register(f"<{queue} {age}>", "pred")

    def _commit(self, commit: Instruction, queue: str) -> list[Instruction]:
        shifts = (
            implied(commit, AFTER, self._group(queue, age), self._group(queue, age - 1))
            for age in reversed(range(self._depths[queue]))
        )
        return [*shifts, in_place_of(commit, AWAIT)]

    def _wait(self, wait: Instruction, queue: str) -> list[Instruction] | None:
        age = -1 if wait.opcode.endswith("all") else _age(wait)
        return None if age is None else [in_place_of(wait, AWAIT, self._group(queue, age))]

    def _small(self, copy: Instruction) -> list[Instruction] | None:
        match copy.operands[: len(copy.operands) - ("L2::cache_hint" in copy.modifiers)]:
            case Address() as to, Address() as source, Immediate(4 | 8 | 16 as size), *limit:
                words, steps = int(size) // 4, []
            case _:
                return None
        if limit and self._editor.registers.get(getattr(limit[0], "name", "")) == "pred":
            ignores, limit = limit[0], [self._editor.temporary("b32")]
            steps.append(implied(copy, "selp.b32", limit[0], 0, 4 * words, ignores))
        data, kind = self._editor.temporaries("b32", words), f"v{words}.b32".removeprefix("v1.")
        cache = "cg" if "cg" in copy.modifiers else "ca"
        return [
            *steps,
            in_place_of(copy, f"copy.read.global.{cache}.{kind}", data, source, *limit),
            implied(copy, f"copy.write.shared.{kind}", to, data),
            self.begun(copy, "cp.async", data.items[0]),
        ]

    def _bulk(self, copy: Instruction) -> list[Instruction] | None:
        """A tensor copy first asks its map for the size of the box and for the swizzle."""
        modifiers, spaces = set(copy.modifiers).difference(types_of(copy)), spaces_of(copy)
        has = (not copy.opcode.endswith("tensor"), _SIGNAL in modifiers, _MULTICAST in modifiers)
        is_whole = len(copy.operands) == 2 + sum(has) + ("L2::cache_hint" in modifiers)
        if not (is_whole and modifiers <= _UNDERSTOOD and len(spaces) == 2):
            return None
        to, source, *rest = copy.operands
        if not (isinstance(to, Address) and isinstance(source, Address)):
            return None
        size, mbarrier, receivers = (rest.pop(0) if is_given else None for is_given in has)
        steps, data = [], self._editor.temporary("pred")
        swizzle: Operand = Immediate(0)
        if size is None:
            box, tensor = self._editor.temporaries("b32", 2), to if to.extra else source
            steps.append(implied(copy, "tensormap.box", box, Address(tensor.base, tensor.offset)))
            size, swizzle = box.items
        update = [each for each in copy.modifiers if each in ATOMIC_OPERATIONS] + types_of(copy)
        read = f"{'tensor' if source.extra else 'bulk'}.read.{spaces[1]}"
        write = ".".join(("tensor" if to.extra else "bulk", "write", spaces[0], *update))
        steps.append(in_place_of(copy, read, data, source, size, swizzle))
        steps.append(implied(copy, write, to, size, swizzle, data, receivers))
        if mbarrier:
            steps.append(implied(copy, "mbarrier.complete_tx.shared", mbarrier, size, receivers))
        return steps


def _age(wait: Instruction) -> int | None:
    """How many of the latest groups a wait leaves in flight."""
    match wait.operands:
        case (Immediate(int(pending)),) if pending >= 0:
            return min(pending, _MOST_GROUPS)
    return None


def _remote_store(store: Instruction) -> list[Instruction] | None:
    """``st.async`` and ``red.async``."""
    modifiers = (each for each in store.modifiers if each != _SIGNAL)
    mnemonic = ".".join((store.opcode.removesuffix(".async"), *modifiers))
    signal = "mbarrier.complete_tx" + ".shared" * ("shared::cluster" in store.modifiers)
    signals = (implied(store, signal, each, width_bytes(store)) for each in store.operands[2:])
    return [in_place_of(store, mnemonic, *store.operands[:2]), *signals]


def _fill(fill: Instruction) -> list[Instruction] | None:
    match fill.operands:
        case Address() as to, size, Immediate(0):
            space = ".shared" * ("shared::cta" in fill.modifiers)
            return [in_place_of(fill, f"bulk.write{space}", to, size, 0, 0, 0)]
    return None
