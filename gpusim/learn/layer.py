"""The form of every trained regressor: one hidden layer, as numbers that JSON can hold."""

from typing import Literal

import numpy as np
from msgspec import Struct

from gpusim._util.arrays import Array

Activation = Literal["tanh", "sigmoid", "gaussian"]

_ROWS = 512
"""The batch size, which bounds the memory for the hidden units' values."""


class Layer(Struct, frozen=True, forbid_unknown_fields=True):
    """A weighted sum of hidden units, over standardised inputs.

    ``weights`` has a row for each unit. For a gaussian it is the centre, and the bias the gamma.
    """

    unit: Activation
    means: list[float]
    scales: list[float]
    weights: list[list[float]]
    biases: list[float]
    outputs: list[float]
    intercept: float

    def __post_init__(self) -> None:
        widths = {len(self.means), len(self.scales), *map(len, self.weights)}
        units = {len(self.weights), len(self.biases), len(self.outputs)}
        if len(widths) > 1 or len(units) > 1 or 0 in self.scales:
            raise ValueError("the numbers of a layer do not fit together")

    def __call__(self, inputs: Array) -> Array:
        """The value for each row."""
        weights = np.reshape(self.weights, (-1, len(self.means)))
        biases, outputs = np.array(self.biases), np.array(self.outputs)
        parts = np.array_split((inputs - self.means) / self.scales, len(inputs) // _ROWS + 1)
        sums = [hidden(self.unit, each, weights, biases) @ outputs for each in parts]
        return np.asarray(np.concatenate(sums) + self.intercept)


def hidden(unit: Activation, inputs: Array, weights: Array, biases: Array) -> Array:
    """The value of each hidden unit, for each row of inputs."""
    products = inputs @ weights.T
    if unit == "gaussian":
        squares = (inputs**2).sum(axis=1)[:, None] - 2 * products + (weights**2).sum(axis=1)
        return np.asarray(np.exp(-biases * squares))
    sums = products + biases
    # A sigmoid written with tanh cannot overflow.
    return np.asarray(np.tanh(sums) if unit == "tanh" else (1 + np.tanh(sums / 2)) / 2)
