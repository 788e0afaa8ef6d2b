"""Moves between registers, and selection."""

import numpy as np

from gpusim.trace.semantics.dtypes import BITS, FLOATS, INTEGERS, PRED, U32, dtype_of
from gpusim.trace.semantics.formats import flush
from gpusim.trace.semantics.lanes import join, select, split
from gpusim.trace.semantics.table import Decoder, Semantics, define, require, single

_SCALARS = BITS + INTEGERS + FLOATS

MBARRIER_COUNT_BITS = 20
"""The state of an mbarrier starts with its pending arrivals, in so many bits."""


@define("mov")
def _move(decoder: Decoder) -> Semantics:
    name = decoder.type("pred", "b128", *_SCALARS)
    if name == "b128":
        return _move_128(len(decoder.instruction.sources), len(decoder.instruction.destinations))
    dtype = dtype_of(name)
    sources, destinations = decoder.instruction.sources, decoder.instruction.destinations
    if len(sources) == len(destinations):
        length = int(decoder.option(("v2", "v4"))[1:] or 1)
        return Semantics((dtype,) * length, (dtype,) * length, lambda *values: values)
    count = max(len(sources), len(destinations))
    require(name in BITS and count in (2, 4) and count <= dtype.itemsize)
    element = np.dtype(f"u{dtype.itemsize // count}")
    if len(sources) == count:
        return single((element,) * count, dtype, join)
    return Semantics((dtype,), (element,) * count, lambda packed: split(packed, element))


def _move_128(sources: int, destinations: int) -> Semantics:
    """A 128-bit register is held as two halves."""
    halves, words = (dtype_of("b64"),) * 2, (U32,) * 4
    if sources == 4:
        return Semantics(words, halves, lambda a, b, c, d: (join(a, b), join(c, d)))
    if destinations == 4:
        return Semantics(halves, words, lambda low, high: (*split(low, U32), *split(high, U32)))
    return Semantics(halves, halves, lambda *values: values)


@define("selp")
def _select_by_predicate(decoder: Decoder) -> Semantics:
    dtype = dtype_of(decoder.type(*_SCALARS))
    return single((dtype, dtype, PRED), dtype, lambda a, b, c: select(c, a, b))


@define("slct")
def _select_by_sign(decoder: Decoder) -> Semantics:
    dtype, selector = dtype_of(decoder.type(*_SCALARS)), decoder.type("s32", "f32")
    inputs = (dtype, dtype, dtype_of(selector))
    if selector == "f32" and decoder.flag("ftz"):
        return single(inputs, dtype, lambda a, b, c: select(flush(c) >= 0, a, b))
    return single(inputs, dtype, lambda a, b, c: select(c >= 0, a, b))


@define("mbarrier.pending_count")
def _pending_count(decoder: Decoder) -> Semantics:
    state, count = dtype_of(decoder.type("b64")), (1 << MBARRIER_COUNT_BITS) - 1
    return single((state,), U32, lambda a: a.astype(U32) & count)
