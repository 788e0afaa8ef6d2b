"""The speed of ``--exact``, of ``run`` and of starting up: ``python -m benchmarks.speed``"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import gpusim
from benchmarks.measuring import (
    SECONDS,
    Cost,
    best,
    call,
    command,
    hardware,
    heading,
    launch_options,
    row,
)
from gpusim.launch.launch import Launch

PTX = Path(__file__).parents[1] / "tests" / "corpus" / "peer"
DEVICE = "v100-pcie"
_REPEATS = 3
_LAUNCHES = {
    "vecadd": Launch("n / 256", 256, {3: "n"}),
    "reduce": Launch("n / 256", 256, {2: "n"}),
    "matmul": Launch("n / 16, n / 16", (16, 16), {3: "n"}),
    "transpose": Launch("n / 32, n / 32", (32, 8), {2: "n"}),
}


class Peer(NamedTuple):
    """One of the kernels on which GPGPU-Sim was timed. Its last parameter is n."""

    kernel: str
    n: int

    @property
    def path(self) -> Path:
        return PTX / f"{self.kernel}.ptx"

    @property
    def launch(self) -> Launch:
        return _LAUNCHES[self.kernel.partition("_")[0]].resolved(n=self.n)

    @property
    def options(self) -> dict:
        """The grid, block and args."""
        return {name: getattr(self.launch, name) for name in ("grid", "block", "args")}

    def predict(self, exact: bool = True) -> gpusim.Prediction:
        """From the file to the result."""
        return gpusim.predict(self.path, DEVICE, exact=exact, **self.options)

    def run(self) -> None:
        """Execute it for its values."""
        gpusim.run(gpusim.load(self.path), **self.options)

    def command(self, *more: str, environment: dict[str, str] | None = None) -> Cost:
        """What ``gpusim predict`` costs."""
        words = (
            "predict",
            self.path,
            f"--device={DEVICE}",
            *launch_options(self.launch, self.n),
            *more,
        )
        return command(*words, environment=environment)


GPGPU_SIM_CPU_S = {
    Peer("vecadd", 1 << 20): 141,
    Peer("matmul_naive", 256): 336,
    Peer("matmul_tiled", 256): 135,
    Peer("transpose_naive", 1024): 145,
    Peer("transpose_padded", 1024): 60,
    Peer("reduce", 1 << 20): 206,
}
"""Version 4.2 in PTX mode with its V100 configuration, on the machine of docs/performance.md."""

LARGER = [
    Peer("matmul_naive", 768),
    Peer("matmul_tiled", 896),
    Peer("reduce", 1 << 25),
    Peer("transpose_naive", 8192),
    Peer("transpose_padded", 8192),
]
"""Each takes several times as long to simulate as a process takes to start."""
SMALL = Peer("vecadd", 1 << 14)


def against_gpgpu_sim() -> None:
    heading("launch", "n", "GPGPU-Sim, CPU s", f"gpusim, {SECONDS}", "times as fast")
    costs = {
        launch: best(call(launch.predict)[1] for _ in range(_REPEATS)) for launch in GPGPU_SIM_CPU_S
    }
    for (kernel, n), cost in costs.items():
        theirs = GPGPU_SIM_CPU_S[kernel, n]
        row(kernel, f"{n:,}", theirs, cost, f"{theirs / cost.cpu_s:,.0f}")
    total = Cost(sum(c.cpu_s for c in costs.values()), sum(c.wall_s for c in costs.values()))
    theirs = sum(GPGPU_SIM_CPU_S.values())
    row("all", "", f"{theirs:,}", total, f"{theirs / total.cpu_s:,.0f}")


def throughput() -> None:
    columns = "`--exact`, API", "`--exact`, whole process", "`gpusim.run`"
    heading("million warp instructions a wall (CPU) second", "n", *columns)
    for launch in LARGER:
        prediction, cost = call(launch.predict)
        millions = prediction.warp_instructions / 1e6
        costs = cost, launch.command("--exact"), call(launch.run)[1]
        rates = (f"{millions / each.wall_s:.1f} ({millions / each.cpu_s:.1f})" for each in costs)
        row(launch.kernel, f"{launch.n:,}", *rates)


def starting() -> None:
    heading("what", SECONDS)
    row("`gpusim --help`", best(command("--help") for _ in range(_REPEATS)))
    row("a small kernel, whole process", best(SMALL.command() for _ in range(_REPEATS)))
    costs = (call(lambda: SMALL.predict(exact=False))[1] for _ in range(_REPEATS))
    row("a small kernel, API", best(costs))
    with tempfile.TemporaryDirectory() as empty:
        first = Peer("vecadd", 1 << 30).command(environment={"GPUSIM_CACHE": empty})
    row("the first large prediction, which compiles the simulator", first)


def main() -> None:
    print(hardware())
    SMALL.predict()  # loads the simulator
    against_gpgpu_sim()
    throughput()
    starting()


if __name__ == "__main__":
    main()
