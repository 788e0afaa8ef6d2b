"""The validation kernels that a survey times, each at two sizes.

None divides floats or takes their root: CuPy compiles with ``-ftz=true``, which changes that code.
No two launches of one kernel have the same grid and block, so a profiler's rows can be matched.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusim.cases.published import shipped
from gpusim.frontends.build import KernelLaunch

Shape = tuple[int, ...]

_LENGTHS, _IMAGE_EDGES, _MATRIX_EDGES = (1 << 24, 1 << 26), (4096, 8192), (1024, 2048)


def workloads() -> list[KernelLaunch]:
    """Every launch. None needs more than 1 GiB. A scalar has 32 bits unless it is a float64."""
    return [
        *(launch for n in _LENGTHS for launch in _vectors(n)),
        *(launch for n in _IMAGE_EDGES for launch in _images(n)),
        *(launch for n in _MATRIX_EDGES for launch in _products(n)),
    ]


def _launch(name: str, grid: Shape, block: Shape, shared: int = 0, **args: Any) -> KernelLaunch:
    file, kernel = name.split(".")
    return KernelLaunch(grid, block, args, shared, build=shipped(file, kernel))


def _vectors(n: int) -> Iterator[KernelLaunch]:
    x, out, indices, block = f"f32[{n}]:random", f"f32[{n}]", f"i32[{n}]:random", (256,)
    grid, halved = (n // 256,), (n // 512,)
    yield _launch("simple.vector_add", grid, block, a=x, b=x, c=out, n=n)
    yield _launch("simple.vector_add_divergent", grid, block, a=x, b=x, c=out, n=n)
    yield _launch("simple.strided_copy_8", (n // 2048,), block, a=x, c=out, n=n)
    yield _launch("simple.random_access", grid, block, 0, a=x, **{"in": indices}, c=out, n=n)
    yield _launch("simple.reduce_sum", halved, block, 1024, a=x, c=out, n=n)
    yield _launch("simple.dot_product", halved, block, 1024, a=x, b=x, c=out, n=n)
    counted = {"in": indices, "counts": "u32[256]"}
    yield _launch("simple.histogram", grid, block, 1024, **counted, n=n)
    yield _launch("simple.atomic_hotspot", (n >> 14,), block, counter="u32[1]", iters=50)
    summed = {"in": indices, "out": "i32[1]"}
    yield _launch("hecbench.atomic_reduction_v4", (n >> 15,), block, 0, **summed, n=n)


def _images(n: int) -> Iterator[KernelLaunch]:
    x, out = f"f32[{n * n}]:random", f"f32[{n * n}]"
    grid, block = (n // 16, n // 16), (16, 16)
    yield _launch("simple.naive_transpose", grid, block, a=x, c=out, n=n)
    yield _launch("simple.shared_transpose", (n // 32, n // 32), (32, 32), a=x, c=out, n=n)
    for name in ("simple.conv2d_3x3", "simple.conv2d_7x7"):
        yield _launch(name, grid, block, a=x, weights="f32[49]:random", c=out, n=n)
    yield _launch("pmpp.add2d_strided", grid, block, a=x, b=x, c=out, n=n)
    pixels = {"out": f"u8[{n * n}]", "in": f"u8[{3 * n * n}]:random"}
    yield _launch("pmpp.grayscale", grid, block, 0, **pixels, n=n)
    weights = {"edge": np.float64(0.1), "centre": np.float64(0.6)}
    heat = {"u": f"f64[{n * n}]:random", "next": f"f64[{n * n}]"}
    yield _launch("hecbench.solve", (n * n // 256,), (256,), 0, n=n, **weights, **heat)


def _products(n: int) -> Iterator[KernelLaunch]:
    x, out = f"f32[{n * n}]:random", f"f32[{n * n}]"
    yield _launch("simple.matmul_naive", (n // 16, n // 16), (16, 16), a=x, b=x, c=out, n=n)
    yield _launch("simple.matmul_tiled", (n // 32, n // 32), (32, 32), a=x, b=x, c=out, n=n)
    for kernel, tile, threads in (("w2", 32, 1024), ("w3", 64, 512), ("w6", 128, 256)):
        grid, block = (n // tile, n // tile), (threads,)
        yield _launch(f"sgemm.{kernel}", grid, block, n=n, alpha=1.0, a=x, b=x, beta=0.5, c=out)
