"""Time and memory of huge launches, as processes: ``python -m benchmarks.scale [KERNEL]...``"""

import sys
import tempfile
from pathlib import Path

from benchmarks.cases import Case, chosen
from benchmarks.measuring import SECONDS, Cost, command, hardware, heading, launch_options, row


def predict(case: Case, size: int, folder: Path) -> Cost:
    """The cost of ``gpusim predict`` on the kernel's PTX."""
    ptx = folder / f"{case.kernel}.ptx"
    ptx.write_text(case.load().module.text)
    options = f"--kernel={case.kernel}", f"--device={case.device}", f"--cache={case.cache}"
    return command("predict", ptx, *options, *launch_options(case.launch, size))


def main(folder: Path) -> None:
    print(hardware())
    cases = chosen(sys.argv[1:])
    predict(cases[0], cases[0].large, folder)  # fills numba's cache
    heading("kernel", "n", SECONDS, f"ten times the work, {SECONDS}", "peak MB")
    for case in cases:
        large, tenfold = (predict(case, size, folder) for size in (case.large, case.tenfold))
        peak_mb = max(large.peak_mb, tenfold.peak_mb)
        row(f"{case.kernel}, {case.device}", f"{case.large:,}", large, tenfold, f"{peak_mb:.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
