"""Lets a result draw itself without importing ``gpusim.report``, which imports the results."""

from collections.abc import Callable
from typing import Any


class Hooks:
    """The root package sets these. It lies above ``report``, and is always imported first."""

    page: Callable[..., str]
    cluster_plot: Callable[[Any], Any]


class Displayable:
    """A result that Jupyter shows as HTML."""

    def _repr_html_(self) -> str:
        return Hooks.page(self, is_whole=False)
