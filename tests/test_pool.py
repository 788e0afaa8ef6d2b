"""The pool of worker processes."""

import math
import os
import subprocess
import sys

import pytest

from gpusim import GpusimError
from gpusim._util.pool import Pool

PID = "__import__('os').getpid()"


def test_a_group_stays_on_one_worker_unless_another_would_idle():
    with Pool(eval, jobs=2) as pool:
        assert len({pid for _, pid in pool.completed([[PID] * 6])} - {os.getpid()}) == 2
        groups = [[f"({group}, {step}, {PID})" for step in range(3)] for group in range(9)]
        done = [result for _, result in pool.completed(groups)]
    assert sorted(each[:2] for each in done) == [(g, s) for g in range(9) for s in range(3)]
    split = [g for g in range(9) if len({pid for group, _, pid in done if group == g}) > 1]
    assert len(split) <= 1


def test_one_job_starts_no_process():
    with Pool(eval, jobs=1) as pool:
        assert list(pool.completed([[PID], [], [PID]])) == [(PID, os.getpid())] * 2


def test_an_error_in_a_task_reaches_the_caller():
    with Pool(math.sqrt, jobs=2) as pool, pytest.raises(ValueError, match="In a worker process"):
        list(pool.completed([[1], [-1]]))


def test_a_worker_that_dies_is_explained():
    with Pool(os._exit, jobs=2) as pool, pytest.raises(GpusimError, match="fewer --jobs"):
        list(pool.completed([[1], [1]]))


def test_a_script_needs_no_guard_and_its_workers_end_when_it_does(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os\nfrom gpusim._util.pool import Pool\n"
        "print(sorted(Pool(abs, 2).completed([[-1], [-2]])), flush=True)\nos._exit(0)\n"
    )
    # The pipes close only when the workers, which inherit them, have ended too.
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60)
    assert (result.stdout, result.stderr) == ("[(-2, 2), (-1, 1)]\n", "")
