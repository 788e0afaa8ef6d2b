"""Nakano's memory machines, algorithms for them, and the algorithms' times in closed form."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
