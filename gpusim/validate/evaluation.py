"""Predict cases."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from gpusim.cases.case import TOTALS, Case, timing_us
from gpusim.cases.running import for_each, launched
from gpusim.classic import compare, models as read_models
from gpusim.devices import Device
from gpusim.errors import GpusimError


@dataclass(frozen=True)
class Outcome:
    """A case with its prediction, or with the reason why gpusim refused it."""

    case: Case
    predicted_us: float | None = None
    models_us: Mapping[str, float] = field(default_factory=dict)  # the simulator's among them
    limiter: str | None = None
    counters: Mapping[str, float] = field(default_factory=dict)
    refused: str | None = None
    interval_us: tuple[float, float] | None = None  # the 80% interval

    @property
    def error(self) -> float | None:
        """The signed error as a share of the measured time: positive if the prediction is long."""
        return None if self.predicted_us is None else self.predicted_us / self.case.measured_us - 1


def evaluate(
    cases: Iterable[Case],
    changes: Mapping[str, object] | None = None,
    jobs: int | None = None,
    models: Iterable[str | Path] = (),
) -> list[Outcome]:
    """Predict each case, in order, on its device with `changes` to the device's fields.

    `jobs` is the number of processes, by default one for each core. `models` are files of models to
    score beside the shipped ones.
    """
    cases = list(cases)
    if files := tuple(map(Path, models)):
        read_models(files)  # refuses a bad model once, rather than in every case
    results = for_each(cases, partial(_outcome, models=files), changes, jobs)
    return [
        Outcome(case, refused=str(each))
        if isinstance(each, GpusimError)
        else replace(each, case=case)
        for case, each in zip(cases, results, strict=True)
    ]


def _outcome(case: Case, machine: Device, models: Sequence[Path]) -> Outcome:
    if case.program:
        return Outcome(case, case.program(machine))
    compared = [
        (each.weight, launched(compare, each, machine, models=models)) for each in case.launches
    ]
    results = [(weight, comparison.prediction) for weight, comparison in compared]
    longest = max(results, key=lambda pair: pair[0] * pair[1].time_us)[1]
    counters = {name: sum(w * getattr(r.counters, name) for w, r in results) for name in TOTALS}
    counters |= {
        "dram_bytes": counters["dram_read_bytes"] + counters["dram_write_bytes"],
        "l1_hit_rate": longest.counters.l1_hit_rate,
        "l2_hit_rate": longest.counters.l2_hit_rate,
        "achieved_occupancy": longest.occupancy.achieved,
    }
    gaps_us = timing_us(case.timing, machine)
    time_us = gaps_us + sum(weight * result.time_us for weight, result in results)
    scale = time_us / longest.time_us
    return Outcome(
        case,
        predicted_us=time_us,
        interval_us=(longest.interval.low_us * scale, longest.interval.high_us * scale),
        models_us={
            name: gaps_us + sum(weight * comparison.models[name] for weight, comparison in compared)
            for name in compared[0][1].models
        },
        limiter=longest.limiter,
        counters=counters,
    )
