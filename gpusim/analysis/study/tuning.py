"""Search block sizes and macros for the fastest launch."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, SupportsIndex

from gpusim.analysis.study.definition import Study, define
from gpusim.analysis.study.files import study_of
from gpusim.analysis.study.points import Point
from gpusim.analysis.study.results import Row, Sweep
from gpusim.analysis.study.running import Checked, Runner, Where, check, runner, some_launched
from gpusim.analysis.study.settings import merged
from gpusim.errors import GpusimError
from gpusim.launch.sizes import axes

_LENGTHS = (32, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
_WIDTHS, _HEIGHTS, _DEPTHS = (8, 16, 32, 64, 128, 256), (1, 2, 4, 8, 16, 32), (1, 2, 4, 8)
_THREADS = range(64, 1025)
_EXPLORED_SHARE = 0.4
"""The share of a budget that is spent on random points, before the hill climb."""


def tune(
    source: object,
    device: object = None,
    *,
    budget: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    journal: str | PathLike[str] | None = None,
    **options: Any,
) -> Sweep:
    """Rank configurations from the fastest down. The arguments are those of ``sweep``.

    If no block is given, the usual ones are tried. With a ``budget``, only so many configurations
    are predicted: first some at random, and then the neighbours of the fastest.
    """
    checked = check_space(study_of(source, device, **options))
    return search(checked, Where(jobs, scheduler, journal), budget)


def check_space(study: Study) -> Checked:
    """Like `check`, with the usual blocks as one more axis if the study has none."""
    varied = {key: values[0] for key, values in study.vary.items()}
    given = merged(study.workloads[0].settings, study.changes, *study.cases.values(), varied)
    if "block" in given:
        return check(study)
    extent = given.get("size", given.get("grid"))
    if extent is None or ("size" not in given and "block" not in str(extent)):
        raise GpusimError(
            "to try block sizes, give the threads to cover with --size, or a --grid that "
            "depends on block.x; or else give --block"
        )
    return check(define(study, vary={"block": usual_blocks(len(axes(str(extent), "size")))}))


def usual_blocks(dimensions: int) -> list[tuple[int, ...]]:
    """Blocks worth trying for a problem with so many dimensions."""
    if dimensions == 1:
        return [(threads,) for threads in _LENGTHS]
    depths = _DEPTHS if dimensions > 2 else (1,)
    blocks = ((x, y, z)[:dimensions] for x in _WIDTHS for y in _HEIGHTS for z in depths)
    return [block for block in blocks if math.prod(block) in _THREADS]


def search(checked: Checked, where: Where, budget: int | None) -> Sweep:
    """Predict all points, or ``budget`` of them, and rank those."""
    if budget is not None and (not isinstance(budget, SupportsIndex) or budget < 1):
        raise GpusimError(f"--budget {budget!r}: give a positive whole number")
    points = checked.plan.points
    with runner(checked, where) as running:
        if budget is None or budget >= len(points):
            running.predict(points)
        else:
            points = _climb(running, points, budget)
        result = running.results(sorted(points, key=lambda point: point.places))
    return replace(some_launched(result), rows=sorted(result.rows, key=_time_us))


def _time_us(row: Row) -> float:
    return math.inf if row["refused"] else float(row["time_us"])


def _climb(running: Runner, points: Sequence[Point], budget: int) -> list[Point]:
    """Hill-climb from random points, with a fixed seed. Returns the points that were predicted."""
    untried = {point.places: point for point in random.Random(0).sample(points, len(points))}
    times_us: dict[tuple[int, ...], float] = {}
    tried: list[Point] = []
    chosen = list(untried)[: math.ceil(budget * _EXPLORED_SHARE)]
    while len(tried) < budget:
        batch = [untried.pop(places) for places in chosen[: budget - len(tried)]]
        running.predict(batch)
        times_us |= zip(chosen, map(_time_us, running.results(batch).rows), strict=False)
        tried += batch
        ranked = sorted(times_us, key=times_us.__getitem__)
        near = ([each for each in _neighbours(places) if each in untried] for places in ranked)
        chosen = next(filter(None, near), list(untried)[:1])
    return tried


def _neighbours(places: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """The places one step away along one axis."""
    for axis, place in enumerate(places):
        for step in (-1, 1):
            yield (*places[:axis], place + step, *places[axis + 1 :])
