"""Published rows become the right launches, and a run's figures are the right ones."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies as st

from gpusim.cases import running
from gpusim.cases.case import Chain
from gpusim.cases.catalog import SETS
from gpusim.errors import GpusimError
from gpusim.frontends import load
from gpusim.report.validation import validation_plot
from gpusim.validate import Outcome, cases, evaluate, evaluation, summarize
from gpusim.validate.summary import errors, spearman

needs_nvcc = pytest.mark.skipif(not shutil.which("gcc"), reason="nvcc needs a host compiler")

HEADER = "gpu,kernel,params,grid,block,time_us,flag,campaign,sm_clock_mhz,mem_clock_mhz\n"
CHASE = "gpu,kernel,version,grid,block,node_bytes,hops,clock_mhz,buffer_kib,derived_latency_ns\n"


def table(folder, name, rows, header=HEADER):
    """A table of invented times, laid out like a published one."""
    (folder / name).mkdir()
    (folder / name / "measurements.csv").write_text(header + "\n".join(rows))
    return folder


@pytest.fixture
def stand_in(monkeypatch):
    """Replace the simulator by a rule: 1 us, and 0.1 us for each hop or unit of stride."""
    devices = []

    def compare(kernel, machine, args, **launch):
        if args.get("n") == 13:
            raise GpusimError("unlucky")
        devices.append(machine)
        counters = dict.fromkeys((*evaluation.TOTALS, "l1_hit_rate", "l2_hit_rate"), 1)
        prediction = SimpleNamespace(
            time_us=1 + 0.1 * (args.get("hops") or args.get("stride", 0)),
            limiter="dram",
            interval=SimpleNamespace(low_us=1, high_us=2),
            counters=SimpleNamespace(**counters),
            occupancy=SimpleNamespace(achieved=0.5),
        )
        return SimpleNamespace(prediction=prediction, models={"roofline": 0.5})

    monkeypatch.setattr(evaluation, "compare", compare)
    monkeypatch.setattr(running, "buffer_address", lambda position: 1 << 32)
    monkeypatch.setattr(running, "_load", lambda *build: None)
    return devices


def test_the_quoted_figures_cover_every_set():
    assert {case.set for case in cases()} == set(SETS)
    assert len(cases(sets=["titan*"])) == 6


@needs_nvcc
@pytest.mark.parametrize("name", ["hecbench_ncu", "simple_kernels", "stream-occupancy"])
def test_arguments_are_parameters_of_our_kernels(name):
    for case in cases(sets=[name]):
        launch = case.launches[0]
        names = load(launch.build.source, launch.build.kernel, arch=80).parameter_names
        assert set(launch.args) <= {*names, *range(len(names))}


def test_names_choose_cases_in_any_spelling():
    [case] = cases(gpus=["RTX 3080"], kernels=["TRANSPOSEnaive"])
    assert cases(gpus=["rtx-30*"], kernels=["matrixT.*"]) == [case]
    assert (case.cache, case.settings) == ("cold", {"sm.clock_mhz": "base"})
    with pytest.raises(GpusimError, match=r"no GPU matches 'a1'.*rtx-3080"):
        cases(gpus=["a1"])


def test_only_flagged_and_short_rows_are_left_out(tmp_path):
    rows = [
        f"RTX 3080,histogram_global,n={n};bins=512,8x1x1,512x1x1,{time},{flag}"
        for n, time, flag in ((1, 29.9, ""), (2, 30, ""), (3, 99, "default_stream"))
    ]
    folder = table(tmp_path, "pmpp_nvbench", rows)
    [case] = cases(folder, every=True)
    assert case.launches[0].args == {"n": 2, "bins": 512, "in": "i32[2]"}
    assert len(cases(folder / "pmpp_nvbench", every=True, flagged=True)) == 3


def test_a_damaged_table_is_refused_with_its_line(tmp_path):
    with pytest.raises(GpusimError, match="holds no measurements"):
        cases(tmp_path)
    folder = table(tmp_path, "hecbench_ncu", ["A10,heat.zero,n=big,1,32,50"])
    with pytest.raises(GpusimError, match=r"measurements.csv:2: .*big"):
        cases(folder)


def test_a_mean_over_launches_at_set_clocks(tmp_path, stand_in):
    row = "GTX 980,fastWalshTransform,n=32768,32x1x1,256x1x1,100,,high,700,2100"
    [outcome] = evaluate(cases(table(tmp_path, "hkbu_dvfs", [row])), {"sm.count": 8}, jobs=1)
    assert outcome.predicted_us == pytest.approx(1 + 0.1 * (8192 + 2048) / 2)
    assert outcome.models_us["roofline"] == pytest.approx(0.5)
    assert {(d.sm.clock_mhz, d.dram.clock_mhz, d.sm.count) for d in stand_in} == {(700, 2100, 8)}


@pytest.mark.parametrize(("name", "us"), [("amaris", 0), ("sgemm_ladders", 0.3), ("kt_conv", 1.4)])
def test_the_timing_method_adds_its_time(stand_in, name, us):
    costs = {"overhead_ns": 2000, "stream_launch_ns": 2300, "gap_ns": 700}
    changes = {f"dispatch.{field}": value for field, value in costs.items()}
    [outcome] = evaluate(cases(sets=[name])[:1], changes, jobs=1)
    assert outcome.predicted_us == pytest.approx(1 + us)


@pytest.mark.parametrize(("kib", "cache"), [(16, "warm"), (4096, "warm"), (1 << 20, "cold")])
def test_a_short_chase_scales_to_the_measured_hops(tmp_path, stand_in, kib, cache):
    row = f"A40,pointer_chase,2024,1,1,128,1000000,1740,{kib},100"
    [outcome] = evaluate(cases(table(tmp_path, "latency", [row], CHASE)), jobs=1)
    assert outcome.case.cache == cache
    assert outcome.error == pytest.approx(0, abs=0.003)


def test_a_chain_visits_every_node_once(stand_in):
    words, at, seen = running.chain_array(Chain(50, 64)), 0, []
    for _ in range(50):
        at = (int(words[at]) - (1 << 32)) // 8
        seen.append(at)
    assert (sorted(seen), seen[-1]) == (list(range(0, 400, 8)), 0)


def test_a_refused_row_is_kept_and_equal_rows_are_predicted_once(tmp_path, stand_in):
    rows = [f"A10,heat.zero,n={n},1,32,{time}" for n, time in ((13, 50), (4, 50), (4, 100))]
    outcomes = evaluate(cases(table(tmp_path, "hecbench_ncu", rows)), jobs=1)
    assert [(o.refused, o.error) for o in outcomes] == [
        ("unlucky", None),
        (None, -0.98),
        (None, -0.99),
    ]
    total = summarize(outcomes).total
    assert (total.rows, total.refused, total.time.count, len(stand_in)) == (3, 1, 2, 1)


def test_errors_by_hand():
    found = errors([(110, 100), (70, 100), (None, 100), (200, 200)])
    assert found.count == 3
    assert (found.mean_pct, found.median_pct, found.p90_pct, found.worst_pct) == pytest.approx(
        (40 / 3, 10, 26, 30)
    )


def test_speedups_are_against_the_highest_clocks():
    low, high = cases(sets=["hkbu_dvfs"], gpus=["gtx-980"])
    outcomes = [Outcome(high, 3 * high.measured_us), Outcome(low, 3 * low.measured_us / 1.25)]
    speedup = summarize(outcomes).total.speedup
    assert (speedup.count, speedup.bias_pct) == (1, pytest.approx(25))


def test_rankings_by_hand():
    case = cases(sets=["kt_conv"])[0]
    times = [(100, 2), (120, 1), (300, 3), (400, 4)]
    outcomes = [Outcome(replace(case, measured_us=m), p) for m, p in times]
    [ranking] = summarize(outcomes).sets[0].rankings
    assert (ranking.spearman, ranking.regret_pct) == pytest.approx((0.8, 20))
    assert spearman([1, 1, 2], [1, 2, 3]) == pytest.approx(3**0.5 / 2)


@given(st.lists(st.integers(1, 1000), min_size=2, unique=True))
def test_spearman_sees_only_order(values):
    assert spearman(values, list(np.log(values))) == pytest.approx(1)
    assert spearman(values, [-value for value in values]) == pytest.approx(-1)


def test_a_plot_has_a_colour_for_each_gpu():
    outcomes = [Outcome(case, 50, {"roofline": 20}) for case in cases(sets=["amaris"])]
    (panel,) = validation_plot(outcomes).axes
    assert any("Tesla K40" in each.get_text() for each in panel.get_legend().get_texts())
