"""A launch whose sizes are symbols: what the user wrote, and the launch at any values of them."""

import keyword
import math
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import sympy

from gpusim.errors import GpusimError
from gpusim.expressions import FUNCTIONS, Expression, symbol
from gpusim.launch.arguments import Arguments
from gpusim.launch.launch import Launch, keyed
from gpusim.launch.sizes import axes
from gpusim.ptx.program import Program

GRID = "grid"
"""The key of a symbol that stands for no argument, and appears in the grid alone."""
MAX_SYMBOLS = 3

Keys = str | int | Sequence[str | int]
Sizes = Mapping[str, int]

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,30}")


@dataclass(frozen=True)
class Family:
    """The launches of one kernel at every size."""

    names: tuple[str, ...]
    launch: Launch  # whose sizes and arguments are text in the names
    given: Sizes  # the symbols whose arguments were given a number too
    parameters: Sequence[str | None]  # the kernel's, by which a size may name other arguments

    def at(self, sizes: Sizes) -> Launch:
        """The launch at some sizes."""
        return self.launch.resolved(self.parameters, **sizes)

    def symbolic(self, shape: object, option: str) -> list[Expression]:
        """Each size of a shape, in the symbols."""
        scope = self.launch.scope(self.parameters, **{name: symbol(name) for name in self.names})
        scope.remedy = "name an argument with --symbol {0}=KEY"
        sizes = [scope.expression(each, option, is_size=True) for each in axes(shape, option)]
        if not all(isinstance(e, sympy.Expr) and not e.has(sympy.zoo, sympy.nan) for e in sizes):
            raise GpusimError(f"{option} {shape}: give a size, such as 256 or n/256")
        return sizes

    @cached_property
    def grid(self) -> list[Expression]:
        """The grid in the symbols."""
        return list(map(_rounded_up, self.symbolic(self.launch.grid, "--grid")))

    def period(self, name: str) -> int:
        """A size whose multiples fill the grid's blocks exactly."""
        period, sizes = 1, [*self.grid, *map(_unrounded, self.grid)]
        for term in (each for size in sizes for each in size.atoms(sympy.Mul)):
            factor, rest = term.as_coeff_Mul()
            if power := rest.as_powers_dict().get(symbol(name)):
                for prime, times in sympy.factorint(sympy.denom(factor)).items():
                    period = math.lcm(period, prime ** abs(math.ceil(times / power)))
        return period

    def in_grid(self, name: str) -> bool:
        """Whether the grid depends on a symbol."""
        return any(size.has(symbol(name)) for size in self.grid)


def described(sizes: Sizes) -> str:
    """Sizes as ``--at`` gives them."""
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def _rounded_up(size: Expression) -> Expression:
    """``n/16`` is whole at every size that is traced, so it needs no ceiling in the formula."""
    rounded = size.atoms(sympy.floor, sympy.ceiling)
    whole = {each: sympy.Dummy(integer=True) for each in (*rounded, *size.free_symbols)}
    is_whole = size.xreplace(whole).is_integer if rounded else size.as_coeff_Add()[0].is_Integer
    return size if is_whole else sympy.ceiling(size)


def _unrounded(size: Expression) -> Expression:
    return size.replace(sympy.floor, lambda x: x).replace(sympy.ceiling, lambda x: x)


def _check_keys(symbols: Mapping[str, Keys], program: Program) -> None:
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
    symbols: Mapping[str, Keys], launch: Launch, program: Program, taken: Container[str]
) -> Family:
    """Read a launch. ``taken`` are the names that the equations use already."""
    _check_keys(symbols, program)
    if len(symbols) > MAX_SYMBOLS:
        raise GpusimError(f"--symbol: give at most {MAX_SYMBOLS}, and numbers for the other sizes")
    names = tuple(_checked_name(name, taken) for name in symbols)
    args = {str(key): value for key, value in keyed(launch.args).items() if value is not None}
    sizes = {}
    for name, keys in symbols.items():
        for key in _keys(keys):
            if key in args:
                sizes[name] = _given_size(args[key], f"--symbol {name}={key}")
            args[key] = name
    found = Family(names, replace(launch, args=args), sizes, program.kernel.parameter_names)
    found.symbolic(launch.grid, "--grid")
    for option, fixed in ("--block", launch.block or 1), ("--shared", launch.shared):
        if any(each.free_symbols for each in found.symbolic(fixed, option)):
            raise GpusimError(f"{option}: a formula is for one size of block; use no symbol here")
    for name in names:
        if not (_keys(symbols[name]) or found.in_grid(name)):
            raise GpusimError(f"--symbol {name}={GRID}: use {name} in --grid, or drop it")
    return found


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
