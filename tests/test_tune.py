"""Tuning, alone and under the real Kernel Tuner, and the examples of both manuals."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import invoke
from manuals import blocks, read_manual, run_examples

import gpusim
from gpusim import GpusimError
from gpusim.analysis.study import worker
from gpusim.analysis.study.run_result import RunResult
from gpusim.analysis.study.tuning import usual_blocks

ROOT = Path(__file__).parents[1]
SAXPY = ROOT / "tests/corpus/nvcc/saxpy.ptx"  # (n, a, x, y)
TRANSPOSE = ROOT / "examples/transpose.cu"
TILED = {"kernel": "tiled", "grid": "n/32,n/32", "block": (32, 8), "args": {"n": 512}, "jobs": 1}

needs_nvcc = pytest.mark.skipif(not shutil.which("gcc"), reason="nvcc needs a host compiler")


def test_the_usual_blocks_are_ranked():
    words = ("tune", SAXPY, "--device", "t4", "--size", 16384, "--arg", "0=16384", "--jobs", 1)
    rows = json.loads(invoke(*words, "--json").stdout)
    assert sorted((row["block"],) for row in rows) == usual_blocks(1)
    assert [row["time_us"] for row in rows] == sorted(row["time_us"] for row in rows)
    block = rows[0]["block"]
    alone = gpusim.predict(SAXPY, "t4", grid=-(-16384 // block), block=block, args={0: 16384})
    assert rows[0]["time_us"] == alone.time_us
    text = invoke(*words, "--top", 2).stdout
    assert f"Fastest: block={block}, at" in text
    assert len(re.findall(r"^\d+ .* us ", text, re.MULTILINE)) == 2


def test_blocks_are_not_tried_on_a_fixed_grid_whose_work_they_would_change():
    with pytest.raises(GpusimError, match="--size"):
        gpusim.tune(SAXPY, "t4", grid=64, args={0: 16384})


def test_a_budget_finds_the_bottom_of_a_bowl_with_a_fifth_of_the_points(monkeypatch):
    tried = []

    def bowl(task):
        x, y, _ = task.run.launch.block
        tried.append((x, y))
        return (
            RunResult(refused="too wide") if x > 18 else RunResult(1 + (x - 13) ** 2 + abs(y - 4))
        )

    monkeypatch.setattr(worker, "work", bowl)
    space = {"vary": {"var.x": "1:20:1", "var.y": "1:20:1"}, "block": "x,y", "grid": 1}
    result = gpusim.tune(SAXPY, "t4", budget=80, jobs=1, **space)
    assert len(tried) == len(set(tried)) == len(result.rows) == 80
    assert (result.rows[0]["var.x"], result.rows[0]["var.y"]) == (13, 4)
    assert result.rows[-1]["refused"]
    assert gpusim.tune(SAXPY, "t4", budget=80, jobs=1, **space).rows == result.rows


@needs_nvcc
def test_macros_are_ranked_and_one_that_does_not_compile_comes_last():
    rows = gpusim.tune(TRANSPOSE, "t4", vary={"define.PAD": "-99,0,1"}, **TILED).rows
    assert [row["define.PAD"] for row in rows] == [1, 0, -99]
    assert "nvcc cannot compile" in rows[2]["refused"]


@needs_nvcc
def test_a_misspelt_macro_is_refused():
    with pytest.raises(GpusimError, match="never mentions"):
        gpusim.tune(TRANSPOSE, "t4", vary={"define.PADD": [0, 1]}, **TILED)


SOURCE = """
#include "offset.h"
__constant__ float factor[1];
__global__ void scale(float *out, const float *in) {
    extern __shared__ float staged[];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    staged[threadIdx.x] = in[i];
    out[i] = SIGN * factor[0] * staged[threadIdx.x] + OFFSET;
}"""


@needs_nvcc
def test_kernel_tuner_times_checks_and_skips_as_on_a_gpu(tmp_path, monkeypatch):
    from kernel_tuner import run_kernel, tune_kernel

    monkeypatch.chdir(tmp_path)
    Path("offset.h").write_text("#define OFFSET 1\n")
    x = np.arange(4096, dtype=np.float32)
    build = {
        "defines": {},  # so that the block does not change the source
        "compiler_options": ["-DSIGN=-1"],
        "cmem_args": {"factor": np.array([3], np.float32)},
        "smem_args": {"size": lambda chosen: 256 * chosen["block_size_x"]},
    }

    def tuned(expected, **options):
        return tune_kernel(
            "scale",
            SOURCE,
            x.size,
            [np.zeros_like(x), x],
            {"block_size_x": [64, 512]},
            answer=[expected, None],
            **build,
            **options,
        )

    with gpusim.simulated_gpu("t4"):
        (fits, too_large), env = tuned(1 - 3 * x, cache="times.json")
        with pytest.raises(RuntimeError, match="verification failed"):
            tuned(x)
        ran = run_kernel("scale", SOURCE, x.size, [x, x], {"block_size_x": 64}, **build)
    assert np.array_equal(ran[0], 1 - 3 * x)
    Path("scale.cu").write_text(SOURCE)
    kernel = gpusim.load("scale.cu", defines={"SIGN": -1}, arch=75)
    alone = gpusim.predict(kernel, "t4", grid=64, block=64, shared=16384, cache="warm")
    assert (fits["time"], fits["limiter"]) == (alone.time_us / 1000, alone.limiter)
    assert "RuntimeFailedConfig" in repr(too_large)
    assert env["best_config"]["block_size_x"] == 64
    assert json.loads(Path("times.json").read_text())["device_name"].startswith("gpusim")


@needs_nvcc
@pytest.mark.parametrize("page", ["sweeps", "tuning"])
def test_the_manual_s_examples_run(page, tmp_path, monkeypatch):

    manual = read_manual(page)
    monkeypatch.chdir(ROOT)
    commands = "".join(blocks(manual, "console")).replace("\\\n", "").splitlines()
    for text in blocks(manual, "toml"):
        study = tmp_path / "study.toml"
        study.write_text(text.replace("examples/", f"{ROOT.as_posix()}/examples/"))
        commands.append(f"gpusim sweep {study.as_posix()}")
    for command in commands:
        result = invoke(*shlex.split(command)[1:], "--jobs", 1)
        assert (result.exit_code, "efused" in result.stdout) == (0, False), result.output
    run_examples(manual)
