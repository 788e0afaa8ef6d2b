"""What a program consists of: work for the GPU's streams, and what the host does in between."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gpusim.system.buffers import Buffer, Use
from gpusim.system.kernels import KernelCost

Direction = Literal["upload", "download"]


@dataclass(frozen=True, eq=False)
class Event:
    """A point in a stream. Inside a graph, only that graph's streams can wait for it."""

    name: str
    graph: "Graph | None" = field(repr=False)


@dataclass(frozen=True, eq=False)
class Graph:
    """Captured work, for each stream in order. Its streams start together when it is replayed."""

    branches: dict[str, list["Work"]] = field(default_factory=dict, repr=False)


class KernelRun(NamedTuple):
    """A kernel, and what it leaves in L2."""

    cost: KernelCost
    uses: tuple[Use, ...]


class Copy(NamedTuple):
    """All of a buffer, over the link. Of the copies that are ready, the lowest ``order`` goes."""

    direction: Direction
    buffer: Buffer
    order: int


class Wait(NamedTuple):
    """The stream goes on only after an event."""

    event: Event


Work = KernelRun | Copy | Wait | Event | Graph
"""In a stream, an event stands for its recording and a graph for its replay."""


class Queue(NamedTuple):
    """The host gives work to a stream."""

    stream: str
    work: Work


class Compute(NamedTuple):
    """The host is busy by itself."""

    name: str
    time_us: float


class Synchronize(NamedTuple):
    """The host waits for one stream, or for all of them."""

    stream: str | None


Step = Queue | Compute | Synchronize
