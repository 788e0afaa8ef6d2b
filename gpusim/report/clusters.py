"""Clusters of launches, as text and as a plot."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from rich.console import RenderableType

from gpusim.characterize.clusters import Clustering
from gpusim.report.plots import literal, panels
from gpusim.report.text import count, figures, percent, table, words

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MARKERS = {"compute": "^", "memory": "o", "latency": "s"}
_MOST_NAMED, _NAME_CHARACTERS = 20, 36


def cluster_report(found: Clustering) -> Iterator[RenderableType]:
    """The principal components, and what stands for each cluster and sets it apart."""
    components = [
        (str(at + 1), percent(share), _signed(found.strongest(found.loadings[at])))
        for at, share in enumerate(found.explained_variance)
    ]
    yield table([*figures("component", "variance"), words("largest loadings")], components)
    yield ""
    clusters = [
        (
            str(number),
            count(int((found.labels == number).sum())),
            found.samples[chosen].label,
            _signed(found.strongest(found.normalized[found.labels == number].mean(axis=0))),
        )
        for number, chosen in enumerate(found.representatives)
    ]
    apart = words("apart by, in standard deviations")
    yield table([*figures("cluster", "launches"), words("representative"), apart], clusters)


def _signed(amounts: Sequence[tuple[str, float]]) -> str:
    return ", ".join(f"{name} {amount:+.2f}" for name, amount in amounts)


def cluster_plot(found: Clustering) -> "Figure":
    """The launches along the first two principal components."""
    figure, (axes,) = panels(1, 1, 9.5, 6)
    for number in range(len(found.representatives)):
        _draw_cluster(axes, found, number)
    for bound, marker in _MARKERS.items():
        axes.scatter([], [], marker=marker, color="grey", label=f"{bound}-bound")
    axes.set(xlabel=_axis_label(found, 0), ylabel=_axis_label(found, 1))
    figure.legend(loc="outside right upper", fontsize="small", title="representative")
    return figure


def _draw_cluster(axes: "Axes", found: Clustering, number: int) -> None:
    from matplotlib import colormaps

    colour = colormaps["tab20"]((2 * number + number // 10) % 20)  # the strong shades first
    members, chosen = found.labels == number, found.representatives[number]
    bounds = np.array([each.bound for each in found.samples])
    for bound, marker in _MARKERS.items():
        x, y = found.components[members & (bounds == bound), :2].T
        axes.scatter(x, y, s=22, marker=marker, color=colour, alpha=0.75, linewidths=0)
    name = literal(found.samples[chosen].kernel[:_NAME_CHARACTERS])
    label = f"{number}: {name} ({members.sum():,})" if number < _MOST_NAMED else None
    x, y = found.components[chosen, :2]
    axes.scatter(x, y, s=130, facecolors="none", edgecolors=[colour], linewidths=1.5, label=label)
    axes.annotate(str(number), (x, y), (7, 5), textcoords="offset points")


def _axis_label(found: Clustering, at: int) -> str:
    strongest = found.strongest(found.loadings[at])
    terms = ", ".join(f"{'+' if weight > 0 else '-'}{name}" for name, weight in strongest)
    return f"component {at + 1}, {found.explained_variance[at]:.0%} of the variance\n{terms}"
