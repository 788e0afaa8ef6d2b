"""Integer and bit instructions against the manual's definitions, on Python integers."""

import itertools
import operator
from fractions import Fraction
from functools import partial

import pytest
import snippets
from hypothesis import given, settings, strategies as st
from test_semantics_table import check, run

from gpusim.ptx.syntax import Immediate, Register

TYPES = [f"{kind}{width}" for kind in "us" for width in (16, 32, 64)]
EDGES = [0, 1, -1, -7, *(2**n - d for n in (15, 31, 63) for d in (0, 1))]
COUNTS = [0, 1, 15, 16, 31, 32, 33, 63, 64, 255, 259, 2**31, 2**32 - 1]
words = st.sampled_from(EDGES) | st.binary(min_size=8, max_size=8).map(int.from_bytes)
counts = st.sampled_from(COUNTS) | st.integers(0, 70)
few = settings(max_examples=15)


def rows_of(*columns):
    return st.lists(st.tuples(*columns), min_size=8, max_size=8)


def wrap(name, value):
    """The value of a type that has these low bits."""
    width = int(name[1:])
    value %= 2**width
    return value - 2**width if name[0] == "s" and value >> width - 1 else value


def clamp(name, value):
    width = int(name[1:])
    low = -(2 ** (width - 1)) if name[0] == "s" else 0
    return max(low, min(value, low + 2**width - 1))


def check_values(mnemonic, rows, reference, width):
    """Compare the low bits of the reference, giving it as many columns as it takes."""
    rows = list({row[: reference.__code__.co_argcount] for row in rows})
    check(mnemonic, rows, lambda *row: reference(*row) % 2**width)


def check_arithmetic(name, rows):
    width = int(name[1:])
    rows = [tuple(wrap(name, each) for each in row) for row in rows]
    short = partial(wrap, f"{name[0]}24")
    references = {
        "add": lambda a, b: a + b,
        "sub": lambda a, b: a - b,
        "mul.lo": lambda a, b: a * b,
        "mul.hi": lambda a, b: a * b >> width,
        "mad.lo": lambda a, b, c: a * b + c,
        "mad.hi": lambda a, b, c: (a * b >> width) + c,
        "sad": lambda a, b, c: abs(a - b) + c,
        "div": lambda a, b: int(Fraction(a, b)) if b else -1,
        "rem": lambda a, b: a - b * int(Fraction(a, b)) if b else -1,
        "min": lambda a, b: min(a, b),
        "max": lambda a, b: max(a, b),
    }
    if name[0] == "s":
        references |= {"abs": lambda a: abs(a), "neg": lambda a: -a}
    if width == 32:
        references |= {
            "mul24.lo": lambda a, b: short(a) * short(b),
            "mad24.hi": lambda a, b, c: (short(a) * short(b) >> 16) + c,
        }
    if name == "s32":
        references |= {
            "add.sat": lambda a, b: clamp(name, a + b),
            "sub.sat": lambda a, b: clamp(name, a - b),
            "mad.hi.sat": lambda a, b, c: clamp(name, (a * b >> 32) + c),
            "mad24.hi.sat": lambda a, b, c: clamp(name, (short(a) * short(b) >> 16) + c),
            "min.relu": lambda a, b: max(0, min(a, b)),
        }
    for form, reference in references.items():
        check_values(f"{form}.{name}", rows, reference, width)
    if width < 64:
        check_values(f"mul.wide.{name}", rows, lambda a, b: a * b, 2 * width)
        check_values(f"mad.wide.{name}", rows, lambda a, b, c: a * b + c, 2 * width)


def check_carries(name, rows):
    modulus = 2 ** int(name[1:])
    rows = [(*(wrap(name, each) for each in row), carry) for row in rows for carry in (0, 1)]

    def total(*terms):
        exact = sum(each % modulus for each in terms)
        return exact % modulus, exact >= modulus

    def difference(a, b, no_borrow=1):
        exact = a % modulus - b % modulus - (1 - no_borrow)
        return exact % modulus, exact >= 0

    with_carry = list({(a, b, carry) for a, b, _, carry in rows})
    for opcode, reference in (("add", total), ("sub", difference)):
        check(f"{opcode}.cc.{name}", [row[:2] for row in with_carry], reference)
        check(f"{opcode}c.cc.{name}", with_carry, reference)
    check(f"addc.{name}", with_carry, lambda *row: total(*row)[0])
    check(f"mad.lo.cc.{name}", [row[:3] for row in rows], lambda a, b, c: total(a * b, c))
    check(f"madc.hi.cc.{name}", rows, lambda a, b, *rest: total(a * b // modulus, *rest))


def check_comparisons(name, rows):
    rows = list({(wrap(name, a), wrap(name, b), c & 1) for a, b, c in rows})
    names = {each: each for each in ("eq", "ne", "lt", "le", "gt", "ge")}
    names |= {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"} if name[0] == "u" else {}
    for modifier, relation in names.items():
        truth = [(getattr(operator, relation)(a, b), c) for a, b, c in rows]
        pairs = [row[:2] for row in rows]
        assert run(f"setp.{modifier}.{name}", pairs) == [t for t, _ in truth]
        both = run(f"setp.{modifier}.and.{name}", rows, destinations=2)
        assert both == [(t and c, not t and c) for t, c in truth]
        assert run(f"set.{modifier}.s32.{name}", pairs) == [0xFFFFFFFF * t for t, _ in truth]
        ones = run(f"set.{modifier}.xor.f32.{name}", rows)
        assert ones == [0x3F800000 * (t ^ c) for t, c in truth]


def check_conversions(name, rows):
    for source in (name, f"{name[0]}8"):
        values = list({wrap(source, row[0]) for row in rows})
        for target in ("u8", "s8", *TYPES):
            lanes, modulus = [(each,) for each in values], 2 ** int(target[1:])
            assert run(f"cvt.{target}.{source}", lanes) == [each % modulus for each in values]
            if any(clamp(target, each) != each for each in values):
                expected = [clamp(target, each) % modulus for each in values]
                assert run(f"cvt.sat.{target}.{source}", lanes) == expected


def check_all(name, rows):
    check_arithmetic(name, rows)
    check_comparisons(name, rows)
    check_conversions(name, rows)
    if int(name[1:]) >= 32:
        check_carries(name, rows)


@pytest.mark.parametrize("name", TYPES)
def test_arithmetic_at_the_edges(name):
    check_all(name, list(itertools.product(EDGES, repeat=3)))


@pytest.mark.parametrize("name", TYPES)
@few
@given(rows_of(words, words, words))
def test_arithmetic(name, rows):
    check_all(name, rows)


def check_fields(name, rows):
    width, is_signed = int(name[1:]), name[0] == "s"
    rows = [(wrap(name, a), b, c) for a, b, c in rows]

    def extract(a, start, length):
        start, length = start & 255, length & 255
        sign = a >> min(start + length - 1, width - 1) & 1 if is_signed and length else 0
        inside = min(length, width - start)
        return sum((a >> start + i & 1 if i < inside else sign) << i for i in range(width))

    def insert(a, b, start, length):
        for i in range(min(length & 255, width - (start & 255))):
            b = b & ~(1 << (start & 255) + i) | (a >> i & 1) << (start & 255) + i
        return b

    def highest(a):
        return (~a if a < 0 else a).bit_length() - 1

    check_values(f"shr.{name}", rows, lambda a, b: a >> min(b, width), width)
    check_values(f"shl.b{width}", rows, lambda a, b: a << min(b, width), width)
    if width == 16:
        return
    check_values(f"bfe.{name}", rows, extract, width)
    check_values(f"bfi.b{width}", [(a, ~a // 3, b, c) for a, b, c in rows], insert, width)
    check_values(f"bfind.{name}", rows, highest, 32)
    check_values(
        f"bfind.shiftamt.{name}", rows, lambda a: -1 if a in (0, -1) else width - 1 - highest(a), 32
    )
    if not is_signed:
        check_values(f"popc.b{width}", rows, lambda a: a.bit_count(), 32)
        check_values(f"clz.b{width}", rows, lambda a: width - a.bit_length(), 32)
        check_values(f"brev.b{width}", rows, lambda a: int(f"{a:0{width}b}"[::-1], 2), width)


@pytest.mark.parametrize("name", TYPES)
def test_fields_at_the_edges(name):
    check_fields(name, list(itertools.product(EDGES, COUNTS, COUNTS)))


@pytest.mark.parametrize("name", TYPES)
@few
@given(rows_of(words, counts, counts))
def test_fields(name, rows):
    check_fields(name, rows)


@pytest.mark.parametrize("mode", ["clamp", "wrap"])
@few
@given(words, words)
def test_clamped_and_wrapped_counts(mode, low, high):
    limit = partial(min, 32) if mode == "clamp" else (31).__and__
    low, high = low % 2**32, high % 2**32
    rows = [(low, high, count) for count in COUNTS]
    check_values(f"shf.l.{mode}.b32", rows, lambda a, b, n: (b << 32 | a) << limit(n) >> 32, 32)
    check_values(f"shf.r.{mode}.b32", rows, lambda a, b, n: (b << 32 | a) >> limit(n), 32)
    rows = [(low, count) for count in COUNTS]
    check_values(f"szext.{mode}.u32", rows, lambda a, n: a % 2 ** limit(n), 32)
    check_values(f"szext.{mode}.s32", rows, lambda a, n: limit(n) and wrap(f"s{limit(n)}", a), 32)
    rows = list(itertools.product(COUNTS, repeat=2))
    check_values(f"bmsk.{mode}.b32", rows, lambda a, n: 2 ** limit(n) - 1 << limit(a), 32)


@given(words)
def test_nth_set_bit(word):
    def reference(mask, base, offset):
        positions = range(base, 32) if offset > 0 else range(base, -1, -1) if offset else [base]
        found = [each for each in positions if mask >> each & 1][max(abs(offset) - 1, 0) :]
        return found[0] if found else -1

    rows = itertools.product([word], (0, 3, 16, 31), (-(2**31), -9, -1, 0, 1, 2, 32, 2**31 - 1))
    check_values("fns.b32", list(rows), reference, 32)


def test_logic():
    rows = [(0xF0F0F0F0, 0xCCCCCCCC, 0xAAAAAAAA)]
    registers = [Register(name) for name in "abc"]
    for table in range(256):
        sources = [*registers, Immediate(table)]
        assert run("lop3.b32", [(*rows[0], table)], sources) == [table * 0x01010101]
    sources = [*registers, Immediate(0x80), Register("q")]
    lanes = [(1, 1, 1, 0x80, 0), (1, 1, 0, 0x80, 0), (1, 1, 0, 0x80, 1)]
    assert run("lop3.or.b32", lanes, sources, destinations=2) == [(1, 1), (0, 0), (0, 1)]
    check_values("and.b32", rows, lambda a, b: a & b, 32)
    check_values("or.b16", rows, lambda a, b: a | b, 16)
    check_values("not.b64", rows, lambda a: ~a, 64)
    assert run("xor.pred", [(0, 0), (0, 1), (1, 1)]) == [0, 1, 0]
    assert run("cnot.b16", [(0,), (2,)]) == [1, 0]


def elements(name, word):
    return [wrap(name, word >> shift) for shift in range(0, 32, int(name[1:]))]


def pack(width, values):
    return sum(value % 2**width << width * index for index, value in enumerate(values))


BYTE_SOURCES = {
    "f4e": lambda c, i: c + i,
    "b4e": lambda c, i: (c - i) % 8,
    "rc8": lambda c, i: c,
    "ecl": max,
    "ecr": min,
    "rc16": lambda c, i: 2 * (c % 2) + i % 2,
}


@given(words, words, words)
def test_permutations(a, b, c):
    source = elements("s8", a) + elements("s8", b)
    picked = [source[n & 7] >> 7 if n & 8 else source[n] for n in elements("u4", c)[:4]]
    assert run("prmt.b32", [(a, b, c)]) == [pack(8, picked)]
    for mode, index in BYTE_SOURCES.items():
        expected = pack(8, [source[index(c & 3, i)] for i in range(4)])
        assert run(f"prmt.b32.{mode}", [(a, b, c)]) == [expected]


@given(words, words, words, st.sampled_from("us"), st.sampled_from("us"))
def test_packed_integers(a, b, c, left, right):
    def dot(xs, ys):
        return [(c + sum(map(operator.mul, xs, ys))) % 2**32]

    types, factors = f"{left}32.{right}32", elements(f"{right}8", b)
    xs, ys = elements(f"{left}16", a), elements(f"{left}16", b)
    assert run(f"dp4a.{types}", [(a, b, c)]) == dot(elements(f"{left}8", a), factors)
    assert run(f"dp2a.lo.{types}", [(a, b, c)]) == dot(xs, factors[:2])
    assert run(f"dp2a.hi.{types}", [(a, b, c)]) == dot(xs, factors[2:])
    assert run(f"add.{left}16x2", [(a, b)]) == [pack(16, map(operator.add, xs, ys))]
    assert run(f"max.{left}16x2", [(a, b)]) == [pack(16, map(max, xs, ys))]
    for width, rest, types in ((16, (), "s32"), (8, (c,), "s32.b32"), (2, (c,), "s32.b32")):
        low = pack(width, [clamp(f"{left}{width}", wrap("s32", each)) for each in (b, a)])
        result = run(f"cvt.pack.sat.{left}{width}.{types}", [(a, b, *rest)])
        assert result == [(low | c << 2 * width) % 2**32]


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize(
    ("first", "flag"),
    [
        *(("add.cc.u{} %x, -1, 1", 1), ("add.cc.u{} %x, 1, 1", 0)),
        *(("sub.cc.u{} %x, 0, 1", 0), ("sub.cc.u{} %x, 1, 1", 1), ("sub.cc.u{} %x, 0, 0", 1)),
        *(("mad.lo.cc.u{} %x, 2, 3, -1", 1), ("mad.hi.cc.u{} %x, 2, 3, -1", 0)),
    ],
)
def test_the_flag_of_a_subtraction_means_no_borrow(bits, first, flag):
    """ptxas makes each of these an IADD3.X, and complements the second operand of ``subc``."""
    to = "%r" if bits == 32 else "%d"
    body = (
        f".reg .b{bits} %x; {first.format(bits)}; addc.u{bits} {to}0, 10, 2;"
        f"subc.u{bits} {to}1, 10, 2; madc.lo.u{bits} {to}2, 10, 2, 1; {snippets.store(3, 0, to)}"
    )
    out = snippets.run(body, out=(3, f"u{bits // 8}"), block=1)
    assert list(out) == [12 + flag, 7 + flag, 21 + flag]
