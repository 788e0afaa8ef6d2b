"""Comparisons and tests of floating-point class."""

import numpy as np

from gpusim.trace.semantics.bits import LOGIC
from gpusim.trace.semantics.dtypes import (
    BITS,
    FLOATS,
    HALVES,
    INTEGERS,
    PRED,
    SIGNED,
    UNSIGNED,
    dtype_of,
    element_of,
)
from gpusim.trace.semantics.formats import flush, is_subnormal, narrow, widen
from gpusim.trace.semantics.lanes import Lanes, Operation, join, split
from gpusim.trace.semantics.table import Decoder, Semantics, define, require, single

_EQUALITY: dict[str, Operation] = {"eq": np.equal, "ne": np.not_equal}
ORDER: dict[str, Operation] = _EQUALITY | {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_UNSIGNED_ORDER: dict[str, Operation] = ORDER | {
    "lo": np.less,
    "ls": np.less_equal,
    "hi": np.greater,
    "hs": np.greater_equal,
}
_FLOAT_ORDER: dict[str, Operation] = ORDER | {
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}
_RELATIONS = (
    dict.fromkeys(BITS, _EQUALITY)
    | dict.fromkeys(SIGNED, ORDER)
    | dict.fromkeys(UNSIGNED, _UNSIGNED_ORDER)
    | dict.fromkeys(FLOATS + HALVES, _FLOAT_ORDER)
)
_CLASSES: dict[str, Operation] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda a: ~np.isnan(a),
    "notanumber": np.isnan,
    "normal": lambda a: np.isfinite(a) & ~is_subnormal(a),
    "subnormal": is_subnormal,
}


def _relation(decoder: Decoder, name: str) -> Operation:
    relation = _RELATIONS[name][decoder.choice(_RELATIONS[name])]
    if element_of(name) in ("f16", "f32") and decoder.flag("ftz"):
        return lambda a, b: relation(flush(a), flush(b))
    if name in HALVES:
        return lambda a, b: relation(widen(a), widen(b))
    return relation


def _predicates(decoder: Decoder, name: str, count: int) -> Semantics:
    """One result for each half of a pair; otherwise the result and, if asked, its complement."""
    relation, element = _relation(decoder, name), dtype_of(element_of(name))
    combine = LOGIC.get(decoder.option(LOGIC))

    def compare(a: Lanes, b: Lanes) -> tuple[Lanes, ...]:
        result = relation(a, b)
        return (result,) if count == 1 else (result, ~result)

    def compare_pairs(a: Lanes, b: Lanes) -> tuple[Lanes, ...]:
        return tuple(map(relation, split(a, element), split(b, element)))

    inputs, outputs = (dtype_of(name),) * 2, (PRED,) * count
    compute = compare_pairs if name.endswith("x2") else compare
    if combine is None:
        return Semantics(inputs, outputs, compute)
    return Semantics(
        (*inputs, PRED), outputs, lambda a, b, c: tuple(combine(t, c) for t in compute(a, b))
    )


@define("setp")
def _set_predicate(decoder: Decoder) -> Semantics:
    name = decoder.type(*_RELATIONS)
    has_two = name.endswith("x2") if name in HALVES else len(decoder.instruction.destinations) == 2
    return _predicates(decoder, name, 1 + has_two)


def _results_of_set(source: str) -> tuple[str, ...]:
    if source.endswith("x2"):
        return ("u32", "s32", source)
    if source in HALVES:
        return ("u16", "s16", "u32", "s32", "bf16", source)
    return ("u32", "s32", "f32", "f16", "bf16")


@define("set")
def _set(decoder: Decoder) -> Semantics:
    result, source = decoder.type(*_RELATIONS), decoder.type(*_RELATIONS)
    require(result in _results_of_set(source))
    is_pair = source.endswith("x2")
    predicates = _predicates(decoder, source, 1 + is_pair)
    if result in INTEGERS:
        true = ~np.zeros((1, 1), dtype_of("u16" if is_pair else result))
    else:
        true = narrow(np.ones((1, 1)), element_of(result), "rn")

    def compute(*operands: Lanes) -> Lanes:
        return join(*(each * true for each in predicates.compute(*operands))).view(dtype_of(result))

    return single(predicates.inputs, dtype_of(result), compute)


@define("testp")
def _test_class(decoder: Decoder) -> Semantics:
    return single((dtype_of(decoder.type(*FLOATS)),), PRED, _CLASSES[decoder.choice(_CLASSES)])
