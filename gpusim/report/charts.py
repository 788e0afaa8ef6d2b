"""Plots of a sweep. In each, colour shows the limiter."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, product
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusim._util.extras import require
from gpusim._util.grouping import grouped
from gpusim.analysis.study.definition import CASE
from gpusim.analysis.study.points import Label
from gpusim.analysis.study.results import Row, Sweep
from gpusim.errors import GpusimError
from gpusim.report.names import LIMITERS
from gpusim.report.plots import literal, panels
from gpusim.report.sweeps import label
from gpusim.report.text import duration, listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_KERNEL = "workload"
_PANEL_INCHES = (6.4, 4.8)
_MOST_LINES, _MOST_COLUMNS, _MOST_ROWS, _MOST_NAMES = 9, 12, 20, 30  # that can each have a label
_MARKERS, _DASHES = "osD^vP<X>", ("-", "--", ":", "-.")
_LOG_SPAN = 8  # values that span more than this factor get a logarithmic axis

Labels = Mapping[str, Sequence[Label]]
Place = tuple[Label, ...]


def plot_sweep(sweep: Sweep, chart: str | None = None, axes: Sequence[str] = ()) -> "Figure":
    """A matplotlib figure of one chart (``lines``, ``heat`` or ``pareto``), or of all that suit.

    ``axes`` names those to draw, the horizontal one first. The rest follow, longest first.
    Where there are more than a chart can show, it shows the fastest point along the others.
    """
    require("matplotlib", "plot", "plot_sweep")
    if unknown := [name for name in axes if name not in sweep.axes]:
        raise GpusimError(f"the sweep has no axis {unknown[0]!r}; use {', '.join(sweep.axes)}")
    longest_first = sorted(sweep.axes, key=lambda name: -len(sweep.axes[name]))
    ordered = replace(sweep, axes={name: sweep.axes[name] for name in (*axes, *longest_first)})
    charts = chosen_charts(sweep.axes, bool(sweep.suite), bool(sweep.cost), chart)
    figure, drawn = panels(len(charts), len(charts), *_PANEL_INCHES)
    figure.set_dpi(120)
    limiters: set[str] = set()
    for name, panel in zip(charts, drawn, strict=True):
        limiters |= {row["limiter"] for row in _CHARTS[name](panel, ordered)}
    figure.suptitle(literal(sweep.title, 64 * len(charts)), weight="bold")
    _key(figure, limiters, columns=4 * len(charts))
    return figure


def chosen_charts(axes: Labels, is_suite: bool, has_cost: bool, chart: str | None) -> list[str]:
    """The charts that suit a study, or the one that is asked for if it does."""
    varied = len(_varied(axes))
    suits = {"lines": varied > 0, "heat": varied + is_suite > 1, "pareto": has_cost}
    charts = [name for name in _CHARTS if suits[name] and chart in (None, name)]
    if not charts:
        raise GpusimError(
            f"there is no {chart or 'suitable'} chart of this study; lines need one field to "
            "--vary, heat needs two or a suite, and pareto needs --cost"
        )
    return charts


def _lines(panel: "Axes", sweep: Sweep) -> list[Row]:
    """Time against the first axis, with a line for each combination of the next few."""
    across, *others = _varied(sweep.axes)
    series = _leading(sweep, others, _MOST_LINES)
    spots = _along(panel, across, sweep.axes[across])
    cells = _fastest(sweep.launched, [across, *series])
    launched = {place[1:] for place in cells}
    lines = [place for place in _places(sweep, series) if place in launched]
    for place, marker, dashes in zip(lines, _MARKERS, cycle(_DASHES)):
        rows = [cells[at, *place] for at in spots if (at, *place) in cells]
        xs, ys = [spots[row[across]] for row in rows], [row["time_us"] for row in rows]
        style: dict[str, Any] = {"color": "0.5", "mfc": "white", "lw": 1, "zorder": 1}
        panel.plot(xs, ys, dashes, marker=marker, label=_named(place), **style)
        _dots(panel, xs, rows, marker=marker, s=70)
    if series:
        title = literal(", ".join(series).removeprefix(CASE).strip(", "))
        panel.legend(title=title, fontsize=8, title_fontsize=8, ncols=-(-len(lines) // 4))
    _time_axis(panel, list(cells.values()), sweep)
    _note_hidden(panel, others[len(series) :])
    return list(cells.values())


def _heat(panel: "Axes", sweep: Sweep) -> list[Row]:
    """A heat map, with the first axis across and combinations of the next few down.

    The deeper a cell's colour, the longer its time.
    """
    from matplotlib.colors import to_rgba

    is_by_kernel = len(_varied(sweep.axes)) < 2
    sweep = _by_kernel(sweep) if is_by_kernel else sweep
    across, *others = _varied(sweep.axes)
    down = _leading(sweep, others, _MOST_ROWS) or others[:1]
    columns, lines = _places(sweep, [across]), _places(sweep, down)
    cells = _fastest(sweep.launched, [across, *down])
    depths = _depths(cells, shared_axes=int(is_by_kernel))
    image, points = np.zeros((len(lines), len(columns), 4)), min(9, 70 / len(columns))
    for place, row in cells.items():
        x, y = columns.index(place[:1]), lines.index(place[1:])
        image[y, x] = to_rgba(LIMITERS[row["limiter"]].colour, 0.4 + 0.55 * depths[place])
        if len(columns) <= _MOST_COLUMNS and len(lines) <= _MOST_ROWS:
            panel.text(x, y, duration(row["time_us"]), ha="center", va="center", size=points)
    edges = (np.arange(len(each) + 1) - 0.5 for each in (columns, lines))
    panel.pcolormesh(*edges, image, ec="white", lw=0.5)
    _ticks(panel.xaxis, dict(enumerate(map(_named, columns))), across, _MOST_COLUMNS)
    _ticks(panel.yaxis, dict(enumerate(map(_named, lines))), ", ".join(down), _MOST_ROWS)
    panel.yaxis.set_inverted(down[0] == CASE)
    _note_hidden(panel, others[len(down) :])
    return list(cells.values())


def _pareto(panel: "Axes", sweep: Sweep) -> list[Row]:
    """Time against cost, with the front as a staircase."""
    rows, front = sweep.launched, sweep.pareto
    costs, times = ([row[key] for row in front] for key in ("cost", "time_us"))
    _dots(panel, [row["cost"] for row in rows], rows, s=25, alpha=0.55)
    panel.step(costs, times, where="post", color="0.4", lw=1, zorder=1)
    _dots(panel, costs, front, s=70, edgecolors="black")
    varied = _varied(sweep.axes)
    for row in front[:: -(-len(front) // _MOST_LINES)]:
        name = _named(row[each] for each in varied)
        spot = row["cost"], row["time_us"]
        panel.annotate(
            name, spot, (-5, -5), textcoords="offset points", ha="right", va="top", size=7
        )
    panel.margins(x=0.16, y=0.1)
    panel.set_xlabel(literal(f"cost = {sweep.cost}", 70))
    panel.set_title(literal(f"Pareto front: {', '.join(varied)}", 70), size="small")
    _time_axis(panel, rows, sweep, from_zero=False)
    return rows


_CHARTS: Mapping[str, Callable[["Axes", Sweep], list[Row]]] = {
    "lines": _lines,
    "heat": _heat,
    "pareto": _pareto,
}


def _varied(axes: Labels) -> list[str]:
    return [name for name, labels in axes.items() if len(set(labels)) > 1]


def _fastest(rows: Iterable[Row], names: Sequence[str]) -> dict[Place, Row]:
    """The fastest row for each combination of values on the named axes."""
    slowest_first = sorted(rows, key=lambda row: -row["time_us"])
    return {tuple(row[name] for name in names): row for row in slowest_first}


def _leading(sweep: Sweep, names: Sequence[str], most: int) -> list[str]:
    """As many leading axes as together have at most ``most`` combinations."""
    counts = np.cumprod([len(sweep.axes[name]) for name in names])
    return [name for name, count in zip(names, counts, strict=True) if count <= most]


def _places(sweep: Sweep, names: Sequence[str]) -> list[Place]:
    return list(dict.fromkeys(product(*(sweep.axes[name] for name in names))))


def _named(place: Iterable[Label]) -> str:
    return literal(", ".join(map(label, place)))


def _by_kernel(sweep: Sweep) -> Sweep:
    """A suite's sweep with its workloads as the first axis."""
    rows = [
        row | {_KERNEL: name} | {key: row[f"{key}.{name}"] for key in ("time_us", "limiter")}
        for row in sweep.launched
        for name in sweep.suite
    ]
    return replace(sweep, axes={_KERNEL: sweep.suite, **sweep.axes}, rows=rows)


def _depths(cells: Mapping[Place, Row], shared_axes: int) -> dict[Place, float]:
    """Each cell's log time, scaled to 0..1 among the cells that agree on the first axes."""
    depths: dict[Place, float] = {}
    for places in grouped(cells, lambda place: place[:shared_axes]).values():
        logs = {place: math.log2(cells[place]["time_us"]) for place in places}
        low, high = min(logs.values()), max(logs.values())
        depths |= {place: (each - low) / max(high - low, 1) for place, each in logs.items()}
    return depths


def _along(panel: "Axes", name: str, labels: Sequence[Label]) -> dict[Label, float]:
    """Lay out the horizontal axis. Gives where each label lies on it, from left to right."""
    numbers = sorted({each for each in labels if not isinstance(each, str | bool)})
    spots: dict[Label, float] = {each: at for at, each in enumerate(dict.fromkeys(labels))}
    most = _MOST_NAMES
    if len(numbers) == len(spots):
        spots, most = {each: each for each in numbers}, _MOST_COLUMNS
        if numbers[0] > 0 and _is_geometric(numbers):
            panel.set_xscale("log")
            panel.xaxis.minorticks_off()
    _ticks(panel.xaxis, {at: _named([each]) for each, at in spots.items()}, name, most)
    return spots


def _is_geometric(numbers: Sequence[float]) -> bool:
    """Whether some numbers lie more evenly on a logarithmic axis."""
    linear, logarithmic = np.diff(numbers), np.diff(np.log(numbers))
    return bool(logarithmic.min() / logarithmic.sum() > 1.01 * linear.min() / linear.sum())


def _ticks(axis: Any, names: Mapping[Any, str], title: str, most: int) -> None:
    shown = dict(list(names.items())[:: -(-len(names) // most)])
    is_crowded = axis.axis_name == "x" and max(map(len, shown.values())) * len(shown) > 56
    degrees = 30 if len(shown) <= _MOST_COLUMNS else 60
    slant = {"rotation": degrees, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axis.set_ticks(list(shown), list(shown.values()), **slant)
    axis.set_label_text("" if title in (CASE, _KERNEL) else literal(title))


def _time_axis(panel: "Axes", rows: Sequence[Row], sweep: Sweep, from_zero: bool = True) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    times = [row["time_us"] for row in rows]
    if max(times) > _LOG_SPAN * min(times):
        panel.set_yscale("log")
        if max(times) < 1000 * min(times):
            panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.yaxis.set_minor_formatter(NullFormatter())
    elif from_zero:
        panel.set_ylim(0, 1.1 * max(times))
    panel.yaxis.set_major_formatter(lambda time_us, _: duration(time_us) if time_us else "0")
    panel.set_ylabel("weighted time of the suite" if sweep.suite else "time")
    panel.grid(color="0.92")
    panel.set_axisbelow(True)


def _dots(panel: "Axes", xs: Sequence[float], rows: Sequence[Row], **style: Any) -> None:
    colours = [LIMITERS[row["limiter"]].colour for row in rows]
    panel.scatter(xs, [row["time_us"] for row in rows], c=colours, zorder=2, **style)


def _note_hidden(panel: "Axes", names: Sequence[str]) -> None:
    if names:
        panel.set_title(literal(f"at the fastest {listed(names)}"), size="small")


def _key(figure: "Figure", limiters: set[str], columns: int) -> None:
    from matplotlib.patches import Patch

    used = [each for name, each in LIMITERS.items() if name in limiters]
    patches = [Patch(color=each.colour, label=each.label) for each in used]
    figure.legend(
        handles=patches,
        title="limited by",
        loc="outside lower center",
        ncols=columns,
        frameon=False,
    )
