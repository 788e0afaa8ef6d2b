"""How long a CUDA kernel takes on a real or imagined GPU, and why, with no GPU present."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpusim._util.version import VERSION
from gpusim.errors import GpusimError

if TYPE_CHECKING:
    from gpusim.analysis.advice import Advice, Difference, advise, diff
    from gpusim.analysis.formula import Formula, formula
    from gpusim.analysis.study import Sweep, Workload, sweep, tune
    from gpusim.analysis.study.kernel_tuner import simulated_gpu
    from gpusim.classic import Comparison, compare
    from gpusim.devices import Device, device
    from gpusim.frontends import load, parse_kernel
    from gpusim.frontends.binding import specialize
    from gpusim.launch.buffers import buffer_address
    from gpusim.launch.tensor_map import TensorMap
    from gpusim.lower.by_hand import Operation, Unit
    from gpusim.prediction.predict import predict, rank, simulate
    from gpusim.ptx.kernel import Kernel
    from gpusim.report.charts import plot_sweep
    from gpusim.result import Prediction
    from gpusim.trace.execution import run, trace_launch
    from gpusim.trace.records import Access, Step, Trace

__version__ = VERSION

__all__ = [
    "Access",
    "Advice",
    "Comparison",
    "Device",
    "Difference",
    "Formula",
    "GpusimError",
    "Kernel",
    "Operation",
    "Prediction",
    "Step",
    "Sweep",
    "TensorMap",
    "Trace",
    "Unit",
    "Workload",
    "advise",
    "buffer_address",
    "compare",
    "device",
    "diff",
    "formula",
    "load",
    "parse_kernel",
    "plot_sweep",
    "predict",
    "rank",
    "run",
    "simulate",
    "simulated_gpu",
    "specialize",
    "sweep",
    "trace_launch",
    "tune",
]

# Each name is imported on first use, since numba alone takes longer than `gpusim --help` may.
_MODULES = {
    "analysis.advice": ("Advice", "Difference", "advise", "diff"),
    "analysis.formula": ("Formula", "formula"),
    "classic": ("Comparison", "compare"),
    "devices": ("Device", "device"),
    "trace.execution": ("run", "trace_launch"),
    "frontends.binding": ("specialize",),
    "frontends": ("load", "parse_kernel"),
    "lower.by_hand": ("Operation", "Unit"),
    "prediction.predict": ("predict", "rank", "simulate"),
    "ptx.kernel": ("Kernel",),
    "report.charts": ("plot_sweep",),
    "result": ("Prediction",),
    "analysis.study": ("Sweep", "Workload", "sweep", "tune"),
    "analysis.study.kernel_tuner": ("simulated_gpu",),
    "launch.buffers": ("buffer_address",),
    "trace.records": ("Access", "Step", "Trace"),
    "launch.tensor_map": ("TensorMap",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"gpusim.{module}"), name)
    raise AttributeError(f"module 'gpusim' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
