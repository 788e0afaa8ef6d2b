"""What Triton and Numba kernels share: they have no code until their arguments are known."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from gpusim.errors import GpusimError
from gpusim.frontends.entries import parse_kernel
from gpusim.launch.launch import Args, Launch, keyed
from gpusim.ptx.kernel import Kernel

_ARCHITECTURES = (75, 80, 86, 89, 90, 100, 120)
_DEFAULT_ARCHITECTURE = 80
_MAX_MESSAGE_CHARACTERS = 2000


@dataclass(frozen=True)
class ArrayArgument:
    """An array as a compiler sees it. ``buffer`` is what its pointer is bound to.

    ``dtype`` is NumPy's, or the name of a type that NumPy lacks, such as ``bfloat16``.
    """

    name: str
    buffer: object
    dtype: Any
    shape: tuple[int, ...]
    strides_bytes: tuple[int, ...]
    item_bytes: int
    offset_bytes: int = 0  # from the start of its allocation


class PythonKernel(ABC):
    """A Triton or Numba kernel. It is compiled anew for each kind of argument."""

    def __init__(self, name: str, parameter_names: Sequence[str], arch: int | None) -> None:
        self.name, self.parameter_names, self.arch = name, tuple(parameter_names), arch

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @abstractmethod
    def specialize(self, launch: Launch, arch: int) -> tuple[Kernel, Launch]:
        """The code for a launch with named arguments, and the launch as that code takes it."""

    def configurations(self, args: Mapping[str, Any]) -> list["Configuration"]:
        """The variants that an autotuner would choose from. Most kernels have only one."""
        return [Configuration({}, self)]

    def by_name(self, args: Args) -> dict[str, Any]:
        """Arguments that are keyed by position or name, under their names."""
        positions = {str(at): name for at, name in enumerate(self.parameter_names)}
        named: dict[str, Any] = {}
        for key, value in keyed(args).items():
            name = positions.get(str(key), str(key))
            if not name.isidentifier():
                raise self.unknown_argument(name)
            if name in named:
                raise GpusimError(f"{self.name}: argument {name} is given twice; drop one")
            named[name] = value
        return named

    def unknown_argument(self, name: str) -> GpusimError:
        """The error for a key that names no parameter."""
        known = ", ".join(self.parameter_names) or "none"
        return GpusimError(f"{self.name} has no argument {name}; it has {known}")

    def refuse_missing(self, named: Mapping[str, Any]) -> None:
        """Every argument is needed, since its type shapes the code."""
        if missing := [name for name in self.parameter_names if name not in named]:
            raise GpusimError(
                f"{self.name} is compiled for its arguments, and lacks {', '.join(missing)}; "
                "add to args a number, an array, or a type and shape such as 'f32[64,64]'"
            )


class Configuration(NamedTuple):
    """An autotuner's ``settings``, and the kernel with them fixed."""

    settings: dict[str, Any]
    kernel: PythonKernel


def nearest_architecture(compute_capability: int | None) -> int:
    """The newest architecture that Triton, Numba and NVRTC all know and the device can run."""
    wanted = compute_capability or _DEFAULT_ARCHITECTURE
    return max((each for each in _ARCHITECTURES if each <= wanted), default=_ARCHITECTURES[0])


def python_kernel(ptx: str, function: Any, names: Sequence[str | None]) -> Kernel:
    """The only entry of the PTX that was made from a Python function."""
    name, file = function.__name__, function.__code__.co_filename
    kernel = parse_kernel(ptx, None, f"{name} (PTX)")
    hidden = (None,) * (len(kernel.entry.parameters) - len(names))
    return replace(
        kernel, name=name, parameter_names=(*names, *hidden), source_path=file, compiled_from=file
    )


@contextmanager
def blamed_on(what: str) -> Iterator[None]:
    """Turn whatever a compiler or a user's callback raises into a GpusimError about ``what``."""
    try:
        yield
    except GpusimError:
        raise
    except Exception as error:
        innermost: BaseException = error
        while innermost.__cause__:
            innermost = innermost.__cause__
        texts = dict.fromkeys(str(each).strip() for each in (error, innermost))
        reason = "\n".join(texts)[:_MAX_MESSAGE_CHARACTERS]
        raise GpusimError(f"{what}\n{type(error).__name__}: {reason}") from error
