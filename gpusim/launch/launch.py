"""A launch: its grid, its block and its arguments, checked against CUDA's limits."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

from gpusim.errors import GpusimError
from gpusim.launch.sizes import Dim3 as Dim3, Scope, Shape as Shape, bad_shape
from gpusim.ptx.kernel import Kernel

Grid = Shape | Callable[[dict[str, Any]], Shape]
"""Triton's grid may be a function of the arguments."""
Args = Sequence[Any] | Mapping[Any, Any] | None

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_THREADS_PER_BLOCK = 1 << 16  # beyond CUDA's 1,024, for imagined GPUs
MAX_SHARED_BYTES = 1 << 26
MAX_BLOCKS_PER_CLUSTER = 16
BLOCK_SIDES = ("block_x", "block_y", "block_z")


@dataclass(frozen=True)
class Launch:
    """What ``<<<grid, block, shared>>>(args)`` says, under the keywords of ``gpusim.predict``.

    Sizes are as the user gave them, such as ``n/256``, until `checked` makes each a whole number
    and each shape a `Dim3`.
    """

    grid: Any
    block: Any = None  # None if the kernel fixes it
    args: Args = None
    shared: Any = 0  # dynamic shared memory of a block, in bytes
    cache: str = "cold"
    registers: int | None = None  # of a thread, instead of the number from ptxas
    cluster: Dim3 = (1, 1, 1)

    @property
    def blocks(self) -> int:
        """The number of blocks in the grid."""
        return math.prod(self.grid)

    @property
    def threads(self) -> int:
        """The number of threads in a block."""
        return math.prod(self.block)

    @property
    def clusters(self) -> Dim3:
        """The shape of the grid, counted in clusters."""
        x, y, z = map(operator.floordiv, self.grid, self.cluster)
        return x, y, z

    def warps(self, warp_size: int) -> int:
        """The number of warps in a block."""
        return -(-self.threads // warp_size)

    def scope(self, parameters: Sequence[str | None] = (), /, **known: Any) -> Scope:
        """What its sizes may name: ``known`` values, its own arguments, and ``block.x``.

        An argument goes by its key, by its name among ``parameters``, and as in ``arg.3``.
        """
        values = dict(_fields(keyed(self.args)))
        for position, name in enumerate(parameters):
            if given := [values[key] for key in (name, str(position)) if key in values]:
                values |= dict.fromkeys((name or str(position), str(position)), given[0])
        values |= {f"arg_{key}": value for key, value in values.items()} | known

        def read(name: str) -> Any:
            if name in values:
                return values[name]
            return scope.shape(self.block, "--block")[BLOCK_SIDES.index(name)]

        names = {name: name for name in (*BLOCK_SIDES, *values)}
        scope = Scope(names, read, "give it with --arg {0}=NUMBER")
        return scope

    def resolved(self, parameters: Sequence[str | None] = (), /, **known: Any) -> Self:
        """The launch with each expression worked out in its `scope`. Nothing else is checked."""
        scope = self.scope(parameters, **known)
        args = {key: scope.argument(v, f"--arg {key}") for key, v in keyed(self.args).items()}
        is_open = self.grid is None or callable(self.grid)
        return replace(
            self,
            grid=self.grid if is_open else scope.shape(self.grid, "--grid"),
            block=None if self.block is None else scope.shape(self.block, "--block"),
            args=list(args.values()) if isinstance(self.args, list | tuple) else args,
            shared=scope.size(self.shared, "--shared"),
        )

    def checked(self, kernel: Kernel | None = None) -> Self:
        """The launch with whole sizes, unless it breaks CUDA's limits or the kernel's own."""
        directives = kernel.entry.directives if kernel else {}
        block = directives.get("reqntid") if self.block is None else self.block
        if kernel and block is None:
            raise GpusimError(f"{kernel.name} does not fix the size of its blocks; give block")
        launch = replace(self, block=block).resolved(kernel.parameter_names if kernel else ())
        if not isinstance(launch.grid, tuple) or min(launch.grid) < 1:
            raise bad_shape(self.grid, "--grid")
        if not launch.block or min(launch.block) < 1:
            raise bad_shape(block, "--block")
        _check_limits(launch)
        if kernel is None:
            return launch
        _check_block(launch, kernel)
        return replace(launch, cluster=_cluster(kernel, launch.grid))


def keyed(args: Args) -> dict[Any, Any]:
    """Each argument under its key, which in a list is its position."""
    if not isinstance(args, Mapping | list | tuple | None):
        raise GpusimError("args must be a list in parameter order, or a mapping")
    return dict(args if isinstance(args, Mapping) else enumerate(args or ()))


def _fields(args: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each argument and each field of a struct, as an expression spells its name."""
    for key, value in args.items():
        yield (name := prefix + str(key).strip().replace(".", "_")), value
        if isinstance(value, dict):
            yield from _fields(value, f"{name}_")


def _check_limits(launch: Launch) -> None:
    dynamic_bytes(launch.shared)
    if any(size > limit for size, limit in zip(launch.grid, MAX_GRID, strict=True)):
        raise GpusimError(f"--grid {_text(launch.grid)}: CUDA allows at most {_text(MAX_GRID)}")
    if launch.threads > MAX_THREADS_PER_BLOCK or launch.block[2] > 64:
        raise GpusimError(
            f"--block {_text(launch.block)} is too large: CUDA allows 1024 threads, 64 of them in z"
        )
    if launch.cache not in ("cold", "warm"):
        raise GpusimError(f"--cache {launch.cache}: give cold or warm")
    registers = launch.registers
    if registers is not None and not (isinstance(registers, Integral) and registers >= 1):
        raise GpusimError(f"--registers {registers!r}: give a positive whole number")


def _check_block(launch: Launch, kernel: Kernel) -> None:
    required, most = (kernel.entry.directives.get(name) for name in ("reqntid", "maxntid"))
    if required and launch.block != (*required, 1, 1)[:3]:
        raise GpusimError(f"{kernel.name} requires --block {_text(required)} (.reqntid)")
    if most and launch.threads > math.prod(most):
        raise GpusimError(
            f"--block {_text(launch.block)}: {kernel.name} was compiled for at most "
            f"{math.prod(most)} threads (.maxntid); use a smaller block"
        )


def _cluster(kernel: Kernel, grid: Dim3) -> Dim3:
    directives = kernel.entry.directives
    x, y, z = cluster = (*directives.get("reqnctapercluster", ()), 1, 1, 1)[:3]
    is_unsaid = "explicitcluster" in directives and "reqnctapercluster" not in directives
    if is_unsaid or min(cluster) < 1 or x * y * z > MAX_BLOCKS_PER_CLUSTER:
        raise GpusimError(
            f"{kernel.name} must state clusters of at most {MAX_BLOCKS_PER_CLUSTER} blocks; "
            "use __cluster_dims__ (.reqnctapercluster)"
        )
    if any(size % part for size, part in zip(grid, cluster, strict=True)):
        raise GpusimError(
            f"--grid {_text(grid)}: {kernel.name} has clusters of {_text(cluster)}; give a multiple"
        )
    return x, y, z


def dynamic_bytes(shared: int) -> int:
    """The size of a block's dynamic shared memory, checked."""
    if not isinstance(shared, Integral) or not 0 <= shared <= MAX_SHARED_BYTES:
        raise GpusimError(f"--shared {shared!r}: give a byte count from 0 to {MAX_SHARED_BYTES}")
    return int(shared)


def _text(sizes: Sequence[int]) -> str:
    return ",".join(map(str, sizes))
