"""Three scikit-learn regressors. Each standardises its inputs and target, and ends as a Layer."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gpusim._util.arrays import Array
from gpusim.learn.layer import Activation, Layer, hidden

_Fit = tuple[Activation, Array, Array, Array, float]
"""A layer's unit, weights, biases, outputs and intercept, for a standardised target."""


class LayerRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """The common base. After ``fit``, ``layer_`` is all that a prediction needs."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn ``y`` from the rows of ``X``."""
        inputs, target = validate_data(
            self, X, y, y_numeric=True, ensure_min_samples=2, dtype=float
        )
        scaler, mean, spread = StandardScaler().fit(inputs), target.mean(), target.std() or 1.0
        inputs, target = scaler.transform(inputs), (target - mean) / spread
        unit, weights, biases, outputs, intercept = self._fit(inputs, target)
        self.layer_ = Layer(
            unit=unit,
            means=scaler.mean_.tolist(),
            scales=scaler.scale_.tolist(),
            weights=weights.tolist(),
            biases=biases.tolist(),
            outputs=(outputs * spread).tolist(),
            intercept=float(intercept * spread + mean),
        )
        return self

    def predict(self, X: ArrayLike) -> Array:
        """The value for each row."""
        check_is_fitted(self)
        return self.layer_(validate_data(self, X, reset=False, dtype=float))

    def _fit(self, inputs: Array, target: Array) -> _Fit:
        raise NotImplementedError


class NeuralNetwork(LayerRegressor):
    """The mean of a few ``networks`` with a layer of tanh ``units``, trained by L-BFGS."""

    def __init__(
        self,
        units: int = 12,
        networks: int = 3,
        alpha: float = 0.5,
        iterations: int = 150,
        random_state: int | None = 0,
    ) -> None:
        self.units, self.networks, self.alpha = units, networks, alpha
        self.iterations, self.random_state = iterations, random_state

    def _fit(self, inputs: Array, target: Array) -> _Fit:
        options = {"solver": "lbfgs", "alpha": self.alpha, "max_iter": self.iterations}
        random = check_random_state(self.random_state)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            trained = [
                MLPRegressor(
                    hidden_layer_sizes=self.units, activation="tanh", random_state=random, **options
                ).fit(inputs, target)
                for _ in range(self.networks)
            ]
        return (
            "tanh",
            np.vstack([each.coefs_[0].T for each in trained]),
            np.hstack([each.intercepts_[0] for each in trained]),
            np.hstack([each.coefs_[1][:, 0] for each in trained]) / self.networks,
            float(np.mean([each.intercepts_[1] for each in trained])),
        )


class SupportVectors(LayerRegressor):
    """Support vector regression. ``gamma`` is divided by the number of inputs."""

    def __init__(self, C: float = 10.0, epsilon: float = 0.02, gamma: float = 0.5) -> None:
        self.C, self.epsilon, self.gamma = C, epsilon, gamma

    def _fit(self, inputs: Array, target: Array) -> _Fit:
        gamma = self.gamma / inputs.shape[1]
        found = SVR(C=self.C, epsilon=self.epsilon, gamma=gamma).fit(inputs, target)
        gammas = np.full(len(found.support_), gamma)
        return "gaussian", inputs[found.support_], gammas, found.dual_coef_[0], found.intercept_[0]


class ExtremeLearningMachine(LayerRegressor):
    """Random sigmoid ``units``, then ridge regression with a penalty chosen by leave-one-out.

    Weights are uniform within ``gain / sqrt(inputs)``, so that more inputs do not saturate a unit.
    """

    def __init__(self, units: int = 500, gain: float = 3.0, random_state: int | None = 0) -> None:
        self.units, self.gain, self.random_state = units, gain, random_state

    def _fit(self, inputs: Array, target: Array) -> _Fit:
        random, width = check_random_state(self.random_state), inputs.shape[1]
        weights = random.uniform(-1, 1, (self.units, width)) * self.gain / width**0.5
        biases = random.uniform(-1, 1, self.units)
        activations = hidden("sigmoid", inputs, weights, biases)
        ridge = RidgeCV(np.logspace(-3, 3, 13)).fit(activations, target)
        return "sigmoid", weights, biases, ridge.coef_, ridge.intercept_
