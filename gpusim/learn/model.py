"""A trained model. Using one needs no scikit-learn, and its file is plain JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct

from gpusim._util.arrays import Array
from gpusim.cases.table import read_text
from gpusim.characterize.profile import characterize
from gpusim.characterize.table import SIDES, Sample, sample_of
from gpusim.devices import DeviceLike
from gpusim.errors import GpusimError
from gpusim.frontends.binding import KernelLike
from gpusim.learn.inputs import INPUTS, baseline_us, inputs, sides
from gpusim.learn.layer import Layer

FORMAT: Literal[1] = 1
"""The version of the file, and of an estimate's JSON form."""

_SLACK, _SLACK_LIMITS = 0.25, (0.15, 0.7)
"""An input is flagged if it lies outside the training range by this share of the range's width,
clamped to these limits. Inputs are logarithms, and 0.7 is about a factor of two."""


@dataclass(frozen=True)
class Estimate:
    """A learned time, and the inputs that lie far outside the range that the model has seen."""

    time_us: float
    simulated_us: float
    side: str
    outside: tuple[str, ...]
    format: int = FORMAT


class Expert(Struct, frozen=True, forbid_unknown_fields=True):
    """The regressor for one side, and the training range of each of ``INPUTS``."""

    launches: int
    lowest: list[float]
    highest: list[float]
    layer: Layer

    def outside(self, values: Array) -> Array:
        """Which inputs lie far outside the training range."""
        lowest, highest = np.array(self.lowest), np.array(self.highest)
        slack = np.clip(_SLACK * (highest - lowest), *_SLACK_LIMITS)
        return np.asarray((values < lowest - slack) | (values > highest + slack))


class Model(Struct, frozen=True, forbid_unknown_fields=True):
    """An expert for the compute side and one for the memory side, which read the ``features``."""

    format: Literal[1]
    method: str
    is_residual: bool
    features: list[str]
    experts: dict[str, Expert]

    def __post_init__(self) -> None:
        fits = (
            len(each.lowest) == len(each.highest) == len(INPUTS)
            and len(each.layer.means) == len(self.features)
            for each in self.experts.values()
        )
        is_known = self.features and set(self.features) <= set(INPUTS)
        if not (is_known and set(self.experts) == set(SIDES) and all(fits)):
            raise ValueError("its features are not those of this gpusim")

    def predict(self, kernel: KernelLike, device: DeviceLike, **launch: Any) -> Estimate:
        """The time of a launch. The arguments are those of ``gpusim.predict``."""
        return self.estimates([sample_of(characterize(kernel, device, **launch))])[0]

    def estimates(self, samples: Sequence[Sample]) -> list[Estimate]:
        """The time of each row of a feature table."""
        if not samples:
            return []
        values, baselines_us = inputs(samples), baseline_us(samples, self.is_residual)
        times_us = baselines_us * np.exp(self.log_ratios(values, sides(samples)))
        return [
            Estimate(
                float(time_us),
                each.simulated_us,
                each.side,
                tuple(INPUTS[at] for at in np.flatnonzero(self.experts[each.side].outside(row))),
            )
            for each, row, time_us in zip(samples, values, times_us, strict=True)
        ]

    def log_ratios(self, values: Array, where: Array) -> Array:
        """The log correction for each row, by its side in ``where``, with the inputs clamped."""
        columns, found = [INPUTS.index(name) for name in self.features], np.empty(len(values))
        for side, expert in self.experts.items():
            held = values[where == side].clip(expert.lowest, expert.highest)
            found[where == side] = expert.layer(held[:, columns])
        return found

    def to_json(self) -> bytes:
        """The contents of its file."""
        return msgspec.json.encode(self)


def load_model(path: str | Path) -> Model:
    """The model in a file that holds ``Model.to_json()``."""
    try:
        return msgspec.json.decode(read_text(Path(path)), type=Model)
    except msgspec.DecodeError as error:
        raise GpusimError(
            f"{path} is not a model of format {FORMAT}: {error}. Save one with gpusim learn train."
        ) from None
