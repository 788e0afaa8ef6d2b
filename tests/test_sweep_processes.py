"""Sweeps that are killed, resumed, and spread over processes and a Dask cluster."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import gpusim
from gpusim import GpusimError
from gpusim._util import progress
from gpusim.analysis.study import cluster, journal, worker

ROOT = Path(__file__).parents[1]
LATENCIES = range(300, 540, 10)

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs SIGKILL")


@pytest.fixture
def kernel(tmp_path):
    return Path(shutil.copy(ROOT / "tests/corpus/nvcc/saxpy.ptx", tmp_path))


def sweep(kernel, latencies=LATENCIES, **options):
    launch = {"grid": 256, "block": 256, "args": {0: 65536}}
    return gpusim.sweep(kernel, "t4", vary={"dram.latency_ns": latencies}, **launch, **options)


def at_fraction(fraction, action):
    """Do something once, when so much of a sweep is done."""
    pending = [action]

    def listener(stage, done):
        if stage.startswith("Predicting") and done >= fraction and pending:
            pending.pop()()

    return progress.listening(listener)


def interrupt():
    raise KeyboardInterrupt


@on_linux
def test_a_killed_sweep_resumes_and_loses_no_finished_point(kernel, tmp_path):
    file = tmp_path / "points.jsonl"
    options = f"--device t4 --grid 256 --block 256 --arg 0=65536 --jobs 2 --journal {file}"
    words = ["sweep", kernel, *options.split(), "--vary", "dram.latency_ns=300:1290:10"]
    process = subprocess.Popen([sys.executable, "-m", "gpusim", *words], stderr=subprocess.PIPE)
    while process.poll() is None and not (file.exists() and file.read_text().count("\n") > 3):
        time.sleep(0.005)
    process.kill()
    assert b"Traceback" not in process.communicate(timeout=120)[1]  # and so its workers have ended
    finished = file.read_text().count("\n") - 1
    with file.open("a") as cut_short:
        cut_short.write('["0123",{"time_us":1')
    latencies = range(300, 1300, 10)
    resumed = sweep(kernel, latencies, journal=file, jobs=1)
    assert 3 <= resumed.resumed == finished < len(latencies)
    assert resumed.rows[:3] == sweep(kernel, latencies[:3], jobs=1).rows
    assert sweep(kernel, latencies, journal=file, cost="sm.count").resumed == len(latencies)


def test_a_sweep_resumes_by_itself_unless_its_kernel_has_changed(kernel, tmp_path, monkeypatch):
    (tmp_path / "studies").mkdir()
    monkeypatch.setattr(journal, "cache_folder", lambda name: tmp_path / name)

    def stopped():
        with at_fraction(0.5, interrupt), pytest.raises(KeyboardInterrupt):
            sweep(kernel, LATENCIES[:4], jobs=1)

    stopped()
    assert sweep(kernel, LATENCIES[:4], jobs=1).resumed == 2
    assert not list((tmp_path / "studies").iterdir())
    stopped()
    kernel.write_text(kernel.read_text() + "\n")
    assert sweep(kernel, LATENCIES[:4], jobs=1).resumed == 0


def test_a_damaged_or_full_cache_only_stops_a_sweep_from_resuming(kernel, tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "cache_folder", lambda name: tmp_path)
    with at_fraction(0.5, interrupt), pytest.raises(KeyboardInterrupt):
        sweep(kernel, LATENCIES[:2], jobs=1)
    (kept,) = tmp_path.glob("*.jsonl")
    kept.write_bytes(b"\xff" + kept.read_bytes())
    expected = sweep(kernel, LATENCIES[:2], jobs=1)
    assert (expected.resumed, len(expected.rows)) == (0, 2)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        found = sweep(kernel, LATENCIES[:2], jobs=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found.rows == expected.rows


def test_a_journal_is_never_mixed_with_a_changed_study(kernel, tmp_path):
    file = tmp_path / "points.jsonl"
    sweep(kernel, [300], journal=file)
    kept = file.read_text()
    assert json.loads(kept.splitlines()[0])["gpusim_journal"] == journal.FORMAT
    with pytest.raises(GpusimError, match="another study"):
        sweep(kernel, [300], journal=file, cache="warm")
    kernel.write_text(kernel.read_text() + "\n")
    with pytest.raises(GpusimError, match="another study"):
        sweep(kernel, [300], journal=file)
    assert file.read_text() == kept
    file.write_text('{"gpusim_journal": 2}\n')
    with pytest.raises(GpusimError, match="has format 2"):
        sweep(kernel, [300], journal=file)


def test_a_kernel_that_is_edited_midway_stops_the_sweep(kernel):
    edited = at_fraction(0.1, lambda: kernel.write_text(kernel.read_text() + "\n"))
    with edited, pytest.raises(GpusimError, match="has changed since the study began"):
        sweep(kernel, jobs=1, journal=kernel.with_suffix(".jsonl"))


def test_a_worker_of_another_version_stops_the_sweep():
    with pytest.raises(GpusimError, match=r"install 0\.0\.1 on every worker"):
        worker.work(worker.Task(None, "0.0.1", {}))


@on_linux
def test_a_dask_cluster_outlives_a_worker_that_is_killed_midway(kernel):
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **loopback
    ) as local:
        victim = local.workers[0].pid
        with at_fraction(0.25, lambda: os.kill(victim, signal.SIGKILL)):
            result = sweep(kernel, scheduler=local.scheduler_address)
        assert local.workers[0].pid != victim
    assert result.rows == sweep(kernel, jobs=1).rows


@pytest.fixture
def one_worker(monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(cluster, "POLL_S", 0.05)
    monkeypatch.setattr(cluster, "RESTART_S", 0.3)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    alone = {"n_workers": 1, "threads_per_worker": 1, "processes": False}
    with LocalCluster(scheduler_kwargs={"dashboard": False}, **alone, **loopback) as local:
        yield local


def test_a_sweep_stops_when_its_last_worker_is_gone(kernel, one_worker, caplog):
    with (
        at_fraction(0.1, lambda: one_worker.sync(one_worker.workers[0].close)),
        pytest.raises(GpusimError, match=r"last worker is gone.*Finished points are kept"),
    ):
        sweep(kernel, range(300, 700), scheduler=one_worker.scheduler_address)
    assert "has no workers" in caplog.text


def test_a_result_that_died_with_the_last_worker_is_not_waited_for(one_worker):
    with cluster.Cluster(abs, one_worker.scheduler_address) as workers:
        results = workers.completed([[-1, -2]])
        next(results)
        while one_worker.workers[0].state.executed_count < 2:
            time.sleep(0.01)
        one_worker.sync(one_worker.workers[0].close)
        with pytest.raises(GpusimError, match="last worker is gone"):
            next(results)


def test_a_cluster_with_no_worker_yet_is_waited_for(kernel, one_worker, monkeypatch):
    one_worker.scale(0)
    one_worker.sync(one_worker._correct_state)
    monkeypatch.setattr(cluster._log, "warning", lambda *_: one_worker.scale(1))
    assert len(sweep(kernel, [300], scheduler=one_worker.scheduler_address).launched) == 1


def test_a_scheduler_that_does_not_answer_is_explained(kernel, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_S", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(GpusimError, match="cannot connect"):
            sweep(kernel, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
