"""Which changes would speed a kernel up most, and how two predictions differ."""

from gpusim.analysis.advice.advising import advise
from gpusim.analysis.advice.difference import Difference, diff
from gpusim.analysis.advice.records import Advice, JointUpgrade, Remedy, Upgrade

__all__ = ["Advice", "Difference", "JointUpgrade", "Remedy", "Upgrade", "advise", "diff"]
