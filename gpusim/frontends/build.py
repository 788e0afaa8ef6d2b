"""A kernel that is named but not yet loaded, as tables of cases and studies carry it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.frontends.loading import load
from gpusim.launch.interop import views
from gpusim.launch.launch import Launch, keyed
from gpusim.launch.memory import Pointer
from gpusim.launch.sizes import each_value
from gpusim.ptx.kernel import Kernel


class Build(NamedTuple):
    """A source file, the kernel's name in it, and the macros that it is compiled with."""

    source: Any
    kernel: str | None = None
    defines: Mapping[str, Any] = {}

    def load(self, arch: int | None) -> Kernel:
        """The kernel, compiled for a compute capability."""
        kernel: Kernel = load(self.source, self.kernel, defines=self.defines, arch=arch)
        return kernel


class _View(NamedTuple):
    """An array that is unpickled as a view of ``whole``, which one pickle holds only once."""

    array: Array
    whole: Array

    def __reduce__(self) -> tuple[Any, ...]:
        array, offset = self.array, self.array.ctypes.data - self.whole.ctypes.data
        return np.ndarray, (array.shape, array.dtype, self.whole, offset, array.strides)


@dataclass(frozen=True)
class KernelLaunch(Launch):
    """A launch together with the kernel that it runs. It can be sent to a worker process."""

    build: Build = field(kw_only=True)

    def values(self, kind: type) -> list[Any]:
        """The arguments of one type, with those inside tables and structs."""
        found: list[Any] = []
        each_value(found.append, keyed(self.args))
        return [each for each in found if isinstance(each, kind)]

    @property
    def is_local(self) -> bool:
        """Whether it points into a `DeviceMemory`, which exists in this process alone."""
        return bool(self.values(Pointer))

    def __getstate__(self) -> dict[str, Any]:
        """Views of one array are one buffer, and plain pickling would copy them apart."""
        places = views(self.values(np.ndarray))

        def kept(value: Any) -> Any:
            place = places.get(id(value))
            return _View(value, place.whole) if place and place.whole is not value else value

        return vars(self) | {"args": each_value(kept, keyed(self.args))}
