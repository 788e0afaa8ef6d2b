"""What each outcome of a comparison of loaded data makes a thread do, going by the code alone.

The costs here are rough. They only choose what is worth simulating, and no time comes from them.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gpusim.ptx.flow import EXIT, BasicBlock, Loop, is_jump
from gpusim.ptx.modifiers import ACCESSES, READS_MEMORY, space_of, type_of
from gpusim.ptx.program import Program, aborts
from gpusim.ptx.syntax import Immediate, Instruction
from gpusim.trace.forcing import Forcing

_TRIPS = 8  # supposed of a loop whose bound is no literal
_MOST_TRIPS = 1024  # so that the costs of deep nests stay within a float's precision
_FAR_ACCESS, _SLOW_OPERATION = 16, 4  # in plain instructions
_SLOW_OPCODES = ACCESSES | {"div", "rem", "sqrt", "rsqrt", "rcp", "ex2", "lg2", "sin", "cos", "mma"}
_TRIVIAL = 4  # an arm no longer than this is as good as empty
_LEAST_SHARE = 0.1  # of a kernel or a loop's trip, that its branches must add or save to matter

_HUGE_ANGLES = {Immediate(0x47CE4780, 32), Immediate(0x41E0000000000000, 64)}
"""From 105,615 and 2^31 on, CUDA's sine and cosine take a slow path that real data avoids."""
_HUGE_QUOTIENT = Immediate(0x4B000000, 32)
"""So do ``fmodf`` and ``remainderf`` from a quotient of 2^23 on."""
_KEEP_TRUTH = {"mov", "cvt", "and", "or", "add", "vote", "popc", "shfl", "redux", "bar", "barrier"}


class _Cost(NamedTuple):
    """Of some code, if the data is kindest and if it is worst."""

    least: float = 0
    most: float = 0
    loops: int = 0

    def plus(self, other: "_Cost") -> "_Cost":
        return _Cost(self.least + other.least, self.most + other.most, self.loops + other.loops)

    def before(self, end: "_Cost") -> "_Cost":
        return _Cost(self.least - end.least, self.most - end.most, self.loops - end.loops)


class Forks:
    """The arms behind each of some deciders: ``setp`` and ``brx`` instructions."""

    def __init__(self, program: Program, deciders: Collection[Instruction]) -> None:
        self._program, self._flow = program, program.flow
        self._ends = {block.instructions[-1]: block for block in self._flow.blocks_of()}
        self._guarded: dict[Instruction, list[tuple[Instruction, bool]]] = defaultdict(list)
        """The comparisons behind each guard, with the outcome that makes it hold."""
        self._rare: set[Instruction] = set()
        self._switches = {each for each in deciders if each.opcode == "brx"}
        for decider in (e for e in deciders if e.opcode == "setp"):
            for guarded, outcome in self._controlled(decider):
                if _is_foregone(program, decider):
                    self._rare.add(guarded)
                elif decider not in program.ending_loops:
                    self._guarded[guarded].append((decider, outcome))
        self._arms: dict[Instruction, dict[int, _Cost]] = defaultdict(lambda: defaultdict(_Cost))
        self._safe: dict[Instruction, tuple[int, ...]] = {}  # outcomes that pass an assertion
        self._scopes: dict[Instruction, Loop | None] = {}
        self._trips = {loop: _trips(program, loop) for loop in self._flow.loops}
        self._scope_costs = self._add_up()

    def that_matter(self, among: Collection[Instruction]) -> set[Instruction]:
        """Those of some deciders that may change the cost of the kernel, or of a loop, by much."""
        swings = {e: swing for e in among if e in self._arms and (swing := self._swing(e))}
        totals: dict[Loop | None, float] = defaultdict(float)
        for each, swing in swings.items():
            totals[self._scopes[each]] += swing
        large = {s for s, total in totals.items() if total >= _LEAST_SHARE * self._scope_costs[s]}
        has_loops = {e for e in swings if any(arm.loops > 0 for arm in self._arms[e].values())}
        return {each for each in swings if self._scopes[each] in large} | has_loops

    def extremes(self) -> list[Forcing]:
        """The cheapest outcomes and the dearest, for which warps diverge if two arms have work.

        The order of two such arms is a guess, so a third forcing takes the other one.
        """
        cheapest, dearest, other = (dict(self._safe) for _ in range(3))
        for decider, arms in self._arms.items():
            if decider in self._safe:
                continue
            by_least = sorted(arms, key=lambda outcome: arms[outcome].least)
            by_most = sorted(arms, key=lambda outcome: (-arms[outcome].loops, -arms[outcome].most))
            busy = tuple(outcome for outcome in by_most if arms[outcome].most > _TRIVIAL)
            cheapest[decider], dearest[decider] = (by_least[0],), busy or (by_most[0],)
            other[decider] = (by_least[len(busy) == len(arms)],)
        return [cheapest, dearest] if other == cheapest else [cheapest, dearest, other]

    def _swing(self, decider: Instruction) -> float:
        arms = self._arms[decider].values()
        swing = sum(each.most for each in arms) - min(each.least for each in arms)
        return swing if swing > _TRIVIAL and decider not in self._safe else 0

    def _controlled(self, comparison: Instruction) -> Iterator[tuple[Instruction, bool]]:
        """The instructions that it guards, each with the outcome that makes the guard hold.

        Truth is followed through logic, votes, and flags that are zero or not.
        """
        pending, seen = [(comparison, True)], {comparison}
        while pending:
            source, outcome = pending.pop()
            for use, passed in self._passed_on(source, outcome):
                if use.guard and use.guard.name in source.writes:
                    yield use, (holds := outcome != use.guard.negated)
                    following = list(self._flags_set(use, holds))
                else:
                    following = [] if passed is None else [(use, passed)]
                pending += [each for each in following if each[0] not in seen]
                seen.update(each for each, _ in following)

    def _passed_on(
        self, source: Instruction, outcome: bool
    ) -> Iterator[tuple[Instruction, bool | None]]:
        """What reads a flag, and the outcome that makes its result true, if that is plain."""
        if source.opcode == "st":
            loads = (each for each in self._program.steering if each.opcode in READS_MEMORY)
            yield from ((e, outcome) for e in loads if self._program.pointers.may_alias(e, source))
        for use in (use for name in source.writes for use in self._flow.uses[name]):
            keeps = _keeps_truth(use)
            yield use, None if keeps is None else outcome == keeps

    def _flags_set(self, guarded: Instruction, holds: bool) -> Iterator[tuple[Instruction, bool]]:
        """The literals that an arm sets as it starts, as in ``if (x < 0) found = 1``."""
        flow, block = self._flow, self._ends.get(guarded)
        arms: list[tuple[tuple[Instruction, ...], bool]] = [((guarded,), holds)]
        if block and guarded.opcode == "bra":
            starts = zip(block.successors, (holds, not holds), strict=False)
            own = ((to, o) for to, o in starts if to != flow.post_dominators.get(block.index))
            arms = [(flow.blocks[to].instructions, outcome) for to, outcome in own if to != EXIT]
        for each, outcome in ((each, outcome) for arm, outcome in arms for each in arm):
            value = each.sources[-1] if each.opcode in ("mov", "st") and each.sources else None
            if isinstance(value, Immediate) and each not in self._program.ending_loops:
                yield each, outcome == bool(value.value)

    def _add_up(self) -> dict[Loop | None, float]:
        """Find the arms' costs from the end backwards. Gives those of the kernel and its loops."""
        flow, rest = self._flow, {EXIT: _Cost()}
        scope_costs: dict[Loop | None, float] = {}
        for each in reversed(flow.order):
            if isinstance(each, Loop):  # a back edge leads to what follows the loop
                exits = (to for b in flow.exits(each) for to in b.successors)
                ends = (rest.get(to, _Cost()) for to in exits if to not in each.blocks)
                rest[each.header] = max(ends, default=_Cost())
                scope_costs[each] = -rest[each.header].most
                continue
            rest[each.index] = self._own(each).plus(self._onwards(each, rest))
            if (loop := flow.loop_of.get(each.index)) and loop.header == each.index:
                scope_costs[loop] += rest[each.index].most
                rest[each.index] = rest[each.index].plus(_Cost(loops=1))
        scope_costs[None] = rest[0].most
        return scope_costs

    def _own(self, block: BasicBlock) -> _Cost:
        loop, total = self._flow.loop_of.get(block.index), _Cost()
        runs = math.prod(trips for each, trips in self._trips.items() if block.index in each.blocks)
        for each in block.instructions:
            weight = _weight(each) * runs
            is_optional = each in self._guarded and not is_jump(each)
            total = total.plus(_Cost(0 if is_optional else weight, weight))
            if is_optional:
                self._note(each, loop, [_Cost(weight, weight), _Cost()])
        return total

    def _onwards(self, block: BasicBlock, rest: dict[int, _Cost]) -> _Cost:
        """The cost from the end of a block to the end of the kernel."""
        flow, last = self._flow, block.instructions[-1]
        ways = [rest.get(to, _Cost()) for to in block.successors]
        if last in self._rare:
            return min(ways)
        if len(ways) < 2 or not (last in self._guarded or last in self._switches):
            return max(ways, key=lambda way: way.most)
        join = rest.get(flow.post_dominators.get(block.index, EXIT), _Cost())
        self._note(last, flow.loop_of.get(block.index), [way.before(join) for way in ways])
        for decider, outcome in self._guarded.get(last, ()):
            if any(fails := [self._fails(last, to) for to in block.successors]):
                self._safe[decider] = (int(outcome != fails[0]),)
        least, most, loops = zip(*ways, strict=True)
        return _Cost(min(least), max(most), max(loops))

    def _fails(self, jump: Instruction, to: int) -> bool:
        """Whether a way leads straight to a failed assertion."""
        if to == EXIT:
            return jump.opcode == "trap"
        return any(aborts(each) and not each.guard for each in self._flow.blocks[to].instructions)

    def _note(self, guarded: Instruction, loop: Loop | None, arms: list[_Cost]) -> None:
        """The first arm is the one that runs if the guard holds."""
        if guarded in self._switches:
            self._arms[guarded].update(enumerate(arms[: len(arms) - bool(guarded.guard)]))
            self._scopes[guarded] = loop
            return
        for decider, outcome in self._guarded[guarded]:
            known, self._scopes[decider] = self._arms[decider], loop
            for value, arm in zip((int(outcome), int(not outcome)), arms, strict=False):
                known[value] = known[value].plus(arm)


def _is_foregone(program: Program, comparison: Instruction) -> bool:
    """Whether real data all goes one way: at a library's limit, or at ``if (sum == 1234.5f)``."""
    makers = [each for name in comparison.reads for each in program.flow.definitions[name]]
    is_quotient = any(each.opcode == "mul" and _HUGE_QUOTIENT in each.sources for each in makers)
    is_sum = any(e.opcode in ("add", "fma") and type_of(e) in ("f32", "f64") for e in makers)
    is_equality = not {"eq", "ne", "equ", "neu"}.isdisjoint(comparison.modifiers)
    is_chance = is_sum and is_equality and any(_literals(comparison))
    return is_quotient or is_chance or not _HUGE_ANGLES.isdisjoint(comparison.sources)


def _trips(program: Program, loop: Loop) -> float:
    """Those of a counter that goes from zero to a literal."""
    for test in program.induction(loop).tests or ():
        adds = (e for name in test.reads for e in program.flow.definitions[name])
        steps = [n for each in adds if each.opcode == "add" for n in _literals(each) if n]
        if steps and (bound := sum(_literals(test))):
            return min(max(abs(bound / steps[0]), 1), _MOST_TRIPS)
    return _TRIPS


def _literals(instruction: Instruction) -> list[float]:
    return [each.value for each in instruction.sources if isinstance(each, Immediate)]


def _keeps_truth(use: Instruction) -> bool | None:
    """Whether its result is true when a flag that it reads is, or false then, or neither."""
    literals = _literals(use)
    if use.opcode in _KEEP_TRUTH or use.opcode == "st":
        return not any(getattr(each, "negated", False) for each in use.sources)
    if use.opcode in ("not", "xor"):
        return use.opcode == "xor" and not any(literals)
    if use.opcode == "selp":
        zeros = [isinstance(each, Immediate) and not each.value for each in use.sources[:2]]
        return zeros[-1] if zeros.count(True) == 1 else None
    if use.opcode == "setp" and len(literals) == 1:
        if {"eq", "ne"} & set(use.modifiers):
            return ("ne" in use.modifiers) != bool(literals[0])
        return not {"gt", "ge", "hi", "hs"}.isdisjoint(use.modifiers)
    return None


def _weight(instruction: Instruction) -> int:
    if instruction.opcode in ACCESSES and space_of(instruction) in ("param", "const"):
        return 1
    if instruction.opcode in ACCESSES and space_of(instruction) in ("global", "generic"):
        return _FAR_ACCESS
    is_slow = instruction.opcode in _SLOW_OPCODES or type_of(instruction) == "f64"
    return _SLOW_OPERATION if is_slow else 1
