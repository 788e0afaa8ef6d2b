"""Advice agrees with a prediction of the kernel after the fix, and diff says what changed."""

import json
import re
import shlex
from pathlib import Path

import pytest
from launches import CORPUS, REDUCE, SAXPY
from manuals import read_manual, run_examples
from test_cli import PREDICT, needs_nvcc, output, refusal

import gpusim
from gpusim.report.advice import gain

ROOT = Path(__file__).parent.parent
COSTS = ROOT / "tests/kernels/costs.cu"
SMALL = gpusim.device("rtx-3080").replace({"sm.count": 4, "dispatch.overhead_ns": 0})
ADVISE, DIFF = ("advise", *PREDICT[1:]), ("diff", *PREDICT[1:])


def advised(name, **defines):
    launch = (
        {"grid": (8, 8), "block": (16, 16)} if name == "strided" else {"grid": 96, "block": 128}
    )
    kernel = gpusim.load(COSTS, name, defines=defines, arch=86)
    return gpusim.advise(kernel, SMALL, hardware=(), **launch)


@needs_nvcc
@pytest.mark.parametrize(
    ("name", "kind", "words", "text", "tolerance"),
    [
        ("strided", "coalescing", "16 sectors a request where 4", "out[x * n + y]", 0.15),
        ("gather", "coalescing", "32 sectors a request where 4", "2654435761u", 0.15),
        ("conflicted", "bank_conflicts", "an 8-way bank conflict", "sum += tile", 0.02),
        ("divergent", "divergence", "16 of 32 lanes", "threadIdx.x % 2", 0.05),
        ("promoted", "fp64", "double precision", "x * 0.99 + 0.1;", 0.1),
        ("spilling", "spills", "register spills", "", 0.15),
        ("indexed", "local_arrays", "64 bytes", "", 0.2),
        ("crowded", "occupancy", "33% needs at most 24,576 bytes", "", 0.02),
    ],
)
def test_a_cost_is_named_and_its_removal_matches_the_fix(name, kind, words, text, tolerance):
    before, after = advised(name), advised(name, FIXED=1)
    (remedy,) = before.code
    assert remedy.kind == kind and words in remedy.cost
    assert [text in line.text for line in remedy.lines] == [True] * bool(text)
    assert remedy.speedup > 1.2
    assert remedy.time_us == pytest.approx(after.prediction.time_us, rel=tolerance)
    assert {each.kind for each in after.code} <= {"occupancy"}


def test_lines_that_gain_little_alone_are_tried_together():
    launch = "--device", "t4", "--grid", "1", "--block", 256, "--arg", "3=128", "--only", "code"
    words = "advise", CORPUS / "nvcc/sgemm_regtile.ptx", *launch
    best, *others = json.loads(output(*words, "--json"))["code"]
    assert best["kind"] == "all"
    assert [each["kind"] for each in others[:2]] == ["coalescing", "bank_conflicts"]
    assert len(best["lines"]) == sum(len(each["lines"]) for each in others[:2])
    assert all(len(each["lines"]) == 1 for each in others[2:])
    assert re.search(r"\d+ lines: uncoalesced accesses; without them, 1", output(*words))


def test_a_sound_kernel_gets_no_remedy():
    assert "No uncoalesced access" in output(*ADVISE, "--only", "code")
    launch = {"grid": REDUCE.grid, "block": REDUCE.block, "args": REDUCE.args, "shared": 1024}
    assert gpusim.advise(CORPUS / "nvcc/reduce.ptx", "t4", hardware=(), **launch).code == ()


def test_fields_are_ranked_and_each_row_is_a_plain_prediction():
    device = gpusim.device("t4").replace({"dram.bandwidth_gb_s": 20})
    stream = SAXPY._replace(grid=256, args={0: 65536})
    launch = {"grid": stream.grid, "block": stream.block, "args": stream.args}
    ranked = gpusim.advise(CORPUS / "nvcc/saxpy.ptx", device, **launch).hardware
    assert (ranked[0].field, ranked[0].new_value) == ("dram.bandwidth_gb_s", 40)
    assert [each.speedup for each in ranked] == sorted((e.speedup for e in ranked), reverse=True)
    assert "fp64.lanes" not in [each.field for each in ranked]
    for each in ranked:
        assert each.time_us == stream.predict(device.replace({each.field: each.new_value})).time_us


def test_a_chosen_delay_is_halved_as_far_as_a_cache_allows():
    (row,) = json.loads(output(*ADVISE, "--field", "DRAM.latency_ns", "--json"))["hardware"]
    assert (row["field"], row["new_value"]) == ("dram.latency_ns", 172)  # of 321; an L2 hit


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((*ADVISE, "--field", "sm.cuont"), "Did you mean sm.count"),
        ((*ADVISE, "--field", "l1.caches"), "cannot be doubled"),
        ((*ADVISE, "--field", "sm.count", "--only", "code"), "drop it"),
        (DIFF, "after --vs"),
        ((*DIFF, "--vs", "--json"), "after --vs"),
        ((*DIFF, "--vs", "--devise", "l40"), "--devise"),
        ((*DIFF, "--vs", "missing.ptx"), "missing.ptx"),
    ],
)
def test_refusals(words, message):
    assert message in refusal(*words)


def test_the_second_side_inherits_key_by_key():
    words = "--set", "sm.count=2", "--set", "l2.ways=8", "--vs", "--set", "sm.count=4", "--json"
    found = json.loads(output(*DIFF, *words))
    assert found["changes"]["spec.sm.count"] == [2, 4]
    assert found["after"]["spec"]["l2.ways"] == 8
    assert found["speedup"] == found["before"]["time_us"] / found["after"]["time_us"]


def test_diff_shows_what_moved_and_nothing_else():
    shown = output(*DIFF, "--vs", "--arg", "0=128")
    assert re.search(r"Global store sectors +32 +16 +0.50", shown)
    assert "Registers" not in shown
    assert "Usage:" in output(*DIFF, "--vs", "--help")
    assert gpusim.diff(*[SAXPY.predict("t4")] * 2).changes == {}


def test_gains_in_words():
    words = ["no faster", "1.05 times faster", "1.4 times faster", "2.0 times slower"]
    assert list(map(gain, (1.02, 1.05, 1.4, 0.5))) == words


@needs_nvcc
@pytest.mark.parametrize("page", ["advice", "reports"])
def test_the_documented_examples_run(page, tmp_path, monkeypatch):
    manual = read_manual(page)
    monkeypatch.chdir(ROOT)
    run_examples(manual)
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"^gpusim (\w+) (examples/\S+) (.*\\\n.*)", manual, re.MULTILINE)
    shown = [
        output(name, ROOT / file, *shlex.split(rest.replace("\\\n", "")))
        for name, file, rest in commands
    ]
    for sentence in re.findall(r'"(line \d+: .*? without it), ', manual):
        assert sentence in shown[0]
    assert shown and all(" takes " in each for each in shown)
