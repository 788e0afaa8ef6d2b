"""How long a CUDA kernel takes on a real or imagined GPU, and why, with no GPU present."""

from typing import Any

from lazy_loader import attach_stub

from gpusim._util.rendering import Hooks
from gpusim._util.version import VERSION

__version__ = VERSION

# The names in __init__.pyi load on first use: numba alone takes longer than `gpusim --help` may.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)


def _page(result: object, **options: Any) -> str:
    from gpusim.report.pages import page

    return page(result, **options)


def _cluster_plot(clustering: Any) -> Any:
    from gpusim.report.clusters import cluster_plot

    return cluster_plot(clustering)


Hooks.page, Hooks.cluster_plot = _page, _cluster_plot
