"""A launch whose sizes are symbols: what the user wrote, and the launch at any values of them."""

import keyword
import math
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy

from gpusim.errors import GpusimError
from gpusim.expressions import FUNCTIONS, Expression, evaluate, parse, symbol
from gpusim.launch.arguments import Arguments
from gpusim.launch.launch import Args, keyed
from gpusim.launch.literals import outer_parts
from gpusim.ptx.program import Program

GRID = "grid"
"""The key of a symbol that stands for no argument, and appears in the grid alone."""
MAX_SYMBOLS = 3

Keys = str | int | Sequence[str | int]
SymbolicShape = str | int | Sequence[str | int]
Sizes = Mapping[str, int]

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,30}")
_BUFFER = re.compile(r"\s*(\w+)\[(.*)\](.*)")


@dataclass(frozen=True)
class _Sized:
    """An argument that follows the symbols: a number, or a buffer of that length."""

    size: Expression
    before: str = ""
    after: str = ""

    def at(self, sizes: Sizes) -> str:
        return f"{self.before}{_whole(self.size, sizes)}{self.after}"


@dataclass(frozen=True)
class Family:
    """The launches of one kernel at every size."""

    names: tuple[str, ...]
    grid: tuple[Expression, ...]
    args: Mapping[Any, Any]
    given: Sizes  # the symbols whose arguments were given a number too

    def launch(self, sizes: Sizes) -> dict[str, Any]:
        """The ``grid`` and ``args`` at some sizes."""
        args = {
            key: value.at(sizes) if isinstance(value, _Sized) else value
            for key, value in self.args.items()
        }
        return {"grid": tuple(_whole(size, sizes) for size in self.grid), "args": args}

    def period(self, name: str) -> int:
        """A size whose multiples fill the grid's blocks exactly."""
        period = 1
        for term in (each for size in self.grid for each in size.atoms(sympy.Mul)):
            factor, rest = term.as_coeff_Mul()
            if power := rest.as_powers_dict().get(symbol(name)):
                for prime, times in sympy.factorint(sympy.denom(factor)).items():
                    period = math.lcm(period, prime ** abs(math.ceil(times / power)))
        return period

    def in_grid(self, name: str) -> bool:
        """Whether the grid depends on a symbol."""
        return any(size.has(symbol(name)) for size in self.grid)


def check_keys(symbols: Mapping[str, Keys], program: Program) -> None:
    """Refuse a symbol for an argument that is not there, or is not a number."""
    arguments = Arguments(program, None)
    for name, keys in symbols.items():
        for key in _keys(keys):
            try:
                field = arguments.field(key)
            except GpusimError as error:
                raise GpusimError(str(error).replace("--arg ", f"--symbol {name}=", 1)) from None
            is_variable = field.name in program.kernel.module.variables
            if field in arguments.buffers and not is_variable:
                raise GpusimError(f"--symbol {name}={key}: that is a pointer; name a size")


def family(
    symbols: Mapping[str, Keys], grid: SymbolicShape, args: Args, taken: Container[str]
) -> Family:
    """Read a launch. ``taken`` are the names that the equations use already."""
    if len(symbols) > MAX_SYMBOLS:
        raise GpusimError(f"--symbol: give at most {MAX_SYMBOLS}, and numbers for the other sizes")
    given = keyed(args).items()
    names = tuple(_checked_name(name, taken) for name in symbols)
    bound = {str(key): _argument(value, names) for key, value in given if value is not None}
    sizes = {}
    for name, keys in symbols.items():
        for key in _keys(keys):
            if key in bound:
                sizes[name] = _given_size(bound[key], f"--symbol {name}={key}")
            bound[key] = _Sized(symbol(name))
    found = Family(names, _grid(grid, names), bound, sizes)
    for name in names:
        if not (_keys(symbols[name]) or found.in_grid(name)):
            raise GpusimError(f"--symbol {name}={GRID}: use {name} in --grid, or drop it")
    return found


def _whole(size: Expression, sizes: Sizes) -> int:
    """A quotient is rounded down, as in C."""
    return math.floor(evaluate(size, sizes))


def _given_size(value: object, option: str) -> int:
    if not str(value).strip().isdecimal():
        raise GpusimError(f"{option}: that argument is already given; drop one")
    return int(str(value))


def _checked_name(name: str, taken: Container[str]) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name) or keyword.iskeyword(name):
        raise GpusimError(f"--symbol {name}: give a short name such as n or rows")
    if name in taken or name in FUNCTIONS:
        raise GpusimError(f"--symbol {name}: the equations use that name; choose another")
    return name


def _keys(keys: Keys) -> list[str]:
    parts = keys if isinstance(keys, list | tuple) else str(keys).split(",")
    return [key for each in parts if (key := str(each).strip()) != GRID]


def _argument(value: Any, names: Sequence[str]) -> Any:
    """Text that mentions a symbol, such as ``2*n`` or ``f32[n]:random``, follows it."""
    if not isinstance(value, str) or value.startswith("@"):
        return value
    buffer = _BUFFER.fullmatch(value)
    text = buffer[2] if buffer else value
    if set(names).isdisjoint(re.findall(r"\b[A-Za-z]\w*", text)):
        return value
    size = _size(text, names, "--arg")
    return _Sized(size, f"{buffer[1]}[", f"]{buffer[3]}") if buffer else _Sized(size)


def _grid(grid: SymbolicShape, names: Sequence[str]) -> tuple[Expression, ...]:
    if isinstance(grid, str):
        parts: Sequence[object] = outer_parts(grid)
    else:
        parts = grid if isinstance(grid, Sequence) else [grid]
    if not 1 <= len(parts) <= 3:
        raise GpusimError(f"--grid {grid}: give one to three sizes, such as n/16,n/16")
    return tuple(_size(str(part), names, "--grid") for part in parts)


def _size(text: str, names: Sequence[str], option: str) -> Expression:
    """A quotient that is never whole, such as C's ``(n + 255) / 256``, gets its floor."""
    try:
        size = parse(text, names)
    except GpusimError as error:
        hint = "" if names else " a symbol named by --symbol NAME=KEY"
        raise GpusimError(f"{option}: {error}{hint}") from None
    if not isinstance(size, sympy.Expr) or size.has(sympy.zoo, sympy.nan):
        raise GpusimError(f"{option} {text}: give a size, such as 256 or ceil(n/256)")
    return size if size.as_coeff_Add()[0].is_Integer else sympy.floor(size)
