"""Run the probes and the validation kernels, and gather what they find."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from gpusim import devices
from gpusim._util import progress
from gpusim.cases.catalog import chosen
from gpusim.devices.boards import board_named
from gpusim.devices.overrides import changed
from gpusim.devices.schema import FIELDS
from gpusim.errors import GpusimError
from gpusim.frontends.build import KernelLaunch
from gpusim.measure import host_probes, memory_probes, sm_probes
from gpusim.measure.backend import EMPTY, Backend, Identity
from gpusim.measure.bench import Bench, Probe, Reading, Run
from gpusim.measure.workloads import workloads

PROBES = sm_probes.PROBES | memory_probes.PROBES | host_probes.PROBES

TIME_LIMIT_S = 420
"""Nothing more is started after this long."""


@dataclass
class Survey:
    """What was found. `failures` has the reason for each probe or kernel that did not finish."""

    gpu: Identity
    parent: str
    readings: list[Reading] = field(default_factory=list)
    probe_runs: list[Run] = field(default_factory=list)
    kernel_runs: list[Run] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def changes(self) -> dict[str, Reading]:
        """The readings that set a field of the device."""
        return {r.name: r for r in self.readings if r.name in FIELDS and r.value is not None}

    @property
    def device(self) -> devices.Device:
        """The parent, with those fields."""
        values = {name: reading.value for name, reading in self.changes.items()}
        return changed(devices.device(self.parent), values)


def survey(backend: Backend, parent: str | None = None, only: Sequence[str] = ()) -> Survey:
    """Measure a GPU. `parent` is the shipped board that supplies the fields that no probe finds.

    `only` chooses probes and kernels by name, with ``*`` for any text.
    """
    names = chosen_names(only)
    if parent and parent.lower() not in devices.names():
        raise GpusimError(f"--parent {parent}: give one of the names that `gpusim devices` lists.")
    gpu = backend.identify()
    found = Survey(gpu, (parent or _nearest_board(gpu)).lower())
    found.readings += [Reading(name, value, "from the driver") for name, value in gpu.facts.items()]
    bench = Bench(backend, found.device, found.probe_runs)
    _probe(found, bench, _clock)
    tasks = {name: partial(_probe, found, bench, PROBES[name]) for name in names if name in PROBES}
    for launch in workloads():
        if launch.build.kernel in names:
            label = f"{launch.build.kernel} on a grid of {'x'.join(map(str, launch.grid))}"
            tasks[label] = partial(_time_kernel, found, backend, launch)
    found.failures = _attempt(tasks)
    if len(found.failures) == len(tasks):
        raise GpusimError(
            f"nothing was measured on {gpu.name}: {next(iter(found.failures.values()))}"
        )
    return found


def chosen_names(only: Sequence[str]) -> list[str]:
    """The probes and kernels that match a pattern, or all of them if there is none."""
    names = [*PROBES, *dict.fromkeys(str(launch.build.kernel) for launch in workloads())]
    return chosen(names, only, "probe or kernel", lambda name: [name])


def _nearest_board(gpu: Identity) -> str:
    """The board of that name, or else the one nearest in architecture and then in bandwidth."""

    def distance(name: str) -> tuple[float, float]:
        board = devices.device(name)
        return (
            abs(board.compute_capability - gpu.facts["compute_capability"]),
            abs(board.dram.bandwidth_gb_s - gpu.facts["dram.bandwidth_gb_s"]),
        )

    return board_named(gpu.name, devices.names()) or min(devices.names(), key=distance)


def _attempt(tasks: Mapping[str, Callable[[], None]]) -> dict[str, str]:
    """Run every task, even after one fails. Returns the reason for each failure."""
    failures, deadline = {}, time.monotonic() + TIME_LIMIT_S
    for done, (name, task) in enumerate(tasks.items()):
        progress.report("Measuring", done / len(tasks))
        if time.monotonic() > deadline:
            failures[name] = f"not started within {TIME_LIMIT_S} s. Choose it with --only."
            continue
        try:
            task()
        except GpusimError as error:
            failures[name] = str(error)
    return failures


def _clock(bench: Bench) -> Iterator[Reading]:
    """The SM clock. It is measured first, since L2's rates are converted with it."""
    timing = bench.run(EMPTY, "warm").timing
    yield Reading("sm.clock_mhz", timing.sm_clock_mhz, "SM cycles against nanoseconds")
    yield Reading("empty_kernel_us", timing.time_us, "between two events")


def _probe(found: Survey, bench: Bench, probe: Probe) -> None:
    """A value that no device can have, such as an efficiency above 1, fails the probe."""
    for name, value, method in probe(bench):
        reading = Reading(name, value and float(f"{value:.4g}"), method)
        if name in FIELDS and value is not None:
            bench.device = changed(bench.device, {name: reading.value})
        found.readings.append(reading)


def _time_kernel(found: Survey, backend: Backend, launch: KernelLaunch) -> None:
    found.kernel_runs.append(Run(launch, backend.time(launch)))
