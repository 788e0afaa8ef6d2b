"""`gpusim validate` with the real simulator, and the values that our kernels compute."""

import json
import shutil

import numpy as np
import pytest
from commands import output, refusal

import gpusim
from gpusim.cases.published import source

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="nvcc needs a host compiler")


def run(*words):
    return output("validate", *words)


def test_quoted_figures_in_worker_processes():
    report = json.loads(
        run("--dataset", "titan_v_peers", "--kernel", "*transpose", "--jobs", 2, "--json")
    )
    assert [row["kernel"] for row in report["rows"]] == ["naive_transpose", "shared_transpose"]
    assert report["total"]["refused"] == 0
    assert report["total"]["time"]["worst_pct"] < 100


def test_own_times_and_counters_stand_beside_the_predicted_ones(tmp_path):
    path = tmp_path / "times.csv"
    path.write_text(
        "kernel,grid,block,args,time_us,global_load_sectors\n"
        "vector_add,16,256,n=4096,5,1024\n"
        "no_such_kernel,1,32,,5,\n"
    )
    words = (path, "--source", source("simple"), "--device", "titan-v", "--jobs", 1)
    first, second = json.loads(run(*words, "--json"))["rows"]
    assert first["counters"] == {"global_load_sectors": {"measured": 1024, "predicted": 1024}}
    assert "no kernel is called" in second["refused"]
    assert "global_load_sectors" in run(*words)


def test_options_for_a_file_are_not_ignored_without_one():
    assert "--gpu" in refusal("validate", "--device", "t4")


def test_a_plot_is_written_but_never_over_an_input(tmp_path):
    path, picture = tmp_path / "times.svg", tmp_path / "errors.svg"
    path.write_text("kernel,grid,block,args,time_us\nvector_add,16,256,n=4096,5\n")
    words = (path, "--source", source("simple"), "--device", "titan-v", "--jobs", 1, "--plot")
    assert "is an input" in refusal("validate", *words, path)
    run(*words, picture)
    assert "<svg" in picture.read_text()
    assert sorted(tmp_path.iterdir()) == [picture, path]


@pytest.mark.parametrize(
    ("name", "tile", "threads"),
    [("w2", 32, 1024), ("w3", 64, 512), *((f"w{i}", 128, 256) for i in (4, 6, 7))],
)
def test_the_sgemm_ladder_multiplies(name, tile, threads):
    n = 128
    a, b, c = np.random.default_rng(0).integers(-4, 5, (3, n, n)).astype(np.float32)
    expected = 2 * a @ b + 3 * c
    kernel = gpusim.load(source("sgemm"), kernel=name)
    gpusim.run(kernel, grid=(n // tile, n // tile), block=threads, args=[n, 2.0, a, b, 3.0, c])
    np.testing.assert_array_equal(c, expected)
