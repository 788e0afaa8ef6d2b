"""The walker of a single warp takes as long as the engine does."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from textbook import TEXTBOOK, chain, ptx_kernel

import gpusim
from gpusim import Operation, Unit
from gpusim.codegen.lone_warp import WAITS, LoneWarp, issues
from gpusim.codegen.operations import ARITHMETIC, SHARED, Trait
from gpusim.codegen.timing import assumed_timing, unit_timing
from gpusim.launch.launch import Launch
from gpusim.lower.by_hand import build
from gpusim.prediction.predict import prepare

AWKWARD = {"sm.issue_per_cycle": 2, "sm.register_reads_per_cycle": 1, "imul.lanes": 128}
AWKWARD |= {"sm.barrier_interval_cycles": 30, "shared.request_cycles": 6, "l1.queue_cycles": 8}
DEVICES = [TEXTBOOK, TEXTBOOK.replace(AWKWARD)]
CONTROL = (Unit.BRANCH, Unit.BARRIER, Unit.FENCE, Unit.ISSUE, Unit.JOIN)
OTHERS = (Unit.TENSOR, Unit.SPECIAL, Unit.SHUFFLE, Unit.SPILL)
UNITS = (*ARITHMETIC, *CONTROL, *OTHERS, Unit.SHARED_LOAD, Unit.SHARED_STORE)


def walked(ops, device):
    warp = LoneWarp(device)
    for op in issues(ops):
        warp.issue(op)
    return warp


def by_hand(operations):
    return build([[operations]], 32)[0].ops


@st.composite
def programs(draw):
    operations = []
    for at, unit in enumerate(draw(st.lists(st.sampled_from(UNITS), min_size=1, max_size=30))):
        after = draw(st.lists(st.integers(0, at - 1), max_size=4)) if at else []
        operations.append(Operation(unit, after, 4 * np.arange(32) if unit in SHARED else ()))
    return operations


@given(programs(), st.sampled_from(DEVICES))
def test_any_operations_take_as_long_as_in_the_engine(operations, device):
    cycles = walked(by_hand(operations), device).end()[0]
    assert gpusim.simulate([[operations]], device).time_us == pytest.approx(cycles / 1000)


@pytest.mark.parametrize("device", DEVICES, ids=["textbook", "awkward"])
@pytest.mark.parametrize("inside", ["", "bar.arrive 1, 32;", "div.rn.f32 %f1, %f1, %f2;"])
def test_a_loop_with_taken_and_untaken_branches_takes_as_long_as_in_the_engine(inside, device):
    side = "fma.rn.f32 %f1, %f2, %f3, %f1; fma.rn.f32 %f4, %f5, %f6, %f4;" * 12
    kernel = ptx_kernel(f"""top: {inside} and.b32 %r1, %i, 1; setp.eq.u32 %q, %r1, 0;
        @%q bra past; {side} past: add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 7; @%p bra top;
        add.f32 %f1, %f1, %f4; shfl.sync.idx.b32 %f1, %f1, 0, 31, -1;""")
    job = prepare(kernel, device, Launch(1, 32, registers=32)).job
    ((lowering,),) = job.batches()
    steps = lowering.chunk.stream.steps[["first_op", "end_op"]].tolist()
    ops = np.concatenate([job.code.ops[first:end] for first, end in steps])
    assert set(ops["traits"][ops["unit"] == Unit.BRANCH]) == {Trait.NONE, Trait.TAKEN}
    simulated = gpusim.predict(kernel, device, grid=1, block=32, registers=32, exact=True)
    assert simulated.time_us == pytest.approx(walked(ops, device).end()[0] / 1000)


def test_a_time_says_what_it_is_made_of():
    operations = [*chain(Unit.FP64, 3), Operation(Unit.BRANCH, [-1]), *chain(Unit.ISSUE, 2)]
    cycles, *counts = walked(by_hand(operations), TEXTBOOK).end()
    assert cycles == 3 * 10 + 5 + 2
    parts = {kind: count for kind, count in zip(WAITS, counts, strict=True) if count}
    assert parts == {"fp64": 3, "branch": 0.5, "issue": 2}


def test_a_warp_can_go_on_from_what_was_pending():
    ops = by_hand([Operation(Unit.CONVERT), Operation(Unit.SFU), Operation(Unit.FP32, [0])])
    warp = walked(ops[:1], TEXTBOOK)
    elapsed = warp.now[0]
    warp.restart(warp.pending())
    for op in issues(ops[1:]):
        warp.issue(op)
    assert elapsed + warp.end()[0] == walked(ops, TEXTBOOK).end()[0] == 32 + 20


def test_the_scheduler_assumes_the_hardwares_timing_but_for_memory():
    real, assumed = unit_timing(TEXTBOOK), assumed_timing(TEXTBOOK)
    assert list(real) == list(Unit)
    assert min(unit for unit in Unit if real[unit] != assumed[unit]) == Unit.CONSTANT
    assert assumed[Unit.GLOBAL_LOAD].latency == TEXTBOOK.l2.latency_cycles
