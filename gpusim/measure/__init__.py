"""Measure a GPU: microbenchmarks give its device spec, and whole kernels a measurement set."""

from gpusim.measure.backend import Simulator
from gpusim.measure.files import save
from gpusim.measure.hardware import Hardware
from gpusim.measure.surveying import Survey, survey

__all__ = ["Hardware", "Simulator", "Survey", "save", "survey"]
