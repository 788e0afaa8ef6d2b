"""Error statistics of predictions against measurements, in percent."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from gpusim._util.grouping import grouped
from gpusim.validate.evaluation import Outcome

FORMAT = 1
"""The version of the JSON form."""


#: The sets that vary the clocks of one launch, and those that vary the code for one problem.
CLOCK_SWEEPS = ("hkbu_dvfs",)
TUNING_SPACES = ("kt_conv",)


@dataclass(frozen=True)
class Errors:
    """The spread of some absolute errors."""

    count: int
    mean_pct: float
    median_pct: float
    p90_pct: float
    worst_pct: float
    bias_pct: float  # the median of the signed errors


@dataclass(frozen=True)
class Score:
    """The errors of one set, or of one GPU or kernel in it. None where nothing was compared."""

    name: str
    rows: int
    refused: int
    time: Errors | None
    models: dict[str, Errors | None]  # of each model's time, the simulator's among them
    dram_bytes: Errors | None
    speedup: Errors | None  # against the highest clocks of the same campaign and kernel
    covered_pct: float | None  # of the measured times, inside their 80% intervals


@dataclass(frozen=True)
class Ranking:
    """How well the predictions rank the configurations that one campaign measured on one GPU."""

    gpu: str
    campaign: str
    configurations: int
    spearman: float | None
    regret_pct: float  # how much slower the predicted best really is than the true best


@dataclass(frozen=True)
class SetSummary:
    """One set: as a whole, by GPU and by kernel."""

    total: Score
    gpus: list[Score]
    kernels: list[Score]
    rankings: list[Ranking]


@dataclass(frozen=True)
class Summary:
    """A whole run."""

    total: Score
    sets: list[SetSummary]


def summarize(outcomes: Sequence[Outcome]) -> Summary:
    """Score a run, set by set."""
    sets = [
        SetSummary(
            _score(name, group),
            [_score(*pair) for pair in grouped(group, lambda o: o.case.gpu).items()],
            [_score(*pair) for pair in grouped(group, lambda o: o.case.kernel).items()],
            _rankings(group) if name in TUNING_SPACES else [],
        )
        for name, group in grouped(outcomes, lambda o: o.case.set).items()
    ]
    return Summary(_score("all", outcomes), sets)


def as_data(outcomes: Sequence[Outcome]) -> dict[str, object]:
    """The summary and every row, as ``--json`` prints them."""
    return {"format": FORMAT, **asdict(summarize(outcomes)), "rows": list(map(_row, outcomes))}


def _row(outcome: Outcome) -> dict[str, object]:
    case = outcome.case
    return {
        "set": case.set,
        "gpu": case.gpu,
        "device": case.device,
        "campaign": case.campaign,
        "kernel": case.kernel,
        "parameters": dict(case.parameters),
        "measured_us": case.measured_us,
        "predicted_us": outcome.predicted_us,
        "error_pct": None if outcome.error is None else 100 * outcome.error,
        "interval_us": outcome.interval_us,
        "models_us": dict(outcome.models_us),
        "limiter": outcome.limiter,
        "counters": {
            name: {"measured": value, "predicted": outcome.counters.get(name)}
            for name, value in case.counters.items()
        },
        "refused": outcome.refused,
    }


def errors(pairs: Iterable[tuple[float | None, float | None]]) -> Errors | None:
    """The errors of (predicted, measured) pairs, without those that lack either figure."""
    signed = np.array([100 * (p / m - 1) for p, m in pairs if p is not None and m])
    if not signed.size:
        return None
    size = np.abs(signed)
    figures = (size.mean(), *np.percentile(size, [50, 90, 100]), np.median(signed))
    return Errors(signed.size, *map(float, figures))


def spearman(first: Sequence[float], second: Sequence[float]) -> float | None:
    """The correlation of ranks, where ties share their mean rank. None if either is constant."""
    if len(set(first)) < 2 or len(set(second)) < 2:
        return None
    return float(np.corrcoef(_ranks(first), _ranks(second))[0, 1])


def _ranks(values: Sequence[float]) -> NDArray[np.float64]:
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2


def _score(name: str, outcomes: Sequence[Outcome]) -> Score:
    return Score(
        name,
        rows=len(outcomes),
        refused=sum(o.refused is not None for o in outcomes),
        time=errors((o.predicted_us, o.case.measured_us) for o in outcomes),
        models={
            model: errors((o.models_us.get(model), o.case.measured_us) for o in outcomes)
            for model in dict.fromkeys(model for o in outcomes for model in o.models_us)
        },
        dram_bytes=errors(
            (o.counters.get("dram_bytes"), o.case.counters.get("dram_bytes")) for o in outcomes
        ),
        speedup=errors(_speedups([o for o in outcomes if o.case.set in CLOCK_SWEEPS])),
        covered_pct=_coverage(outcomes),
    )


def _coverage(outcomes: Sequence[Outcome]) -> float | None:
    ranges = [(o.interval_us, o.case.measured_us) for o in outcomes if o.interval_us]
    inside = sum(low <= measured <= high for (low, high), measured in ranges)
    return 100 * inside / len(ranges) if ranges else None


def _speedups(outcomes: Sequence[Outcome]) -> Iterable[tuple[float, float]]:
    """Predicted and measured speed-ups. Each is over the highest clocks of its sweep."""
    for sweep in grouped(outcomes, lambda o: (o.case.gpu, o.case.campaign, o.case.kernel)).values():
        *others, top = sorted(sweep, key=_clocks)
        for other in others:
            if top.predicted_us and other.predicted_us:
                measured = top.case.measured_us / other.case.measured_us
                yield top.predicted_us / other.predicted_us, measured


def _clocks(outcome: Outcome) -> list[float]:
    return [float(str(outcome.case.settings[name])) for name in ("sm.clock_mhz", "dram.clock_mhz")]


def _rankings(outcomes: Sequence[Outcome]) -> list[Ranking]:
    rankings = []
    spaces = grouped(outcomes, lambda o: (o.case.gpu, o.case.campaign))
    for (gpu, campaign), space in spaces.items():
        pairs = [(o.predicted_us, o.case.measured_us) for o in space if o.predicted_us]
        if len(pairs) > 1:
            chosen_us = min(pairs, key=lambda pair: (pair[0], -pair[1]))[1]  # the slowest of a tie
            regret = chosen_us / min(o.case.measured_us for o in space) - 1
            correlation = spearman(*zip(*pairs, strict=True))
            rankings.append(Ranking(gpu, campaign, len(pairs), correlation, 100 * regret))
    return rankings
