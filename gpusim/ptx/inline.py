"""Replace calls with the bodies of the functions that they call, or with jumps to them."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from gpusim.errors import GpusimError
from gpusim.ptx.calling_convention import lower_passing, transfer
from gpusim.ptx.calls import CallGraph, arguments_of, target_of
from gpusim.ptx.editing import Editor, implied
from gpusim.ptx.stack import RESTORE, SAVE, on_stack
from gpusim.ptx.syntax import (
    Address,
    Function,
    Group,
    Instruction,
    Module,
    Operand,
    Register,
    SourceLine,
    Symbol,
    Variable,
)
from gpusim.ptx.types import TYPE_BITS

MAX_INLINED_SIZE = 400_000  # instructions, registers, variables and labels that inlining may add
MAX_CALL_DEPTH = 64


def inline_calls(module: Module, entry: Function) -> Function:
    """The entry with the functions that it calls made part of it.

    A recursive function is appended once, as a subroutine, and others are inlined. An indirect
    call becomes a choice among direct ones. Extern calls stay, with registers for operands.
    Registers and labels of each inlined copy get a suffix such as ``@3``. Variables in memory get
    ``@function``, since all copies of a function can share them.
    """
    if not any(each.opcode == "call" for each in entry.instructions):
        return entry
    return _Inliner(module, entry).run()


def _private(function: Function) -> tuple[Variable, ...]:
    return tuple(each for each in function.variables.values() if each.space in ("local", "param"))


@dataclass
class _Frame:
    """One copy of a function's body."""

    function: Function
    depth: int = 0
    suffix: str = ""
    symbols: dict[str, str] = field(default_factory=dict)
    call_source: SourceLine | None = None

    def renamed(self, instruction: Instruction) -> Instruction:
        if not self.depth:
            return instruction
        source = instruction.source
        if self.call_source and (source is None or source.file != self.call_source.file):
            source = self.call_source  # a header's line is shown as the line that calls it
        guard, *operands = map(self._operand, (instruction.guard, *instruction.operands))
        return replace(instruction, operands=tuple(operands), guard=guard, source=source)

    def _operand(self, operand: Any) -> Any:
        match operand:
            case Register(name, negated, selector):
                return Register(name + self.suffix, negated, selector)
            case Symbol(name, offset):
                return Symbol(self.symbols.get(name, name), offset)
            case Group(items):
                return Group(tuple(map(self._operand, items)))
            case Address(base, offset, extra):
                return Address(self._operand(base), offset, tuple(map(self._operand, extra)))
        return operand


class _Inliner:
    def __init__(self, module: Module, entry: Function) -> None:
        self._module, self._entry = module, entry
        self._instructions: list[Instruction] = []
        self._graph, self._editor = CallGraph(module, entry), Editor(entry)
        self._registers, self._variables = self._editor.registers, self._editor.variables
        self._branch_targets = dict(entry.branch_targets)
        self._labels: dict[str, int] = {}
        self._no_unroll: set[int] = set()
        self._passed: set[str] = set()
        self._copies = self._size = 0
        self._subroutines: dict[Function, _Frame] = {}
        self._stacked: set[str] = set()  # variables of subroutines; a register points to each
        self._is_in_subroutine = False

    def run(self) -> Function:
        self._subroutines = {each: self._subroutine(each) for each in self._graph.recursive}
        self._copy(_Frame(self._entry))
        self._is_in_subroutine = True
        for frame in self._subroutines.values():
            self._append_subroutine(frame)
        inlined = replace(
            self._entry,
            instructions=tuple(self._instructions),
            registers=self._registers,
            variables=self._variables,
            labels=self._labels,
            branch_targets=self._branch_targets,
            no_unroll=frozenset(self._no_unroll),
        )
        return lower_passing(inlined, self._passed & self._variables.keys())

    def _copy(self, frame: _Frame) -> None:
        function, labels_at = frame.function, defaultdict(list)
        for label, index in function.labels.items():
            labels_at[index].append(label + frame.suffix)
        for index, instruction in enumerate((*function.instructions, None)):
            self._labels.update(dict.fromkeys(labels_at.get(index, ()), len(self._instructions)))
            if index in function.no_unroll:
                self._no_unroll.add(len(self._instructions))
            if instruction:
                is_last = index == len(function.instructions) - 1
                self._add(frame.renamed(instruction), frame, is_last)

    def _add(self, instruction: Instruction, frame: _Frame, is_last: bool) -> None:
        if instruction.opcode == "call" and target_of(instruction):
            self._call(instruction, frame.depth + 1)
        elif instruction.opcode != "ret" or not frame.depth:
            self._emit(instruction)
        elif not is_last:
            self._jump(instruction, f"<return>{frame.suffix}")

    def _jump(self, origin: Instruction, label: str) -> None:
        jump = replace(origin, opcode="bra", modifiers=(), operands=(Symbol(label),))
        self._instructions.append(jump)

    def _emit(self, *instructions: Instruction) -> None:
        for each in instructions:
            steps = on_stack(each, self._stacked) if self._is_in_subroutine else [each]
            self._instructions += steps

    def _label(self, name: str) -> None:
        self._labels[name] = len(self._instructions)

    def _new_suffix(self) -> str:
        self._copies += 1
        return f"@{self._copies}"

    def _call(self, call: Instruction, depth: int) -> None:
        target, suffix = target_of(call), self._new_suffix()
        if call.guard:
            unless = Register(call.guard.name, not call.guard.negated)
            self._jump(replace(call, guard=unless), f"<skip>{suffix}")
            call = replace(call, guard=None)
        for callee in self._graph.callees(call):
            self._check_limits(call, callee, depth)
            if isinstance(target, Symbol):
                self._enter(call, callee, depth, suffix)
                break
            self._enter_if_chosen(call, callee, depth, f"<skip>{suffix}")
        else:
            self._keep(call)
        self._label(f"<skip>{suffix}")

    def _enter_if_chosen(self, call: Instruction, callee: Function, depth: int, end: str) -> None:
        suffix, differs = self._new_suffix(), self._editor.temporary("pred")
        self._emit(implied(call, "setp.ne.u32", differs, target_of(call), Symbol(callee.name)))
        self._jump(replace(call, guard=differs, is_implied=True), f"<other>{suffix}")
        self._enter(call, callee, depth, suffix)
        self._jump(replace(call, is_implied=True), end)
        self._label(f"<other>{suffix}")

    def _enter(self, call: Instruction, callee: Function, depth: int, suffix: str) -> None:
        if callee in self._subroutines:
            self._jump_to_subroutine(call, self._subroutines[callee], f"<back>{suffix}")
            return
        frame = _Frame(callee, depth, suffix, call_source=call.source)
        self._declare(frame)
        results, arguments = self._actuals(call, callee)
        before = self._bind(frame, callee.parameters, arguments)
        after = self._bind(frame, callee.returns, results)
        self._emit(*(transfer(call, kind, own, actual) for kind, own, actual in before))
        self._body(frame, call, ())
        self._emit(*(transfer(call, kind, actual, own) for kind, own, actual in after))

    def _body(self, frame: _Frame, origin: Instruction, stacked: tuple[Variable, ...]) -> None:
        """Copy a body, and pop on return what it pushed for ``stacked`` or with ``alloca``."""
        takes_stack = stacked or any(e.opcode == "alloca" for e in frame.function.instructions)
        if takes_stack:
            top = self._editor.temporary("b32")
            self._emit(implied(origin, "stacksave.u32", top))
        for each in stacked:
            pointer = Register(frame.symbols[each.name])
            self._emit(implied(origin, "alloca.u64", pointer, each.size_bytes, each.align_bytes))
        self._copy(frame)
        self._label(f"<return>{frame.suffix}")
        if takes_stack:
            self._emit(implied(origin, "stackrestore.u32", top))

    def _keep(self, call: Instruction) -> None:
        """Leave a call in place, with its scalar arguments and its result in registers."""
        operands = list(call.operands)
        before: list[Instruction] = []
        after: list[Instruction] = []
        for at, group in enumerate(call.operands):
            items = list(group.items) if isinstance(group, Group) else []
            for index, item in enumerate(items):
                if isinstance(item, Symbol) and (variable := self._variables.get(item.name)):
                    self._passed.add(item.name)
                    register = items[index] = self._editor.temporary(variable.type)
                    ends = (register, item) if at else (item, register)
                    move = replace(transfer(call, variable.type, *ends), is_implied=True)
                    (before if at else after).append(move)
                    operands[at] = Group(tuple(items))
        self._emit(*before, replace(call, operands=tuple(operands)), *after)

    def _subroutine(self, function: Function) -> _Frame:
        """Its private variables lie on the stack, and its ``.param`` arguments in the caller's."""
        frame = _Frame(function, 1, self._new_suffix())
        self._declare(frame)
        for each in (*_private(function), *function.parameters, *function.returns):
            if each.space != "reg":
                name = frame.symbols.setdefault(each.name, each.name + frame.suffix)
                self._variables.pop(name, None)
                self._registers[name] = "b64"
                self._stacked.add(name)
        self._registers[f"<caller>{frame.suffix}"] = "b32"
        self._branch_targets[f"<callers>{frame.suffix}"] = ()
        return frame

    def _append_subroutine(self, frame: _Frame) -> None:
        origin = Instruction("ret", (), (), line=frame.function.line)
        self._emit(implied(origin, "ret"))
        self._label(f"<start>{frame.suffix}")
        self._body(frame, origin, _private(frame.function))
        caller, callers = Register(f"<caller>{frame.suffix}"), Symbol(f"<callers>{frame.suffix}")
        self._emit(replace(origin, opcode="brx", modifiers=("idx",), operands=(caller, callers)))

    def _jump_to_subroutine(self, call: Instruction, frame: _Frame, back: str) -> None:
        """Values pass through temporaries, since caller and callee may be the same function."""
        callee, callers = frame.function, f"<callers>{frame.suffix}"
        results, arguments = self._actuals(call, callee)
        pairs = list(zip((*callee.returns, *callee.parameters), results + arguments, strict=True))
        returned = [pair for pair in pairs[: len(results)] if pair[0].space == "reg"]
        passed = [self._argument(call, frame, *pair) for pair in pairs if pair not in returned]
        self._emit(implied(call, SAVE, Symbol(back)), *passed)
        number = len(self._branch_targets[callers])
        self._branch_targets[callers] += (back,)
        self._emit(implied(call, "mov.b32", Register(f"<caller>{frame.suffix}"), number))
        self._jump(call, f"<start>{frame.suffix}")
        self._label(back)
        moves = [self._via(call, f.type, to, Register(f.name + frame.suffix)) for f, to in returned]
        self._emit(implied(call, RESTORE), *moves)

    def _argument(
        self, call: Instruction, frame: _Frame, formal: Variable, actual: Operand
    ) -> Instruction:
        if formal.space == "reg":
            return self._via(call, formal.type, Register(formal.name + frame.suffix), actual)
        if not isinstance(actual, Symbol):
            what = f"{frame.function.name} is recursive, so its {formal.name} needs a .param"
            raise self._error(call, what, "pass one")
        self._passed.add(actual.name)
        return self._via(call, "b64", Register(frame.symbols[formal.name]), actual)

    def _via(self, call: Instruction, kind: str, target: Operand, origin: Operand) -> Instruction:
        """Copy a value to a temporary now, and give the instruction that copies it on."""
        kind = kind if kind in ("pred", "f32", "f64") else f"b{max(TYPE_BITS[kind], 16)}"
        temporary = self._editor.temporary(kind)
        self._emit(implied(call, f"mov.{kind}", temporary, origin))
        return implied(call, f"mov.{kind}", target, temporary)

    def _check_limits(self, call: Instruction, callee: Function, depth: int) -> None:
        parts = callee.instructions, callee.registers, callee.variables, callee.labels
        self._size += 1 + sum(map(len, (*parts, *callee.branch_targets.values(), call.sources)))
        if depth > MAX_CALL_DEPTH:
            what = f"calls nest deeper than the limit of {MAX_CALL_DEPTH}"
            raise self._error(call, what, "flatten them")
        if self._size > MAX_INLINED_SIZE:
            what = f"inlining passes the limit of {MAX_INLINED_SIZE:,} instructions and names"
            raise self._error(call, what, "put repeated calls in a loop, or compile without -G")

    def _declare(self, frame: _Frame) -> None:
        callee, suffix = frame.function, frame.suffix
        self._registers.update({name + suffix: kind for name, kind in callee.registers.items()})
        frame.symbols.update({name: name + suffix for name in callee.labels})
        for name, labels in callee.branch_targets.items():
            frame.symbols[name] = name + suffix
            self._branch_targets[name + suffix] = tuple(label + suffix for label in labels)
        for each in callee.variables.values():
            self._add_variable(frame, each)

    def _add_variable(self, frame: _Frame, variable: Variable) -> str:
        suffix = frame.suffix if variable.space == "param" else f"@{frame.function.name}"
        name = frame.symbols[variable.name] = variable.name + suffix
        is_moved = self._is_in_subroutine and variable.space == "param"
        space = "local" if is_moved else variable.space
        self._variables[name] = replace(variable, name=name, space=space)
        return name

    def _actuals(self, call: Instruction, callee: Function) -> tuple[list[Operand], list[Operand]]:
        """A call's results and arguments."""
        results, arguments = list(call.destinations), list(arguments_of(call))
        wanted = len(callee.returns), len(callee.parameters)
        if (len(results), len(arguments)) != wanted:
            what = f"{callee.name} has {wanted[0]} results and {wanted[1]} parameters"
            raise self._error(call, what, "make the call match")
        return results, arguments

    def _bind(
        self, frame: _Frame, formals: tuple[Variable, ...], actuals: list[Operand]
    ) -> list[tuple[str, Operand, Operand]]:
        """Alias ``.param`` formals to the caller's. List (type, formal, actual) for the rest."""
        copies: list[tuple[str, Operand, Operand]] = []
        for formal, actual in zip(formals, actuals, strict=True):
            if isinstance(actual, Symbol):
                self._passed.add(actual.name)
            if formal.space == "reg":
                copies.append((formal.type, Register(formal.name + frame.suffix), actual))
            elif isinstance(actual, Symbol):
                frame.symbols[formal.name] = actual.name
            else:
                self._passed.add(name := self._add_variable(frame, formal))
                copies.append((formal.type, Symbol(name), actual))
        return copies

    def _error(self, call: Instruction, what: str, remedy: str) -> GpusimError:
        return GpusimError(f"{self._module.path}:{call.line}: {what}; {remedy}")
