"""Declarations of variables and parameters, with their initialisers."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace

from gpusim.ptx import constants
from gpusim.ptx.lexer import Tokens, is_name
from gpusim.ptx.syntax import Immediate, Symbol, Variable
from gpusim.ptx.types import TYPE_BITS

MAX_INITIAL_BYTES = 64 * 2**20
"""How much data the initialisers of one file may expand to."""

MAX_NUMBERED_VARIABLES = 2**14
"""How many variables, other than registers, a file may declare in the form ``name<count>``."""

SPACES = frozenset({".reg", ".param", ".local", ".shared", ".global", ".const", ".tex"})
OPENERS = SPACES | {".align"}  # how a declaration can begin
LINKAGES = frozenset({".visible", ".extern", ".weak", ".common"})
_VECTORS = {".v2": 2, ".v4": 4, ".v8": 8}
_FLOAT_FORMATS = {"f16": "<e", "f32": "<f", "f64": "<d"}

SymbolFinder = Callable[[str], Symbol]


@dataclass(frozen=True)
class Declarator:
    """The directives that come before the names in a declaration."""

    space: str
    type: str = ""
    length: int = 1
    align_bytes: int = 0
    is_pointer: bool = False

    @property
    def scalar_bytes(self) -> int:
        """The size of one scalar."""
        return max(TYPE_BITS[self.type] // 8, 1)


def declarator(tokens: Tokens) -> Declarator:
    """Read the directives up to the first name."""
    found = Declarator("")
    while tokens.peek() == ".align":
        found = _qualified(found, tokens)
    if (word := tokens.take()) not in SPACES:
        raise tokens.unexpected(word, "a state space such as .param")
    found = replace(found, space=word[1:])
    while tokens.peek().startswith("."):
        found = _qualified(found, tokens)
    if not found.type:
        raise tokens.unexpected(tokens.take(), "a type such as .b32")
    return found


def _qualified(found: Declarator, tokens: Tokens) -> Declarator:
    word = tokens.take()
    if word[1:] in TYPE_BITS and not found.type:
        return replace(found, type=word[1:])
    if word in _VECTORS:
        return replace(found, length=_VECTORS[word])
    if word == ".ptr" or (found.is_pointer and word in SPACES):
        return replace(found, is_pointer=True)
    if word == ".align":
        align_bytes = constants.count(tokens)
        if align_bytes.bit_count() != 1:
            raise tokens.unexpected(str(align_bytes), "a power of two")
        # After .ptr the alignment is that of the memory pointed to.
        return found if found.is_pointer else replace(found, align_bytes=align_bytes)
    if word != ".attribute":
        raise tokens.unexpected(word, "a type such as .b32, and then a name")
    skip_attribute(tokens)
    return found


def skip_attribute(tokens: Tokens) -> None:
    """Drop the brackets of ``.attribute(.managed)`` or ``.attribute(.unified(1, 2))``."""
    tokens.expect("(")
    depth = 1
    while depth:
        depth += {"(": 1, ")": -1}.get(tokens.take(), 0)


def numbered(tokens: Tokens) -> int | None:
    """Read the ``<3>`` that may follow a name."""
    if not tokens.accept("<"):
        return None
    count = constants.count(tokens)
    tokens.expect(">")
    return count


def variables(tokens: Tokens, kind: Declarator, find_symbol: SymbolFinder) -> list[Variable]:
    """Read one variable, or ``name<3>`` for three numbered ones."""
    first = variable(tokens, kind, find_symbol)
    if first.initial is not None or (count := numbered(tokens)) is None:
        return [first]
    tokens.numbered_variables += count
    if tokens.numbered_variables > MAX_NUMBERED_VARIABLES:
        what = f"numbered variables pass the limit of {MAX_NUMBERED_VARIABLES:,}"
        raise tokens.error(what, "declare an array")
    return [replace(first, name=f"{first.name}{index}") for index in range(count)]


def variable(tokens: Tokens, kind: Declarator, find_symbol: SymbolFinder) -> Variable:
    """Read one name with its dimensions and initialiser."""
    name, line = tokens.name(), tokens.line
    shape = _dimensions(tokens) + ([kind.length] if kind.length > 1 else [])
    data = _Initialiser(tokens, kind, find_symbol)
    if is_initialised := tokens.accept("="):
        rows = data.read(shape)
        if shape and not shape[0]:
            shape[0] = rows
    return Variable(
        name,
        kind.space,
        kind.type,
        size_bytes=math.prod(shape) * kind.scalar_bytes,
        align_bytes=kind.align_bytes or kind.scalar_bytes * kind.length,
        is_array=bool(shape),
        is_pointer=kind.is_pointer,
        initial=bytes(data.bytes) if is_initialised else None,
        pointers=tuple(data.pointers),
        line=line,
    )


def _dimensions(tokens: Tokens) -> list[int]:
    shape: list[int] = []
    while tokens.accept("["):
        size = 0 if tokens.peek() == "]" else constants.integer(tokens)
        tokens.expect("]")
        if size < (1 if shape else 0) or len(shape) >= 16:
            raise tokens.error("impossible array size", "give at most 16 positive dimensions")
        shape.append(size)
    return shape


class _Initialiser:
    """Collects the bytes of one variable."""

    def __init__(self, tokens: Tokens, kind: Declarator, find_symbol: SymbolFinder) -> None:
        self.bytes = bytearray()
        self.pointers: list[tuple[int, Symbol]] = []
        self._tokens, self._kind, self._find_symbol = tokens, kind, find_symbol

    def read(self, shape: list[int]) -> int:
        """Read one value, and give how many rows it has.

        As in ptxas, values are packed with no gap, even after an inner row that is short.
        """
        tokens = self._tokens
        if self._kind.type.endswith("ref"):
            tokens.skip_past("}")
            return 0
        if not shape:
            self._scalar()
            return 1
        tokens.expect("{")
        scalars, row = 0, math.prod(shape[1:])

        def item() -> None:
            nonlocal scalars
            if shape[0] and scalars >= shape[0] * row:
                raise tokens.error("more initial values than elements", "enlarge the array")
            is_row = bool(shape[1:]) and tokens.peek() == "{"
            self.read(shape[1:] if is_row else [])
            scalars += row if is_row else 1

        tokens.until("}", item)
        return -(-scalars // row)

    def _scalar(self) -> None:
        self._tokens.initial_bytes += self._kind.scalar_bytes
        if self._tokens.initial_bytes > MAX_INITIAL_BYTES:
            what = f"initial values pass the limit of {MAX_INITIAL_BYTES >> 20} MiB"
            raise self._tokens.error(what, "give the data with --arg NAME=@file.npy")
        self.bytes += self._encode(self._value(len(self.bytes)))

    def _value(self, start: int) -> Immediate:
        tokens = self._tokens
        if self._at_symbol():
            self.pointers.append((start, self._address()))
            return Immediate(0)
        value = constants.constant(tokens)
        if not tokens.accept("("):
            return value
        # 0xFF00(x) is byte 1 of x: how a packed struct holds a pointer, from its lowest byte up.
        mask, whole = int(value.value) if isinstance(value.value, int) else 0, 0
        if not self._at_symbol():
            whole = constants.integer(tokens)
        elif (address := self._address()) and mask == 0xFF:
            self.pointers.append((start, address))
        tokens.expect(")")
        return Immediate((whole & mask) >> max(mask.bit_length() - 8, 0))

    def _at_symbol(self) -> bool:
        return is_name(self._tokens.peek()) and self._tokens.peek() != "WARP_SZ"

    def _address(self) -> Symbol:
        tokens = self._tokens
        name = tokens.name()
        if name == "generic" and tokens.accept("("):
            name = tokens.name()
            tokens.expect(")")
        return Symbol(self._find_symbol(name).name, constants.offset(tokens))

    def _encode(self, constant: Immediate) -> bytes:
        size = self._kind.scalar_bytes
        constant = constants.widened(constant) if size == 8 else constant
        layout = _FLOAT_FORMATS.get(self._kind.type)
        value = constants.numeric_value(constant)
        if constant.float_bits == 8 * size or (layout is None and isinstance(value, int)):
            return (int(constant.value) % (1 << 8 * size)).to_bytes(size, "little")
        layout = layout or _FLOAT_FORMATS.get(self._kind.type.replace("b", "f"))
        if layout is None:
            raise self._tokens.unexpected(str(value), "a whole number")
        try:
            return struct.pack(layout, value)
        except OverflowError:
            return struct.pack(layout, math.copysign(math.inf, value))
