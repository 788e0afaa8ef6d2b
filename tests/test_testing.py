"""The invariants of the memory machines hold, and every public check can fail."""

import re
from dataclasses import replace
from itertools import count

import pytest
from hypothesis import given, settings, strategies as st
from manuals import read_manual, run_examples
from textbook import TEXTBOOK

import gpusim
from gpusim import Operation, Unit, machines, testing
from gpusim.machines import DMM, UMM

MANUAL = read_manual("testing")
FORMS = [(name, kind) for name, kinds in machines.algorithms().items() for kind in kinds]
COPY = [[[Operation(Unit.GLOBAL_LOAD, [], [0, 64]), Operation(Unit.GLOBAL_STORE, [0], [128])]]]


def simulated_cycles(program, device):
    return gpusim.simulate(program, device).cycles


@pytest.mark.parametrize(("name", "kind"), FORMS)
@settings(max_examples=12)
@given(st.data())
def test_the_machines_equal_their_closed_forms(name, kind, data):
    testing.check_closed_form(data.draw(testing.algorithm_cases(name, kind)))


@given(testing.access_patterns())
def test_the_dmm_is_never_slower_than_the_umm(case):
    testing.check_dmm_is_never_slower(case)


@settings(max_examples=25)
@given(testing.kernels())
def test_nor_is_it_for_a_kernel_that_runs_one_block_at_a_time(case):
    dmm, umm = (kind(32, 5, case.threads) for kind in (DMM, UMM))
    times = [machines.launch(each, case.kernel, **case.launch) for each in (dmm, umm)]
    assert dmm.stages["shared"] <= times[0] <= times[1]


@settings(max_examples=75)
@given(testing.access_patterns())
def test_the_event_core_equals_the_dmm_and_the_umm(case):
    testing.check_nakano_timing(simulated_cycles, case)


def test_it_does_with_more_warps_than_the_latency_too():
    pattern = [[[warp, 7 * warp, 3]] * (warp % 4) for warp in range(300)]
    testing.check_nakano_timing(simulated_cycles, testing.PatternCase(4, 150, pattern))


@pytest.mark.parametrize(
    ("check", "wrong", "message"),
    [
        (testing.check_counters, {"global_load_sectors": 3}, "L1 accesses"),
        (testing.check_counters, {"global_store_sectors": 0}, "global_store_sectors"),
        (testing.check_bytes_are_conserved, {"dram_read_bytes": 32}, "64 bytes"),
        (testing.check_bytes_are_conserved, {"dram_write_bytes": 64}, "too much"),
        (lambda r, _, d: testing.check_own_bounds(r, d), {"dram_read_bytes": 10**6}, "bandwidth"),
    ],
)
def test_a_wrong_counter_is_caught(check, wrong, message):
    result = gpusim.simulate(COPY, TEXTBOOK)
    check(result, COPY, TEXTBOOK)
    with pytest.raises(AssertionError, match=message):
        check(replace(result, counters=replace(result.counters, **wrong)), COPY, TEXTBOOK)


def test_a_wrong_model_is_caught():
    case = testing.PatternCase(4, 5, [[[0, 5]]])
    with pytest.raises(AssertionError, match=r"takes 5, and UMM.* takes 6"):
        testing.check_nakano_timing(lambda *_: 5, case)
    with pytest.raises(AssertionError, match="differ"):
        testing.check_repeatable(count().__next__)
    with pytest.raises(AssertionError, match="longest block"):
        testing.check_lower_bounds(float("nan"), COPY, TEXTBOOK)
    with pytest.raises(AssertionError, match="warp_instructions"):
        other = gpusim.simulate(COPY, TEXTBOOK)
        testing.check_kernel_counts(other, testing.KernelCase("", 1, 32), TEXTBOOK)


def test_a_wrong_machine_is_caught(monkeypatch):
    monkeypatch.setattr("gpusim.machines.machine.congestion", lambda words, _: 9 + 0 * words[:, 0])
    with pytest.raises(AssertionError, match="the DMM takes"):
        testing.check_dmm_is_never_slower(testing.PatternCase(4, 5, [[[0]]]))
    with pytest.raises(AssertionError, match="closed form gives"):
        testing.check_closed_form(testing.AlgorithmCase("pairwise_sum", "DMM", 2, 3, 2, 1, 4, 2, 0))


def test_the_manual_s_example_runs_and_it_names_everything():
    run_examples(MANUAL)
    assert [name for name in testing.__all__ if not re.search(rf"`{name}\b", MANUAL)] == []
