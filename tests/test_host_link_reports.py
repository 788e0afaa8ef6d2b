"""Results that have a bound for the link to the host, which only mapped memory brings."""

from dataclasses import replace

import pytest
from launches import CORPUS

import gpusim
from gpusim.analysis.advice.hardware import likely_fields
from gpusim.characterize import characterize
from gpusim.characterize.bound import classify
from gpusim.cli.output import show
from gpusim.report.difference import difference_report
from gpusim.report.names import LIMITERS
from gpusim.report.prediction import prediction_report

T4 = gpusim.device("t4")


@pytest.fixture(scope="module")
def profile():
    return characterize(CORPUS / "nvcc/saxpy.ptx", T4, grid=64, block=256, args={0: 16384})


@pytest.fixture
def mapped(profile):
    bounds_us = profile.prediction.bounds_us | {"link": 90.0}
    return replace(
        profile.prediction, time_us=100.0, limiter="link", near_ties=(), bounds_us=bounds_us
    )


def printed(capsys, report):
    show(report)
    return " ".join(capsys.readouterr().out.split())


def test_the_link_is_named_as_limiter_or_as_a_near_tie(capsys, mapped):
    shown = printed(capsys, prediction_report(mapped))
    assert "limited by the link to host memory." in shown
    assert "Host Link 90.0 us 90%" in shown
    assert '<tr class="hot"> <td>Host Link' in " ".join(mapped.to_html().split())
    tied = replace(mapped, limiter="dram", near_ties=("link",))
    assert "Nearly tied with it: the link to" in printed(capsys, prediction_report(tied))


def test_a_difference_in_which_one_side_has_no_link(capsys, profile, mapped):
    worse, better = gpusim.diff(profile.prediction, mapped), gpusim.diff(mapped, profile.prediction)
    assert worse.changes["bounds_us.link"] == (0, 90.0)
    assert "Host Link 0.00 us 90.0 us" in printed(capsys, difference_report(worse))
    assert "Host Link 90.0 us 0.00 us" in printed(capsys, difference_report(better))
    assert "Host Link" in better._repr_html_()


def test_advice_tries_a_faster_link_only_where_it_is_used(profile, mapped):
    fields = {"link.bandwidth_gb_s", "link.load_latency_ns"}
    assert fields <= set(likely_fields(mapped, T4))
    assert fields.isdisjoint(likely_fields(profile.prediction, T4))


def test_the_link_counts_as_memory(profile, mapped):
    found = classify(mapped, profile.dynamic, T4)
    assert (found.bound, found.memory_load) == ("memory", pytest.approx(0.9))
    assert found.compute_load < 0.1


def test_a_chart_has_a_colour_for_the_link():
    rows = [{"n": n, "time_us": 10.0 * n, "limiter": "link", "refused": None} for n in (1, 2)]
    figure = gpusim.plot_sweep(gpusim.Sweep("k", {"n": [1, 2]}, rows, [], "", [], 0))
    assert [each.get_text() for each in figure.legends[0].get_texts()] == ["Host Link"]
    assert len({each.colour for each in LIMITERS.values()}) == len(LIMITERS)
