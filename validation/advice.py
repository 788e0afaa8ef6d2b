"""Check the speed-ups that gpusim advise promises against kernels measured before and after.

    python validation/advice.py FOLDER

FOLDER holds the published tables, as for gpusim validate. Advice sees only the first kernel of a
pair. "Both predicted" is the ratio of plain predictions of the two, which shows how much of an
error is the simulator's rather than the advice's.
"""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

import click

import gpusim
from gpusim.cases.case import timing_us
from gpusim.cases.running import launched
from gpusim.cli.output import show
from gpusim.report.text import figures, percent, table, words
from gpusim.validate import Case, cases

MOST_FOR_EACH_GPU = 3


class Fix(NamedTuple):
    """Two kernels of a set, and the costs that the second one removes."""

    set: str
    before: str
    after: str
    kinds: tuple[str, ...] = ("coalescing",)
    gpus: tuple[str, ...] = ()
    switch: str = ""  # a parameter that goes from 0 to 1, if the kernel is the same


CONFLICTS = ("bank_conflicts",)
FIXES = [
    Fix("hecbench_ncu", "transposeNaive", "transposeNoBankConflicts"),
    Fix("hecbench_ncu", "transposeCoalesced", "transposeNoBankConflicts", CONFLICTS),
    Fix("hecbench_ncu", "AoSKernel", "SoAKernel"),
    Fix("simple_kernels", "naive_transpose", "shared_transpose"),
    Fix("sgemm_ladders", "s1", "s2", gpus=("rtx-a6000",)),
    Fix("pmpp_nvbench", "add2d_strided", "add2d_coalesced"),
    Fix("amaris", "add2d_strided", "add2d_coalesced"),
    Fix("amaris", "matmul_strided", "matmul"),
    Fix("amaris", "matmul_tiled_strided", "matmul_tiled", ("coalescing", *CONFLICTS)),
    Fix("kt_conv", "conv15", "conv15", CONFLICTS, switch="pad"),
]


class Speedups(NamedTuple):
    """The speed-up from the first kernel of a pair to the second."""

    measured: float
    advised: float
    predicted: float


def pairs(folder: str, fix: Fix) -> Iterator[tuple[Case, Case]]:
    """Evenly spaced pairs of rows that differ in the fix alone."""

    def rows(kernel: str, state: str) -> dict[tuple, Case]:
        found = cases(folder, sets=[fix.set], gpus=fix.gpus, kernels=[kernel], every=True)
        return {
            key(each): each for each in found if each.parameters.get(fix.switch, state) == state
        }

    def key(case: Case) -> tuple:
        ignored = fix.switch or "block" * (fix.set in ("simple_kernels", "sgemm_ladders"))
        parameters = (each for each in case.parameters.items() if each[0] != ignored)
        return case.device, case.campaign, *parameters

    after, by_gpu = rows(fix.after, "1"), defaultdict(list)
    for place, case in rows(fix.before, "0").items():
        by_gpu[case.device] += [(case, after[place])] if place in after else []
    for found in filter(None, by_gpu.values()):
        yield from found[:: -(-len(found) // MOST_FOR_EACH_GPU)]


def speedups(before: Case, after: Case, kinds: tuple[str, ...]) -> Speedups:
    """Predicted times include what the way of timing adds to the measured ones."""
    device = gpusim.device(before.device).replace(before.settings)
    added_us = timing_us(before.timing, device)
    advice = launched(gpusim.advise, *before.launches, device, hardware=())
    remedies = [each for each in advice.code if each.kind in kinds]
    if len({each.kind for each in remedies}) > 1:
        remedies = [each for each in advice.code if each.kind == "all"]
    widest = max(remedies, key=lambda each: len(each.lines), default=advice.prediction)
    fixed, before_us = launched(gpusim.predict, *after.launches, device), advice.prediction.time_us
    ratios = ((before_us + added_us) / (each.time_us + added_us) for each in (widest, fixed))
    return Speedups(before.measured_us / after.measured_us, *ratios)


def row(name: str, found: list[Speedups]) -> list[str]:
    """Median speed-ups, and the errors of the two estimates."""
    measured, advised, _ = (median(each) for each in zip(*found, strict=True))
    errors = [abs(each.advised / each.measured - 1) for each in found]
    both = median(abs(each.predicted / each.measured - 1) for each in found)
    spread = map(percent, (median(errors), max(errors), both))
    return [name, str(len(found)), f"{measured:.2f}", f"{advised:.2f}", *spread]


@click.command(help=__doc__)
@click.argument("folder")
@click.option("--set", "sets", multiple=True, help="Only this set.")
def main(folder: str, sets: tuple[str, ...]) -> None:
    results = {
        f"{fix.set}: {fix.before}": [speedups(*each, fix.kinds) for each in pairs(folder, fix)]
        for fix in FIXES
        if not sets or fix.set in sets
    }
    results["all"] = [each for found in results.values() for each in found]
    names = "pairs", "measured", "advised", "median error", "worst", "both predicted"
    rows = [row(name, found) for name, found in results.items() if found]
    show([table([words("kernel"), *figures(*names)], rows)], columns=120)


if __name__ == "__main__":
    main()
