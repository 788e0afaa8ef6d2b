import math

import numpy as np
import pytest
import sympy
from hypothesis import given, strategies as st

from gpusim import GpusimError
from gpusim.expressions import evaluate, parse

n, w = sympy.symbols("n w")
PYTHON = {"ceil": math.ceil, "floor": math.floor, "gcd": math.gcd}
FORMS = (
    "({} + {})",
    "({} - {})",
    "({} * {})",
    "({} // (1 + abs({})))",
    "min({}, {})",
    "max({}, {})",
    "gcd({}, {})",
    "({} if n < w <= 5 or not n != 3 else {})",
    "(sum(k * {} for k in range(1, w)) - {})",
)
texts = st.recursive(
    st.sampled_from(["n", "w", "2", "7"]),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=4,
)


@given(texts, st.integers(1, 9), st.integers(1, 9))
def test_an_expression_means_what_it_does_in_python(text, n, w):
    values = {"n": n, "w": w}
    assert evaluate(parse(text, "nw"), values) == eval(text, PYTHON | values)


def test_names_are_plain_symbols_even_those_that_sympy_reserves():
    assert parse("n / w + 0.1", ["n", "w"]) == n / w + sympy.Rational(1, 10)
    assert parse("N * E", ["N", "E"]) == sympy.Symbol("N") * sympy.Symbol("E")
    assert parse("x\n + y", {"x": 2 * n, "y": 1}) == 2 * n + 1


def test_definitions_expand_in_any_order_and_capture_nothing():
    definitions = {"both(x)": "sum(x * k for k in range(3)) + q", "q": "n / w"}
    assert parse("both(w)", ["n", "w"], definitions).doit() == 3 * w + n / w
    nested = parse("sum(both(k) for k in range(n))", "nw", definitions)
    assert evaluate(nested, {"n": 4, "w": 2}) == 26


def test_values_are_exact_and_only_the_case_that_applies_is_evaluated():
    assert evaluate(parse("log2(n) + n", "n"), {"n": np.int64(2**60)}) == 2**60 + 60
    assert evaluate(parse("n * 10", "n"), {"n": 0.1, "unused": 3}) == 1
    assert evaluate(parse("sqrt(log2(n))", "n"), {"n": 7}) == pytest.approx(math.log2(7) ** 0.5)
    assert evaluate(parse("max(1 / n, 2) if n > 0 else 7", "n"), {"n": 0}) == 7
    assert evaluate(parse("n % 4 == 0", "n"), {"n": 8}) is True


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m + 1", "unknown name 'm'; use one of n"),
        ("open('file')", "not arithmetic"),
        ("print(n)", "unknown name 'print'"),
        ("n.real", "not arithmetic"),
        ("[n][0]", "not arithmetic"),
        ("n ^ 2", r"\*\*"),
        ("2 n", "as in Python"),
        ("", "as in Python"),
        ("ceil(n, 2)", "no meaning"),
        ("(n > 1) + 1", "no meaning"),
        ("1e999", "is beyond"),
        ("9 ** 9 ** 9", "exponents"),
        ("((9 * n) ** 999) ** 999", "exceeds"),
        ("n + " * 2000 + "n", "characters"),
        ("sum(k for k in n)", "range"),
        ("loop", "uses itself"),
        ("twice(n, n)", r"write twice\(x\)"),
    ],
    ids=lambda each: each[:20],
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(GpusimError, match=message):
        parse(text, ["n"], {"loop": "loop + 1", "twice(x)": "2 * x"})


@pytest.mark.parametrize(
    ("text", "values", "message"),
    [
        ("n + w", {"n": 1}, "a value for w"),
        ("1 / n", {"n": 0}, "division by zero"),
        ("2 ** n", {"n": 10**12}, "exponents"),
        ("sum(k for k in range(n))", {"n": 10**12}, "sums"),
        ("n", {"n": "many"}, "no meaning"),
    ],
)
def test_bad_values_are_refused(text, values, message):
    with pytest.raises(GpusimError, match=message):
        evaluate(parse(text, "nw"), values)
