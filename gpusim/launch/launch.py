"""The shape of a launch."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from gpusim.errors import GpusimError
from gpusim.ptx.kernel import Kernel

Shape = int | Sequence[int]

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_THREADS_PER_BLOCK = 1 << 16
MAX_SHARED_BYTES = 1 << 26
MAX_BLOCKS_PER_CLUSTER = 16


@dataclass(frozen=True)
class Launch:
    """A grid of blocks, and each block's dynamic shared memory."""

    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int = 0
    cluster: tuple[int, int, int] = (1, 1, 1)

    @property
    def blocks(self) -> int:
        """The number of blocks in the grid."""
        return math.prod(self.grid)

    @property
    def threads(self) -> int:
        """The number of threads in a block."""
        return math.prod(self.block)

    @property
    def clusters(self) -> tuple[int, int, int]:
        """The shape of the grid, counted in clusters."""
        x, y, z = map(operator.floordiv, self.grid, self.cluster)
        return x, y, z

    def warps(self, warp_size: int) -> int:
        """The number of warps in a block."""
        return -(-self.threads // warp_size)


def make_launch(kernel: Kernel, grid: Shape, block: Shape, shared: int) -> Launch:
    """Check a launch against CUDA's limits and the kernel's own."""
    shapes = _shape(grid, "--grid"), _shape(block, "--block")
    launch = Launch(*shapes, dynamic_bytes(shared), _cluster(kernel, shapes[0]))
    if any(size > limit for size, limit in zip(launch.grid, MAX_GRID, strict=True)):
        raise GpusimError(f"--grid {_text(launch.grid)}: CUDA allows at most {_text(MAX_GRID)}")
    if launch.threads > MAX_THREADS_PER_BLOCK or launch.block[2] > 64:
        raise GpusimError(
            f"--block {_text(launch.block)} is too large: CUDA allows 1024 threads, 64 of them in z"
        )
    required, most = (kernel.entry.directives.get(name) for name in ("reqntid", "maxntid"))
    if required and launch.block != (*required, 1, 1)[:3]:
        raise GpusimError(f"{kernel.name} requires --block {_text(required)} (.reqntid)")
    if most and launch.threads > math.prod(most):
        raise GpusimError(
            f"--block {_text(launch.block)}: {kernel.name} was compiled for at most "
            f"{math.prod(most)} threads (.maxntid); use a smaller block"
        )
    return launch


def _cluster(kernel: Kernel, grid: tuple[int, int, int]) -> tuple[int, int, int]:
    directives = kernel.entry.directives
    cluster = _shape(directives.get("reqnctapercluster", 1), ".reqnctapercluster")
    is_unsaid = "explicitcluster" in directives and "reqnctapercluster" not in directives
    if is_unsaid or math.prod(cluster) > MAX_BLOCKS_PER_CLUSTER:
        raise GpusimError(
            f"{kernel.name} must state clusters of at most {MAX_BLOCKS_PER_CLUSTER} blocks; "
            "use __cluster_dims__ (.reqnctapercluster)"
        )
    if any(size % part for size, part in zip(grid, cluster, strict=True)):
        raise GpusimError(
            f"--grid {_text(grid)}: {kernel.name} has clusters of {_text(cluster)}; give a multiple"
        )
    return cluster


def dynamic_bytes(shared: int) -> int:
    """The size of a block's dynamic shared memory, checked."""
    if not isinstance(shared, Integral) or not 0 <= shared <= MAX_SHARED_BYTES:
        raise GpusimError(f"--shared {shared!r}: give a byte count from 0 to {MAX_SHARED_BYTES}")
    return int(shared)


def _shape(shape: Shape, option: str) -> tuple[int, int, int]:
    try:
        sizes = [operator.index(size) for size in ([shape] if _is_scalar(shape) else shape)]  # type: ignore[arg-type, union-attr]
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise GpusimError(f"{option} {shape!r}: give one to three positive integers, such as 16,16")
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def _is_scalar(shape: object) -> bool:
    return not hasattr(shape, "__len__")


def _text(sizes: Sequence[int]) -> str:
    return ",".join(map(str, sizes))
