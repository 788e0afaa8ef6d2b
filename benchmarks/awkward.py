"""Launches that are hard on a closed form, each with the sizes that a user asks about."""

from pathlib import Path
from typing import Any, NamedTuple

import gpusim
from gpusim.launch.launch import Launch

KERNELS = Path(__file__).parent / "kernels"


class Question(NamedTuple):
    """What is given to ``gpusim formula``. Each size is the argument of its name."""

    kernel: str
    grid: str
    block: str
    at: dict[str, int]
    args: dict[str, int] = {}  # noqa: RUF012
    device: str = "a100-sxm4-40gb"
    source: str = "awkward"
    cache: str = "cold"

    def formula(self, device: str | None = None) -> gpusim.Formula:
        """The closed form."""
        symbols = {name: name for name in self.at}
        launch = {"grid": self.grid, "block": self.block, "args": self.args}
        return gpusim.formula(**self._options(device), **launch, symbols=symbols, at=self.at)

    def simulated_us(self, sizes: dict[str, int], device: str | None = None) -> float:
        """The simulator's time at some sizes."""
        launch = Launch(self.grid, self.block, self.args | sizes).resolved(**sizes)
        given = {"grid": launch.grid, "block": launch.block, "args": launch.args}
        return gpusim.predict(**self._options(device), **given).time_us

    def _options(self, device: str | None) -> dict[str, Any]:
        spec = gpusim.device(device or self.device)
        path = KERNELS / f"{self.source}.cu"
        kernel = gpusim.load(path, self.kernel, arch=spec.compute_capability)
        return {"kernel": kernel, "device": spec, "cache": self.cache}


DEVELOPED = [
    Question("convolve", "n/32,n/8", "32,8", {"n": 4096, "k": 7}),
    Question("thin_product", "n/32,m/8", "32,8", {"m": 8192, "n": 1024, "k": 24}),
    Question("lower_product", "n/128", "128", {"n": 16384}),
    Question("later_pairs", "n/256", "256", {"n": 65536}),
    Question("lower_square", "n/32,n/8", "32,8", {"n": 1024}),
    Question("substitute", "512", "128", {"n": 64}, {"m": 65536}),
    Question("filter", "n/256", "256", {"n": 1 << 22, "taps": 31}),
    Question("one_line", "2000", "256", {"n": 256}),
    Question("mark", "n/256", "256", {"n": 1 << 22}),
    Question("reread", "3456", "256", {"width": 10240}, {"passes": 8}),
    Question("product", "n/32,n/8", "32,8", {"n": 512}),
    Question("row_sums", "n/256", "256", {"n": 4096}),
    Question("upper_rows", "n", "128", {"n": 8192}),
    Question("eliminate", "512", "128", {"n": 12}, {"systems": 65536}),
    Question("smooth_row", "rows", "128", {"rows": 16384, "width": 512}, device="t4"),
    Question("triad", "n/256", "256", {"n": 3_000_000}, cache="warm"),
]


def _fresh(*question: Any, **options: Any) -> Question:
    return Question(*question, **options, source="fresh")


FRESH = [
    _fresh("pool", "n/32,n/8", "32,8", {"n": 1024, "k": 4}, device="rtx-3090"),
    _fresh("nearest", "n/256", "256", {"n": 1 << 20, "k": 16, "d": 8}, device="h100-sxm"),
    _fresh("dense", "outputs/128,batch", "128", {"batch": 64, "outputs": 4096, "inputs": 768}),
    _fresh("horner", "n/256", "256", {"n": 1 << 22, "degree": 12}, device="t4"),
    _fresh("gravity", "n/128", "128", {"n": 32768}, device="rtx-4090"),
    _fresh("laplace", "n/32,n/4,n/2", "32,4,2", {"n": 256}, device="v100-sxm2"),
    _fresh("prefix", "n/128", "128", {"n": 32768}, device="v100-sxm2"),
    _fresh("causal", "n/32,n/8", "32,8", {"n": 2048, "d": 64}, device="h100-sxm"),
    _fresh("covariance", "m/64", "64", {"m": 1024}, {"n": 64}, device="rtx-3090"),
    _fresh("poll", "n/256", "256", {"n": 1 << 18, "times": 32}, device="h100-sxm"),
    _fresh("last_writer", "n/256", "256", {"n": 1 << 21}, device="v100-sxm2"),
    _fresh("total", "n/256", "256", {"n": 1 << 22}),
    _fresh("normalise", "4096", "256", {"width": 8192}, {"rows": 4096}),
    _fresh("table_sum", "864", "256", {"size": 49152}),
    _fresh("column_sums", "n/128", "128", {"n": 10000, "rows": 1000}, device="rtx-4090"),
    _fresh("halving", "n/256", "256", {"n": 1 << 20}, device="rtx-3090"),
    _fresh("mirror", "n/32,n/8", "32,8", {"n": 4096}, device="l40"),
    _fresh("blend", "n/256", "256", {"n": 1 << 20, "layers": 6}, device="a10", cache="warm"),
    _fresh("correlate", "n", "256", {"n": 4096}, device="rtx-3080"),
    _fresh("moving_mean", "n/256", "256", {"n": 1 << 21, "window": 50}, device="h200"),
]
"""These were written once the equations were settled. Do not tune the equations on them."""
