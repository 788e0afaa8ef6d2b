"""The results of a study: a flat row for each point."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gpusim._util.extras import require
from gpusim._util.rendering import Displayable, Hooks
from gpusim._util.spreadsheet import csv_text
from gpusim.analysis.study.definition import Workload
from gpusim.analysis.study.points import Label, Plan, Point
from gpusim.analysis.study.run_result import RunResult
from gpusim.assumptions import Assumption

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT = 1
"""The version of the rows."""

Row = dict[str, Any]

_FIGURES = ("time_us", "limiter", "occupancy", "registers_per_thread", "dram_bytes")


@dataclass(frozen=True)
class Sweep(Displayable):
    """A row for each point, with its value on each axis and then its results.

    ``axes`` has the labels along each axis, and ``suite`` the workloads' names if there are
    several. ``resumed`` counts the predictions that came from the journal.
    """

    title: str
    axes: Mapping[str, Sequence[Label]]
    rows: Sequence[Row]
    suite: Sequence[str]
    cost: str
    assumptions: Sequence[Assumption]
    resumed: int

    @property
    def launched(self) -> list[Row]:
        """The rows of the points that have a time."""
        return [row for row in self.rows if row["refused"] is None]

    @property
    def best(self) -> Row:
        """The fastest point."""
        return min(self.launched, key=lambda row: row["time_us"])

    @property
    def pareto(self) -> list[Row]:
        """The points that no other beats in both cost and time, from the cheapest up."""
        return sorted((row for row in self.rows if row.get("is_pareto")), key=lambda r: r["cost"])

    def to_json(self) -> str:
        """The rows, as a JSON list."""
        return json.dumps(self.rows, indent=2) + "\n"

    def to_csv(self) -> str:
        """The rows, as CSV."""
        return csv_text(self.rows)

    def to_frame(self) -> "DataFrame":
        """The rows, as a pandas DataFrame."""
        require("pandas", "pandas", "to_frame")
        import pandas

        return pandas.DataFrame(self.rows)

    def to_html(self) -> str:
        """A page with the charts and the rows, which needs no other file."""
        return Hooks.page(self)


def gathered(
    plan: Plan, points: Sequence[Point], outcomes: Mapping[str, RunResult], resumed: int
) -> Sweep:
    """The result at some points, from the outcomes of their runs."""
    study = plan.study
    found = [[outcomes[run.key] for run in point.runs] for point in points]
    rows = [_row(plan, point, own) for point, own in zip(points, found, strict=True)]
    launched = [row for row in rows if row["refused"] is None]
    for row in launched:
        row["speedup"] = launched[0]["time_us"] / row["time_us"]
    for row in pareto_front(launched) if study.cost else ():
        row["is_pareto"] = True
    every = [outcome for own in found for outcome in own]
    return Sweep(
        title=study.title or _title(points, every),
        axes={axis.name: axis.labels for axis in plan.axes},
        rows=rows,
        suite=[each.name for each in study.workloads if len(study.workloads) > 1],
        cost=study.cost,
        assumptions=list(dict.fromkeys(text for each in every for text in each.assumptions)),
        resumed=resumed,
    )


def pareto_front(rows: Iterable[Row]) -> list[Row]:
    """The rows that no other dominates in ``cost`` and ``time_us``."""
    front: list[Row] = []
    latest = math.inf, math.inf
    for row in sorted(rows, key=lambda row: (row["cost"], row["time_us"])):
        if row["time_us"] < latest[1] or (row["cost"], row["time_us"]) == latest:
            front.append(row)
            latest = row["cost"], row["time_us"]
    return front


def _title(points: Sequence[Point], outcomes: Sequence[RunResult]) -> str:
    kernels = dict.fromkeys(each.kernel for each in outcomes if each.kernel)
    devices = {point.runs[0].device.name for point in points}
    return ", ".join(kernels) + (f" on {devices.pop()}" if len(devices) == 1 else "")


def _row(plan: Plan, point: Point, outcomes: Sequence[RunResult]) -> Row:
    workloads = plan.study.workloads
    row: Row = {
        axis.name: axis.labels[at] for axis, at in zip(plan.axes, point.places, strict=True)
    }
    row |= {"time_us": None, "speedup": None}
    if len(workloads) > 1:
        row |= _suite_figures(workloads, outcomes)
    else:
        row |= _figures(outcomes[0], _FIGURES, workloads[0].weight)
    if plan.study.cost:
        row |= {"cost": point.cost, "is_pareto": False}
    reasons = [
        f"{each.name}: " * (len(workloads) > 1) + outcome.refused
        for each, outcome in zip(workloads, outcomes, strict=True)
        if outcome.refused
    ]
    error = None if reasons else max(each.sampling_error for each in outcomes)
    return row | {"sampling_error": error, "refused": next(iter(reasons), None), "format": FORMAT}


def _figures(outcome: RunResult, names: Sequence[str], weight: float = 1.0) -> Row:
    if outcome.refused:
        return dict.fromkeys(names)
    return {name: getattr(outcome, name) for name in names} | {"time_us": weight * outcome.time_us}


def _suite_figures(workloads: Sequence[Workload], outcomes: Sequence[RunResult]) -> Row:
    """The weighted total, the limiter of most of that time, and each workload's own figures."""
    shares: Counter[str] = Counter()
    own: Row = {}
    for each, outcome in zip(workloads, outcomes, strict=True):
        shares.update({outcome.limiter: each.weight * outcome.time_us})
        own |= {f"{key}.{each.name}": v for key, v in _figures(outcome, _FIGURES[:2]).items()}
    if any(each.refused for each in outcomes):
        return dict.fromkeys(_FIGURES[:2]) | own
    return {"time_us": shares.total(), "limiter": shares.most_common(1)[0][0]} | own
