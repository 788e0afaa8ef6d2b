"""Have numba treat the engine's array indices as unsigned. They are never negative.

numba otherwise wraps each negative index as Python does. The checks take a fifth of the run time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import ir
from numba.core.rewrites import Rewrite, register_rewrite
from numba.extending import overload

_PREFIX = "$unsigned"


def _unsigned(index: Any) -> Any:
    """Stands for its overload, in compiled code."""


@overload(_unsigned, strict=False)  # type: ignore[untyped-decorator]
def _compile_unsigned(index: Any) -> Callable[[Any], Any]:
    if isinstance(index, types.Integer):
        return lambda index: np.uintp(index)
    if isinstance(index, types.BaseTuple) and len(index) == 2:
        return lambda index: (_unsigned(index[0]), _unsigned(index[1]))
    return lambda index: index


def _signed_lookup(statement: Any) -> Any:
    """The indexing that a statement does, unless it does none or has been rewritten."""
    value: Any = statement.value if isinstance(statement, ir.Assign) else None
    is_lookup = isinstance(value, ir.Expr) and value.op == "getitem"
    return value if is_lookup and not value.index.name.startswith(_PREFIX) else None


@register_rewrite("before-inference")
class UnsignedIndices(Rewrite):  # type: ignore[misc]
    """Turns ``array[index]`` into ``array[_unsigned(index)]``."""

    def match(self, function: Any, block: Any, *_: object) -> bool:
        """Whether a block of the engine has any left."""
        self._block = block
        module = function.func_id.modname
        is_engine = module.startswith("gpusim.engine.") and module != __name__
        return is_engine and any(map(_signed_lookup, block.body))

    def apply(self) -> Any:
        """The block, rewritten."""
        block = self._block.copy()
        block.clear()
        for statement in self._block.body:
            if lookup := _signed_lookup(statement):
                place = statement.loc
                cast, index = (block.scope.redefine(_PREFIX, place) for _ in range(2))
                block.append(ir.Assign(ir.Global("_unsigned", _unsigned, place), cast, place))
                block.append(ir.Assign(ir.Expr.call(cast, [lookup.index], (), place), index, place))
                lookup.index = index
            block.append(statement)
        return block
