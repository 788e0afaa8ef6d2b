"""Data that was not given: its stand-ins, and the range of times that it may lead to."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from commands import output

import gpusim
from gpusim.frontends.toolkit import find_toolkit
from gpusim.prediction import data_range

pytestmark = pytest.mark.skipif(find_toolkit() is None, reason="needs the nvcc wheel")

SOURCE = Path(__file__).parent / "kernels" / "stand_ins.cu"
GRID, BLOCK = 160, 256
THREADS = GRID * BLOCK


@cache
def kernel(name):
    return gpusim.load(SOURCE, name)


def predict(name, args=None, **options):
    return gpusim.predict(kernel(name), "t4", grid=GRID, block=BLOCK, args=args, **options)


def filled(value, dtype="f4", length=THREADS):
    return np.resize(np.array(value, dtype), length)


@pytest.mark.parametrize(
    ("name", "key", "fast", "slow", "others"),
    [
        ("if_negative", "x", filled(1), filled(-1), {}),
        ("if_negative_half", "x", filled(1, "f2"), filled(-1, "f2"), {}),
        ("if_large", "x", filled(0), filled(2000), {}),
        ("unless_large", "x", filled(60, "f8"), filled(0, "f8"), {}),
        ("if_code", "x", filled(0, "i4"), filled(4242, "i4"), {}),
        ("if_bit", "x", filled(0, "u4"), filled(1 << 20, "u4"), {}),
        ("if_block", "x", filled(False, "?"), filled(True, "?"), {}),
        ("if_inside", "x", filled(0), filled(6), {"n": 20000, "y": "f32[20000]"}),
        ("if_any", "x", filled(0), filled(6), {}),
        ("if_any_in_block", "x", filled(0), filled(6), {}),
        ("if_flagged", "x", filled(0), filled(6), {}),
        ("either", "x", filled(0), filled([0, 6]), {"first": 200, "second": 100}),
        ("either_block", "x", filled(6), filled(0), {"first": 50, "second": 300}),
        ("either_block", "x", filled(0), filled(6), {"first": 300, "second": 50}),
        ("by_kind", "x", filled(0, "i4"), filled(1002, "i4"), {}),
        ("in_struct", "cells.heat", filled(0), filled(6), {}),
        ("in_array", "levels", filled(0, length=1024), filled(6, length=1024), {}),
        ("in_scalar", "mode", 0, 1, {}),
        ("asserts_then_picks", "x", filled(0), filled(6), {}),
    ],
)
def test_the_range_is_that_of_the_best_and_the_worst_data(name, key, fast, slow, others):
    found = predict(name, others)
    fastest, slowest = (predict(name, others | {key: each}) for each in (fast, slow))
    assert fastest.data_range is slowest.data_range is None
    spread = found.data_range
    assert (spread.arguments, spread.untimed) == ((key,), None)
    assert spread.fastest_us == pytest.approx(fastest.time_us, rel=0.05)
    assert spread.slowest_us == pytest.approx(slowest.time_us, rel=0.05)
    assert spread.fastest_us <= found.time_us <= spread.slowest_us
    assert found.interval.low_us < fastest.time_us < slowest.time_us < found.interval.high_us


def test_an_indexed_branch_is_forced_to_each_extreme():
    long = "add.f32 %f, %f, %f;" * 400
    switch = gpusim.parse_kernel(
        ".version 8.0 .target sm_75 .address_size 64 .entry k(.param .u64 x) {"
        ".reg .b64 %d; .reg .b32 %r; .reg .f32 %f; ld.param.u64 %d, [x]; ld.global.u32 %r, [%d];"
        "shr.u32 %r, %r, 30; ways: .branchtargets a, b, c, a; brx.idx %r, ways;"
        f"a: ret; b: {long} st.global.f32 [%d], %f; ret; c: ret; }}"
    )
    launch = {"grid": GRID, "block": BLOCK}
    slowest = gpusim.predict(switch, "t4", args=[filled(1 << 30, "u4")], **launch)
    assert gpusim.predict(switch, "t4", **launch).data_range.slowest_us == slowest.time_us


@pytest.mark.parametrize(
    "name", ["clamp", "waves", "keeps_alive", "long_either_way", "look_up", "asserts"]
)
def test_an_ordinary_kernel_is_simulated_for_no_range(name, monkeypatch):
    monkeypatch.setattr(data_range, "retraced", None)
    assert predict(name).data_range is None


@pytest.mark.parametrize(
    ("name", "key", "wanted"),
    [("needs_more", "x", "--arg index="), ("in_trips", "steps", "--arg steps=")],
)
def test_an_arm_that_needs_more_data_leaves_the_range_open(name, key, wanted):
    spread = predict(name).data_range
    assert spread.arguments == (key,) and wanted in spread.untimed


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("if_negative", "f4"), ("if_negative_half", "f2"), ("if_negative_pair", "f2")],
)
def test_stand_in_floats_take_both_signs(name, dtype):
    normal = np.random.default_rng(0).standard_normal(2 * THREADS).astype(dtype)
    assert predict(name).time_us == pytest.approx(predict(name, {"x": normal}).time_us, rel=0.02)


@pytest.mark.parametrize("name", ["look_up", "asserts"])
def test_floats_that_are_indices_or_asserted_on_stay_positive(name):
    assert gpusim.trace_launch(kernel(name), grid=2, block=32).steps[-1].mask.is_full


def test_a_fault_behind_a_negative_stand_in_only_opens_the_range():
    found = predict("lists_negatives", {"y": "f32[16]"})
    assert found.time_us == predict("lists_negatives", {"y": "f32[16]", "x": filled(1)}).time_us
    assert "out of bounds" in found.data_range.untimed


def test_declared_random_floats_stay_positive():
    drawn = predict("if_negative", {"x": f"f32[{THREADS}]:random"})
    assert drawn.time_us == predict("if_negative", {"x": filled(1)}).time_us


def test_a_presumed_zero_is_an_assumption():
    assert "Zero stands in for argument mode, not given." in predict("in_scalar").assumptions


def test_the_first_lines_give_the_range_and_the_option():
    options = f"--kernel if_large --device t4 --grid {GRID} --block {BLOCK}".split()
    first, second, *_ = output("predict", SOURCE, *options).splitlines()
    spread = json.loads(output("predict", SOURCE, *options, "--json"))["data_range"]
    assert first == (
        f"if_large takes {spread['fastest_us']:.3g} us to {spread['slowest_us']:.3g} us on t4, "
        "depending on x."
    )
    assert "--arg x=" in second and spread["arguments"] == ["x"]
