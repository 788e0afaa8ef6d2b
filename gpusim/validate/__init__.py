"""Predictions against measurements: published sets, and users' own."""

from gpusim.cases.case import Case
from gpusim.cases.catalog import cases
from gpusim.cases.own import own_cases
from gpusim.validate.evaluation import Outcome, evaluate
from gpusim.validate.summary import Summary, summarize

__all__ = ["Case", "Outcome", "Summary", "cases", "evaluate", "own_cases", "summarize"]
