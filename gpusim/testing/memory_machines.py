"""Strategies and invariants for Nakano's machines."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from hypothesis import reject, strategies as st

from gpusim import machines
from gpusim.devices import Device
from gpusim.expressions import symbol
from gpusim.machines import DMM, HMM, UMM, MemoryMachine, Pattern
from gpusim.testing.hardware import Program
from gpusim.testing.invariants import expect


@dataclass(frozen=True)
class PatternCase:
    """The accesses of some warps, with the width and latency of a machine to make them on."""

    width: int
    latency: int
    pattern: Pattern

    def machine(self, kind: type[DMM] | type[UMM]) -> MemoryMachine:
        """A new machine with just enough threads."""
        return kind(self.width, self.latency, self.width * len(self.pattern))


class AlgorithmCase(NamedTuple):
    """A shipped algorithm, with a machine and a size for which its closed form holds."""

    name: str
    kind: str
    width: int
    latency: int
    threads: int
    dmms: int
    size: int
    m: int
    seed: int

    def machine(self) -> MemoryMachine:
        """A new machine."""
        shape = self.width, self.latency, self.threads
        in_step = machines.closed_form(self.name, self.kind).in_step
        if self.kind == "HMM":
            return HMM(*shape, self.dmms, in_step=in_step)
        return (DMM if self.kind == "DMM" else UMM)(*shape, in_step=in_step)


@st.composite
def access_patterns(draw: st.DrawFn, max_warps: int = 12, max_accesses: int = 5) -> PatternCase:
    """Warps of unequal lengths, whose accesses are strided or scattered, on some of their lanes."""
    width = draw(st.integers(1, 8) | st.sampled_from([16, 32, 64]))
    words, lanes = st.integers(0, width * width), st.just(width) | st.integers(1, width)
    strided = st.builds(
        lambda first, stride, count: [first + stride * lane for lane in range(count)],
        words,
        st.integers(0, 2 * width),
        lanes,
    )
    accesses = strided | st.lists(words, min_size=1, max_size=width)
    warps = st.lists(st.lists(accesses, max_size=max_accesses), min_size=1, max_size=max_warps)
    return PatternCase(width, draw(st.integers(1, 12) | st.integers(1, 500)), draw(warps))


@st.composite
def algorithm_cases(draw: st.DrawFn, name: str, kind: str) -> AlgorithmCase:
    """Small cases of one algorithm, some limited by bandwidth and some by latency."""
    form = machines.closed_form(name, kind)
    is_square = form.lower_bound.has(symbol("r"))
    latency, seed = draw(st.integers(1, 20)), draw(st.integers(0, 1 << 16))
    cases = [
        AlgorithmCase(name, kind, w, latency, dmms * warps * w, dmms, size, m, seed)
        for w, dmms, warps in product((2, 4, 3, 1), (1, 2, 4) if kind == "HMM" else (1,), (1, 2, 4))
        for size in ((w, 2 * w, 3 * w) if is_square else (w, w**2, 16 * w, 12 * w))
        for m in (w, 2 * w)
    ]
    first = draw(st.integers(0, len(cases) - 1))
    for case in cases[first:] + cases[:first]:
        if not form.unmet(case.machine(), n=case.size, r=case.size, m=case.m):
            return case
    reject()


def check_closed_form(case: AlgorithmCase) -> None:
    """The values are right, and the time equals the closed form and respects the lower bound."""
    form, machine = machines.closed_form(case.name, case.kind), case.machine()
    run = machines.trial(case.name, machine, case.size, m=case.m, seed=case.seed)
    exact, bound = form.time_on(machine, **run.sizes), form.lower_bound_on(machine, **run.sizes)
    expect(run.is_right, f"{case.name} computes wrong values")
    expect(run.time == exact, f"the run takes {run.time}, and the closed form gives {exact}")
    is_trivial = case.size == 1  # one word is its own sum
    expect(is_trivial or run.time >= bound, f"the run takes {run.time}, under its bound of {bound}")


def check_dmm_is_never_slower(case: PatternCase) -> None:
    """A DMM is never slower than a UMM: distinct addresses in a bank lie in distinct groups."""
    dmm, umm = (machines.replay(case.machine(kind), case.pattern) for kind in (DMM, UMM))
    expect(dmm <= umm, f"the DMM takes {dmm}, and the UMM only {umm}")


def check_nakano_timing(cycles_of: Callable[[Program, Device], float], case: PatternCase) -> None:
    """A model, given a device that is a DMM or a UMM, takes exactly as long as that machine."""
    for machine in (case.machine(DMM), case.machine(UMM)):
        cycles = cycles_of(machines.as_operations(case.pattern), machines.as_device(machine))
        time = machines.replay(machine, case.pattern)
        expect(cycles == time, f"the model takes {cycles}, and {machine} takes {time}")
