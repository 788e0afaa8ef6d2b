"""Scores, effects and estimates as text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from rich.console import RenderableType

from gpusim.characterize.table import SIDES, Sample
from gpusim.learn.folds import SPLITS
from gpusim.learn.model import Estimate, Model
from gpusim.learn.scoring import Score
from gpusim.report.text import count, counted, duration, figures, listed, plain, table, words
from gpusim.validate.summary import Errors

_MOST_EFFECTS, _MOST_OUTSIDE = 10, 5


def training_report(
    model: Model, samples: Sequence[Sample], scores: Sequence[Score], effects: Mapping[str, float]
) -> Iterator[RenderableType]:
    """What was trained, its errors beside the simulator's, and the features that matter most."""
    own = Counter(each.side for each in samples)
    compute, memory = (f"{own[side]:,} for {side}" for side in SIDES)
    features = counted(len(model.features), "feature")
    yield plain(f"{_name(model)}, from {features}. Launches: {compute}, {memory}.", "bold")
    for side, expert in model.experts.items():
        if expert.launches != own[side]:
            yield plain(f"The {side} side has too few, so it learns from all {len(samples):,}.")
    rows = [
        (s.split, s.side, count(s.learned.count), *_pct(s.learned), *_pct(s.simulated))
        for s in scores
    ]
    columns = figures("launches", "learned\nmean", "worst", "simulator\nmean", "worst")
    yield ""
    yield table([words("unseen"), words("side"), *columns], rows, "Cross-validated errors")
    if missing := [name for name in SPLITS if all(each.split != name for each in scores)]:
        yield plain(f"There are too few {listed(missing)} to hold some out.")
    ranked = [(name, f"{rise:+.1f}") for name, rise in islice(effects.items(), _MOST_EFFECTS)]
    yield ""
    yield table([words("feature"), *figures("points of error if shuffled")], ranked)


def estimate_report(kernel: str, model: Model, found: Estimate) -> Iterator[RenderableType]:
    """A learned time beside the simulator's, and a warning if the launch is unlike the training."""
    yield plain(f"{kernel} takes {duration(found.time_us)}, by the learned model.", "bold")
    launches = model.experts[found.side].launches
    yield plain(f"{_name(model)}, {found.side} side, from {launches:,} launches.")
    yield plain(f"The simulator gives {duration(found.simulated_us)}.")
    if outside := list(found.outside):
        if len(outside) > _MOST_OUTSIDE + 1:
            outside[_MOST_OUTSIDE:] = [f"{len(outside) - _MOST_OUTSIDE} more"]
        yield plain(
            f"Warning: this launch is far outside the training range in {listed(outside)}. "
            "Prefer the simulator's time, or train on launches like it."
        )


def _name(model: Model) -> str:
    return model.method + " on the simulator's residual" * model.is_residual


def _pct(errors: Errors) -> tuple[str, str]:
    return f"{errors.mean_pct:.1f}%", f"{errors.worst_pct:,.1f}%"
