"""Simulate a launch again for each cost removed, and for each field of the device improved."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from threading import Event
from typing import Any

from gpusim import devices
from gpusim._util import progress
from gpusim.analysis.advice import coalescing, divergence, operations, residency
from gpusim.analysis.advice.hardware import likely_fields, upgraded
from gpusim.analysis.advice.records import Advice, Line, Remedy, Upgrade
from gpusim.analysis.advice.survey import Cost, Survey
from gpusim.devices import DeviceLike
from gpusim.devices.schema import field_name
from gpusim.frontends.binding import KernelLike, loaded
from gpusim.launch.launch import Launch
from gpusim.prediction.predict import Prepared, Subject, examine, prepare
from gpusim.result import Prediction
from gpusim.sampling.job import Job
from gpusim.trace.tracer import Tracer

_FINDERS = (
    divergence.costs,
    coalescing.costs,
    operations.bank_conflicts,
    operations.accidental_fp64,
    operations.spills,
    residency.costs,
)
_KINDS = {
    "coalescing": (
        "uncoalesced accesses",
        "Give neighbouring threads neighbouring addresses: swap the indices, change the layout, "
        "or go through shared memory.",
    ),
    "bank_conflicts": ("bank conflicts", "Pad the rows of the shared array, or swizzle its index."),
    "divergence": ("divergent branches", "Give the threads of one warp work that goes one way."),
    "fp64": ("double precision on floats", "Write 1.0f for 1.0, and call sqrtf for sqrt."),
    "spills": ("spills", "Keep fewer values live, or allow more registers."),
    "local_arrays": ("local arrays", "Index them with constants, as full unrolling does."),
    "occupancy": ("low occupancy", "Use smaller tiles, __launch_bounds__ or another block size."),
}
"""What several costs of a kind are called, and how to avoid them."""

_MOST_LINES = 6
"""Only the costliest lines are tried alone."""
_MOST_THREADS = 4


def advise(
    kernel: KernelLike,
    device: DeviceLike,
    *,
    code: bool = True,
    hardware: Iterable[str] | None = None,
    exact: bool = False,
    **launch: Any,
) -> Advice:
    """What would make a launch faster, and by how much. It is given as for ``predict``.

    ``hardware`` names the fields to try, by default those that the prediction points to.
    """
    spec = devices.device(device)
    names = [hardware] if isinstance(hardware, str) else hardware
    machines = {field_name(name): upgraded(spec, name) for name in names or ()}
    kernel = loaded(kernel, spec.compute_capability)
    prepared = prepare(kernel, spec, Launch(**launch))
    before = examine(prepared, exact).prediction
    if hardware is None:
        machines = {name: upgraded(spec, name) for name in likely_fields(before, spec)}
    groups = list(_groups(_costs(prepared, before))) if code else []
    trials = [_without(each, prepared) for each in groups]
    trials += [prepare(kernel, each, Launch(**launch)) for each in machines.values()]
    results = iter(_predictions(trials, exact))
    remedies = (_remedy(each, prepared.subject, before, next(results)) for each in groups)
    upgrades = (_upgrade(name, before, next(results)) for name in machines)
    return Advice(
        before,
        tuple(sorted(remedies, key=lambda each: each.time_us)),
        tuple(sorted(upgrades, key=lambda each: each.time_us)),
    )


def _costs(prepared: Prepared, result: Prediction) -> list[Cost]:
    """Those of the whole kernel, then those of lines that run, the costliest first."""
    survey, shares = Survey(prepared), {(each.file, each.line): each.share for each in result.lines}
    found = (cost for find in _FINDERS for cost in find(survey))
    felt = (cost for cost in found if cost.line is None or cost.line in shares)
    return sorted(felt, key=lambda cost: -shares[cost.line] if cost.line else -2)


def _groups(costs: Sequence[Cost]) -> Iterator[Sequence[Cost]]:
    """Costs alone, then each kind's together, then all: one often hides behind another."""
    alone = costs[: _MOST_LINES + sum(cost.line is None for cost in costs)]
    yield from ([cost] for cost in alone)
    kinds = defaultdict(list)
    for cost in costs:
        kinds[cost.kind].append(cost)
    yield from (each for each in kinds.values() if len(each) > 1 or each[0] not in alone)
    if len(kinds) > 1:
        yield costs


def _without(removed: Sequence[Cost], prepared: Prepared) -> Prepared:
    """The launch with some costs edited out. A tracer has state, so it gets its own."""
    placement, old = prepared.job.placement, prepared.job.tracer
    for cost in removed:
        placement = cost.edit(placement)
    tracer = Tracer(old.program, old.launch, old.arguments, old.warp_size)
    return prepared._replace(job=Job(placement, tracer))


def _predictions(trials: Sequence[Prepared], exact: bool) -> list[Prediction]:
    """Threads will do, since the engine releases the interpreter's lock."""
    pool, abandoned = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)), Event()

    def check(_stage: str, _fraction: float | None) -> None:
        if abandoned.is_set():  # after Ctrl-C, a long trial must not keep the process alive
            raise CancelledError

    def predicted(trial: Prepared) -> Prediction:
        with progress.listening(check):
            return examine(trial, exact).prediction

    results: list[Prediction] = []
    try:
        for future in [pool.submit(predicted, each) for each in trials]:
            progress.report("Trying changes", len(results) / len(trials))
            results.append(future.result())
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)
    return results


def _remedy(
    removed: Sequence[Cost], subject: Subject, before: Prediction, after: Prediction
) -> Remedy:
    kinds = list(dict.fromkeys(cost.kind for cost in removed))
    kind, words, fix = "all", "all of these costs together", ""
    if len(kinds) == 1:
        kind, (plural, fix) = kinds[0], _KINDS[kinds[0]]
        words = plural if len(removed) > 1 else removed[0].words
    places = sorted({cost.line for cost in removed if cost.line})
    lines = tuple(Line(*each, subject.text_of(each)) for each in places)
    speedup = before.time_us / after.time_us
    return Remedy(kind, lines, words, fix, after.time_us, speedup, after.limiter)


def _upgrade(field: str, before: Prediction, after: Prediction) -> Upgrade:
    values = before.spec[field], after.spec[field]
    return Upgrade(field, *values, after.time_us, before.time_us / after.time_us, after.limiter)
