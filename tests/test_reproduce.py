import json
from pathlib import Path

import pytest
from commands import invoke
from manuals import blocks, read_manual

from gpusim import reproduce
from gpusim.report.reproductions import reproduction_plot
from gpusim.reproduce import Value, scripts

MANUAL = read_manual("reproduce")
EXAMPLE = blocks(MANUAL, "python")[0]


@pytest.fixture
def own(tmp_path, monkeypatch):
    """The manual's example, and a copy with a wrong reference, as the only reproductions."""
    folder = tmp_path / "reproductions"
    folder.mkdir()
    (folder / "my_example.py").write_text(EXAMPLE)
    (folder / "wrong.py").write_text(EXAMPLE.replace("135", "134"))
    monkeypatch.setattr(scripts, "data_folder", lambda _: tmp_path)
    monkeypatch.chdir(tmp_path)


def command(*words):
    return invoke("reproduce", *words)


@pytest.mark.parametrize("name", reproduce.names())
def test_a_shipped_reproduction_holds(name):
    result = reproduce.run(name)
    assert result.failures == []
    assert any(each.expected != "differs" for each in result.values)
    assert result.notes or all(each.expected != "differs" for each in result.values)
    assert len(reproduction_plot(result.charts).axes) == len(result.charts) > 0
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["passes"]
    assert f"`{name}`" in MANUAL


@pytest.mark.parametrize(
    ("expected", "verdicts"),
    [
        ("equal", [False, True, False, False]),
        ("at most", [True, True, False, False]),
        ("at least", [False, True, True, False]),
        ("differs", [True] * 4),
    ],
)
def test_what_passes(expected, verdicts):
    found = 8, 10.5, 12, float("nan")
    assert [Value("", 10, x, "derived", expected, 0.5).passes for x in found] == verdicts


def test_a_new_script_is_listed_run_and_drawn(own):
    assert "my-example  Contiguous access hides" in command("--list").stdout
    result = command("My_Example", "--plot", "figure.svg")
    assert result.exit_code == 0
    assert "135 135 equal" in " ".join(result.stdout.split())
    assert "<svg" in Path("figure.svg").read_text()
    assert sorted(each.name for each in Path().iterdir()) == ["figure.svg", "reproductions"]


def test_a_mismatch_is_named_and_fails_the_command(own):
    text, data = command(), command("--json")
    assert (text.exit_code, data.exit_code) == (1, 1)
    assert "FAILS in wrong: n/w + l - 1" in text.stdout
    passes = {each["name"]: each["passes"] for each in json.loads(data.stdout)}
    assert passes == {"my-example": True, "wrong": False}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["congestoin"], "Did you mean congestion?"),
        (["--plot", "figure.doc"], ".png"),
        (["--plot", "nowhere/figure.png"], "no folder"),
        (["--list", "--plot", "figure.png"], "Leave out --plot"),
    ],
)
def test_bad_input_is_refused(words, message):
    result = command(*words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
