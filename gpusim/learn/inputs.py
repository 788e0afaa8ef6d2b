"""The regressors' inputs and target.

Times span many powers of ten, so the target is the logarithm of the measured time over a baseline.
"""

from collections.abc import Sequence

import numpy as np

from gpusim._util.arrays import Array
from gpusim.characterize.features import FEATURES
from gpusim.characterize.profile import RESOURCES
from gpusim.characterize.table import Sample, matrix

_PEAKS = tuple(f"peak_{name}_us" for name in RESOURCES)
_PLAIN = tuple(name for name in FEATURES if name not in _PEAKS)
_DECIMALS = 3
"""Inputs are rounded, or standardising would magnify the noise in a nearly constant one."""

INPUTS = (*_PLAIN, *(f"load_{name}" for name in (*RESOURCES, "launch")))
"""The features, with each resource's time at its peak rate as a share of the roofline's."""


def inputs(samples: Sequence[Sample]) -> Array:
    """A row of ``INPUTS`` for each sample. None of them comes from the simulated time."""
    loads = _times_us(samples) / baseline_us(samples, is_residual=False)[:, None]
    return np.hstack([matrix(samples, _PLAIN), loads]).round(_DECIMALS)


def baseline_us(samples: Sequence[Sample], is_residual: bool) -> Array:
    """The time that a learner corrects: the simulator's, or else a roofline's with the overhead."""
    if is_residual:
        return np.array([each.simulated_us for each in samples])
    times_us = _times_us(samples)
    return np.asarray(times_us[:, :-1].max(axis=1) + times_us[:, -1]).clip(np.finfo(float).tiny)


def log_ratios(samples: Sequence[Sample], is_residual: bool) -> Array:
    """What is learned: the logarithm of each measured time over its baseline."""
    measured_us = np.array([each.time_us for each in samples])
    return np.asarray(np.log(measured_us / baseline_us(samples, is_residual)))


def sides(samples: Sequence[Sample]) -> Array:
    """Whether each sample is on the compute side or the memory side."""
    return np.array([each.side for each in samples])


def _times_us(samples: Sequence[Sample]) -> Array:
    return np.array([[*(each.features[n] for n in _PEAKS), each.overhead_us] for each in samples])
