"""The regular validation kernels, with launches at any size n: those whose counts need no data."""

from dataclasses import replace
from typing import Any, NamedTuple

import gpusim
from gpusim.cases.published import source
from gpusim.launch.launch import Launch


class Family(NamedTuple):
    """A kernel on the device that it was measured on, and about the size at which it was."""

    source: str
    kernel: str
    launch: Launch
    size: int
    keys: str = "n"  # the arguments that are n

    def formula(self, device: str | None = None) -> gpusim.Formula:
        """The closed form."""
        options = self._options(device, self.launch)
        return gpusim.formula(**options, symbols={"n": self.keys}, at={"n": self.size})

    def simulated_us(self, sizes: dict[str, int], device: str | None = None) -> float:
        """The simulator's time at one size."""
        size = sizes["n"]
        args = {key: size for key in self.keys.split(",") if key != "grid"} | self.launch.args
        launch = replace(self.launch, args=args).resolved(n=size)
        return gpusim.predict(**self._options(device, launch)).time_us

    def _options(self, device: str | None, launch: Launch) -> dict[str, Any]:
        usual, cache = SETTINGS[self.source]
        spec = gpusim.device(device or usual)
        kernel = gpusim.load(source(self.source), self.kernel, arch=spec.compute_capability)
        given = {name: getattr(launch, name) for name in ("grid", "block", "args", "shared")}
        return {"kernel": kernel, "device": spec, "cache": cache, **given}


SETTINGS = {
    "hecbench": ("a100-sxm4-40gb", "cold"),
    "pmpp": ("rtx-3080", "cold"),
    "simple": ("titan-v", "warm"),
    "sgemm": ("rtx-3090", "warm"),
    "hkbu": ("v100-pcie", "warm"),
    "amaris": ("tesla-k40", "cold"),
}

_LINE = "ceil(n/256)", (256,)
_SQUARE, _LARGE_SQUARE = ("n/16,n/16", (16, 16)), ("n/32,n/32", (32, 32))
_TILES = "n/128,n/128", (256,)


def _each(file, kernels, grid, block, size, keys="n", shared=0, args=()) -> list[Family]:
    launch = Launch(grid, block, dict(args), shared)
    return [Family(file, kernel, launch, size, keys) for kernel in kernels.split()]


FAMILIES = [
    *_each("hecbench", "copy_1x1 copy_1x4 copy_4x1 copy_1x16 copy_4x4", *_LINE, 12_500_000, "2"),
    *_each("hecbench", "copy copySharedMem", *_SQUARE, 8192, "w,h"),
    *_each("hecbench", "transposeNaive transposeCoalesced", *_SQUARE, 8192, "w,h"),
    *_each("hecbench", "transposeNoBankConflicts transposeDiagonal", *_SQUARE, 8192, "w,h"),
    *_each("hecbench", "atomic_reduction", "2048", (256,), 52_428_800),
    *_each("hecbench", "atomic_reduction_v4", "512", (128,), 52_428_800),
    *_each("hecbench", "zero solve", "n*n/256", (256,), 4096),
    *_each("hecbench", "AoSKernel SoAKernel", "n", (256,), 16, "grid"),
    *_each("hecbench", "stencil_1d", "n", (256,), 524_288, "grid"),
    *_each("hecbench", "softMax", *_LINE, 100_000, "rows", args=(("cols", 784),)),
    *_each("pmpp", "add2d_strided add2d_coalesced grayscale", *_SQUARE, 8192),
    *_each("pmpp", "matmul", *_SQUARE, 2048),
    *_each("pmpp", "matmul_tiled", *_LARGE_SQUARE, 4096, shared=8192),
    *_each("simple", "vector_add saxpy vector_add_divergent", *_LINE, 8_388_608),
    *_each("simple", "strided_copy_8", "n/2048", (256,), 8_388_608),
    *_each("simple", "reduce_sum dot_product", "n/512", (256,), 8_388_608, shared=1024),
    *_each("simple", "naive_transpose conv2d_3x3 conv2d_7x7", *_SQUARE, 3072),
    *_each("simple", "shared_transpose", *_LARGE_SQUARE, 3072),
    *_each("simple", "matmul_naive", *_SQUARE, 2048),
    *_each("simple", "matmul_tiled", *_LARGE_SQUARE, 2048),
    *_each("simple", "atomic_hotspot", "16384", (256,), 50, "iters"),
    *_each("sgemm", "w1 s1", *_LARGE_SQUARE, 4096),
    *_each("sgemm", "s2 s3", "n/32,n/32", (1024,), 4096),
    *_each("sgemm", "w3", "n/64,n/64", (512,), 4096),
    *_each("sgemm", "w4 w5 w6 w7", *_TILES, 4096),
    *_each("hkbu", "BlackScholes", "n/256", (128,), 28_672_000, "options"),
    *_each("hkbu", "matrixMulGlobal matrixMulShared", *_LARGE_SQUARE, 2048),
    *_each("hkbu", "reduction", *_LINE, 67_108_864, shared=1024),
    *_each("hkbu", "scalarProd", "128", (256,), 65536, "vectors", args=(("len", 4096),)),
    *_each("hkbu", "scanUniformUpdate", "n", (256,), 65536, "grid"),
    *_each("hkbu", "transpose", *_SQUARE, 8192),
    *_each("amaris", "matmul matmul_strided matmul_tiled matmul_tiled_strided", *_SQUARE, 1024),
    *_each("amaris", "add2d_coalesced add2d_strided", *_SQUARE, 1024),
    *_each("amaris", "vector_add dot", *_LINE, 4_194_304),
]
