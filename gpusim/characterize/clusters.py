"""Cluster launches by their features, and choose a representative of each cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from gpusim._util.arrays import Array
from gpusim._util.extras import require
from gpusim._util.rendering import Hooks
from gpusim.characterize.features import WORKLOAD
from gpusim.characterize.table import FORMAT, Sample, matrix
from gpusim.errors import GpusimError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_LAUNCHES, MOST_LAUNCHES = 3, 10_000

_KEPT_VARIANCE = 0.9
_MOST_CHOSEN_CLUSTERS = 12
_DECIMALS = 9
"""Features are rounded first, or standardising would magnify floating-point noise."""


@dataclass(frozen=True)
class Clustering:
    """The result of `cluster`. Each array has a row for each sample or principal component.

    Clusters are numbered from 0, the largest first, and each has one of ``representatives``.
    """

    samples: Sequence[Sample]
    features: tuple[str, ...]
    normalized: Array  # each column has mean 0, and variance 1 unless it is constant
    loadings: Array  # of the features, in each component
    explained_variance: Array  # as a share
    components: Array  # each sample's place along them
    labels: Array  # each sample's cluster
    representatives: list[int]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A flat row for each sample: its cluster, its components and its normalised features."""
        names = [*(f"pc{at + 1}" for at in range(len(self.loadings))), *self.features]
        numbers = np.hstack([self.components, self.normalized]).tolist()
        return [
            {"format": FORMAT, "gpu": each.gpu, "kernel": each.kernel}
            | {"parameters": each.parameters, "bound": each.bound, "cluster": int(self.labels[at])}
            | {"is_representative": at in self.representatives}
            | dict(zip(names, numbers[at], strict=True))
            for at, each in enumerate(self.samples)
        ]

    def strongest(self, amounts: Array, count: int = 3) -> list[tuple[str, float]]:
        """The features whose amounts, such as one component's loadings, are furthest from 0."""
        return [(self.features[at], amounts[at]) for at in np.argsort(-abs(amounts))[:count]]

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data, as ``--json`` prints it."""
        loadings = [dict(zip(self.features, each, strict=True)) for each in self.loadings.tolist()]
        return {
            "format": FORMAT,
            "explained_variance": self.explained_variance.tolist(),
            "loadings": loadings,
            "representatives": self.representatives,
            "rows": self.rows,
        }


def cluster(samples: Sequence[Sample], clusters: int | None = None) -> Clustering:
    """Cluster launches by Ward's method, on the components that hold 90% of the variance.

    Unless ``clusters`` says how many, the number with the best silhouette is taken.
    """
    require("sklearn", "learn", "Clustering")
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import scale

    values = matrix(samples, list(WORKLOAD)).round(_DECIMALS)
    distinct = _checked(values, clusters)
    normalized = scale(values * (np.ptp(values, axis=0) > 0))
    pca = PCA(svd_solver="full").fit(normalized)
    variance = pca.explained_variance_ratio_
    kept = max(int(np.searchsorted(variance.cumsum(), _KEPT_VARIANCE)) + 1, 2)
    points = pca.transform(normalized)[:, :kept]
    labels = _labels(points, clusters, distinct)
    return Clustering(
        samples=samples,
        features=tuple(WORKLOAD),
        normalized=normalized,
        loadings=pca.components_[:kept],
        explained_variance=variance[:kept],
        components=points,
        labels=labels,
        representatives=[_central(points, labels == each) for each in np.unique(labels)],
    )


def plot_clusters(found: Clustering) -> "Figure":
    """The first two components. Colour is the cluster, shape the class, a ring a representative."""
    require("matplotlib", "plot", "plot_clusters")
    return cast("Figure", Hooks.cluster_plot(found))


def _checked(values: Array, clusters: int | None) -> int:
    """The number of distinct launches. Refuses too few or too many."""
    if len(values) > MOST_LAUNCHES:
        raise GpusimError(
            f"{len(values):,} launches are too many; cluster {MOST_LAUNCHES:,} at most"
        )
    if (distinct := len(np.unique(values, axis=0))) < FEWEST_LAUNCHES:
        raise GpusimError(
            f"clustering needs {FEWEST_LAUNCHES} launches that differ, and there are {distinct}; "
            "add other kernels"
        )
    if clusters is not None and not 1 <= clusters <= distinct:
        raise GpusimError(f"--clusters {clusters}: give 1 to {distinct}, the launches that differ")
    return distinct


def _labels(points: Array, clusters: int | None, distinct: int) -> Array:
    from sklearn.cluster import AgglomerativeClustering
    from sklearn.metrics import silhouette_score

    counts = [clusters] if clusters else range(2, min(distinct - 1, _MOST_CHOSEN_CLUSTERS) + 1)
    found = [AgglomerativeClustering(count).fit_predict(points) for count in counts]
    best = found[0] if clusters else max(found, key=lambda each: silhouette_score(points, each))
    # Renumber the clusters by size, the largest first.
    return np.asarray(np.argsort(np.argsort(-np.bincount(best), kind="stable"))[best])


def _central(points: Array, is_member: Array) -> int:
    distances = np.linalg.norm(points - points[is_member].mean(axis=0), axis=1)
    return int(np.where(is_member, distances, np.inf).argmin())
