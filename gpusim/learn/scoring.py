"""Score a learner on launches that it has not seen, with the simulator beside it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gpusim._util import progress
from gpusim.characterize.table import SIDES, Sample
from gpusim.errors import GpusimError
from gpusim.learn.folds import SPLITS, folds
from gpusim.learn.training import Learner, check
from gpusim.validate.summary import Errors, errors

BOTH = "both"


@dataclass(frozen=True)
class Score:
    """One split's errors on one side, or on ``both``. ``worst`` is the learner's worst launch."""

    split: str
    side: str
    learned: Errors
    simulated: Errors
    worst: str


def cross_validate(
    learner: Learner, samples: Sequence[Sample], splits: Iterable[str] = SPLITS
) -> list[Score]:
    """Scores for each split that the launches allow. Features are chosen within each fold."""
    check(samples)
    splits = list(splits)
    if unknown := set(splits) - set(SPLITS):
        raise GpusimError(f"there is no split {min(unknown)}; choose from {', '.join(SPLITS)}")
    scores: list[Score] = []
    for done, split in enumerate(splits):
        progress.report("Cross-validating", done / len(splits))
        found: list[tuple[Sample, float]] = []
        for trained, scored in folds(samples, split):
            times_us = (each.time_us for each in learner.fit(trained).estimates(scored))
            found += zip(scored, times_us, strict=True)
        scores += _scores(split, found)
    return scores


def _scores(split: str, found: Sequence[tuple[Sample, float]]) -> Iterator[Score]:
    for side in (*SIDES, BOTH):
        pairs = [(each, time_us) for each, time_us in found if side in (each.side, BOTH)]
        learned = errors((time_us, each.time_us) for each, time_us in pairs)
        simulated = errors((each.simulated_us, each.time_us) for each, _ in pairs)
        if learned and simulated:
            worst, _ = max(pairs, key=lambda pair: abs(pair[1] / (pair[0].time_us or 1) - 1))
            yield Score(split, side, learned, simulated, worst.label)
