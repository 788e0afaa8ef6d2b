"""What-if studies and tuning: many predictions, over devices, launches and macros."""

from gpusim.analysis.study.definition import Study, Workload, define
from gpusim.analysis.study.files import read_study
from gpusim.analysis.study.results import Sweep
from gpusim.analysis.study.running import sweep
from gpusim.analysis.study.tuning import tune

__all__ = ["Study", "Sweep", "Workload", "define", "read_study", "sweep", "tune"]
