"""The closed forms of the algorithms, from ``models/machines/algorithms.toml``."""

from dataclasses import dataclass
from functools import cache

import msgspec

from gpusim._util.paths import data_folder
from gpusim._util.toml_files import Versioned, read_shipped
from gpusim.errors import GpusimError
from gpusim.expressions import Expression, evaluate, parse
from gpusim.machines.machine import MemoryMachine

FORMAT = 1


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    time: dict[str, str]  # by kind of machine
    lower_bound: str
    assumes: list[str]
    in_step: bool = False


class _File(Versioned):
    symbols: dict[str, str]
    assumes: list[str]
    definitions: dict[str, str]
    algorithms: dict[str, _Entry]


@dataclass(frozen=True)
class ClosedForm:
    """An algorithm's exact time on one kind of machine, and a bound on any that does its job.

    Both are sympy expressions. The time holds where the conditions in ``assumes`` do.
    """

    name: str
    kind: str
    time: Expression
    lower_bound: Expression
    assumes: dict[str, Expression]  # each as it is written, and in sympy
    in_step: bool

    def unmet(self, machine: MemoryMachine, **sizes: int) -> str | None:
        """The first assumption that fails for a machine and for sizes such as ``n=1024``."""
        if (machine.kind, machine.in_step) != (self.kind, self.in_step):
            return f"the {self.kind} with in_step={self.in_step}"
        values = symbol_values(machine, **sizes)
        return next(
            (text for text, each in self.assumes.items() if not evaluate(each, values)), None
        )

    def time_on(self, machine: MemoryMachine, **sizes: int) -> int:
        """The time as a number. It refuses values for which the form is not exact."""
        if unmet := self.unmet(machine, **sizes):
            raise GpusimError(
                f"the closed form of {self.name} assumes {unmet}. Run the algorithm for "
                "its time at other values"
            )
        return int(evaluate(self.time, symbol_values(machine, **sizes)))

    def lower_bound_on(self, machine: MemoryMachine, **sizes: int) -> float:
        """The lower bound as a number."""
        return evaluate(self.lower_bound, symbol_values(machine, **sizes))


def symbol_values(machine: MemoryMachine, **sizes: int) -> dict[str, int]:
    """A machine's parameters under the names that the equations use, with some sizes."""
    own = {"w": machine.width, "l": machine.latency, "p": machine.threads, "d": machine.dmms}
    return sizes | own


def algorithms() -> dict[str, list[str]]:
    """Each algorithm's name, and the kinds of machine on which it has a closed form."""
    return {name: list(entry.time) for name, entry in _file().algorithms.items()}


@cache
def closed_form(name: str, kind: str) -> ClosedForm:
    """The closed form of an algorithm on the ``"DMM"``, the ``"UMM"`` or the ``"HMM"``."""
    file = _file()
    if name not in file.algorithms:
        raise GpusimError(f"no closed form for {name!r}; give one of {', '.join(file.algorithms)}")
    entry = file.algorithms[name]
    if kind not in entry.time:
        raise GpusimError(f"{name} has no closed form on {kind!r}; give {' or '.join(entry.time)}")

    def read(text: str) -> Expression:
        return parse(text, list(file.symbols), file.definitions)

    assumes = {text: read(text) for text in (*file.assumes, *entry.assumes)}
    time, bound = read(entry.time[kind]), read(entry.lower_bound)
    return ClosedForm(name, kind, time, bound, assumes, entry.in_step)


@cache
def _file() -> _File:
    return read_shipped(data_folder("models") / "machines" / "algorithms.toml", _File, FORMAT)
