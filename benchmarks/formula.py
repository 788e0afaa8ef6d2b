"""Closed forms against the simulator: ``python -m benchmarks.formula [--device NAME] [KERNEL]...``

Each kernel is asked about at one size. A formula that is shown is then compared where it was
checked, and at sizes that it has not seen: between the checks, and far beyond them.
"""

import argparse
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median

import numpy as np

import gpusim
from benchmarks import awkward
from benchmarks.awkward import Question
from benchmarks.families import FAMILIES, Family
from benchmarks.measuring import SECONDS, call, hardware, heading, row
from gpusim.analysis.formula.checking import LIMIT

POINTS = 1_000_000
GROUPS = {"validation": FAMILIES, "developed": awkward.DEVELOPED, "fresh": awkward.FRESH}
OUTCOMES = "in its sizes", "at one size", "refused"
UNSEEN = {"between": (3 / 4, 3 / 2), "beyond": (8,)}
"""The multiples of each size, by where they lie from the checks."""


def scaled(sizes: dict[str, int], factors: tuple[float, ...]) -> Iterator[dict[str, int]]:
    """Each size in turn, times each factor."""
    for name, size in sizes.items():
        yield from ({**sizes, name: math.ceil(size * factor)} for factor in factors)


def differences(
    case: Family | Question, formula: gpusim.Formula, device: str | None
) -> dict[str, list[float]]:
    """How far a formula is from the simulator, at each kind of size."""
    found = {"checked": [each.difference for each in formula.checks]}
    for kind, factors in UNSEEN.items():
        found[kind] = []
        for sizes in scaled(dict(formula.sizes), factors):
            try:
                found[kind].append(float(formula(**sizes)) / case.simulated_us(sizes, device) - 1)
            except gpusim.GpusimError:  # the kernel cannot run at that size
                continue
    return found


def compare(
    case: Family | Question, device: str | None
) -> tuple[str, dict[str, list[float]], float]:
    """Print one kernel's row. Returns its outcome, its differences and its CPU time."""

    def attempt() -> gpusim.Formula | None:
        try:
            return case.formula(device)
        except gpusim.NoClosedForm:
            return None

    formula, cost = call(attempt)
    outcome = OUTCOMES[2 if formula is None else bool(formula.reason)]
    found = differences(case, formula, device) if formula else {}
    cells = (" ".join(f"{x:+.0%}" for x in found.get(kind, ())) for kind in ("checked", *UNSEEN))
    row(f"{case.source} {case.kernel}", outcome, *cells, cost)
    return outcome, found, cost.cpu_s


def design_points(device: str | None) -> None:
    """Time a matrix product's formula with its size and every field varied at once."""
    formula = next(each for each in FAMILIES if each.kernel == "matmul_tiled").formula(device)
    rng = np.random.default_rng(0)
    point = {**formula.sizes, **formula.values}
    heading(f"{POINTS:,} design points", SECONDS)
    for varied in ["n", "sm_count", "dram_bandwidth_gb_s", "l2_size_bytes"], point:
        changes = {name: point[name] * rng.uniform(1, 4, POINTS) for name in varied}
        row(f"{len(varied)} symbols varied", call(lambda changes=changes: formula(**changes))[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="in place of each kernel's own")
    parser.add_argument("kernels", nargs="*", help=f"kernels, source files, or {', '.join(GROUPS)}")
    options = parser.parse_args()
    print(hardware())
    heading("kernel", "formula", "checked", *UNSEEN, f"derived in, {SECONDS}")
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    pooled: dict[tuple[str, str], list[float]] = defaultdict(list)
    times_s = []
    for group, cases in GROUPS.items():
        for case in cases:
            if not options.kernels or {case.kernel, case.source, group} & set(options.kernels):
                outcome, found, cpu_s = compare(case, options.device)
                outcomes[group][outcome] += 1
                times_s.append(cpu_s)
                for kind, each in found.items():
                    pooled[group, kind] += each
    summarise(outcomes, pooled)
    print(
        f"\nDerived in {median(times_s):.1f} CPU s at the median, and {max(times_s):.1f} at most."
    )
    design_points(options.device)


def summarise(
    outcomes: dict[str, Counter[str]], pooled: dict[tuple[str, str], list[float]]
) -> None:
    """Print the tables of docs/formula.md."""
    heading("kernels", *OUTCOMES)
    for group, counted in outcomes.items():
        row(group, *(counted[each] for each in OUTCOMES))
    heading("kernels, sizes", "launches", "median difference", f"within {LIMIT:.0%}", "worst")
    for names, group in pooled.items():
        if sized := [abs(each) for each in group]:
            within, worst = sum(each <= LIMIT for each in sized), max(group, key=abs)
            row(", ".join(names), len(group), f"{median(sized):.1%}", within, f"{worst:+.0%}")


if __name__ == "__main__":
    main()
