"""Expand a study into its points, and each point into the predictions that it needs."""

import math
import os
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

from gpusim._util import progress
from gpusim.analysis.study.definition import CASE, Study
from gpusim.analysis.study.scope import Context, Scope
from gpusim.analysis.study.settings import MAX_POINTS, Held, Settings, Value, digest, merged
from gpusim.errors import GpusimError

Label = bool | int | float | str


class Axis(NamedTuple):
    """Something that varies. Each choice has a label, and the settings that it makes."""

    name: str
    labels: list[Label]
    choices: list[Settings]


class Build(NamedTuple):
    """A kernel to load. ``arch`` is given only if it matters, which is for CUDA source."""

    source: str | Held
    kernel: str | None
    defines: tuple[tuple[str, Value], ...]
    arch: int | None


class Call(NamedTuple):
    """All that a trace depends on."""

    build: Build
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared: int
    args: tuple[tuple[str, Value], ...]
    warp_size: int


class Run(NamedTuple):
    """One prediction."""

    call: Call
    device: Held
    changes: tuple[tuple[str, object], ...]
    cache: str
    registers: int | None
    exact: bool

    @property
    def key(self) -> str:
        """The same for two runs only if their results are."""
        return digest(self)[:32]


class Point(NamedTuple):
    """A place along each axis, with a run for each workload."""

    places: tuple[int, ...]
    runs: tuple[Run, ...]
    cost: float | None


class Plan(NamedTuple):
    """A study's points, in order: the last axis changes fastest."""

    study: Study
    axes: list[Axis]
    points: list[Point]
    device_files: list[Path]
    used: set[str]  # the keys that expressions read


def plan(study: Study) -> Plan:
    """Every point that meets the study's conditions. Refuses any bad value or expression."""
    axes, context = list(_axes(study)), Context()
    total = math.prod(len(axis.labels) for axis in axes)
    if total * len(study.workloads) > MAX_POINTS:
        raise GpusimError(
            f"the study needs {total * len(study.workloads):,} predictions, and the limit is "
            f"{MAX_POINTS:,}; vary fewer values"
        )
    points: list[Point] = []
    for done, places in enumerate(product(*(range(len(axis.labels)) for axis in axes))):
        progress.report("Checking the points", done / total)
        points += _point(study, axes, places, context)
    if not points:
        raise GpusimError(f"no point meets the condition {' and '.join(study.where)}; loosen it")
    _refuse_unused(study, axes, context)
    files = [Path(each) for each in context.devices if isinstance(each, str)]
    return Plan(study, axes, points, [each for each in files if each.is_file()], context.used)


def _axes(study: Study) -> Iterator[Axis]:
    if study.cases:
        yield Axis(CASE, list(study.cases), list(study.cases.values()))
    for key, values in study.vary.items():
        yield Axis(key, _labels(values), [{key: value} for value in values])


def _labels(values: Sequence[Value]) -> list[Label]:
    """Objects go by their names, and by their positions too where those are alike."""
    names = [str(each) for each in values if isinstance(each, Held)]
    is_clear = len(set(names)) == len(names)
    return [
        each if not isinstance(each, Held) else f"{each}" if is_clear else f"{each} #{number}"
        for number, each in enumerate(values, start=1)
    ]


def _point(
    study: Study, axes: Sequence[Axis], places: tuple[int, ...], context: Context
) -> Iterator[Point]:
    """The point at some places, unless a condition leaves it out."""
    chosen = [axis.choices[place] for axis, place in zip(axes, places, strict=True)]
    scopes = [
        Scope(merged(each.settings, study.changes, *chosen), context) for each in study.workloads
    ]
    if all(scopes[0].number("where", condition) for condition in study.where):
        cost = scopes[0].number("cost", study.cost) if study.cost else None
        yield Point(places, tuple(_run(scope, study.exact) for scope in scopes), cost)


def _run(scope: Scope, exact: bool) -> Run:
    cache, registers = scope.settings.get("cache", "cold"), scope.settings.get("registers")
    if str(cache).lower() not in ("cold", "warm"):
        raise GpusimError(f"cache cannot be {cache!r}; give cold or warm")
    block = scope.shape("block")
    args = tuple((key, _argument(scope, key, value)) for key, value in scope.members("arg").items())
    shared = scope.whole("shared", scope.settings.get("shared", 0))
    warp_size = scope.changes.get("warp_size", scope.base.value.warp_size)
    return Run(
        Call(_build(scope), _grid(scope, block), block, shared, args, warp_size),
        scope.base,
        tuple(scope.changes.items()),
        str(cache).lower(),
        None if registers is None else scope.whole("registers", registers),
        exact,
    )


def _build(scope: Scope) -> Build:
    source, kernel = scope.required("file"), scope.settings.get("kernel")
    defines = tuple(scope.members("define").items())
    if isinstance(source, Held):
        if defines or kernel:
            raise GpusimError(f"{source} is loaded already; to choose macros, give its file")
        return Build(source, None, (), None)
    arch = scope.changes.get("compute_capability", scope.base.value.compute_capability)
    is_cuda = str(source).lower().endswith(".cu")
    name = None if kernel is None else str(kernel)
    return Build(_absolute(str(source)), name, defines, arch if is_cuda else None)


def _grid(scope: Scope, block: tuple[int, ...]) -> tuple[int, ...]:
    if "size" not in scope.settings:
        return scope.shape("grid")
    pairs = zip(scope.shape("size"), block, strict=True)
    return tuple(-(-threads // max(side, 1)) for threads, side in pairs)


def _argument(scope: Scope, key: str, value: Value) -> Value:
    if isinstance(value, str) and value.startswith("@"):
        return f"@{_absolute(value[1:])}"
    return scope.argument(key, value)


def _absolute(path: str) -> str:
    """A cluster's workers have working folders of their own."""
    return os.path.abspath(path)  # noqa: PTH100


def _refuse_unused(study: Study, axes: Sequence[Axis], context: Context) -> None:
    layers = [study.changes, *(choice for axis in axes for choice in axis.choices)]
    for key in (key for layer in layers for key in layer):
        if key.startswith("var.") and key not in context.used:
            raise GpusimError(f"no expression uses {key}, so it has no effect; use it or drop it")
