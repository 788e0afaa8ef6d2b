"""100 design points, on one core and on two: ``python -m benchmarks.sweep [KERNEL]...``

The targets are 60 s on two cores, and 1.7 times the speed of one. Wall times need an idle machine.
"""

import sys

from benchmarks.cases import KERNELS, Case, chosen
from benchmarks.measuring import SECONDS, Cost, command, hardware, heading, launch_options, row

DESIGNS = (
    "--vary=dram.bandwidth_gb_s=0.5x,0.75x,1x,1.5x,2x",
    "--vary=sm.count=0.5x,0.75x,1x,1.5x,2x",
    "--vary=l2.size_bytes=0.5x,1x,2x,4x",
)
USUAL = ("copy", "matmul", "stencil")


def sweep(case: Case, *words: str) -> Cost:
    """The cost of ``gpusim sweep`` on a large launch. Its CPU time includes the workers'."""
    options = f"--kernel={case.kernel}", f"--device={case.device}", f"--cache={case.cache}"
    launch = launch_options(case.launch, case.large)
    return command("sweep", KERNELS / f"{case.source}.cu", *options, *launch, *words)


def main() -> None:
    print(hardware())
    heading("kernel", "n", f"one core, {SECONDS}", f"two cores, {SECONDS}", "speed-up", "peak MB")
    for case in chosen(sys.argv[1:] or USUAL):
        sweep(case)  # fills the caches of nvcc and numba
        one, two = (sweep(case, *DESIGNS, f"--jobs={jobs}") for jobs in (1, 2))
        name, speedup = f"{case.kernel}, {case.device}", f"{one.wall_s / two.wall_s:.2f}"
        row(name, f"{case.large:,}", one, two, speedup, f"{one.peak_mb:.0f}")


if __name__ == "__main__":
    main()
