"""What a kernel takes the contents of its buffers for.

The type of a load says little: compilers move floats as ``.b32`` or ``.u32`` and halves as
``.u16``. So this looks at the arithmetic that reads a loaded value, or that made a stored one.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from gpusim.ptx.modifiers import ACCESSES, ATOMICS, LOADS, space_of, type_of, types_of
from gpusim.ptx.program import Program
from gpusim.ptx.syntax import Instruction, Register
from gpusim.ptx.types import TYPE_BITS

FLOATS = ("f16", "bf16", "f32", "f64")
INTEGER, BITS = "integer", "bits"

_COPIES = ("mov", "selp", "shfl")
_ARITHMETIC = {"add", "sub", "mul", "mad", "div", "rem", "neg", "abs", "min", "max", "setp", "cvt"}


class Use(NamedTuple):
    """What an element of an access is: one of `FLOATS`, an `INTEGER`, or `BITS` of any type."""

    kind: str
    width_bytes: int  # which may hold several floats


class Usage:
    """The uses of each access, found when they are first asked for. A mere copy has none."""

    def __init__(self, program: Program) -> None:
        self._program, self._flow = program, program.flow
        self._accesses = [each for each in program.flow.instructions() if each.opcode in ACCESSES]
        self.of: Callable[[Instruction], frozenset[Use]] = cache(self._uses)
        self._reloaded: Callable[[Instruction], set[str]] = cache(self._reloaded_as)

    def of_buffer(self, access: Instruction) -> frozenset[Use]:
        """Those of all accesses that may go through the same pointer."""
        roots = self._program.pointers.roots
        alike = (each for each in self._accesses if roots(each) & roots(access))
        return frozenset().union(*map(self.of, alike))

    def _uses(self, access: Instruction) -> frozenset[Use]:
        if access.opcode in ATOMICS:
            is_arithmetic = "add" in access.modifiers or _float(type_of(access))
            types = {type_of(access) if is_arithmetic else BITS}
        elif access.opcode in LOADS:
            types = {each for name in access.writes for each in self._read_as(access, name)}
        else:
            stored = (each.name for each in access.sources[1:] if isinstance(each, Register))
            makers = (each for name in stored for each in self._makers(access, name))
            types = set(filter(None, map(_made, makers)))
        return frozenset(_use(each, TYPE_BITS.get(type_of(access), 8)) for each in types)

    def _read_as(self, load: Instruction, name: str, follows_memory: bool = True) -> set[str]:
        """Floats prevail, as ``logf`` also takes one's bits apart. Then bits do, over numbers."""
        readers = list(self._readers(load, name))
        if types := set(filter(None, map(_read, readers))):
            return set(filter(_float, types)) or types & {BITS} or types
        staged = (e for e in readers if follows_memory and space_of(e) in ("shared", "local"))
        return set().union(*map(self._reloaded, staged))

    def _reloaded_as(self, store: Instruction) -> set[str]:
        """Arrays in shared memory may not be told apart, so what is only copied out is any type."""
        may_alias = self._program.pointers.may_alias
        loads = (each for each in self._accesses if each.opcode in LOADS and may_alias(each, store))
        loaded = ((each, name) for each in loads for name in each.writes if self._flow.uses[name])
        return set().union(
            *(self._read_as(*each, follows_memory=False) or {BITS} for each in loaded)
        )

    def _readers(self, maker: Instruction, name: str) -> Iterator[Instruction]:
        """The instructions that get a result or a copy of it, without those that copy it."""
        flow, pending, seen = self._flow, [(maker, name)], set[Instruction]()
        while pending:
            maker, name = pending.pop()
            for use in (e for e in flow.uses[name] if e not in seen and maker in flow.feeding(e)):
                seen.add(use)
                if use.opcode in _COPIES:
                    pending += [(use, each) for each in self._values(use.writes)]
                else:
                    yield use

    def _makers(self, reader: Instruction, name: str) -> Iterator[Instruction]:
        """The same, backwards from an operand."""
        pending, seen = [(reader, name)], set[Instruction]()
        while pending:
            reader, name = pending.pop()
            for each in (
                e for e in self._flow.feeding(reader) if name in e.writes and e not in seen
            ):
                seen.add(each)
                if each.opcode in _COPIES:
                    copied = each.reads[:1] if each.opcode == "shfl" else each.reads
                    pending += [(each, source) for source in self._values(copied)]
                else:
                    yield each

    def _values(self, names: Iterable[str]) -> Iterator[str]:
        return (name for name in names if self._flow.register_types[name] != "pred")


usage_of = lru_cache(maxsize=32)(Usage)


def _use(ptx_type: str, moved_bits: int) -> Use:
    """Arithmetic of another width than the access means that values are packed or unpacked."""
    if name := _float(ptx_type):
        is_widened = (name, moved_bits) == ("f32", 16)  # by padding with zeros
        kind = "bf16" if is_widened else name if TYPE_BITS[name] <= moved_bits else BITS
    else:
        kind = INTEGER if TYPE_BITS.get(ptx_type, 0) >= moved_bits else BITS
    return Use(kind, moved_bits // 8)


def _read(reader: Instruction) -> str | None:
    if reader.opcode in ATOMICS and _float(type_of(reader)):
        return type_of(reader)
    is_copy = reader.opcode in ("st", "copy.write")
    return None if is_copy else _arithmetic(reader, type_of(reader))


def _made(maker: Instruction) -> str | None:
    if maker.opcode in LOADS:
        return _float(type_of(maker)) if space_of(maker) == "param" else None
    return _arithmetic(maker, next(iter(types_of(maker)), ""))


def _arithmetic(instruction: Instruction, ptx_type: str) -> str:
    """The type, if the instruction treats it as a number."""
    if instruction.opcode in ACCESSES or "mma" in instruction.opcode:  # these have several types
        return BITS
    is_integer = instruction.opcode in _ARITHMETIC and ptx_type[:1] in ("s", "u")
    return ptx_type if is_integer or _float(ptx_type) else BITS


def _float(ptx_type: str) -> str | None:
    name = ptx_type.removesuffix("x2")
    return name if name in FLOATS else None
