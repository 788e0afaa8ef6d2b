"""The kernel, device and launch that a command was given through `prediction_options`."""

from typing import Any

import gpusim
from gpusim.cli import options


class Request:
    """``launch`` has the remaining options, which the library takes as keywords."""

    def __init__(self, file: str, device: str, changes: dict[str, str], **launch: Any) -> None:
        self._source = file, launch.pop("kernel"), launch.pop("defines")
        self._device, self.changes, self.launch = device, changes, launch
        self.inputs = options.input_files(file, device, launch["args"])

    def load(self) -> "tuple[gpusim.Kernel, gpusim.Device]":
        """The kernel, compiled for the device, and the device with ``--set`` applied."""
        device = gpusim.device(self._device).replace(self.changes)
        return options.load_kernel(*self._source, device), device
