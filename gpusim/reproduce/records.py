"""The result of a reproduction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np

FORMAT = 1
"""The version of the JSON form."""


@dataclass(frozen=True)
class Value:
    """A recomputed number and its reference value.

    The ``origin`` of ``reference`` is ``published`` only if it was read in the source, and
    ``derived`` if it follows from the model's definitions. ``tolerance`` is an absolute difference.
    A value that is expected to differ never fails, and the notes say why it does.
    """

    label: str
    reference: float
    recomputed: float
    origin: Literal["published", "derived"]
    expected: Literal["equal", "at most", "at least", "differs"] = "equal"
    tolerance: float = 0

    @property
    def passes(self) -> bool:
        """Whether the recomputed number is as expected."""
        excess = self.recomputed - self.reference
        misses = {"equal": abs(excess), "at most": excess, "at least": -excess, "differs": 0}
        return bool(misses[self.expected] <= self.tolerance)


@dataclass(frozen=True)
class Series:
    """One curve, set of points or set of bars. The ``x`` of bars are their names."""

    label: str
    x: Sequence[float] | Sequence[str]
    y: Sequence[float]
    style: Literal["line", "points", "bars"] = "line"


@dataclass(frozen=True)
class Chart:
    """One panel of the figure. Lines and points of the same label share a colour."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    log: Literal["", "x", "y", "xy"] = ""


@dataclass(frozen=True)
class Reproduction:
    """The values, where they come from, where and why they differ, and the figure's panels."""

    source: str
    values: Sequence[Value]
    notes: Sequence[str]
    charts: Sequence[Chart]

    @property
    def failures(self) -> list[Value]:
        """The values that should match and do not."""
        return [each for each in self.values if not each.passes]

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data, as ``--json`` prints it."""
        plain: dict[str, Any] = msgspec.to_builtins(self, enc_hook=_plain)
        for entry, value in zip(plain["values"], self.values, strict=True):
            entry["passes"] = value.passes
        return {"format": FORMAT, "passes": not self.failures, **plain}


def _plain(numbers: object) -> Any:
    """A NumPy number or array, or a range."""
    return np.asarray(numbers).tolist()
