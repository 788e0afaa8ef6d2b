"""A kernel that is named but not yet loaded, as tables of cases and studies carry it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpusim.frontends.loading import load
from gpusim.launch.launch import Launch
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


@dataclass(frozen=True)
class KernelLaunch(Launch):
    """A launch together with the kernel that it runs."""

    build: Build = field(kw_only=True)
