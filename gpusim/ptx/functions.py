"""Entries and device functions: their parameters, directives, scopes and labels."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gpusim.ptx import constants, declarations
from gpusim.ptx.instructions import InstructionReader
from gpusim.ptx.lexer import Tokens, is_name
from gpusim.ptx.lineinfo import LineInfo
from gpusim.ptx.names import Names
from gpusim.ptx.syntax import Function, Instruction, Register, Symbol, Variable, flatten

_TUNING = {".maxnreg", ".maxntid", ".reqntid", ".minnctapersm", ".maxnctapersm", ".noreturn"}
_TUNING |= {".reqnctapercluster", ".explicitcluster", ".maxclusterrank", ".blocksareclusters"}
_TUNING |= {".abi_preserve", ".abi_preserve_control"}


@dataclass
class ModuleState:
    """What a function can see of the file above it."""

    tokens: Tokens
    line_info: LineInfo
    symbols: set[str] = field(default_factory=set)
    variables: dict[str, Variable] = field(default_factory=dict)
    never_unroll: bool = False


class _Heading(NamedTuple):
    name: str
    returns: tuple[Variable, ...]
    parameters: tuple[Variable, ...]
    directives: dict[str, tuple[int, ...]]


def says_no_unroll(tokens: Tokens) -> bool:
    """Read what follows ``.pragma``, and say whether it forbids unrolling."""
    return "nounroll" in tokens.until(";", tokens.string)


class FunctionReader:
    """Reads one function, from just after ``.entry`` or ``.func``."""

    def __init__(self, module: ModuleState) -> None:
        self._module = module
        self._tokens = module.tokens
        self._names = Names(module.tokens, module.symbols, module.variables)
        self._reader = InstructionReader(module.tokens, self._names)
        self._instructions: list[Instruction] = []
        self._labels: dict[str, int] = {}
        self._branch_targets: dict[str, tuple[str, ...]] = {}
        self._no_unroll: set[int] = set()
        self._never_unroll = module.never_unroll
        self._labels_by_scope: dict[int, list[int]] = {}

    def read(self, is_entry: bool) -> Function | None:
        """The function, or None for a declaration with no body."""
        tokens, line = self._tokens, self._tokens.line
        name, returns, parameters, directives = self._heading(is_entry)
        if is_entry and any(each.space == "reg" for each in parameters):
            raise self._tokens.error("an entry's parameter is a .reg", "declare it as .param")
        if tokens.peek() != "{":
            tokens.accept(";")
            if tokens.words[tokens.position - 1] == ";" or tokens.peek().startswith("."):
                return None
            raise tokens.unexpected(tokens.take(), "'{' or ';'")
        self._body()
        formal = {each.name for each in (*parameters, *returns)}
        return Function(
            name,
            is_entry,
            parameters,
            returns,
            tuple(self._instructions),
            self._names.registers,
            {key: each for key, each in self._names.variables.items() if key not in formal},
            self._labels,
            self._branch_targets,
            directives,
            frozenset(self._no_unroll),
            line,
        )

    def read_prototype(self) -> None:
        """A declaration inside another function, which can have no body."""
        self._heading(is_entry=False)
        self._tokens.expect(";")

    def _heading(self, is_entry: bool) -> _Heading:
        tokens = self._tokens
        if tokens.accept(".attribute"):
            declarations.skip_attribute(tokens)
        returns = () if is_entry else self._parameters()
        self._module.symbols.add(name := tokens.name())
        return _Heading(name, returns, self._parameters(), self._directives())

    def _parameters(self) -> tuple[Variable, ...]:
        groups = self._tokens.until(")", self._parameter) if self._tokens.accept("(") else ()
        return tuple(each for group in groups for each in group)

    def _parameter(self) -> list[Variable]:
        """One parameter, or the scalars of a vector that is passed in registers."""
        kind = declarations.declarator(self._tokens)
        if kind.space not in ("param", "reg"):
            raise self._tokens.unexpected(f".{kind.space}", ".param")
        variable = declarations.variable(self._tokens, kind, self._symbol)
        if kind.space == "param":
            return [variable if variable.name == "_" else self._names.declare_variable(variable)]
        self._names.declare_register(variable.name, kind)
        scalar = replace(variable, size_bytes=kind.scalar_bytes, is_array=False)
        parts = flatten((self._names.resolve(variable.name),))
        return [replace(scalar, name=each.name) for each in parts if isinstance(each, Register)]

    def _directives(self) -> dict[str, tuple[int, ...]]:
        tokens, found = self._tokens, {}
        while (word := tokens.peek()) in _TUNING or word == ".pragma":
            tokens.take()
            if word == ".pragma":
                self._never_unroll |= says_no_unroll(tokens)
            else:
                has_values = tokens.peek()[:1].isdigit() or tokens.peek() == "WARP_SZ"
                values = tokens.separated(lambda: constants.count(tokens)) if has_values else ()
                found[word[1:]] = values
        return found

    def _body(self) -> None:
        self._module.line_info.current = None
        self._find_labels()
        self._scope()
        if self._never_unroll:
            self._no_unroll.update(self._labels.values())

    def _find_labels(self) -> None:
        """Look ahead for the labels of each scope, since a branch may come before its label."""
        words, opened = self._tokens.words, []
        for position in range(self._tokens.position, len(words)):
            word = words[position]
            if word == "{":
                opened.append(position)
            elif word == "}":
                opened.pop()
                if not opened:
                    return
            elif word == ":" and is_name(words[position - 1]):
                self._labels_by_scope.setdefault(opened[-1], []).append(position - 1)
        raise self._tokens.truncated()

    def _scope(self) -> None:
        tokens = self._tokens
        self._names.enter()
        for position in self._labels_by_scope.get(tokens.position, ()):
            self._names.declare_symbol(tokens.words[position], tokens.lines[position])
        tokens.expect("{")
        with tokens.nested():
            while (word := tokens.peek()) != "}":
                self._statement(word)
        tokens.take()
        self._names.leave()

    def _statement(self, word: str) -> None:
        tokens = self._tokens
        if word == "{":
            self._scope()
        elif word.startswith("."):
            self._directive(word)
        elif word and tokens.words[tokens.position + 1] == ":":
            self._label()
        elif not tokens.accept(";"):
            self._instructions += self._reader.read(self._module.line_info.current)

    def _label(self) -> None:
        tokens = self._tokens
        name = self._symbol(tokens.name()).name
        tokens.expect(":")
        if tokens.accept(".branchtargets"):
            groups = tokens.until(";", self._targets)
            self._branch_targets[name] = tuple(each for group in groups for each in group)
        elif tokens.peek() in (".callprototype", ".calltargets"):
            tokens.skip_past(";")
        else:
            self._labels[name] = len(self._instructions)

    def _targets(self) -> list[str]:
        """A label, or ``label<3>`` for three numbered ones."""
        name, count = self._tokens.name(), declarations.numbered(self._tokens)
        if count is None:
            return [self._symbol(name).name]
        return [self._symbol(f"{name}{index}").name for index in range(count)]

    def _symbol(self, name: str) -> Symbol:
        symbol = self._names.resolve(name)
        if not isinstance(symbol, Symbol):
            raise self._tokens.unexpected(name, "a label or a variable")
        return symbol

    def _directive(self, word: str) -> None:
        tokens = self._tokens
        if word in declarations.OPENERS:
            kind = declarations.declarator(tokens)
            tokens.until(";", lambda: self._declare(kind))
            return
        tokens.take()
        if word == ".loc":
            self._module.line_info.read_location()
        elif word == ".file":
            self._module.line_info.read_file()
        elif word == ".pragma":
            if says_no_unroll(tokens):
                self._no_unroll.add(len(self._instructions))
        elif word == ".target":
            tokens.separated(tokens.name)
        elif word == ".func":
            FunctionReader(self._module).read_prototype()
        elif word not in declarations.LINKAGES:
            raise tokens.unexpected(word, "an instruction or a declaration")

    def _declare(self, kind: declarations.Declarator) -> None:
        if kind.space == "reg":
            self._names.declare_register(
                self._tokens.name(), kind, declarations.numbered(self._tokens)
            )
        else:
            for variable in declarations.variables(self._tokens, kind, self._symbol):
                self._names.declare_variable(variable)
