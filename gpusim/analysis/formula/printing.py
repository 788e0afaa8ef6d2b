"""Expressions as text: for people, for ``sympy.sympify``, as LaTeX and as NumPy code."""

import builtins
from collections.abc import Iterable, Mapping
from functools import reduce

import sympy
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from gpusim.expressions import Expression

_RESERVED = frozenset([*sympy.__all__, *dir(builtins)])


class _Printer(StrPrinter):  # type: ignore[misc]
    """sympy's printer, with floats to four figures."""

    def call(self, name: str, parts: Iterable[Expression]) -> str:
        return f"{name}({', '.join(map(self._print, parts))})"

    def _print_Float(self, number: Expression) -> str:
        return f"{float(number):.4g}"


class _Sympy(_Printer):
    def _print_Symbol(self, each: Expression) -> str:
        return f"Symbol('{each.name}')" if each.name in _RESERVED else str(each.name)


class _Readable(_Printer):
    """The syntax of ``models/formula/time.toml``."""

    def _print_MinMaxBase(self, each: Expression) -> str:
        return self.call(type(each).__name__.lower(), each.args)

    def _print_ceiling(self, each: Expression) -> str:
        return self.call("ceil", each.args)

    def _print_Piecewise(self, each: Expression) -> str:
        *cases, (last, _) = each.args
        chosen = (f"{self._print(value)} if {self._print(test)} else " for value, test in cases)
        return f"({''.join(chosen)}{self._print(last)})"


class NumPyPrinter(_Printer):
    """Code that takes arrays. It needs no import but ``numpy``."""

    def _print_MinMaxBase(self, each: Expression) -> str:
        name = "maximum" if isinstance(each, sympy.Max) else "minimum"
        return str(reduce(lambda a, b: f"numpy.{name}({a}, {b})", map(self._print, each.args)))

    def _print_Function(self, each: Expression) -> str:
        name = type(each).__name__.lower().replace("ceiling", "ceil")
        return self.call(f"numpy.{name}", each.args)

    def _print_Piecewise(self, each: Expression) -> str:
        (value, test), *rest = each.args
        other = rest[0][0] if len(rest) == 1 else sympy.Piecewise(*rest, evaluate=False)
        return self.call("numpy.where", (test, value, other))


class _Latex(LatexPrinter):  # type: ignore[misc]
    def _print_Symbol(self, each: Expression) -> str:
        name = str(each.name)
        return name if len(name) == 1 else rf"\mathrm{{{name}}}".replace("_", r"\_")


def sympy_text(expression: Expression) -> str:
    """Text that ``sympy.sympify`` reads. A name that it reserves, such as N, is a ``Symbol``."""
    # Sorting the terms is slow on a whole inlined formula.
    return str(_Sympy({"order": "none"}).doprint(expression))


def readable(expression: Expression) -> str:
    """Text for people."""
    return str(_Readable().doprint(expression))


def latex(equations: Mapping[str, Expression]) -> str:
    """An ``align*`` environment of amsmath, with a line for each equation."""
    printer = _Latex({"mul_symbol": r"\,", "root_notation": True})
    lines = (
        f"  {printer.doprint(sympy.Symbol(name))} &= {printer.doprint(each)}"
        for name, each in equations.items()
    )
    return "\\begin{align*}\n" + " \\\\\n".join(lines) + "\n\\end{align*}"


def numpy_source(
    sizes: Iterable[str], values: Mapping[str, float], equations: Mapping[str, Expression]
) -> str:
    """A module with one function, which is named for the last equation and returns it."""
    result, printer = list(equations)[-1], NumPyPrinter()
    parameters = [*sizes, "*", *(f"{name}={value!r}" for name, value in values.items())]
    return "\n".join(
        [
            "import numpy\n\n",
            f"def {result}(",
            *(f"    {each}," for each in parameters),
            "):",
            *(f"    {name} = numpy.asarray({name}, float)" for name in (*sizes, *values)),
            *(f"    {name} = {printer.doprint(each)}" for name, each in equations.items()),
            f"    return {result}",
        ]
    )
