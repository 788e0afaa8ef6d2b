"""Every model's time for one launch, beside the simulator's."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from gpusim.classic import files
from gpusim.classic.equations import Estimate
from gpusim.classic.workload import Values, inputs
from gpusim.devices import DeviceLike
from gpusim.frontends.binding import KernelLike
from gpusim.launch.launch import Launch
from gpusim.prediction.predict import examine, prepare
from gpusim.result import Prediction

FORMAT = 1
"""The version of the JSON form."""


@dataclass(frozen=True)
class Comparison:
    """The simulator's prediction, the inputs that it gave the models, and their estimates."""

    prediction: Prediction
    inputs: Values
    estimates: dict[str, Estimate]

    @property
    def models(self) -> dict[str, float]:
        """Each model's time in microseconds, the simulator's first."""
        times_us = {name: each.time_us for name, each in self.estimates.items()}
        return {files.SIMULATOR: self.prediction.time_us} | times_us

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data, as ``--json`` prints it."""
        return {
            "format": FORMAT,
            "models": self.models,
            "estimates": {name: asdict(each) for name, each in self.estimates.items()},
            "prediction": self.prediction.to_dict(),
        }


def compare(
    kernel: KernelLike,
    device: DeviceLike,
    *,
    models: Iterable[files.ModelLike] = (),
    exact: bool = False,
    **launch: Any,
) -> Comparison:
    """Predict a launch with the simulator, the shipped models and any further ``models``.

    The other arguments are those of ``predict``.
    """
    chosen = files.models(models)
    examined = examine(prepare(kernel, device, Launch(**launch)), exact)
    values = inputs(examined)
    estimates = {name: each.estimate(values) for name, each in chosen.items()}
    return Comparison(examined.prediction, values, estimates)
