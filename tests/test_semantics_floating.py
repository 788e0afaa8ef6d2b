"""Floating-point instructions against exact rational arithmetic.

The reference holds operands as Python floats, and exact results as fractions unless they are
zero, infinite or NaN. Results are compared by ``repr``, which tells -0 from +0 but no two NaNs.
"""

import itertools
import math
import operator
import struct
from fractions import Fraction
from functools import partial

import pytest
from hypothesis import given, settings, strategies as st
from test_semantics_integer import EDGES, TYPES, clamp, rows_of, words, wrap
from test_semantics_table import run

FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52), "tf32": (8, 10)}
NAMES = ["f16", "bf16", "f32", "f64"]
WHOLE = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}
few = settings(max_examples=15)


def decode(name, bits):
    if name in ("bf16", "tf32"):
        return decode("f32", bits << 16 if name == "bf16" else bits)
    code, size = {"f16": ("<e", 2), "f32": ("<f", 4), "f64": ("<d", 8)}[name]
    return struct.unpack(code, bits.to_bytes(size, "little"))[0]


def edges(name):
    exponent_bits, fraction_bits = FORMATS[name]
    unit, sign = 1 << fraction_bits, 1 << exponent_bits + fraction_bits
    one, infinity = sign // 2 - unit, sign - unit
    both_signs = [0, 1, one, one + 1, infinity - 1, infinity]
    return [*both_signs, *(each | sign for each in both_signs), unit, one - unit, infinity + 1]


def patterns(name):
    exponent_bits, fraction_bits = FORMATS[name]
    anything = words.map(lambda word: word % 2 ** (1 + exponent_bits + fraction_bits))
    one, sign = edges(name)[2], edges(name)[6]
    moderate = anything.map(lambda bits: bits & sign | one + bits % (8 << fraction_bits))
    return st.one_of(anything, moderate, st.sampled_from(edges(name)))


def largest(name):
    exponent_bits, fraction_bits = FORMATS[name]
    return math.ldexp(2 - 2**-fraction_bits, 2 ** (exponent_bits - 1) - 1)


def round_to(name, rounding, exact):
    if isinstance(exact, float) and (exact == 0 or not math.isfinite(exact)):
        return exact
    exact, (exponent_bits, fraction_bits) = Fraction(exact), FORMATS[name]
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, 2 - 2 ** (exponent_bits - 1)) - fraction_bits)
    magnitude, sign = abs(WHOLE[rounding](exact / step) * step), -1.0 if exact < 0 else 1.0
    if magnitude > largest(name):
        magnitude = math.inf if rounding in ("rn", "rm" if exact < 0 else "rp") else largest(name)
    return sign * float(magnitude)


def exact_product(a, b):
    return Fraction(a) * Fraction(b) if a and b and math.isfinite(a) and math.isfinite(b) else a * b


def exact_sum(rounding, a, c):
    if isinstance(a, float) and not math.isfinite(a):
        return a + c
    if not math.isfinite(c):
        return c
    signs = [a < 0 or (a == 0 and math.copysign(1, a) < 0), math.copysign(1, c) < 0]
    return Fraction(a) + Fraction(c) or (-0.0 if (any if rounding == "rm" else all)(signs) else 0.0)


def exact_quotient(a, b):
    if b == 0:
        return a * math.copysign(math.inf, b)
    return Fraction(a) / Fraction(b) if a and math.isfinite(a) and math.isfinite(b) else a / b


def exact_root(a):
    """The root, or a number so close that nothing rounds differently."""
    if not 0 < a < math.inf:
        return math.nan if a < 0 else a
    scaled = int(Fraction(a) * 4**700)
    root = math.isqrt(scaled)
    return Fraction(2 * root + (root * root != scaled), 2**701)


def ftz(name, value):
    tiny = decode(name, 1 << FORMATS[name][1])
    return math.copysign(0, value) if abs(value) < tiny else value


def sat(value):
    return min(value, 1.0) if value > 0 else 0.0


def relu(value):
    return 0.0 if value <= 0 else value


def check_floats(mnemonic, rows, reference, source, target):
    for row, bits in zip(rows, run(mnemonic, rows), strict=True):
        values = [decode(source, each) if source in FORMATS else wrap(source, each) for each in row]
        assert repr(decode(target, bits)) == repr(reference(*values)), (mnemonic, values)


def check_arithmetic(name, rounding, rows):
    def check(form, count, exact, before=float, after=float):
        def reference(*values):
            return after(round_to(name, rounding, exact(*map(before, values))))

        lanes = list({row[:count] for row in rows})
        check_floats(f"{form}.{rounding}.{name}", lanes, reference, name, name)

    check("add", 2, partial(exact_sum, rounding))
    check("sub", 2, lambda a, b: exact_sum(rounding, a, -b))
    check("mul", 2, exact_product)
    check("fma", 3, lambda a, b, c: exact_sum(rounding, exact_product(a, b), c))
    if name in ("f32", "f64"):
        check("div", 2, exact_quotient)
        check("rcp", 1, partial(exact_quotient, 1.0))
        check("sqrt", 1, exact_root)
    if name in ("f16", "f32"):
        check("add.ftz", 2, partial(exact_sum, rounding), partial(ftz, name), partial(ftz, name))
        check("mul.sat", 2, exact_product, after=sat)


MODES = [("f16", "rn"), ("bf16", "rn"), *itertools.product(("f32", "f64"), WHOLE)]


@pytest.mark.parametrize(("name", "rounding"), MODES)
def test_arithmetic_at_the_edges(name, rounding):
    check_arithmetic(name, rounding, list(itertools.product(edges(name), repeat=3)))


@pytest.mark.parametrize(("name", "rounding"), MODES)
@few
@given(st.data())
def test_arithmetic(name, rounding, data):
    rows = data.draw(rows_of(*[patterns(name)] * 3))
    products = run(f"mul.{name}", [row[:2] for row in rows])
    cancelling = [(a, b, p ^ edges(name)[6]) for (a, b, _), p in zip(rows, products, strict=True)]
    check_arithmetic(name, rounding, rows + cancelling)


def test_fma_is_not_rounded_twice():
    # 24929 * 673 is 2**24 + 1, halfway between two floats, so the smallest addend breaks the tie.
    a, b = (int.from_bytes(struct.pack(">f", each)) for each in (24929, 673))
    assert run("fma.rn.f32", [(a, b, 0), (a, b, 1)]) == [0x4B800000, 0x4B800001]
    assert run("fma.rn.bf16", [(0x4214, 0x40E0, 0x8001)]) == [0x4381]  # 37 * 7 - tiny is 258


def check_conversions(source, lanes):
    for (rounding, whole), target in itertools.product(WHOLE.items(), NAMES):
        reference = partial(round_to, target, rounding)
        if source == target:
            check_floats(
                f"cvt.{rounding}i.{target}.{source}", lanes, to_whole(whole), source, target
            )
        elif source in FORMATS and all(map(operator.ge, FORMATS[target], FORMATS[source])):
            check_floats(f"cvt.{target}.{source}", lanes, float, source, target)
        else:
            check_floats(f"cvt.{rounding}.{target}.{source}", lanes, reference, source, target)


def to_whole(whole):
    return lambda value: math.copysign(whole(value), value) if math.isfinite(value) else value


def check_truncations(source, lanes):
    values = [decode(source, bits) for (bits,) in lanes]
    for (rounding, whole), target in itertools.product(WHOLE.items(), ("u8", "s8", *TYPES)):
        for_nan = 1 << int(target[1:]) - 1 if "64" in source + target else 0
        expected = [for_nan if v != v else clamp(target, to_whole(whole)(v)) for v in values]
        results = run(f"cvt.{rounding}i.{target}.{source}", lanes)
        assert results == [int(each) % 2 ** int(target[1:]) for each in expected]


@pytest.mark.parametrize("source", NAMES)
@few
@given(st.data())
def test_conversions_from_floats(source, data):
    limits = [(int.from_bytes(struct.pack(">d", each)),) for each in (*EDGES, 2**64, -(2**31), 2.5)]
    limits = limits if source == "f64" else [(b,) for b in run(f"cvt.rn.{source}.f64", limits)]
    lanes = data.draw(st.just(limits + [(b,) for b in edges(source)]) | rows_of(patterns(source)))
    check_conversions(source, lanes)
    check_truncations(source, lanes)


@pytest.mark.parametrize("source", ["s8", *TYPES])
@few
@given(st.just([(each,) for each in (*EDGES, 2**62 + 2**38 + 1)]) | rows_of(words))
def test_conversions_from_integers(source, lanes):
    check_conversions(source, lanes)


@pytest.mark.parametrize("target", ["f16", "bf16", "tf32"])
@few
@given(st.just([(each,) for each in edges("f32")]) | rows_of(patterns("f32")))
def test_clamped_conversions(target, lanes):
    def finite(value):
        return math.copysign(largest(target), value) if math.isinf(value) else value

    for rounding, (form, after) in itertools.product(
        ("rn", "rz"), (("relu", relu), ("satfinite", finite))
    ):
        expected = [after(round_to(target, rounding, decode("f32", bits))) for (bits,) in lanes]
        results = run(f"cvt.{rounding}.{form}.{target}.f32", lanes)
        assert repr([decode(target, each) for each in results]) == repr(expected)


@pytest.mark.parametrize(("name", "fraction_bits", "count"), [("e4m3", 3, 127), ("e5m2", 2, 124)])
def test_eight_bit_floats(name, fraction_bits, count):
    unit, bias = 2**fraction_bits, 2 ** (6 - fraction_bits) - 1
    fields = [divmod(code, unit) for code in range(count)]
    values = [math.ldexp(f / unit + (e > 0), max(e, 1) - bias) for e, f in fields]
    pairs = run(f"cvt.rn.f16x2.{name}x2", [(code << 8 | code | 0x80,) for code in range(count)])
    assert [decode("f16", each >> 16) for each in pairs] == values
    assert [-decode("f16", each & 0xFFFF) for each in pairs] == values

    def nearest(value):
        value = min(value, values[-1])
        return min(range(count), key=lambda code: (abs(values[code] - value), code % 2))

    halves = [bits + step for bits in range(64, 0x7C00, 64) for step in (0, 1)] + [0, 0x7C00]
    codes = run(f"cvt.rn.satfinite.{name}x2.f16x2", [(h << 16 | h | 0x8000,) for h in halves])
    assert codes == [nearest(decode("f16", each)) * 0x101 | 0x80 for each in halves]
    assert run(f"cvt.rn.satfinite.relu.{name}x2.f32", [(0x7FC00000, 0xBF800000)]) == [0x7F00]


def test_conversions_by_example():
    assert run("cvt.rn.f16x2.f32", [(0x3F800000, 0xC0000000)]) == [0x3C00_C000]
    assert run("cvt.rna.tf32.f32", [(0xBF801000,)]) == [0xBF802000]
    assert run("cvt.rpi.ftz.s32.f32", [(1,), (0x00800000,)]) == [0, 1]
    assert run("cvt.rn.ftz.f32.f64", [(0xB7D0 << 48,)]) == [0x80000000]
    assert run("cvt.sat.f32.f32", [(0x7FC00000,), (0x40000000,)]) == [0, 0x3F800000]


def extreme(pick, keeps_nan, *values):
    numbers = [each for each in values if not math.isnan(each)]
    if not numbers or (keeps_nan and len(numbers) < len(values)):
        return math.nan
    return pick(numbers, key=lambda each: (each, math.copysign(1, each)))


def with_xor_of_signs(pick, a, b):
    return extreme(pick, False, abs(a), abs(b)) * math.copysign(1, a) * math.copysign(1, b)


@pytest.mark.parametrize("name", NAMES)
def test_signs_and_extremes(name):
    def check(form, count, reference):
        rows = list(itertools.product(edges(name), repeat=count))
        check_floats(f"{form}.{name}", rows, reference, name, name)

    check("abs", 1, abs)
    check("neg", 1, operator.neg)
    for pick in (min, max):
        check(pick.__name__, 2, partial(extreme, pick, False))
        if name != "f64":
            check(f"{pick.__name__}.NaN", 2, partial(extreme, pick, True))
            check(f"{pick.__name__}.xorsign.abs", 2, partial(with_xor_of_signs, pick))
    if name == "f32":
        check("copysign", 2, lambda a, b: math.copysign(b, a))
        check("max.abs", 3, lambda *values: extreme(max, False, *map(abs, values)))


@pytest.mark.parametrize("name", NAMES)
def test_comparisons(name):
    rows = list(itertools.product(edges(name), repeat=2))
    pairs = [(decode(name, a), decode(name, b)) for a, b in rows]
    unordered = [math.isnan(a) or math.isnan(b) for a, b in pairs]
    for relation in ("eq", "ne", "lt", "le", "gt", "ge"):
        truth = list(
            zip(itertools.starmap(getattr(operator, relation), pairs), unordered, strict=True)
        )
        assert run(f"setp.{relation}.{name}", rows) == [t and not u for t, u in truth]
        assert run(f"setp.{relation}u.{name}", rows) == [t or u for t, u in truth]
    assert run(f"setp.nan.{name}", rows) == unordered
    assert run(f"setp.num.{name}", rows) == [not each for each in unordered]


def test_classes():
    lanes = [(0,), (1,), (0x3F800000,), (0xFF800000,), (0x7FC00000,)]
    expected = {
        "finite": [1, 1, 1, 0, 0],
        "infinite": [0, 0, 0, 1, 0],
        "number": [1, 1, 1, 1, 0],
        "notanumber": [0, 0, 0, 0, 1],
        "normal": [1, 0, 1, 0, 0],
        "subnormal": [0, 1, 0, 0, 0],
    }
    assert {name: run(f"testp.{name}.f32", lanes) for name in expected} == expected
    assert run("setp.eq.ftz.f32", [(0, 1)]) == [1]


@pytest.mark.parametrize("name", ["f16", "bf16"])
@few
@given(st.data())
def test_pairs_are_two_halves(name, data):
    low, high = data.draw(st.tuples(*[st.tuples(*[patterns(name)] * 3)] * 2))
    packed = tuple(a | b << 16 for a, b in zip(low, high, strict=True))
    for form, count in (("fma.rn.relu", 3), ("sub", 2), ("max", 2), ("tanh.approx", 1)):
        halves = run(f"{form}.{name}", [low[:count], high[:count]])
        (pair,) = run(f"{form}.{name}x2", [packed[:count]])
        results = [decode(name, each) for each in (pair & 0xFFFF, pair >> 16)]
        assert repr(results) == repr([decode(name, each) for each in halves])
    p, q = run(f"setp.lt.{name}", [low[:2], high[:2]])
    assert run(f"setp.lt.{name}x2", [packed[:2]], destinations=2) == [(p, q)]
    assert run(f"set.lt.s32.{name}x2", [packed[:2]]) == [(p | q << 16) * 0xFFFF]
    assert run(f"set.lt.{name}x2.{name}x2", [packed[:2]]) == [(p | q << 16) * edges(name)[2]]


FUNCTIONS = {
    "rcp": lambda x: 1 / x,
    "sqrt": math.sqrt,
    "rsqrt": lambda x: x**-0.5,
    "sin": math.sin,
    "cos": math.cos,
    "lg2": math.log2,
    "ex2": math.exp2,
    "tanh": math.tanh,
}


@given(st.integers(0x3A000000, 0x42000000))
def test_approximations(bits):
    for opcode, function in FUNCTIONS.items():
        (result,) = run(f"{opcode}.approx.f32", [(bits,)])
        assert decode("f32", result) == pytest.approx(function(decode("f32", bits)), rel=2**-21)


def test_special_forms_by_example():
    huge, one = 0x7F000000, 0x3F800000
    assert run("div.approx.f32", [(huge, huge), (one, 0x40000000)]) == [0, 0x3F000000]
    assert run("div.full.f32", [(huge, huge)]) == [one]
    lanes = [(0x40080000_FFFFFFFF,), (0x000FFFFF << 32,), (0xFFF8 << 48,)]
    assert run("rcp.approx.ftz.f64", lanes) == [0x3FD55555 << 32, 0x7FF << 52, 0x7FFFFFFF << 32]
    assert run("ex2.approx.ftz.bf16", [(0x4000,), (0xC302,)]) == [0x4080, 0]
    assert run("fma.rn.relu.f16", [(0x3C00, 0xC000, 0), (0xFE00, 0, 0)]) == [0, 0x7FFF]
    assert run("fma.rn.f32.f16", [(0x4000, 0x4200, one)]) == [0x40E00000]
    assert run("add.f32x2", [(one << 32, one << 32 | one)]) == [0x40000000 << 32 | one]
