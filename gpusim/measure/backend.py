"""The interface through which a survey uses a GPU, and the simulator behind that interface."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from gpusim._util import progress
from gpusim.cases.case import timing_us
from gpusim.cases.published import source
from gpusim.cases.running import launched, loaded
from gpusim.devices import Device, fields
from gpusim.frontends.build import Build, KernelLaunch
from gpusim.prediction.predict import predict
from gpusim.system import Program, Stream

PROBES = source("probes")

#: The device fields that CUDA reports, with the names of their ``cudaDevAttr`` attributes.
ATTRIBUTES = {
    "sm.count": "MultiProcessorCount",
    "sm.max_threads": "MaxThreadsPerMultiProcessor",
    "sm.max_blocks": "MaxBlocksPerMultiprocessor",
    "sm.registers": "MaxRegistersPerMultiprocessor",
    "shared.size_bytes": "MaxSharedMemoryPerMultiprocessor",
    "shared.max_bytes_per_block": "MaxSharedMemoryPerBlockOptin",
    "shared.reserved_bytes_per_block": "ReservedSharedMemoryPerBlock",
    "l2.size_bytes": "L2CacheSize",
}


class Identity(NamedTuple):
    """A GPU's name, and the device fields that need no microbenchmark."""

    name: str
    facts: Mapping[str, float]
    is_simulated: bool


class Timing(NamedTuple):
    """The time between two events around a launch, and the clocks at that moment."""

    time_us: float
    sm_clock_mhz: float
    dram_clock_mhz: float


class Batch(NamedTuple):
    """Empty kernels in a ``stream`` or ``graph``, or uploads of ``pinned`` or ``pageable`` data."""

    kind: str
    operations: int
    size_bytes: int = 0


EMPTY = KernelLaunch((1,), (32,), cache="warm", build=Build(PROBES, "empty"))


class Backend(Protocol):
    """Something that runs kernels. Each of its failures is a `GpusimError`."""

    shortest_us: float
    """A probe is made longer until it lasts this long, which puts it well above the noise."""

    def identify(self) -> Identity:
        """What the driver says of the GPU."""

    def time(self, launch: KernelLaunch) -> Timing:
        """Time a launch whose ``args`` are all there, in the order of the kernel's parameters."""

    def time_batch(self, batch: Batch) -> float:
        """The microseconds that a batch takes, if it is all queued before the GPU starts."""


class Simulator:
    """A device spec that behaves as the GPU."""

    shortest_us = 0.0

    def __init__(self, device: Device) -> None:
        self._device = device

    def identify(self) -> Identity:
        """The spec's name, and only those of its fields that a driver would give."""
        names = ("compute_capability", *ATTRIBUTES, "dram.clock_mhz", "dram.bandwidth_gb_s")
        values = fields(self._device)
        return Identity(self._device.name, {name: values[name] for name in names}, True)

    def time(self, launch: KernelLaunch) -> Timing:
        """Predict the launch. Probes are exact, as subtracting two times magnifies any error."""
        device = self._device
        with progress.silenced():
            result = launched(predict, launch, device, exact=launch.build.source == PROBES)
        time_us = result.time_us + timing_us("events", device)
        return Timing(time_us, device.sm.clock_mhz, device.dram.clock_mhz)

    def time_batch(self, batch: Batch) -> float:
        """Run it as a program, on a host that takes no time to queue it."""
        program = Program(self._device.replace({"host.call_ns": 0, "host.graph_call_ns": 0}))
        stream = program.stream()
        with progress.silenced():
            if batch.kind == "graph":
                with program.capture() as graph:
                    self._queue(batch, stream)
                stream.replay(graph)
            else:
                self._queue(batch, stream)
        return program.run().time_us

    def _queue(self, batch: Batch, stream: Stream) -> None:
        for _ in range(batch.operations):
            if batch.size_bytes:
                stream.upload(stream.program.buffer("data", batch.size_bytes, batch.kind))
            else:
                stream.launch(loaded(EMPTY.build, self._device), grid=EMPTY.grid, block=EMPTY.block)
