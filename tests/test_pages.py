"""Pages and the timeline of warps."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter, defaultdict
from dataclasses import replace
from html import escape
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path

import pytest
from launches import CORPUS, SAXPY, TILED
from test_cli import LAUNCH, PREDICT, output, refusal

import gpusim
from gpusim.launch.launch import Launch
from gpusim.prediction.predict import examine, prepare
from gpusim.prediction.timeline import spans
from gpusim.report import curves

HOSTILE = '<script>alert("x")</script>&amp;'
T4 = gpusim.device("t4")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Page(HTMLParser):
    """What a browser would see. Every element must close, and none may run or fetch anything."""

    def __init__(self, html):
        super().__init__()
        self.open, self.texts, self.tags = [], defaultdict(list), Counter()
        self.feed(html)
        assert self.open == [] and not {"script", "link", "iframe"} & set(self.tags)
        assert "url(" not in html and "@import" not in html

    def handle_starttag(self, tag, attrs):
        assert all(value.startswith("data:") for name, value in attrs if name in ("src", "href"))
        assert not any(re.search(r"\b(nan|inf)\b", value or "") for _, value in attrs)
        self.tags[tag] += 1
        self.open += [tag] * (tag not in ("meta", "br", "img"))

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.texts[self.open[-1] if self.open else ""].append(data)


def written(*words):
    assert "page.html" in output(*words, "--html", "page.html")
    return Page(Path("page.html").read_text(encoding="utf-8"))


def test_the_page_has_the_verdict_the_charts_and_every_line():
    page = written(*PREDICT)
    assert page.texts["h1"] == output(*PREDICT).splitlines()[:1]
    assert {"Roofline", "Memory traffic", "Stalls", "Occupancy"} <= set(page.texts["h2"])
    assert page.tags["svg"] == 6
    source = (CORPUS / "nvcc/saxpy.ptx").read_text().splitlines()
    assert page.texts["code"] == [line.rstrip().expandtabs(4) for line in source if line.strip()]


def test_the_lines_account_for_all_time_and_instructions():
    result = TILED.predict(T4)
    assert sum(line.share for line in result.lines) == pytest.approx(1)
    assert sum(line.machine_instructions for line in result.lines) == result.machine_instructions


def test_users_text_stays_text():
    shutil.copy(CORPUS / "nvcc/saxpy.lineinfo.ptx", "k.ptx")
    Path("saxpy.cu").write_bytes(f"\ufeff{HOSTILE}\r\n".encode() * 4 + b"\xff\x1b")
    kernel = gpusim.load("k.ptx")
    result = gpusim.predict(kernel, T4, grid=1, block=32, args={0: 32})
    named = replace(result, kernel=HOSTILE, device=HOSTILE, assumptions=(HOSTILE,))
    page = Page(named.to_html(kernel))
    assert page.texts["code"][0] == HOSTILE == page.texts["li"][0]
    assert page.texts["code"][-1] == "\ufffd\\x1b"
    assert page.texts["title"][0].startswith(HOSTILE)
    assert Page(gpusim.diff(named, named)._repr_html_()).tags["b"] == 2


def test_a_kernel_that_moves_no_data_has_no_roofline():
    result = gpusim.simulate([[[gpusim.Operation(gpusim.Unit.FP32)]]], T4)
    assert Page(result.to_html()).tags["svg"] == 5
    with pytest.raises(gpusim.GpusimError, match="a kernel that"):
        result.to_html("k.ptx")


def test_the_dots_lie_where_the_figures_say():
    result = TILED.predict(T4)
    dram = curves.roofline(result, T4).curves[-1]
    moved = result.counters.dram_read_bytes + result.counters.dram_write_bytes
    assert dram.mark == (2 * 64**3 / moved, pytest.approx(2 * 64**3 / result.time_us / 1e3))
    ridge, peak = dram.points[1]
    assert peak == pytest.approx(2 * 40 * 64 * T4.sm.clock_mhz / 1e3)
    assert peak / ridge == pytest.approx(T4.dram.bandwidth_gb_s)
    for (curve,) in (chart.curves for chart in curves.occupancy_curves(result, T4)):
        assert curve.mark in curve.points and curve.mark[1] == result.occupancy.warps_per_sm


def test_a_notebook_gets_a_fragment_whose_style_stays_inside_it():
    launch = {"grid": 4, "block": 64, "args": {0: 256}}
    advice = gpusim.advise(CORPUS / "nvcc/saxpy.ptx", T4, **launch)
    sweep = gpusim.sweep(CORPUS / "nvcc/saxpy.ptx", T4, **launch, vary={"sm.count": [1, 2]}, jobs=1)
    for result in advice, advice.prediction, gpusim.diff(*[advice.prediction] * 2), sweep:
        page = Page(result._repr_html_())
        assert page.tags["h1"] == 1 and not page.tags["html"]
    rules = re.findall(r"^ *(\S.*) \{", page.texts["style"][0], re.MULTILINE)
    rules = [rule for rule in rules if not rule.startswith("@media")]
    assert rules and all(each.startswith(".gpusim") for rule in rules for each in rule.split(", "))


def test_the_other_commands_write_pages():
    assert "What would help in the code" in written("advise", *PREDICT[1:]).texts["h2"]
    assert "Device" in written("diff", *PREDICT[1:], "--vs", "--device", "l40").texts["h2"]
    pytest.importorskip("matplotlib")
    page = written("sweep", *PREDICT[1:], "--vary", "sm.count=1,2,4", "--jobs", 1)
    assert (page.tags["img"], page.tags["tr"]) == (1, 4)


def test_json_stays_alone_on_standard_output():
    assert json.loads(
        output(*PREDICT, "--html", "page.html", "--timeline", "t.json", "--json")
    ) == (json.loads(output(*PREDICT, "--json")))


def test_output_spares_the_inputs_and_a_failure_spares_the_old_page():
    shutil.copy(CORPUS / "nvcc/saxpy.ptx", "k.ptx")
    Path("link.html").symlink_to("k.ptx")
    Path("old.html").write_text("old")
    predict = "predict", "k.ptx", "--device", "t4"
    assert "is an input" in refusal(*predict, *LAUNCH, "--html", "link.html")
    assert "is an input" in refusal("diff", *PREDICT[1:], "--vs", "k.ptx", "--html", "link.html")
    assert "no folder" in refusal(*predict, *LAUNCH, "--html", "old.html", "--timeline", "a/t.json")
    assert "end the name in .html" in refusal(*predict, *LAUNCH, "--html", "page.cu")
    assert "--arg 0" in refusal(*predict, "--grid", 1, "--block", 32, "--html", "old.html")
    assert {each.name for each in Path().iterdir()} == {"k.ptx", "link.html", "old.html"}
    assert Path("old.html").read_text() == "old"


def test_the_timeline_tells_the_same_story_as_the_prediction():
    one_sm = T4.replace({"sm.count": 1})
    prepared = prepare(CORPUS / "nvcc/matmul_tiled.ptx", one_sm, Launch((3, 2), (16, 16), {3: 64}))
    found, result = list(spans(prepared)), examine(prepared, exact=True).prediction
    assert sum(each.state == "selected" for each in found) == result.machine_instructions
    assert {each.block for each in found} == set(range(6))
    for state in ("long_scoreboard", "short_scoreboard", "barrier", "mio_throttle"):
        cycles = sum(each.end_cycles - each.start_cycles for each in found if each.state == state)
        assert cycles / result.machine_instructions == pytest.approx(result.stalls[state], rel=0.02)
    awaited = {each.instruction.mnemonic for each in found if each.state == "long_scoreboard"}
    assert awaited == {"ld.global.f32"}


def test_the_timeline_of_a_huge_launch_is_bounded():
    huge = prepare(CORPUS / f"{SAXPY.file}.ptx", T4, Launch(1 << 22, 256, {0: 1 << 30}))
    assert sum(each.state == "selected" for each in spans(huge, instructions=500)) == 500


def test_the_bars_of_a_warp_never_overlap():
    output(*PREDICT, "--timeline", "warps.json")
    events = [
        e for e in json.loads(Path("warps.json").read_bytes())["traceEvents"] if e["ph"] == "X"
    ]
    assert {each["tid"] for each in events} == {1, 2}
    assert "Long Scoreboard" in {each["name"] for each in events}
    for first, second in pairwise(events):
        assert first["tid"] < second["tid"] or first["ts"] + first["dur"] <= second["ts"] + 1e-9


MEASURE = """<script>onload = () => document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => Math.max(
    page.documentElement.scrollWidth,
    ...[...page.querySelectorAll("svg, .row")].map(e => e.getBoundingClientRect().right))))
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs a browser")
def test_pages_fit_a_phone(tmp_path):
    frames = []
    for words in PREDICT, ["advise", *PREDICT[1:]], ["diff", *PREDICT[1:], "--vs", "--grid", "1"]:
        output(words[0], "--html", "page.html", *words[1:])
        page = escape(Path("page.html").read_text(encoding="utf-8"))
        frames.append(f'<iframe width="390" srcdoc="{page}"></iframe>')
    (outer := tmp_path / "frames.html").write_text(MEASURE + "".join(frames), encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--dump-dom"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", outer.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    widths = json.loads(re.search(r"<body>(.*)</body>", shown)[1])
    assert len(widths) == 3 and max(widths) <= 390
