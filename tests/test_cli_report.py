"""The report of a prediction, from results that are made up for the purpose."""

from dataclasses import fields, replace

import pytest
from hypothesis import given, strategies as st

from gpusim.cli.output import show
from gpusim.report import text
from gpusim.report.names import LIMITERS, STALLS
from gpusim.report.prediction import prediction_report
from gpusim.result import (
    Counters,
    Flops,
    Interval,
    LaunchReport,
    LineCost,
    OccupancyReport,
    Prediction,
    Sampling,
)

RESOURCES = [name for name in LIMITERS if name not in ("latency", "barrier")]
LINE = LineCost("/src/k.cu", 12, "y[i] += x[i] " * 9, 0.2, "math_pipe_throttle", 32.0, 5)
BUSY = Prediction(
    time_us=1234.0,
    interval=Interval(0.9 * 1234.0, 1.2 * 1234.0, is_validated=False),
    cycles=1_739_940,
    limiter="dram",
    near_ties=("l2", "l1"),
    bounds_us={name: 1200.0 - 90 * at for at, name in enumerate(RESOURCES)},
    warp_instructions=12_345_678,
    machine_instructions=10**7,
    flops=Flops(0, 0),
    occupancy=OccupancyReport(4, 32, 0.5, 0.43, ("registers", "shared_mem"), {}, 9.48),
    counters=Counters(**{f.name: 0.5 if "rate" in f.name else 10**8 for f in fields(Counters)}),
    stalls=dict.fromkeys(STALLS, 2.0),
    lines=(LINE,) * 9,
    sampling=Sampling(False, 0.02, 864, 108, 0.013),
    assumptions=("the contents of x are random",),
    kernel="k",
    device="a100-sxm4-40gb",
    launch=LaunchReport((64, 64, 1), (256, 1, 1), "cold", 64, 40_000, 16),
    spec={"sm.clock_mhz": 1410.0, "sm.count": 160},
    input_sha256="",
    version="",
)


@pytest.fixture
def report(capsys):
    def render(**changes):
        show(prediction_report(replace(BUSY, **changes), ["sm.count"]))
        return capsys.readouterr().out

    return render


def test_the_verdict_comes_first(report):
    assert report().splitlines()[:4] == [
        "k takes 1.23 ms on a100-sxm4-40gb, limited by DRAM bandwidth.",
        "Nearly tied with it: L2 cache throughput and L1/TEX cache throughput.",
        "80% interval: 1.11 ms to 1.48 ms (wide: this device is not validated).",
        "Grid 64x64, block 256, cold caches, 1,739,940 cycles at 1410 MHz, sm.count=160.",
    ]


def test_a_kernel_that_uses_everything_fits_one_screen(report):
    shown = report()
    assert len(shown.splitlines()) <= 40
    assert max(map(len, shown.splitlines())) <= 80
    wanted = (
        "limited by registers and shared memory",
        "5 bank conflicts at k.cu:12",
        *BUSY.assumptions,
    )
    assert all(each in shown for each in wanted)
    assert all(LIMITERS[name].label in " ".join(shown.split()) for name in RESOURCES)


@pytest.mark.parametrize("limiter", ["latency", "barrier"])
def test_it_admits_when_no_bound_explains_the_time(report, limiter):
    assert "No resource is near its limit" in report(limiter=limiter, near_ties=())


def test_a_kernel_that_does_nothing(report):
    nothing = Counters(*[0] * len(fields(Counters)))
    shown = report(counters=nothing, stalls=dict.fromkeys(STALLS, 0.0), lines=())
    assert "Occupancy" in shown
    assert not any(title in shown for title in ("Memory Workload", "Warp State", "Source"))


def test_users_text_stays_text(report):
    hostile = "[/b]:x:\x1b\x9b\u202e\r"
    line = replace(LINE, file=hostile, text=hostile)
    shown = report(kernel=hostile, device=hostile, assumptions=(hostile,), lines=(line,))
    assert shown.replace("\n", "").isprintable()
    assert shown.count("[/b]:x:\\x1b") == 4  # the file name is shortened


@given(st.text(st.characters(codec=None)))
def test_any_text_becomes_one_printable_line(anything):
    assert text.printable(anything).isprintable()


def test_figures_round_into_the_next_unit():
    times = [text.duration(us) for us in (2.5, 99.96, 999.7, 3e9)]
    assert times == ["2.50 us", "100 us", "1.00 ms", "3,000 s"]
    assert [text.size(n) for n in (999, 8192, 999_999)] == ["999 B", "8.19 KB", "1.00 MB"]
    assert [text.percent(x) for x in (0, 0.001, 0.999, 1)] == ["0%", "<1%", ">99%", "100%"]
