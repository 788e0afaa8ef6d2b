"""Closed forms: a kernel's counts and its time, as expressions in its sizes and the device."""

from gpusim.analysis.formula.checking import Check, NoClosedForm
from gpusim.analysis.formula.closed_form import Formula
from gpusim.analysis.formula.derivation import formula
from gpusim.analysis.formula.equations import Term
from gpusim.analysis.formula.regimes import Crossover

__all__ = ["Check", "Crossover", "Formula", "NoClosedForm", "Term", "formula"]
