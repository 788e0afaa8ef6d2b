"""Closed forms against the simulator: ``python -m benchmarks.formula [--device NAME] [KERNEL]...``

Every kernel is compared at about the size at which it was measured. Copies and matrix products
are also compared at sizes from a few microseconds up to 16 times the largest that was traced.
"""

import argparse
from collections import defaultdict
from statistics import median

import numpy as np

import gpusim
from benchmarks.families import FAMILIES, Family
from benchmarks.measuring import SECONDS, call, hardware, heading, row

POINTS = 1_000_000
TARGET = 0.15


def sizes(family: Family, formula: gpusim.Formula) -> list[int]:
    """The sizes of a sweep, for the kinds of kernel that have one."""
    if family.kind == "other":
        return []
    if "," in family.launch.grid:
        largest = 16 * max(each["n"] for each in formula.traced)
        return [size for size in (256, 1024, 4096, largest) if size != family.size]
    return [1 << 12, 1 << 16, 1 << 20, 1 << 27]


def compare(family: Family, device: str | None, differences: dict[str, list[float]]) -> float:
    """Print one kernel's row, and note its differences. Returns the CPU time of the derivation."""
    simulated_us = family.simulated_us(family.size, device)  # this also compiles the kernel
    formula, cost = call(lambda: family.formula(device))
    usual = float(formula(n=family.size)) / simulated_us - 1
    swept = [
        float(formula(n=n)) / family.simulated_us(n, device) - 1 for n in sizes(family, formula)
    ]
    differences["all, at the measured size"].append(usual)
    differences[f"{family.kind}, at every size"] += [usual, *swept] * bool(swept)
    name = f"{family.source} {family.kernel}, {formula.device}"
    row(name, f"{usual:+.1%}", " ".join(f"{each:+.0%}" for each in swept), cost)
    return cost.cpu_s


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
    parser.add_argument("--device", help="in place of the one that each kernel was measured on")
    parser.add_argument("kernels", nargs="*", help="kernels, source files, copy or matmul")
    options = parser.parse_args()
    chosen = [
        each
        for each in FAMILIES
        if not options.kernels or {each.kernel, each.source, each.kind} & set(options.kernels)
    ]
    print(hardware())
    heading("kernel", "difference", "at other sizes", f"derived in, {SECONDS}")
    differences: dict[str, list[float]] = defaultdict(list)
    times_s = [compare(each, options.device, differences) for each in chosen]
    heading("kernels", "launches", "median difference", f"within {TARGET:.0%}", "worst")
    for name, group in differences.items():
        if sized := [abs(each) for each in group]:
            within = sum(each <= TARGET for each in sized)
            row(name, len(group), f"{median(sized):.1%}", within, f"{max(group, key=abs):+.0%}")
    print(
        f"\nDerived in {median(times_s):.1f} CPU s at the median, and {max(times_s):.1f} at most."
    )
    design_points(options.device)


if __name__ == "__main__":
    main()
