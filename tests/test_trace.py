"""The sliced tracer: factored arithmetic, recorded addresses and trip counts."""

import operator
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_array_equal

import gpusim
from gpusim.launch.launch import Launch
from gpusim.ptx.syntax import Instruction
from gpusim.trace.execution import tracer_for
from gpusim.trace.skipping import Budget
from gpusim.trace.trips import NEVER, trips_until_change
from gpusim.trace.values import Algebra, Sum, evaluate, wrap

BLOCKS, THREADS = 5, 40
ORDERINGS = ["lt", "le", "gt", "ge", "eq", "ne"]


def kernel(body):
    return gpusim.parse_kernel(f""".version 8.0 .target sm_80 .address_size 64
        .entry k(.param .u64 a) {{
        .reg .b32 %r<40>, %t, %b, %i, %j, %n; .reg .b64 %d<40>, %a, %x; .reg .pred %p;
        ld.param.u64 %a, [a]; cvta.to.global.u64 %a, %a; mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x;
        {body} }}""")


def global_accesses(steps):
    return [each for step in steps for each in step.accesses if each.space == "global"]


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


MODELS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "xor")},
    "mul.lo": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "min": min,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "div": quotient,
    "rem": lambda a, b: a - quotient(a, b) * b,
}
EDGES = [
    sign * (2**bit + by) for bit in (1, 3, 5, 31, 32, 63) for by in (-1, 0) for sign in (1, -1)
]
STEP = st.tuples(
    st.sampled_from([*MODELS, *ORDERINGS, "wide", "narrow"]),
    st.booleans(),
    st.integers(1, 3),
    st.integers(1, 4),
    st.none() | st.integers(-9, 70) | st.sampled_from(EDGES),
)


def expression_step(name, bits, signed, to, a, b):
    """The PTX of one step of an index expression, and its model in Python's integers."""
    kind, letter = f"{'us'[signed]}{bits}", "us"[signed]
    if name in ORDERINGS:
        text = f"setp.{name}.{kind} %p, {a}, {b}; selp.b{bits} {to}, {a}, 3, %p;"
        return text, lambda x, y: x if getattr(operator, name)(x, y) else 3
    if name == "narrow":
        text = f"cvt.u32.u{bits} %i, {a}; cvt.{kind}.{letter}16 {to}, %i;"
        return text, lambda x, _: wrap(x, 16, signed)
    if name == "wide":
        text = f"cvt.u32.u{bits} %i, {a}; cvt.u32.u{bits} %j, {b}; mul.wide.{letter}32 %x, %i, %j;"
        text += f"shr.{letter}64 %x, %x, 4; cvt.u{bits}.u64 {to}, %x;"
        return text, lambda x, y: wrap(x, 32, signed) * wrap(y, 32, signed) >> 4
    kind = f"b{bits}" if name in ("and", "or", "xor", "shl") else kind
    return f"{name}.{kind} {to}, {a}, {b};", MODELS[name]


@settings(max_examples=300)
@given(
    st.sampled_from([32, 64]), st.sampled_from([1, 40, 64, -7, 2**30]), st.lists(STEP, max_size=8)
)
def test_factored_arithmetic_equals_plain_arithmetic(bits, pitch, steps):
    r = "%r" if bits == 32 else "%d"
    body = f"cvt.u{bits}.u32 {r}0, %t; cvt.u{bits}.u32 {r}1, %b;"
    body += f"mad.lo.s{bits} {r}2, {r}1, {pitch}, {r}0; sub.s{bits} {r}3, {r}2, 20;"
    b, t = np.indices((BLOCKS, THREADS)).astype(object)
    values = [t, b, b * pitch + t, b * pitch + t - 20]
    for name, signed, first, second, constant in steps:
        at, seen = len(values), np.frompyfunc(lambda x, s=signed: wrap(x, bits, s), 1, 1)
        if name in ("shl", "shr", "div", "rem"):
            constant = wrap(constant or 5, bits, True) or 5
            constant = constant % 71 if name[0] == "s" else constant
        operand = f"{r}{at - second}" if constant is None else constant
        text, model = expression_step(name, bits, signed, f"{r}{at}", f"{r}{at - first}", operand)
        y = values[-second] if constant is None else t * 0 + constant
        values.append(np.frompyfunc(model, 2, 1)(seen(values[-first]), seen(y)))
        body += text
    pieces = [(at, shift) for at in range(len(values)) for shift in range(0, bits, 32)]
    for at, shift in pieces:
        body += f"cvt.u64.u{bits} %x, {r}{at}; shr.u64 %x, %x, {shift}; cvt.u32.u64 %i, %x;"
        body += "mad.wide.u32 %x, %i, 1, %a; st.global.u8 [%x], 0;"
    accesses = global_accesses(gpusim.trace_launch(kernel(body), grid=BLOCKS, block=THREADS).steps)
    for (at, shift), access in zip(pieces, accesses, strict=True):
        found = np.broadcast_to(evaluate(access.address), (BLOCKS, 64))[:, :THREADS]
        assert_array_equal(found - gpusim.buffer_address(0), (values[at] >> shift) % 2**32)


def test_recorded_addresses_of_a_grid_stride_loop():
    body = """mad.lo.u32 %i, %b, 40, %t;
        L: mad.wide.u32 %x, %i, 8, %a; st.global.u32 [%x+4], 0;
        add.u32 %i, %i, 200; setp.lt.u32 %p, %i, 777; @%p bra L;"""
    trace = gpusim.trace_launch(kernel(body), grid=BLOCKS, block=THREADS)
    accesses = global_accesses(trace.steps)
    both = [np.broadcast_arrays(evaluate(each.address), each.mask.lanes) for each in accesses]
    found = np.concatenate([addresses[lanes] for addresses, lanes in both])
    assert_array_equal(found, gpusim.buffer_address(0) + 8 * np.arange(777) + 4)
    assert len({(each.address.block, each.address.lanes) for each in accesses}) == 1


NUMBERS = st.integers(-40, 40) | st.integers(-(2**15), 2**15 - 1) | st.integers(32700, 32800)
STEPS = st.just(0) | st.integers(-9, 9) | st.sampled_from([4096, -1000])


@settings(max_examples=400)
@given(st.sampled_from(ORDERINGS), st.booleans(), NUMBERS, NUMBERS, STEPS, STEPS)
def test_trips_until_change_by_brute_force(ordering, signed, a, b, a_step, b_step):
    test = Instruction("setp", (ordering, f"{'us'[signed]}16"), ())
    before, now = (Sum(a - a_step), Sum(b - b_step)), (Sum(a), Sum(b))
    trips = trips_until_change(Algebra(), test, before, now).item()
    trip = np.arange(2**16 + 1)
    plain = [wrap(a, 16, signed) + a_step * trip, wrap(b, 16, signed) + b_step * trip]
    seen = [wrap(side, 16, signed) for side in plain]
    truth = getattr(operator, ordering)(*seen)
    changes = np.flatnonzero(truth != truth[0])
    first = changes[0] if len(changes) else NEVER
    overflows = (seen[0] != plain[0]) | (seen[1] != plain[1])
    if trips != first:
        assert 0 < trips < first
        assert overflows[trips] or ordering in ("eq", "ne")
        assert overflows.any()


def loop(start, step, test, counter="%i", body="mad.wide.u32 %x, %t, 4, %a; st.u32 [%x], 0;"):
    label = counter[1:].upper()
    return f"""mov.u32 {counter}, {start}; {label}: {body} add.s32 {counter}, {counter}, {step};
        setp.{test.replace(" ", f" %p, {counter}, ")}; @%p bra {label};"""


def weighted_stores(body):
    """How many stores each warp stands for, and how many steps were run to find that."""
    traced = kernel(body)
    tracer = tracer_for(traced, Launch(3, 64).checked(traced))
    counts = Counter()
    for piece in tracer.abridged(np.arange(3), Budget(2000)):
        for step in piece.steps:
            stores = np.full((3, 2), len(global_accesses([step])))
            counts["stores"] += stores * step.mask.warps * step.weight
            counts["steps"] += 1
    return counts["stores"], counts["steps"]


LAST_THREAD, BLOCK = np.array([[31, 63]]), np.arange(3)[:, None]


@pytest.mark.parametrize(
    ("body", "trips"),
    [
        (loop(0, 1, "lt.s32 1000000"), 10**6),
        (loop(0, 1, "le.u32 1000000"), 10**6 + 1),
        (loop(10**6, -1, "gt.s32 0"), 10**6),
        (loop(10**6, -4, "ne.s32 0"), 250000),
        (loop(10**6, -1, "lt.u32 2000000"), 10**6 + 1),
        (loop(2**31 - 10**6, 1, "ne.s32 -2147000000"), 10**6 + 483648),
        (loop(-5, 7, "lt.s32 1000000"), 142858),
        (loop("%t", 64, "lt.s32 6400010"), np.array([[100001, 100000]])),
        ("mad.lo.u32 %n, %t, 1000, 50000;" + loop(0, 1, "lt.s32 %n"), LAST_THREAD * 1000 + 50000),
        ("mad.lo.u32 %n, %b, 300000, 9;" + loop(0, 1, "lt.s32 %n"), BLOCK * 300000 + 9),
        (loop(0, 1, "lt.s32 5000", "%j", loop(0, 1, "lt.s32 7000")), 35 * 10**6),
        (loop(0, 1, "lt.s32 3", "%j", loop(0, 1, "lt.s32 700000")), 2100000),
        (loop(0, 1, "lt.s32 700000", "%j", loop(0, 1, "lt.s32 3")), 2100000),
    ],
    ids=lambda value: "" if isinstance(value, str) else str(np.max(value)),
)
def test_abridged_loops_keep_exact_trip_counts(body, trips):
    stores, steps = weighted_stores(body)
    assert stores == pytest.approx(np.broadcast_to(trips, (3, 2)), rel=1e-9)
    assert steps < 20000


def test_abridged_triangular_loops_are_close():
    stores, _ = weighted_stores(loop(0, 1, "lt.s32 5000", "%j", loop(0, 1, "le.s32 %j")))
    assert stores == pytest.approx(np.full((3, 2), 5000 * 5001 / 2), rel=0.02)
