"""How long a CUDA kernel takes on a real or imagined GPU, and why, with no GPU present."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpusim._util.rendering import Hooks
from gpusim._util.version import VERSION
from gpusim.errors import GpusimError as GpusimError

if TYPE_CHECKING:
    from gpusim.analysis.advice import Advice as Advice
    from gpusim.analysis.advice import Difference as Difference
    from gpusim.analysis.advice import advise as advise
    from gpusim.analysis.advice import diff as diff
    from gpusim.analysis.formula import Formula as Formula
    from gpusim.analysis.formula import formula as formula
    from gpusim.analysis.study import Sweep as Sweep
    from gpusim.analysis.study import Workload as Workload
    from gpusim.analysis.study import sweep as sweep
    from gpusim.analysis.study import tune as tune
    from gpusim.analysis.study.kernel_tuner import simulated_gpu as simulated_gpu
    from gpusim.assumptions import Assumption as Assumption
    from gpusim.classic import Comparison as Comparison
    from gpusim.classic import compare as compare
    from gpusim.devices import Device as Device
    from gpusim.devices import device as device
    from gpusim.frontends import load as load
    from gpusim.frontends import parse_kernel as parse_kernel
    from gpusim.frontends.binding import specialize as specialize
    from gpusim.launch.buffers import buffer_address as buffer_address
    from gpusim.launch.memory import DeviceMemory as DeviceMemory
    from gpusim.launch.memory import Pointer as Pointer
    from gpusim.launch.tensor_map import TensorMap as TensorMap
    from gpusim.lower.by_hand import Operation as Operation
    from gpusim.lower.by_hand import Unit as Unit
    from gpusim.prediction.predict import predict as predict
    from gpusim.prediction.predict import rank as rank
    from gpusim.prediction.predict import simulate as simulate
    from gpusim.ptx.kernel import Kernel as Kernel
    from gpusim.report.charts import plot_sweep as plot_sweep
    from gpusim.result import Prediction as Prediction
    from gpusim.trace.execution import run as run
    from gpusim.trace.execution import trace_launch as trace_launch
    from gpusim.trace.records import Access as Access
    from gpusim.trace.records import Step as Step
    from gpusim.trace.records import Trace as Trace

__version__ = VERSION

# Each name is imported on first use, since numba alone takes longer than `gpusim --help` may.
_MODULES = {
    "analysis.advice": ("Advice", "Difference", "advise", "diff"),
    "analysis.formula": ("Formula", "formula"),
    "analysis.study": ("Sweep", "Workload", "sweep", "tune"),
    "analysis.study.kernel_tuner": ("simulated_gpu",),
    "assumptions": ("Assumption",),
    "classic": ("Comparison", "compare"),
    "devices": ("Device", "device"),
    "frontends": ("load", "parse_kernel"),
    "frontends.binding": ("specialize",),
    "launch.buffers": ("buffer_address",),
    "launch.memory": ("DeviceMemory", "Pointer"),
    "launch.tensor_map": ("TensorMap",),
    "lower.by_hand": ("Operation", "Unit"),
    "prediction.predict": ("predict", "rank", "simulate"),
    "ptx.kernel": ("Kernel",),
    "report.charts": ("plot_sweep",),
    "result": ("Prediction",),
    "trace.execution": ("run", "trace_launch"),
    "trace.records": ("Access", "Step", "Trace"),
}

__all__ = ["GpusimError", *(name for names in _MODULES.values() for name in names)]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"gpusim.{module}"), name)
    raise AttributeError(f"module 'gpusim' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def _page(result: object, **options: Any) -> str:
    from gpusim.report.pages import page

    return page(result, **options)


def _cluster_plot(clustering: Any) -> Any:
    from gpusim.report.clusters import cluster_plot

    return cluster_plot(clustering)


Hooks.page, Hooks.cluster_plot = _page, _cluster_plot
