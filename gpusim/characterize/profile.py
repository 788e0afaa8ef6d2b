"""Characterise one launch."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec

from gpusim import classic
from gpusim.assumptions import Assumption
from gpusim.characterize.addresses import Window, window
from gpusim.characterize.bound import Classification, classify
from gpusim.characterize.dynamic import Dynamic, dynamic_features
from gpusim.characterize.events import ACCESS_EVENTS, EventCounter
from gpusim.characterize.static import Static, describe
from gpusim.devices import DeviceLike
from gpusim.frontends.binding import KernelLike
from gpusim.launch.launch import Launch
from gpusim.prediction.predict import Examined, examine, prepare
from gpusim.result import Prediction

FORMAT = 1
"""The version of the JSON form."""

RESOURCES = ("issue", "fp32", "fp64", "tensor", "shared", "l1", "l2", "dram", "atomics")

_NOTES = {
    "global": "The footprint is an estimate. Memory efficiency and reuse are those of {}: "
    "reuse from further back counts as a first use.",
    "shared": "Inter-thread data flow is that of {}.",
}


@dataclass(frozen=True)
class Profile:
    """A launch's features and class.

    ``peak_us`` has, for each of ``RESOURCES``, its work over its peak rate: a roofline's terms.
    That of ``atomics`` is for the most contended address.
    """

    static: Static
    dynamic: Dynamic
    classification: Classification
    peak_us: dict[str, float]
    assumptions: tuple[Assumption, ...]
    prediction: Prediction

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as ``--json`` prints it: the dynamic features and the class are on top."""
        parts: dict[str, Any] = msgspec.to_builtins(self, str_keys=True, enc_hook=str)
        labels = {"format": FORMAT, "kernel": self.prediction.kernel}
        return {**labels, **parts.pop("classification"), **parts.pop("dynamic"), **parts}


def characterize(
    kernel: KernelLike, device: DeviceLike, *, exact: bool = False, **launch: Any
) -> Profile:
    """The features and the class of a launch. The arguments are those of ``predict``."""
    prepared = prepare(kernel, device, Launch(**launch))
    job, report = prepared.job, prepared.report
    counted = EventCounter(job.program)
    job = replace(job, placement=replace(job.placement, count=counted))
    examined = examine(prepared._replace(job=job), exact)
    prediction = examined.prediction
    windows = {space: window(examined, counted, space) for space in ACCESS_EVENTS}
    dynamic = dynamic_features(examined, counted, windows)
    return Profile(
        describe(job.program, report.registers_per_thread),
        dynamic,
        classify(prediction, dynamic, job.device),
        _peak_us(examined),
        (*prediction.assumptions, *_window_notes(windows, job.launch.blocks)),
        prediction,
    )


def _peak_us(examined: Examined) -> dict[str, float]:
    values = classic.inputs(examined)
    terms = {f"{name}_us": examined.prediction.bounds_us[name] for name in ("tensor", "atomics")}
    for name in ("hierarchical-roofline", "instruction-roofline"):
        terms |= classic.model(name).estimate(values).terms
    return {name: float(terms[f"{name}_us"]) for name in RESOURCES}


def _window_notes(windows: dict[str, Window], blocks: int) -> list[Assumption]:
    """Say which metrics were taken from a part of the launch."""
    part = "{:,} of {:,} blocks, with long loops cut short"
    return [
        Assumption("sampling", _NOTES[space].format(part.format(each.shape[0], blocks)))
        for space, each in windows.items()
        if not each.is_whole
    ]
