"""The default prediction against ``--exact``: ``python -m benchmarks.fidelity [KERNEL]...``"""

import sys
from collections import defaultdict
from statistics import fmean

from benchmarks.cases import CASES, Case, chosen
from benchmarks.measuring import SECONDS, call, hardware, heading, row


def compare(case: Case) -> float:
    """Print one kernel's row. Returns the relative difference."""
    case.predict(64)  # compiles the kernel
    sampled, sampled_cost = call(lambda: case.predict(case.compared))
    exact, exact_cost = sampled, sampled_cost
    if not sampled.sampling.is_exact:
        exact, exact_cost = call(lambda: case.predict(case.compared, exact=True))
    difference = sampled.time_us / exact.time_us - 1
    row(
        f"{case.kernel}, {case.device}",
        f"{case.compared:,}",
        f"{exact.time_us:,.1f}",
        f"{difference:+.1%}",
        f"{sampled.sampling.relative_error:.1%}",
        f"{sampled.sampling.simulated_fraction:.1%}",
        sampled_cost,
        exact_cost,
    )
    return difference


def main() -> None:
    print(hardware())
    CASES[0].predict(CASES[0].large)  # loads the simulator
    costs = (f"{mode}, {SECONDS}" for mode in ("default", "exact"))
    heading("kernel", "n", "exact µs", "difference", "stated error", "simulated", *costs)
    differences = defaultdict(list)
    for case in chosen(sys.argv[1:]):
        differences[case.source].append(abs(compare(case)))
    differences["all"] = [each for group in differences.values() for each in group]
    heading("kernels", "mean difference", "root mean square", "worst")
    for name, group in differences.items():
        rms = fmean(each**2 for each in group) ** 0.5
        row(name, f"{fmean(group):.1%}", f"{rms:.1%}", f"{max(group):.1%}")


if __name__ == "__main__":
    main()
