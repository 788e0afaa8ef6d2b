"""Workload characterisation: a kernel's features, its bottleneck, and clusters of kernels."""

from gpusim.characterize.bound import Classification, cgma_threshold
from gpusim.characterize.clusters import Clustering, cluster, plot_clusters
from gpusim.characterize.dynamic import Dynamic
from gpusim.characterize.features import FEATURES, WORKLOAD
from gpusim.characterize.profile import Profile, characterize
from gpusim.characterize.static import Static, static_features
from gpusim.characterize.table import FeatureTable, Sample, feature_table, read_table, sample_of

__all__ = [
    "FEATURES",
    "WORKLOAD",
    "Classification",
    "Clustering",
    "Dynamic",
    "FeatureTable",
    "Profile",
    "Sample",
    "Static",
    "cgma_threshold",
    "characterize",
    "cluster",
    "feature_table",
    "plot_clusters",
    "read_table",
    "sample_of",
    "static_features",
]
