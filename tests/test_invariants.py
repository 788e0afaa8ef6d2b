"""What holds of any program on any machine."""

from unittest import mock

import pytest
from hypothesis import given, settings, strategies as st
from launches import SAXPY, TILED
from textbook import TEXTBOOK

import gpusim
from gpusim import Unit, testing
from gpusim.prediction import summary
from gpusim.testing import programs

SECTOR = 32
NO_CACHES = {"l1.size_bytes": 0, "l2.size_bytes": 0}

devices = testing.devices([TEXTBOOK, "gtx-680", "rtx-2080-ti", "a100-sxm4-40gb"])
caches = st.sampled_from(["cold", "warm"])


@given(programs(), devices, caches)
def test_hits_and_misses_add_up_to_the_accesses(blocks, device, cache):
    """The engine's own tally, against the sectors that were counted before it ran."""
    with mock.patch.object(summary, "counters", wraps=summary.counters) as spy:
        result = gpusim.simulate(blocks, device, cache=cache)
    testing.check_counters(result, blocks, device)
    counters, tally = result.counters, spy.call_args.args[0].measurement.tally
    loaded = counters.global_load_sectors + counters.local_load_sectors
    assert tally["l1_hits"] + tally["l1_misses"] == loaded
    assert tally["l1_misses"] == tally["l2_reads"] == counters.l2_read_sectors
    assert tally["l2_writes"] == counters.l2_write_sectors
    assert counters.l2_hit_sectors + tally["l2_misses"] == counters.l2_read_sectors
    assert counters.dram_read_bytes >= SECTOR * counters.l2_miss_sectors


@given(programs([Unit.GLOBAL_LOAD, Unit.GLOBAL_STORE, Unit.FP32]) | programs(), devices)
def test_bytes_are_conserved(blocks, device):
    testing.check_bytes_are_conserved(gpusim.simulate(blocks, device), blocks, device)


@given(programs([Unit.GLOBAL_LOAD, Unit.FP32]), st.integers(1, 5))
def test_reads_cost_one_fetch_with_room_for_all_and_one_each_with_none(blocks, sms):
    roomy = TEXTBOOK.replace({"sm.count": sms})
    requests = testing.sectors_of(blocks, roomy, Unit.GLOBAL_LOAD)
    once = gpusim.simulate(blocks, roomy).counters
    always = gpusim.simulate(blocks, roomy.replace(NO_CACHES)).counters
    assert once.dram_read_bytes == SECTOR * len(set().union(*requests))
    assert always.dram_read_bytes == SECTOR * sum(map(len, requests))
    assert once.dram_write_bytes == always.dram_write_bytes == 0


@given(programs(), devices, caches)
def test_time_never_beats_a_bound(blocks, device, cache):
    result = gpusim.simulate(blocks, device, cache=cache)
    testing.check_lower_bounds(result.cycles, blocks, device)
    testing.check_own_bounds(result, device)


@settings(max_examples=100)
@given(testing.kernels(), st.sampled_from([TEXTBOOK, "gtx-680", "h100-sxm"]).map(gpusim.device))
def test_a_prediction_counts_what_the_trace_holds(case, device):
    with mock.patch("gpusim.codegen.registers.resources", return_value=None):
        result = gpusim.predict(case.kernel, device, **case.launch)
    testing.check_kernel_counts(result, case, device)
    testing.check_own_bounds(result, device)
    assert any("no ptxas" in each for each in result.assumptions)


@given(programs(), devices, caches)
def test_two_runs_agree(blocks, device, cache):
    testing.check_repeatable(lambda: gpusim.simulate(blocks, device, cache=cache))


@pytest.mark.parametrize("cache", ["cold", "warm"])
@pytest.mark.parametrize(
    "case",
    [
        SAXPY._replace(grid=1 << 18, args={0: 1 << 26}),
        TILED._replace(grid=(64, 64), args={3: 1024}),
    ],
    ids=str,
)
def test_two_sampled_runs_agree(case, cache):
    first, second = (case.predict("a100-sxm4-40gb", cache=cache) for _ in range(2))
    assert not first.sampling.is_exact
    assert first == second
