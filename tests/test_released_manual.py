"""The examples of the manual of release 0.1.0 still run.

tests/released/manual has the code blocks of each page and the examples folder, as they were
released. Never edit them: a failure here means that a user's script has broken.

Two commands are not run: `gpusim measure --once` needs a GPU, and so does the profile that
`gpusim validate mine/profile.csv` reads. `SHRUNK` lists those that run on less than they show.
"""

import doctest
import runpy
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
from commands import output
from manuals import blocks, command_lines

from gpusim.frontends.opencl import find_compiler

TESTS = Path(__file__).parent
MANUAL, FILES = TESTS / "released/manual", TESTS / "released/files"
PAGES = {path.stem: path.read_text("utf-8") for path in sorted(MANUAL.glob("*.md"))}

NEEDS_A_GPU = "validate mine/profile.csv --launches mine/launches.csv"
SHRUNK = {
    "measure --output mine": "--simulate t4 --only vector_add",
    "reproduce": "nakano-timing",
    "validate": "--dataset latency --gpu a100-sxm4-80gb",
}
LAUNCH = "--grid 16 --block 256 --arg n=4096"  # for the "..." at the end of a command
IN_ONE_PROCESS = ("features", "learn train", "sweep", "tune", "validate")

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="nvcc needs a host compiler")


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    """A working folder with the files that the manual names. Every measurement in it is made up."""
    shutil.copytree(MANUAL, tmp_path, dirs_exist_ok=True)
    shutil.copytree(FILES / "tables", tmp_path / "TABLES")
    shutil.copytree(TESTS / "corpus", tmp_path / "tests/corpus")
    shutil.copy(FILES / "features.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))


def run_command(line):
    words = shlex.split(f"{line.replace('...', LAUNCH)} {SHRUNK.get(line, '')}")
    shown = output(*words, *["--jobs", 1] * line.startswith(IN_ONE_PROCESS))
    assert shown.strip()
    for option, name in pairwise(words):
        if option in ("--html", "--output", "--plot", "--save", "--timeline"):
            assert Path(name.rpartition("=")[2]).stat().st_size, line
    return shown


@pytest.mark.parametrize("page", [page for page in PAGES if command_lines(PAGES[page])])
def test_the_commands_run(page):
    if page == "frontends" and find_compiler() is None:
        pytest.skip("needs clang and libclc")
    for line in command_lines(PAGES[page]):
        if line != NEEDS_A_GPU:
            assert "Refused" not in run_command(line), line


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(PAGES[page], "python")])
def test_the_python_runs(page):
    needs = {"frontends": ("triton", "numba_cuda", "cupy"), "tuning": ("kernel_tuner",)}
    for package in needs.get(page, ()):
        pytest.importorskip(package)
    source = "\n".join(blocks(PAGES[page], "python"))
    if source.startswith(">>>"):
        failed, attempted = doctest.testfile(f"{page}.md", module_relative=False, encoding="utf-8")
        assert attempted and not failed
        return
    Path("page.py").write_text(f"import gpusim\n{source}", "utf-8")  # Triton reads source files
    names = runpy.run_path("page.py")
    if page == "frontends":
        best = names["best"]
        assert (best.error, best.prediction.time_us) == (None, best.time_us) and best.kernel
    if page == "reproduce":
        [value] = names["reproduce"]().values
        assert value.recomputed == value.reference


@pytest.mark.parametrize(
    ("page", "file", "line", "expected"),
    [
        ("devices", "future.toml", "devices future.toml", "the next memory generation"),
        ("sweeps", "study.toml", "sweep study.toml", "Two transposes"),
        ("programs", "examples/shown.toml", "program examples/shown.toml", "main 3"),
        (
            "models",
            "serial.toml",
            f"compare kernel.cu --device t4 --model serial.toml {LAUNCH}",
            "serial",
        ),
        ("validation", "own.csv", "validate own.csv --source matmul.cu --rows", "titan-v"),
    ],
)
def test_the_files_that_it_shows_open(page, file, line, expected):
    Path("matmul.cu").write_text("__global__ void matmul(float *c, int n) { c[threadIdx.x] = n; }")
    Path(file).write_text(blocks(PAGES[page], Path(file).suffix[1:])[0], "utf-8")
    assert expected in run_command(line)


def test_the_attention_example_runs():
    pytest.importorskip("triton")
    example = runpy.run_path("examples/attention.py")
    assert example["largest_error"](heads=1) < 2e-3
    del example["CONFIGS"][1:]  # the larger tiles take long to compile
    [entry] = example["ranking"]("a100-sxm4-40gb", heads=1, length=64, width=32)
    assert entry.error is None
