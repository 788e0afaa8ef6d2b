"""The classic models: worked values, what they are fed, and which way they move."""

import math

import numpy as np
import pytest
import sympy
from hypothesis import given, strategies as st
from launches import CASES, CORPUS, SAXPY, TILED
from textbook import TEXTBOOK, ptx_kernel

import gpusim
from gpusim import classic
from gpusim.classic.workload import INPUTS, INTERVAL_INPUTS
from gpusim.expressions import evaluate

A100 = gpusim.device("a100-sxm4-40gb")
ROOFLINES = ("roofline", "hierarchical-roofline", "instruction-roofline")


def compare(case, device=A100):
    kernel = gpusim.load(CORPUS / f"{case.file}.ptx", case.kernel)
    launch = {"grid": case.grid, "block": case.block, "args": case.args, "shared": case.shared}
    return gpusim.compare(kernel, device, **launch)


def intervals(*columns):
    """Repeats, instructions, stall cycles and L1 misses."""
    return dict(zip(INTERVAL_INPUTS, columns, strict=True))


def test_the_rooflines_of_a_copy_are_its_bytes_at_peak_bandwidth():
    n = 1 << 26
    result = compare(SAXPY._replace(grid=n // 256, args={0: n}))
    moved = result.inputs["dram_read_bytes"] + result.inputs["dram_write_bytes"]
    assert moved == pytest.approx(12 * n, rel=0.05)
    for name in (*ROOFLINES, "volkov"):
        assert result.models[name] == pytest.approx(moved / A100.dram.bandwidth_gb_s / 1e3)
    assert {result.estimates[name].limiter for name in ROOFLINES} == {"dram"}


def test_l2_reads_and_writes_at_once():
    k40 = gpusim.device("tesla-k40").replace({"dram.bandwidth_gb_s": 1e4})
    times = compare(SAXPY._replace(grid=1 << 14, args={0: 1 << 22}), k40).models
    assert times["roofline"] < times["hierarchical-roofline"] <= times["simulator"]


def test_a_tiled_product_meets_the_shared_memory_ceiling_first():
    result = compare(TILED._replace(grid=(64, 64), args={3: 1024}))
    peak_flops_per_us = 2 * 108 * 64 * A100.sm.clock_mhz
    assert result.models["roofline"] == pytest.approx(2 * 1024**3 / peak_flops_per_us)
    assert result.estimates["hierarchical-roofline"].limiter == "shared"
    assert result.models["roofline"] < result.models["instruction-roofline"]
    assert result.models["instruction-roofline"] < result.models["simulator"]
    terms = result.estimates["hong-kim"].terms
    assert (terms["n_c"], terms["n_u"], terms["n_sync"]) == pytest.approx((129, 0, 128), rel=0.02)


def test_the_instruction_roofline_of_a_v100():
    v100 = classic.device_inputs(gpusim.device("v100-sxm2").replace({"sm.clock_mhz": 1530}))
    assert classic.model("instruction-roofline").value("peak_gips", v100) == pytest.approx(489.6)


@pytest.mark.parametrize(("tau", "steps"), [(1, 7812500), (2, 3906250), (4, 1953125), (8, 1953125)])
def test_tmm_hides_latency_from_four_threads_a_core_on(tau, steps):
    values = {"T_1": 1e9, "T_inf": 1e3, "M": 1e7, "L": 400, "P": 512, "tau": tau}
    assert classic.model("tmm").value("steps", values) == steps


def test_the_queues_of_a_divergent_interval():
    values = {"sm_clock_mhz": 1400, "l1_sector_bytes": 32, "active_sms": 80, "W": 32, "K": 128}
    values |= {"l2_read_bytes_per_us": 1e6, "dram_bytes_per_us": 5e5, "rho": 0.5}
    values |= {"L_l2": 200, "L_dram": 200, "interval_l1_misses": 16}
    queues = [classic.model("interval").value(q, values) for q in ("Q_noc", "Q_dram", "Q_mshr")]
    assert queues == pytest.approx([458.752, 458.752, 3652.512])


@pytest.mark.parametrize(("others", "exposed"), [(0, 270), (3, 180), (9, 0)])
def test_other_warps_hide_stalls(others, exposed):
    values = intervals([3], [10], [90], [0]) | {"V": others}
    assert classic.model("interval").value("exposed", values) == pytest.approx(exposed)


@pytest.mark.parametrize(("stride", "uncoalesced", "lines"), [(4, 0, 1), (128, 1, 32)])
def test_a_strided_store_is_uncoalesced(stride, uncoalesced, lines):
    kernel = ptx_kernel(f"mad.wide.u32 %d1, %t, {stride}, %a; st.global.u32 [%d1], %t;")
    terms = gpusim.compare(kernel, A100, grid=2, block=64).estimates["hong-kim"].terms
    assert (terms["n_u"], terms["n_m"], terms["k"]) == (uncoalesced, 1, lines)


@pytest.mark.parametrize("detour", ["", "setp.eq.u32 %q, %i, 7; @%q bra on; bar.sync 0;"])
def test_a_warp_alone_waits_for_each_load_of_a_chain(detour):
    """The wait is carried from one trip to the next, in a loop of one region or of several."""
    kernel = ptx_kernel(f"""mov.u32 %r1, 0;
        top: mad.lo.u32 %r2, %i, 4096, %r1; cvt.u64.u32 %d1, %r2; add.u64 %d1, %d1, %a;
        {detour} on: ld.global.u32 %r1, [%d1];
        add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 100; @%p bra top; st.global.u32 [%a], %r1;""")
    launch = {"grid": 1, "block": 1, "args": ["u32[102400]"]}
    near, far = (
        gpusim.compare(kernel, TEXTBOOK.replace({"dram.latency_ns": ns}), **launch).models
        for ns in (1000, 2000)
    )
    for name in ("volkov", "interval", "simulator"):
        assert far[name] - near[name] == pytest.approx(100, rel=0.01)
        assert near[name] == pytest.approx(near["simulator"], rel=0.05)


def test_a_kernel_that_does_nothing_has_a_time_in_every_model():
    models = gpusim.compare(ptx_kernel(""), A100, grid=1, block=1).models
    assert list(models) == ["simulator", *classic.names()]
    assert all(0 <= each < 10 for each in models.values())


@pytest.mark.parametrize("case", CASES[::2], ids=str)
def test_the_intervals_hold_every_instruction_and_no_roofline_is_beaten(case):
    result = compare(case)
    values = result.inputs
    warps = values["blocks"] * values["warps_per_block"]
    in_intervals = warps * values["interval_repeats"] @ values["interval_instructions"]
    assert set(values) == set(INPUTS)
    assert in_intervals == pytest.approx(values["instructions"])
    assert max(result.models[name] for name in ROOFLINES) <= result.models["simulator"]


@pytest.mark.parametrize("name", sorted(set(classic.names()) - {"interval", "volkov"}))
def test_the_expression_gives_the_same_number(name):
    result = compare(TILED)
    keep = ("Mem", "Comp", "MWP", "CWP", "L", "Dep", "n_m", "N") if "hong" in name else ()
    expression = classic.model(name).expression(keep=keep)
    values = result.inputs | result.estimates[name].terms
    assert evaluate(expression, values) == pytest.approx(result.models[name])


def test_a_sum_over_intervals_is_symbolic_too():
    stalled = classic.model("interval").expression("stalled").subs("intervals", 2).doit()
    repeats, stalls = map(sympy.IndexedBase, ("interval_repeats", "interval_stall_cycles"))
    assert stalled == repeats[0] * stalls[0] + repeats[1] * stalls[1]


def spread(least, most):
    return st.floats(math.log(least), math.log(most)).map(math.exp)


@st.composite
def launches(draw):
    """The inputs of a made-up launch on a real board."""
    blocks, warps_per_block = round(draw(spread(1, 1e6))), draw(st.integers(1, 32))
    warps, share = blocks * warps_per_block, st.floats(0, 1)
    loads, shared, other = (warps * draw(spread(0.01, 1e4)) for _ in range(3))
    scattered, l1_rate, l2_rate = loads * draw(share), draw(share), draw(share)
    sectors = 4 * loads + 28 * scattered
    values = dict.fromkeys(INPUTS, 0) | classic.device_inputs(draw(BOARDS))
    values |= intervals([1, draw(spread(1, 1e3))], [9, 4], [0, draw(spread(1, 1e3))], [0, 32])
    return values | {
        "blocks": blocks,
        "warps_per_block": warps_per_block,
        "blocks_per_sm": draw(st.integers(1, 8)),
        "instructions": loads + shared + other,
        "fp32_instructions": other,
        "fp32_flops": 64 * other,
        "barriers": other * draw(share),
        "shared_requests": shared,
        "shared_wavefronts": 2 * shared,
        "global_requests": loads,
        "global_load_requests": loads,
        "global_sectors": sectors,
        "global_lines": loads + 31 * scattered,
        "uncoalesced_requests": scattered,
        "uncoalesced_lines": 32 * scattered,
        "l1_hit_rate": l1_rate,
        "l2_hit_rate": l2_rate,
        "l2_read_sectors": sectors * (1 - l1_rate),
        "dram_read_bytes": 32 * sectors * (1 - l1_rate) * (1 - l2_rate),
    }


BOARDS = st.sampled_from(["tesla-k20c", "t4", "rtx-3090", "h100-sxm"])
RATES = [n for n in INPUTS if n.endswith(("_lanes", "_per_cycle", "_gb_s", "sm_clock_mhz"))]
DELAYS = [n for n in INPUTS if n.endswith(("_cycles", "_ns", "l2_cycle"))]


@pytest.mark.parametrize("name", sorted(set(classic.names()) - {"hong-kim"}))
@given(values=launches(), factor=spread(1, 8))
def test_a_faster_machine_never_takes_longer(name, values, factor):
    """Misses have no limit here, since a divergent interval is an exception."""
    model = classic.model(name)
    used = {each.name for body in model.equations.values() for each in body.free_symbols}
    values = {key: values[key] for key in used.intersection(values) | {"interval_repeats"}}
    before = model.value("time_us", values)
    for field in sorted(used.intersection(RATES + DELAYS)):
        faster = np.multiply(values[field], factor if field in RATES else 1 / factor)
        assert model.value("time_us", values | {field: faster}) <= before * (1 + 1e-9), field


@given(values=launches(), factor=spread(1, 8))
def test_more_work_never_takes_less_in_the_monotone_variant(values, factor):
    model, more = classic.model("hong-kim-monotone"), factor * values["instructions"]
    before = model.value("time_us", values)
    assert model.value("time_us", values | {"instructions": more}) >= before * (1 - 1e-9)


def test_a_longer_latency_can_halve_the_queues_of_a_divergent_interval():
    values = {"misses": 256, "K": 128, "active_sms": 80, "s_noc": 0.04, "L_l2": 200}
    near, far = (
        classic.model("interval").value("Q_noc", values | {"L_dram": c}) for c in (200, 210)
    )
    assert far == near / 2
