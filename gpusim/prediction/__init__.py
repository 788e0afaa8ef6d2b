"""From a kernel, a device and a launch to a `Prediction`."""

from gpusim.prediction.predict import examine, prepare

__all__ = ["examine", "prepare"]
