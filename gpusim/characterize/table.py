"""The features of many launches: a row for each launch, and a column for each feature."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from gpusim._util.arrays import Array
from gpusim.cases.case import Case, timing_us
from gpusim.cases.running import for_each, launched
from gpusim.cases.table import Row, decimal_mark, read_rows, read_text
from gpusim.characterize.bound import Bound
from gpusim.characterize.features import FEATURES, features
from gpusim.characterize.profile import Profile, characterize
from gpusim.devices import Device
from gpusim.errors import GpusimError
from gpusim.launch.launch import keyed

FORMAT = 1
"""The version of the CSV form."""

SIDES = ("compute", "memory")


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One launch. ``side`` is the busier of compute and memory, even where latency is the bound.

    ``overhead_us`` is the cost of launching and of timing it, and is part of ``simulated_us``.
    """

    set: str = ""
    gpu: str
    kernel: str
    parameters: str = ""
    build: str = ""  # the entry that was compiled, and its macros
    size: str = ""  # the arguments, or else the number of threads
    bound: str
    side: str
    time_us: float | None = None  # measured
    simulated_us: float
    overhead_us: float
    features: Mapping[str, float]

    @property
    def label(self) -> str:
        """Text that tells it from the other launches."""
        return " ".join(filter(None, (self.kernel, self.parameters, "on", self.gpu)))

    def to_dict(self) -> dict[str, Any]:
        """A flat row."""
        labels = {name: getattr(self, name) for name in _LABELS}
        return {"format": FORMAT, **labels, **self.features}


_LABELS = tuple(each.name for each in fields(Sample) if each.name != "features")
_TEXTS = tuple(name for name in _LABELS if not name.endswith("_us"))


@dataclass(frozen=True)
class FeatureTable:
    """Samples, and for each launch that gpusim refused a line that says why."""

    samples: Sequence[Sample]
    refused: Sequence[str] = ()

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A flat row for each sample, as ``pandas.DataFrame`` takes them."""
        return [each.to_dict() for each in self.samples]


def matrix(samples: Iterable[Sample], names: Sequence[str]) -> Array:
    """Some features as log(1 + x), which leaves shares nearly as they are and evens out counts."""
    values = np.array([[each.features[name] for name in names] for each in samples])
    return np.asarray(np.log1p(values))


def sample_of(profile: Profile) -> Sample:
    """The row of a launch that a profiler would time."""
    prediction, classed = profile.prediction, profile.classification
    return Sample(
        gpu=prediction.device,
        kernel=prediction.kernel,
        bound=classed.bound,
        side="compute" if classed.compute_load > classed.memory_load else "memory",
        simulated_us=prediction.time_us,
        overhead_us=prediction.spec["dispatch.overhead_ns"] / 1000,
        features=features(profile),
    )


def feature_table(
    cases: Iterable[Case], changes: Mapping[str, object] | None = None, jobs: int | None = None
) -> FeatureTable:
    """Characterise each case, on its device with ``changes``, in ``jobs`` processes."""
    cases, samples, refused = list(cases), [], []
    for case, result in zip(cases, for_each(cases, _sample, changes, jobs), strict=True):
        if isinstance(result, GpusimError):
            refused.append(f"{case.kernel} {_text(case.parameters)} on {case.gpu}: {result}")
        else:
            samples.append(_labelled(result, case))
    if not samples:
        raise GpusimError(refused[0] if refused else "there are no launches; give at least one")
    return FeatureTable(samples, refused)


def _sample(case: Case, device: Device) -> Sample:
    """Where the measured time is a mean over launches, so are the features."""
    weights = [each.weight for each in case.launches]
    if not math.isclose(sum(weights), 1) or min(weights) < 0:
        raise GpusimError("its time is not that of one launch; leave this set out")
    parts = [sample_of(launched(characterize, each, device)) for each in case.launches]
    timer_us = timing_us(case.timing, device)
    return replace(
        parts[0],
        simulated_us=timer_us + float(np.dot(weights, [each.simulated_us for each in parts])),
        overhead_us=timer_us + parts[0].overhead_us,
        features={n: float(np.dot(weights, [e.features[n] for e in parts])) for n in FEATURES},
    )


def _labelled(sample: Sample, case: Case) -> Sample:
    launch = case.launches[0]
    whole = launch if launch.args else launch.resolved()
    return replace(
        sample,
        set=case.set,
        gpu=case.device,
        kernel=case.kernel,
        parameters=_text(case.parameters),
        build=f"{sample.kernel} {_text(launch.build.defines)}".strip(),
        size=_text(keyed(launch.args)) or f"threads={whole.blocks * whole.threads}",
        time_us=None if math.isnan(case.measured_us) else case.measured_us,
    )


def _text(pairs: Mapping[Any, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in pairs.items())


def _is_header(keys: list[str]) -> bool:
    return len(FEATURES.keys() & keys) > len(FEATURES) / 4


def is_feature_table(path: Path) -> bool:
    """Whether a file has features, rather than launches to compute them from."""
    return path.is_file() and read_rows(path, read_text(path), _is_header) is not None


def read_table(path: str | Path) -> FeatureTable:
    """A table that ``gpusim features`` wrote. Its times may have been filled in since."""
    path = Path(path)
    rows = read_rows(path, read_text(path), _is_header)
    if not rows:
        raise GpusimError(f"{path} has no rows of features. Write it with `gpusim features`.")
    if missing := [name for name in ("format", *_LABELS, *FEATURES) if name not in rows[0].cells]:
        raise GpusimError(
            f"{path} has no column {missing[0]}. Restore it, or write the table again with "
            "`gpusim features`."
        )
    decimal = decimal_mark(row.get(name) for row in rows[:100] for name in FEATURES) or "."
    return FeatureTable([_read(replace(row, decimal=decimal)) for row in rows])


def _read(row: Row) -> Sample:
    if row.number("format") != FORMAT:
        raise row.error(f"format is {row['format']}, not {FORMAT}. Write the table again.")
    texts = {name: row.get(name) for name in _TEXTS}
    for name, choices in ("side", SIDES), ("bound", get_args(Bound)):
        texts[name] = row[name].lower()
        if texts[name] not in choices:
            raise row.error(f"{name} is '{row[name]}'. It must be one of {', '.join(choices)}.")
    return Sample(
        **texts,
        time_us=row.time_us("time_us") if row.get("time_us") else None,
        simulated_us=row.time_us("simulated_us"),
        overhead_us=row.number("overhead_us"),
        features={name: row.number(name) for name in FEATURES},
    )
