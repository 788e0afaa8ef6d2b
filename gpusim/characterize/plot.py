"""Clusters along the first two principal components, as a picture."""

from typing import TYPE_CHECKING

import numpy as np

from gpusim._util.extras import require
from gpusim.characterize.clusters import Clustering
from gpusim.report.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MARKERS = {"compute": "^", "memory": "o", "latency": "s"}
_MOST_NAMED, _NAME_CHARACTERS = 20, 36


def plot_clusters(found: Clustering) -> "Figure":
    """A figure in which colour tells the cluster, shape the class, and a ring a representative."""
    require("matplotlib", "plot", "plot_clusters")
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9.5, 6), layout="constrained")
    axes, bounds = figure.add_subplot(), np.array([each.bound for each in found.samples])
    for number in range(len(found.representatives)):
        _draw_cluster(axes, found, number, bounds)
    for bound, marker in _MARKERS.items():
        axes.scatter([], [], marker=marker, color="grey", label=f"{bound}-bound")
    axes.set(xlabel=_axis_label(found, 0), ylabel=_axis_label(found, 1))
    legend = figure.legend(loc="outside right upper", fontsize="small", title="representative")
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _draw_cluster(axes: "Axes", found: Clustering, number: int, bounds: np.ndarray) -> None:
    from matplotlib import colormaps

    colour = colormaps["tab20"]((2 * number + number // 10) % 20)  # the strong shades first
    members, chosen = found.labels == number, found.representatives[number]
    for bound, marker in _MARKERS.items():
        x, y = found.components[members & (bounds == bound), :2].T
        axes.scatter(x, y, s=22, marker=marker, color=colour, alpha=0.75, linewidths=0)
    name = printable(found.samples[chosen].kernel)[:_NAME_CHARACTERS]
    label = f"{number}: {name} ({members.sum():,})" if number < _MOST_NAMED else None
    x, y = found.components[chosen, :2]
    axes.scatter(x, y, s=130, facecolors="none", edgecolors=[colour], linewidths=1.5, label=label)
    axes.annotate(str(number), (x, y), (7, 5), textcoords="offset points")


def _axis_label(found: Clustering, at: int) -> str:
    strongest = found.strongest(found.loadings[at])
    terms = ", ".join(f"{'+' if weight > 0 else '-'}{name}" for name, weight in strongest)
    return f"component {at + 1}, {found.explained_variance[at]:.0%} of the variance\n{terms}"
