"""The process around the commands: start-up, pipes, Ctrl-C, progress and packaging."""

import io
import os
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest

from gpusim._util import progress
from gpusim.cli import progress_bar

ROOT = Path(__file__).parent.parent
GPUSIM = (sys.executable, "-m", "gpusim")

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /dev/full")


def finish(*words, **options):
    return subprocess.run(words, cwd=ROOT, stderr=subprocess.PIPE, text=True, **options)


def test_help_imports_nothing_heavy():
    log = finish(sys.executable, "-X", "importtime", "-m", "gpusim", "predict", "--help").stderr
    imported = {line.split()[-1] for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "numba", "networkx", "rich", "sympy", "msgspec"}


@on_linux
@pytest.mark.parametrize("word", ["devices", "--help"])
def test_a_closed_pipe_is_quiet(word):
    reading, writing = os.pipe()
    os.close(reading)
    result = finish(*GPUSIM, word, stdout=writing)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, "")


@on_linux
def test_a_full_disk_is_explained():
    with Path("/dev/full").open("w") as full:
        result = finish(*GPUSIM, "devices", "--json", stdout=full)
    assert result.returncode == 2
    assert result.stderr == "Error: cannot write the output: No space left on device\n"


@on_linux
def test_long_work_reports_and_stops_at_ctrl_c(tmp_path):
    file = tmp_path / "k.ptx"
    file.write_text(".version 8.0\n.target sm_75\n.address_size 64\n.entry k() { ret; }\n")
    with subprocess.Popen(
        (*GPUSIM, "run", file, "--grid", "2000000000,65535", "--block", "1024"),
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert any(line.startswith("Running: ") for line in process.stderr)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60) == ("", "Interrupted.\n")
        finally:
            process.kill()
    assert process.returncode == 130


def test_time_left_follows_the_pace_of_a_stage_whatever_its_counts():
    tracker = progress_bar.Tracker()
    tracker.update("Block 1 of 1,000", 0.0, now=100)
    tracker.update("Compiling", None, now=101)
    assert tracker.status.summary(101) == ""
    tracker.update("Block 250 of 1,000", 0.25, now=110)
    assert tracker.status.summary(115) == "25%, about 25 s left"
    tracker.update("Block 100 of 1,000", 0.1, now=120)
    assert tracker.status.summary(120) == "10%"


def test_short_work_shows_nothing(capsys, monkeypatch):
    monkeypatch.setattr(progress_bar, "QUIET_S", 600)
    with progress_bar.progress_shown():
        progress.report("Working", 0.5)
    assert capsys.readouterr() == ("", "")


def test_a_log_gets_no_line_twice_in_a_row(capsys, monkeypatch):
    monkeypatch.setattr(progress_bar, "QUIET_S", 0.001)
    monkeypatch.setattr(progress_bar, "LINE_S", 0)
    with progress_bar.progress_shown():
        progress.report("Compiling")
        for _ in range(6000):
            if capsys.readouterr().err:
                break
            time.sleep(0.005)
        else:
            pytest.fail("no progress was shown")
        time.sleep(0.05)
    assert "Compiling" not in capsys.readouterr().err


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_spinner_turns_while_the_work_is_silent(monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress_bar, "QUIET_S", 0)
    monkeypatch.setenv("TERM", "xterm")
    frames = {f"{mark} Compiling [red]\\x07.cu" for mark in "-\\|/"}
    with progress_bar.progress_shown():
        progress.report("Compiling [red]\a.cu")
        for _ in range(600):
            if sum(frame in terminal.getvalue() for frame in frames) > 1:
                return
            time.sleep(0.05)
    pytest.fail(terminal.getvalue())


def test_the_wheel_lists_every_folder_of_code_and_data():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    patterns = ("*.py", "*.html", *settings["package-data"]["*"])
    data = ("device_specs", "models", "validation")
    folders = {"gpusim": "gpusim"} | {f"gpusim._data.{name}": name for name in data}
    found = {
        ".".join((package, *file.parent.relative_to(ROOT / folder).parts))
        for package, folder in folders.items()
        for pattern in patterns
        for file in (ROOT / folder).rglob(pattern)
    }
    assert found <= set(settings["packages"])
