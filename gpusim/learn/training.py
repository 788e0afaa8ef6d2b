"""Train a model on measured launches, and rank the features by their effect on it."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gpusim._util import progress
from gpusim._util.arrays import Array
from gpusim._util.extras import require
from gpusim.characterize.table import SIDES, Sample
from gpusim.errors import GpusimError
from gpusim.learn.folds import folds
from gpusim.learn.inputs import INPUTS, inputs, log_ratios, sides
from gpusim.learn.model import FORMAT, Expert, Model

if TYPE_CHECKING:
    from gpusim.learn.estimators import LayerRegressor

METHODS = {"svr": "SupportVectors", "network": "NeuralNetwork", "elm": "ExtremeLearningMachine"}
FEWEST_LAUNCHES, MOST_LAUNCHES = 10, 10_000

_SHUFFLED_ROWS = 300
"""The rows of each fold that are used to measure a feature's effect."""


@dataclass(frozen=True)
class Learner:
    """Training settings. ``method`` is one of ``METHODS``, or a configured estimator.

    ``residual`` learns the simulator's error instead of the time. ``keep`` uses only that many
    features, those with the greatest effect.
    """

    method: "str | LayerRegressor" = "svr"
    residual: bool = False
    keep: int | None = None

    def __post_init__(self) -> None:
        require("sklearn", "learn", "Learning")
        self._estimator()
        if self.keep is not None and not 1 <= self.keep <= len(INPUTS):
            raise GpusimError(
                f"--keep {self.keep}: give 1 to {len(INPUTS)}, the features there are"
            )

    def train(self, samples: Sequence[Sample]) -> Model:
        """Learn the measured times, separately for the compute side and the memory side.

        A side with too few launches of its own is learned from those of both.
        """
        check(samples)
        return self.fit(samples)

    def fit(self, samples: Sequence[Sample]) -> Model:
        """``train`` without its checks, for a fold of launches that have passed them."""
        features = list(self._effects(samples))[: self.keep] if self.keep else INPUTS
        return self._fit(samples, features)

    def effects(self, samples: Sequence[Sample]) -> dict[str, float]:
        """Permutation importance: the rise of the held-out error when each feature is shuffled.

        The unit is 100 times the error's logarithm, which is about a percentage point. The greatest
        effect comes first.
        """
        check(samples)
        return self._effects(samples)

    def _effects(self, samples: Sequence[Sample]) -> dict[str, float]:
        parts, others = list(folds(samples, "launches")), inputs(samples)
        means = np.zeros(len(INPUTS))
        for done, (trained, scored) in enumerate(parts):
            progress.report("Ranking the features", done / len(parts))
            means += 100 * _rises(self._fit(trained, INPUTS), scored, others) / len(parts)
        return {INPUTS[at]: float(means[at]) for at in np.argsort(-means, kind="stable")}

    def _fit(self, samples: Sequence[Sample], features: Sequence[str]) -> Model:
        estimator, values = self._estimator(), inputs(samples)
        target, columns = log_ratios(samples, self.residual), [*map(INPUTS.index, features)]

        def expert(rows: Array) -> Expert:
            rows = rows | (rows.sum() < FEWEST_LAUNCHES)
            layer = estimator.fit(values[rows][:, columns], target[rows]).layer_
            lowest, highest = values[rows].min(axis=0), values[rows].max(axis=0)
            return Expert(int(rows.sum()), lowest.tolist(), highest.tolist(), layer)

        experts = {side: expert(sides(samples) == side) for side in SIDES}
        return Model(FORMAT, type(estimator).__name__, self.residual, list(features), experts)

    def _estimator(self) -> "LayerRegressor":
        from gpusim.learn import estimators

        if isinstance(self.method, estimators.LayerRegressor):
            return copy(self.method)
        if self.method not in METHODS:
            raise GpusimError(
                f"there is no method {self.method!r}; give {', '.join(METHODS)} or an estimator "
                "from gpusim.learn.estimators"
            )
        kind: type[LayerRegressor] = getattr(estimators, METHODS[self.method])
        return kind()


def check(samples: Sequence[Sample]) -> None:
    """Refuse launches that cannot be learned from."""
    if not FEWEST_LAUNCHES <= len(samples) <= MOST_LAUNCHES:
        remedy = "measure more" if len(samples) < FEWEST_LAUNCHES else "keep fewer"
        raise GpusimError(
            f"learning takes {FEWEST_LAUNCHES} to {MOST_LAUNCHES:,} measured launches, and there "
            f"are {len(samples):,}; {remedy}"
        )
    for number, each in enumerate(samples, start=1):
        if not 0 < (each.time_us or 0) < np.inf:
            raise GpusimError(
                f"launch {number}, {each.label}, has no positive time_us; fill in its measured time"
            )


def _rises(model: Model, scored: Sequence[Sample], others: Array) -> Array:
    """The rise of the error when each input, in turn, is taken from other launches at random."""
    random = np.random.default_rng(0)
    rows = np.resize(random.permutation(len(scored)), _SHUFFLED_ROWS)
    values, where = inputs(scored)[rows], sides(scored)[rows]
    target, drawn = log_ratios(scored, model.is_residual)[rows], random.choice(others, len(rows))
    trials = [values, *(np.where(each, drawn, values) for each in np.eye(len(INPUTS), dtype=bool))]
    learned = model.log_ratios(np.vstack(trials), np.tile(where, len(trials)))
    errors = abs(learned.reshape(len(trials), -1) - target).mean(axis=1)
    return np.asarray(errors[1:] - errors[0])
