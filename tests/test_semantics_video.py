"""The video instructions and the smallest floats, against Python's integers and the manual."""

import operator

import numpy as np
import pytest
from hypothesis import given, strategies as st
from snippets import kernel

from gpusim.trace.semantics import resolve

WORDS = st.integers(0, 2**32 - 1) | st.sampled_from([0x80808080, 0x7FFF7FFF, 2**32 - 1, 2**31])
TYPES = st.sampled_from(["u32", "s32"])
PARTS = st.sampled_from(["", ".b0", ".b1", ".b2", ".b3", ".h0", ".h1"])
OPERATIONS = {"vadd": operator.add, "vsub": operator.sub, "vmin": min, "vmax": max}
OPERATIONS["vabsdiff"] = lambda a, b: abs(a - b)


def computed(text, *values):
    semantics = resolve(kernel(text).entry.instructions[-2])
    inputs = (
        np.array([[each]], dtype) for each, dtype in zip(values, semantics.inputs, strict=False)
    )
    with np.errstate(all="ignore"):
        return semantics.compute(*inputs)[0].item()


def bytes_of(selector):
    size = {"": 4, ".b": 1, ".h": 2}[selector[:2]]
    start = int(selector[2:] or 0) * size
    return slice(start, start + size)


def part(word, selector, name):
    data = word.to_bytes(8, "little")[bytes_of(selector)]
    return int.from_bytes(data, "little", signed=name == "s32")


def merged(word, selector, value, name, saturates):
    data, bits = bytearray(word.to_bytes(4, "little")), 8 * len(range(4)[bytes_of(selector)])
    low = -(2 ** (bits - 1)) if name == "s32" else 0
    value = min(max(value, low), low + 2**bits - 1) if saturates else value
    data[bytes_of(selector)] = (value % 2**bits).to_bytes(bits // 8, "little")
    return int.from_bytes(data, "little")


@given(
    st.sampled_from(list(OPERATIONS)),
    st.tuples(TYPES, TYPES, TYPES),
    st.tuples(PARTS, PARTS, PARTS),
    st.booleans(),
    WORDS,
    WORDS,
    WORDS,
)
def test_scalar(opcode, types, parts, saturates, a, b, c):
    operands = f"%r0{parts[0]}, %r1{parts[1]}, %r2{parts[2]}" + ", %r3" * bool(parts[0])
    value = OPERATIONS[opcode](part(a, parts[1], types[1]), part(b, parts[2], types[2]))
    found = computed(f"{opcode}.{'.'.join(types)}{'.sat' * saturates} {operands};", a, b, c)
    assert found == merged(c, parts[0], value, types[0], saturates)


@given(
    st.sampled_from(list(OPERATIONS)),
    st.tuples(TYPES, TYPES, TYPES),
    st.permutations("01234567"),
    st.sampled_from(["", ".sat", ".add"]),
    WORDS,
    WORDS,
    WORDS,
)
def test_quads(opcode, types, order, option, a, b, c):
    left, right = "".join(order[:4]), "".join(order[4:])
    expected = c
    for at in (0, 1, 3):
        pair = (
            part(b << 32 | a, f".b{picks[3 - at]}", name)
            for picks, name in ((left, types[1]), (right, types[2]))
        )
        value = OPERATIONS[opcode](*pair)
        expected = (
            expected + value
            if option == ".add"
            else merged(expected, f".b{at}", value, types[0], option)
        )
    text = f"{opcode}4.{'.'.join(types)}{option} %r0.b310, %r1.b{left}, %r2.b{right}, %r3;"
    assert computed(text, a, b, c) == expected % 2**32


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("vavrg2.s32.s32.s32 %r0, %r1, %r2, %r3", (0xFFFD_0003, 0, 0), 0xFFFE_0002),
        ("vset2.s32.u32.lt %r0.h0, %r1.h01, %r2, %r3", (0xFFFF_0000, 0, 0x1234_5678), 0x1234_0001),
        ("vset4.u32.u32.eq.add %r0, %r1, %r2, %r3", (0x01020304, 0x01000304, 10), 13),
        ("vset.s32.u32.lt.add %r0, %r1, %r2, %r3", (2**32 - 1, 0, 5), 6),
        ("vadd.s32.u32.u32.min %r0, %r1, %r2, %r3", (2**32 - 1, 1, 7), 7),
        ("vshl.u32.u32.u32.sat.clamp %r0, %r1, %r2", (1, 40), 2**32 - 1),
        ("vshl.u32.u32.u32.wrap %r0, %r1, %r2", (1, 33), 2),
        ("vshr.s32.s32.u32.clamp %r0, %r1.b1, %r2", (0x8000, 99), 2**32 - 1),
        ("vmad.s32.s32.s32 %r0, -%r1.h1, %r2, %r3", (0x30000, 5, 100), 85),
        ("vmad.s32.u32.u32.sat %r0, %r1, %r2, -%r3", (2**32 - 1, 2**32 - 1, 1), 2**31 - 1),
        ("vmad.u32.u32.u32.po.shr7 %r0, %r1, %r2, %r3", (2**31, 4, 127), 2**26 + 1),
        ("cvt.rn.satfinite.e2m1x2.f32 %h0, %r1, %r2", (-100.0, 2.5), 0xF4),
        ("cvt.rn.satfinite.e3m2x2.f32 %h0, %r1, %r2", (np.nan, 0.0625), 0x1F01),
        ("cvt.rn.f16x2.e2m3x2 %r0, %h0", (0x1F21,), 0x4780_B000),
        ("cvt.rn.satfinite.e4m3x2.bf16x2 %h0, %r0", (0x3F80_C000,), 0x38C0),
    ],
)
def test_worked_values(text, values, expected):
    assert computed(f"{text};", *values) == expected
