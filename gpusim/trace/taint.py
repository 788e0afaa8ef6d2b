"""Taint analysis: refuse an address or a branch that depends on an argument that was not given.

A mark is a bit set of unknowns: missing scalars, buffers whose contents are not known, and
``__device__`` scalars that are presumed to be zero.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple

from gpusim._util.arrays import Array
from gpusim.assumptions import Assumption
from gpusim.launch.arguments import Arguments, Unknown
from gpusim.launch.pointers import NOT_GIVEN
from gpusim.ptx.modifiers import READS_MEMORY, WRITES_MEMORY, space_of, width_bytes
from gpusim.ptx.program import Program
from gpusim.ptx.syntax import Instruction, Register
from gpusim.trace.faults import Fault
from gpusim.trace.forcing import Forcing, dealt
from gpusim.trace.frame import Action, Frame, Slots


class _Stored(NamedTuple):
    """The marks that a store has left, and the bytes between which they lie."""

    mark: int
    start: float
    end: float


def _span(frame: Frame, instruction: Instruction) -> tuple[float, float]:
    """The bytes that an access has just touched, to tell arrays in shared or local memory apart."""
    access = frame.accesses[-1] if frame.accesses else None
    is_plain = instruction.opcode in ("ld", "st") and space_of(instruction) in ("shared", "local")
    if not (is_plain and access and access.instruction is instruction):
        return -math.inf, math.inf
    low, high = frame.masks.bounds(access.address, access.mask)
    return low, high + width_bytes(instruction)


def _choice(program: Program, instruction: Instruction) -> str | None:
    """The register, if any, that only picks between cases, as the predicate of a branch does.

    That is the predicate of a ``selp`` that ends no loop, or a double of which only the high word
    is taken: ``fmod`` and its like go by the exponent.
    """
    flow, last = program.flow, next(reversed(instruction.sources), None)
    if not isinstance(last, Register):
        return None
    if instruction.opcode == "selp":
        return None if instruction in program.ending_loops else last.name
    is_split = instruction.mnemonic == "mov.b64" and len(instruction.destinations) == 2
    if not is_split or flow.register_types[last.name] != "f64":
        return None
    low = instruction.destinations[0]
    return None if isinstance(low, Register) and flow.uses[low.name] else last.name


class Taint:
    """Marks each steering value with the missing arguments that it depends on."""

    def __init__(self, slots: Slots, forcing: Forcing) -> None:
        self._slots, self._program, self._arguments = slots, slots.program, slots.arguments
        unknowns, self._forcing = list(self._arguments.unknowns()), forcing
        self._unknowns = [*unknowns, *self._arguments.presumed()]
        self._presumed = (1 << len(self._unknowns)) - (1 << len(unknowns))
        marks = [(each, 1 << at) for at, each in enumerate(self._unknowns)]
        self._missing = {each.field: mark for each, mark in marks if not each.binding}
        slots.buffer_marks |= {e.binding.allocation.base: mark for e, mark in marks if e.binding}
        self._scalars = sum(mark for each, mark in marks if each.is_scalar) & ~self._presumed
        self._suspects = self._find_suspects() if self._unknowns else set()
        self._stored: dict[Instruction, _Stored] = {}
        self._guessed = 0  # the buffers whose random contents have decided something
        self.deciders = dict.fromkeys(filter(self._may_decide, self._program.flow.instructions()))
        """The comparisons and indexed branches that may meet stand-ins, in flow order."""
        self.met: dict[Instruction, int] = {}
        """Those that have, with the marks that they met."""

    @property
    def has_guessed(self) -> bool:
        """Whether stand-ins have decided anything so far."""
        return bool(self._guessed)

    def keys_deciding(self, deciders: Iterable[Instruction]) -> list[str]:
        """The ``--arg`` keys of the data that some of those in ``met`` have met."""
        unknowns = self._named(reduce(or_, (self.met[each] for each in deciders), 0))
        arguments = self._arguments
        keys = (arguments.members_wanted(e) or arguments.keys_to_add(e) for e in unknowns)
        return [key for each in keys for key in each]

    def _may_decide(self, instruction: Instruction) -> bool:
        is_plain = len(instruction.writes) == 1 and len(instruction.sources) == 2
        is_comparison = instruction.opcode == "setp" and instruction in self._program.steering
        is_decider = (is_plain and is_comparison) or instruction.opcode == "brx"
        return is_decider and not self._suspects.isdisjoint(instruction.reads)

    def decision(self, decider: Instruction) -> Callable[[Frame], Array | None]:
        """Notes the stand-ins that a decider meets, and gives its outcomes if those are forced."""
        operands = [self._slots.of[e.name] for e in decider.sources if isinstance(e, Register)]
        outcomes = self._forcing.get(decider)

        def decide(frame: Frame) -> Array | None:
            if not (mark := reduce(or_, (frame.marks[slot] for slot in operands), 0)):
                return None
            self.met[decider] = self.met.get(decider, 0) | mark
            return dealt(frame, outcomes, operands) if outcomes else None

        return decide

    def assumptions(self) -> Iterator[Assumption]:
        """What has stood in so far for the contents that are not known."""
        for reason, names in _by_reason(self._arguments, self._named(self._guessed)).items():
            text = f"the contents of {names}, {reason}: seeded random numbers stand in."
            yield Assumption("data", f"Branches depend on {text}")
        if presumed := self._named(self._guessed & self._presumed):
            names = described(self._arguments, presumed)
            yield Assumption("data", f"Zero stands in for {names}, not given.")
        if zeroed := self._arguments.pointers.zeroed:
            yield Assumption("data", f"Atomics start from zeros in {_listed(zeroed)}, not given.")

    def behind(self, stores: Iterable[Instruction]) -> list[Unknown]:
        """The unknowns that have so far decided what some stores wrote, or whether they ran."""
        marks = (self._stored[each].mark for each in stores if each in self._stored)
        return self._named(reduce(or_, marks, self._guessed) & ~self._presumed)

    def _marks_loaded(self, instruction: Instruction) -> list[int]:
        """The mark of each result of a parameter load, or nothing if all were given."""
        fields = self._arguments.parameters.fields_read(instruction)
        results = zip(fields, instruction.destinations, strict=False)
        marks = [self._missing.get(field, 0) for field, to in results if isinstance(to, Register)]
        return marks if any(marks) else []

    def _find_suspects(self) -> set[str]:
        """The registers that may ever carry a mark."""
        loads = (each for each in self._program.steering if each.opcode in READS_MEMORY)
        pending = [e for e in loads if space_of(e) != "param" or self._marks_loaded(e)]
        suspects: set[str] = set()
        while pending:
            for name in set(pending.pop().writes) - suspects:
                suspects.add(name)
                pending += self._program.steering.intersection(self._program.flow.uses[name])
        return suspects

    def propagation(self, instruction: Instruction) -> Action | None:
        """An action that passes marks on after an instruction, if it may meet any."""
        is_store = instruction.opcode in WRITES_MEMORY
        is_suspect = self._suspects if is_store else self._suspects.intersection(instruction.writes)
        if instruction not in self._program.steering or not is_suspect:
            return None
        guard = instruction.guard.name if instruction.guard else None
        choice = _choice(self._program, instruction)
        reads = [self._slots.of[name] for name in instruction.reads if name not in (guard, choice)]
        writes = [self._slots.of[name] for name in instruction.writes]
        missing = self._marks_loaded(instruction)
        is_load = instruction.opcode in READS_MEMORY and not missing
        may_alias, stores = self._program.pointers.may_alias, self._program.steering_stores
        stores = [each for each in stores if may_alias(instruction, each)] if is_load else []

        def action(frame: Frame) -> None:
            mark = self._chosen(frame.marks[self._slots.of[choice]]) if choice else 0
            if is_load:
                mark |= frame.loaded_marks | self._stored_under(frame, instruction, stores)
            for slot in reads:
                mark |= frame.marks[slot]
            if is_store and mark:
                self._store(instruction, _Stored(mark, *_span(frame, instruction)))
            for at, slot in enumerate(writes):
                kept = frame.marks[slot] if frame.needed_elsewhere >> slot & 1 else 0
                frame.marks[slot] = mark | kept | (missing[at] if missing else 0)

        return action

    def _chosen(self, mark: int) -> int:
        """The mark that a choice passes on: missing scalars. Random contents may just decide it."""
        self._guessed |= mark & ~self._scalars
        return mark & self._scalars

    def _store(self, store: Instruction, new: _Stored) -> None:
        old = self._stored.get(store, new)
        span = min(old.start, new.start), max(old.end, new.end)
        self._stored[store] = _Stored(old.mark | new.mark, *span)

    def _stored_under(self, frame: Frame, load: Instruction, stores: list[Instruction]) -> int:
        """The marks that some stores have left where a load has just read."""
        marked = [self._stored[each] for each in stores if each in self._stored]
        if not marked:
            return 0
        start, end = _span(frame, load)
        return reduce(or_, (e.mark for e in marked if e.start < end and start < e.end), 0)

    def check(
        self, operand: object, decides: str, may_guess: bool = False, ends_loop: bool = False
    ) -> Action | None:
        """An action that refuses a marked operand. With ``may_guess``, random contents will do.

        A presumed zero always does, but for a loop that it may have been forced into.
        """
        if not isinstance(operand, Register) or operand.name not in self._suspects:
            return None
        slot = self._slots.of[operand.name]
        allowed = 0 if ends_loop and self._forcing else self._presumed
        unwanted = self._scalars if may_guess else ~allowed

        def action(frame: Frame) -> None:
            mark = frame.marks[slot]
            if refused := mark & unwanted:
                raise Fault(self._refusal(self._named(refused), decides))
            self._guessed |= mark

        return action

    def _named(self, mark: int) -> list[Unknown]:
        return [each for at, each in enumerate(self._unknowns) if mark >> at & 1]

    def _refusal(self, unknowns: list[Unknown], decides: str) -> str:
        """Also names the scalars that would be asked for next, so that one retry will do."""
        arguments, steering = self._arguments, self._program.steering_registers
        fields = [f for f in arguments.missing if arguments.parameters.loads[f][1].name in steering]
        later = _scalar_options(arguments, [e for e in map(Unknown, fields) if e not in unknowns])
        more = f"; other addresses or branches need {' '.join(later)}" if later else ""
        return refusal(arguments, unknowns, decides) + more


def described(arguments: Arguments, unknowns: list[Unknown]) -> str:
    """Such as "argument n and the contents of argument x"."""
    scalars = [key for each in unknowns if each.is_scalar for key in arguments.keys_to_add(each)]
    names = [_listed(scalars)] if scalars else []
    for reason, buffers in _by_reason(arguments, unknowns).items():
        names.append(f"the contents of {buffers}{f', {reason}' * (reason != NOT_GIVEN)}")
    return " and ".join(names)


def refusal(arguments: Arguments, unknowns: list[Unknown], decides: str) -> str:
    """Says what depends on missing arguments, and shows the options to add."""
    options = _scalar_options(arguments, unknowns)
    buffers = [e for e in unknowns if not e.is_scalar and e.reason == NOT_GIVEN and e.field]
    for each, members in [(each, arguments.members_wanted(each)) for each in buffers]:
        options += [f"--arg {key}=VALUE" for key in members]
        buffers = [other for other in buffers if other != each or not members]
    keys = [key for each in buffers for key in arguments.keys_to_add(each)]
    if buffers and buffers[0].field:
        element = arguments.parameters.element(buffers[0].field)
        example = f"{keys[0]}={element}[LENGTH]:random"
        if arguments.parameters.holds_pointers(buffers[0].field):
            example = f"{keys[0]}=[f32[LENGTH],f32[LENGTH]]"
        options += [f"--arg {key}=@FILE.npy" for key in keys]
        options.append(f"(or made-up data, as in --arg '{example}')")
    hint = "; +N is the field at byte N of a struct" * any("+" in each for each in options)
    remedy = f"add {' '.join(options)}{hint}" if options else "give what is missing"
    return f"{decides} depends on {described(arguments, unknowns)}; {remedy}"


def _scalar_options(arguments: Arguments, unknowns: list[Unknown]) -> list[str]:
    keys = (key for each in unknowns if each.is_scalar for key in arguments.keys_to_add(each))
    return [f"--arg {key}=NUMBER" for key in keys]


def _by_reason(arguments: Arguments, unknowns: list[Unknown]) -> dict[str, str]:
    """For each reason why contents are not known, the buffers to which it applies."""
    keys: dict[str, list[str]] = {}
    for each in (each for each in unknowns if not each.is_scalar):
        keys.setdefault(each.reason, []).extend(arguments.keys_to_add(each))
    return {reason: _listed(each) for reason, each in keys.items()}


def _listed(keys: list[str]) -> str:
    return f"argument{'s' * (len(keys) > 1)} {', '.join(keys)}"
