"""The symbol table of a function: nested scopes, and a unique name for everything in them."""

import re
from collections import ChainMap, Counter
from dataclasses import dataclass, field, replace

from gpusim.ptx.declarations import Declarator
from gpusim.ptx.lexer import Tokens, is_name, quoted
from gpusim.ptx.syntax import CARRY, Group, Operand, Register, Sink, Special, Symbol, Variable

_VECTOR_SPECIALS = "%(?:n?tid|n?ctaid|n?clusterid|cluster_n?ctaid)"
_SPECIAL = re.compile(
    rf"WARP_SZ|{_VECTOR_SPECIALS}\.[xyzw]|%(?:laneid|n?warpid|n?smid|gridid|is_explicit_cluster"
    r"|cluster_n?ctarank|lanemask_(?:eq|le|lt|ge|gt)|clock(?:64|_hi)?|pm[0-7](?:_64)?|envreg\d\d?"
    r"|globaltimer(?:_lo|_hi)?|reserved_smem_offset_(?:begin|end|cap|[01])"
    r"|(?:total|aggr|dynamic)_smem_size|current_graph_exec)"
)
_COMPONENTS = {letter: index % 4 for index, letter in enumerate("xyzwrgba")}
_VIDEO_SELECTOR = re.compile(r"[bh][0-7]{1,4}")
_MAX_INDEX_DIGITS = 20


@dataclass
class _Scope:
    meanings: dict[str, Operand] = field(default_factory=dict)
    registers: dict[str, Declarator] = field(default_factory=dict)
    ranges: dict[str, tuple[int, Declarator]] = field(default_factory=dict)

    def kind(self, name: str) -> Declarator | None:
        """How a register is declared here, alone or as one of ``%r<9>``."""
        member = self._member(name)
        return self.ranges[member[0]][1] if member else self.registers.get(name)

    def spelling(self, name: str) -> str:
        """To ptxas, ``%r01`` of ``%r<9>`` is ``%r1``."""
        member = self._member(name)
        return f"{member[0]}{member[1]}" if member else name

    def _member(self, name: str) -> tuple[str, int] | None:
        first_digit = max(len(name.rstrip("0123456789")), len(name) - _MAX_INDEX_DIGITS)
        for cut in range(first_digit, len(name)):
            declared = self.ranges.get(name[:cut])
            if declared and int(name[cut:]) < declared[0]:
                return name[:cut], int(name[cut:])
        return None


class Names:
    """The names of one function. A redeclared ``x`` becomes ``x#1``, which no PTX name can be."""

    def __init__(self, tokens: Tokens, symbols: set[str], variables: dict[str, Variable]) -> None:
        self.registers: dict[str, str] = {}
        self.variables: dict[str, Variable] = {}
        self.visible = ChainMap(self.variables, variables)
        self._tokens, self._module_symbols = tokens, symbols
        self._scopes = [_Scope()]
        self._taken = {CARRY.name}
        self._renames: Counter[str] = Counter()

    def enter(self) -> None:
        """Open a scope."""
        self._scopes.append(_Scope())

    def leave(self) -> None:
        """Close the innermost scope."""
        self._scopes.pop()

    def declare_register(self, name: str, kind: Declarator, count: int | None = None) -> None:
        """Declare ``name``, or ``name<count>``. Registers cost nothing until they are used."""
        scope = self._scopes[-1]
        if count is None:
            self._check_new(name)
            scope.registers[name] = kind
        elif name in scope.ranges:
            raise self._tokens.error(f"{name}<...> is declared twice", "rename one of them")
        else:
            scope.ranges[name] = count, kind

    def declare_symbol(self, name: str, line: int) -> str:
        """Declare a label or a variable, and give its unique name."""
        self._check_new(name, line)
        unique = self._unique(name, len(self._scopes) - 1)
        self._scopes[-1].meanings[name] = Symbol(unique)
        return unique

    def declare_variable(self, variable: Variable) -> Variable:
        """Declare a variable, and give it back under its unique name."""
        unique = replace(variable, name=self.declare_symbol(variable.name, variable.line))
        self.variables[unique.name] = unique
        return unique

    def temporary(self, ptx_type: str) -> Register:
        """A new register, with a name that cannot be written in PTX."""
        self.registers[name := f"<operand{len(self.registers)}>"] = ptx_type
        return Register(name)

    def resolve(self, word: str) -> Operand:
        """What a name stands for in the current scope."""
        if known := self._scopes[-1].meanings.get(word):
            return known
        if meaning := self._declared(word) or _built_in(word) or self._component(word):
            return meaning
        if word.startswith("%"):
            raise self._tokens.error(f"{quoted(word)} is not declared", "declare it with .reg")
        raise self._tokens.error(
            f"{quoted(word)} is not a label, register, variable or function in scope",
            "check its spelling, or declare it",
        )

    def _check_new(self, name: str, line: int | None = None) -> None:
        if name in self._scopes[-1].meanings or self._scopes[-1].kind(name):
            raise self._tokens.error(f"{quoted(name)} is defined twice", "rename one of them", line)

    def _unique(self, name: str, depth: int) -> str:
        shadows = name in self._module_symbols or any(s.kind(name) for s in self._scopes[:depth])
        if not shadows and name not in self._taken:
            self._taken.add(name)
            return name
        self._renames[name] += 1
        return f"{name}#{self._renames[name]}"

    def _declared(self, name: str) -> Operand | None:
        for depth in reversed(range(len(self._scopes))):
            scope = self._scopes[depth]
            if name in scope.meanings:
                return scope.meanings[name]
            if kind := scope.kind(name):
                if (name := scope.spelling(name)) not in scope.meanings:
                    scope.meanings[name] = self._new_register(self._unique(name, depth), kind)
                return scope.meanings[name]
        return Symbol(name) if name in self._module_symbols else None

    def _new_register(self, name: str, kind: Declarator) -> Operand:
        if kind.type == "b128":
            kind = Declarator("reg", "b64", 2)
        if kind.length == 1:
            self.registers[name] = kind.type
            return Register(name)
        parts = [f"{name}.{letter}" for letter in "xyzw4567"[: kind.length]]
        self.registers.update(dict.fromkeys(parts, kind.type))
        return Group(tuple(map(Register, parts)))

    def _component(self, word: str) -> Operand | None:
        """A vector's ``.x``, or the bytes that a video instruction selects."""
        name, _, suffix = word.partition(".")
        whole = self._declared(name) if is_name(name) else None
        if isinstance(whole, Group) and _COMPONENTS.get(suffix, 8) < len(whole.items):
            return whole.items[_COMPONENTS[suffix]]
        if isinstance(whole, Register) and _VIDEO_SELECTOR.fullmatch(suffix):
            return replace(whole, selector=suffix)
        return None


def _built_in(word: str) -> Operand | None:
    if re.fullmatch(_VECTOR_SPECIALS, word):
        return Group(tuple(Special(f"{word}.{letter}") for letter in "xyzw"))
    if re.fullmatch(rf"{_VECTOR_SPECIALS}\.[rgba]", word):
        return Special(word[:-1] + "xyzw"[_COMPONENTS[word[-1]]])
    if word == "_":
        return Sink()
    return Special(word) if _SPECIAL.fullmatch(word) else None
