"""Seeded launches of the kinds that are hard to sample, by default and with ``--exact``.

Run ``python -m benchmarks.agreement [LAUNCHES] [SEED]``.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

import gpusim
from benchmarks.cases import KERNELS
from benchmarks.measuring import call, hardware, heading, row

DEVICES = ("t4", "v100-pcie", "rtx-3060", "a10", "a100-sxm4-40gb", "rtx-4090", "h100-sxm")
THREADS = 256


class Draw(NamedTuple):
    """One launch of a kernel in ``kinds.cu``."""

    kernel: str
    device: str
    grid: int
    args: dict[str, Any]

    def predict(self, exact: bool = False) -> gpusim.Prediction:
        """Its prediction."""
        kernel = gpusim.load(KERNELS / "kinds.cu", self.kernel, arch=75)
        launch = {"grid": self.grid, "block": THREADS, "args": self.args}
        return gpusim.predict(kernel, self.device, exact=exact, **launch)


def draws(seed: int) -> Iterator[Draw]:
    """Each kernel in turn, without end. Sizes are log-uniform, and quick enough for ``--exact``."""
    random = np.random.default_rng(seed)

    def between(low: float, high: float) -> int:
        return round(np.exp(random.uniform(np.log(low), np.log(high))))

    for device in map(gpusim.device, cycle(random.permutation(DEVICES).tolist())):
        wave = device.sm.count * device.sm.max_threads // THREADS
        many, few = between(30_000, 100_000), between(wave / 2, 4 * wave)
        l2_words, warps = device.l2.size_bytes // 4, few * THREADS // 32
        slots, rows = between(many / 4, 2 * many), between(8_000, 20_000)
        lengths = np.minimum(random.zipf(2.2, rows * THREADS // 32) + 8, 3000).astype(np.int32)
        launches = {
            "running_max": (many, {"best": "u32[1]", "work": between(10, 50)}),
            "first_to_claim": (many // 2, {"claimed": f"i32[{32 * slots}]", "slots": slots}),
            "power_law": (rows, {"trips": lengths}),
            "rare_heavy": (many // 2, {"period": between(300, 10_000), "work": between(500, 8000)}),
            "mostly_idle": (many, {"n": between(5e4, 5e5), "work": between(50, 400)}),
            "few_lines": (many // 8, {"lines": between(1, 64), "trips": between(8, 32)}),
            "few_flags": (many, {"lines": between(1, 64)}),
            "few_sums": (many, {"bins": between(1, 64)}),
            "two_passes": (few, {"width": between(l2_words / wave / 2, 4 * l2_words / wave)}),
            "table_lookups": (few, {"words": between(l2_words / 2, 2 * l2_words)}),
            "shared_stream": (few, {"n": between(3e6, 1e7) // warps * THREADS}),
            "long_copy": (few, {"n": between(4e7, 1.2e8)}),
        }
        launches["first_to_claim"][1]["work"] = between(10, 50)
        launches["table_lookups"][1]["trips"] = between(1e6, 3e6) // warps
        for kernel, (grid, args) in launches.items():
            yield Draw(kernel, device.name, grid, args)


class Outcome(NamedTuple):
    """How a default prediction compares with the exact one."""

    difference: float
    stated_error: float
    is_sampled: bool
    cpu_s: float


def compare(draw: Draw) -> Outcome:
    """Predict a launch in both ways, unless the default is exact already."""
    default, cost = call(draw.predict)
    exact = default if default.sampling.is_exact else draw.predict(exact=True)
    difference, sampling = default.time_us / exact.time_us - 1, default.sampling
    return Outcome(difference, sampling.relative_error, not sampling.is_exact, cost.cpu_s)


def _summary(name: str, outcomes: list[Outcome]) -> None:
    differences, stated, is_sampled, cpu_s = map(np.array, zip(*outcomes, strict=True))
    sizes = np.abs(differences)
    row(
        name,
        f"{is_sampled.sum()} of {len(outcomes)}",
        *(f"{each:.1%}" for each in (sizes.mean(), sizes.max())),
        f"{differences.mean():+.1%}",
        f"{np.mean(sizes <= stated):.0%}",
        f"{np.median(stated[is_sampled]):.1%}" if is_sampled.any() else "-",
        f"{np.median(cpu_s):.1f}, {cpu_s.max():.1f}",
    )


def main(launches: int = 60, seed: int = 0) -> None:
    print(hardware())
    outcomes = defaultdict(list)
    for draw in islice(draws(seed), launches):
        if not outcomes:
            draw._replace(grid=1).predict()  # loads the simulator
        outcomes[draw.kernel].append(compare(draw))
        print(draw.kernel, draw.device, draw.grid, outcomes[draw.kernel][-1], file=sys.stderr)
    errors = "mean", "worst", "bias", "within the stated error", "median stated error"
    heading("kernel", "sampled", *errors, "CPU s: median, most")
    for name, group in outcomes.items():
        _summary(name, group)
    _summary("all", [each for group in outcomes.values() for each in group])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
