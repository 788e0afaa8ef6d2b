"""One rule for sizes, in every command and function."""

import json
import math
import pickle
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from commands import output, refusal
from hypothesis import given, settings, strategies as st
from launches import CORPUS

import gpusim
from gpusim import GpusimError
from gpusim.analysis.study.files import study_of
from gpusim.analysis.study.points import plan
from gpusim.cases.table import Row
from gpusim.launch.launch import Launch
from gpusim.launch.sizes import axes
from gpusim.system.offload import Offload
from gpusim.validate import own_cases

SAXPY = CORPUS / "nvcc/saxpy.ptx"


def blocks(grid, **args):
    return Launch(grid, 256, args).checked().grid[0]


def argument(value, **args):
    return Launch(1, 32, {"value": value, **args}).resolved().args["value"]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("256", [256]),
        ("1e3", [1000]),
        (np.int64(4), [4]),
        ("8,192", [8, 192]),
        ("16 X 16", [16, 16]),
        ("(16, 16, 1)", [16, 16, 1]),
        ("[16x16]", [16, 16]),
        ("(16,)", [16]),
        (np.array([2, 3]), [2, 3]),
        ("n/16,n/16", ["n/16", "n/16"]),
        ("((n+15)/16, min(n, 4))", ["(n+15)/16", "min(n, 4)"]),
        ("(n+1)/(b+1)", ["(n+1)/(b+1)"]),
        (("n/16", "2"), ["n/16", 2]),
    ],
)
def test_the_forms_of_a_shape(shape, expected):
    assert axes(shape, "--grid") == expected


@pytest.mark.parametrize("shape", ["", "1,2,3,4", "16,,16", "4.096", "4.000", "1.5", "16x", [[1]]])
def test_what_is_not_a_shape(shape):
    with pytest.raises(GpusimError, match="one to three positive integers"):
        axes(shape, "--grid")


UP = [
    "n/b",
    "n/block.x",
    "ceil(n/256)",
    "(n+255)/256",
    "(255+n)/256",
    "(n+256-1)/256",
    "(n+255)//256",
    "(n+b-1)/b",
    "(n-1+b)/b",
    "(n+(b-1))/b",
    "(n + block.x - 1) / block.x",
    "(n-1)/b+1",
    "1+(n-1)/256",
    "(n+2*h-1)/(2*h)",
    "(n+255)/4/64",
    "(n-1)/4/64+1",
    "((n+3)/4+63)/64",
    "((n-1)/4+1-1)/64+1",
    "((n-1)/4+1+63)/64",
    "(n+3)/4/64",
    "min((n+255)/256, 2**30)",
    "(n+255)/256*256/b",
    "tiles",
]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 2**30) | st.sampled_from([1, 255, 256, 257, 1024]))
def test_every_way_of_rounding_up_gives_the_same_grid(n):
    found = {grid: blocks(grid, n=n, b=256, h="b/2", tiles="(n+255)/256") for grid in UP}
    assert found == dict.fromkeys(UP, -(-n // 256))


@pytest.mark.parametrize(
    ("grid", "expected"),
    [
        ("n//100", 2),
        ("floor(n/100)", 2),
        ("ceil((n+99)/100)", 4),
        ("(n-2)/100", 3),
        ("(n+2)/256", 2),  # n is 256 - 1, but only by chance
        ("2*((n+99)/100)", 6),
        ("(1024+255)/256", 4),
        ("sum(k for k in range(4))", 6),
    ],
)
def test_other_quotients(grid, expected):
    assert blocks(grid, n=255) == expected


def test_sizes_name_arguments_by_any_of_their_keys():
    kernel = replace(gpusim.load(SAXPY), parameter_names=("count", "a", "x", "y"))
    count, _, x, _ = kernel.parameter_names
    for args in ([1000, 2.0, f"f32[{count}]"], {count: "1000", x: "f32[arg.0]"}):
        launch = Launch(f"{count}/block.x", "arg.0/10", args, "block.x/3").checked(kernel)
        assert (launch.grid, launch.block, launch.shared) == ((10, 1, 1), (100, 1, 1), 34)
        assert launch.args[2 if isinstance(args, list) else x] == "f32[1000]"
    for args in ({"view.rows": 9}, {"view": {"rows": np.int32(9)}}):
        assert Launch("view.rows/2", 32, args).checked().grid == (5, 1, 1)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("f32[n*n]:random", "f32[100]:random"),
        ("f32[n/4, 2]:random:mapped", "f32[3,2]:random:mapped"),
        ("f16[n*n]:box=8x8", "f16[100]:box=8x8"),
        ("a[n/4:]", "a[3:]"),
        ("a[1:2*n]", "a[1:20]"),
        ("&a[n]", "&a[10]"),
        ("[a,&b,f32[n],a[n:],@n[n].npy]", "[a,&b,f32[10],a[10:],@n[n].npy]"),
        (["a", "f32[n]"], ["a", "f32[10]"]),
        ({"rows": "2*n"}, {"rows": 20}),
        ("n", 10),
        ("n/4", Fraction(5, 2)),
        *((each, each) for each in ("a", "b", "&a", "&n", "&0", "a[1024:]", "@n/2.npy:mapped")),
        *((each, each) for each in ("-1", "1e-3", "0x10", "true", "inf", "relu", None)),
    ],
)
def test_only_what_stands_for_numbers_is_worked_out(value, expected):
    assert argument(value, n=10, a="f32[n]", b="a") == expected


def test_a_scalar_is_exact_for_a_float_and_as_in_c_for_an_integer():
    half = pickle.loads(pickle.dumps(argument("(n+1)/2", n=10)))
    assert (float(half), math.ceil(half)) == (5.5, 5)


@pytest.mark.parametrize(("count", "expected"), [("9/2", 5), ("(8+1)/2", 4), ("9//2", 4)])
def test_the_kernel_gets_each_scalar_by_its_type(count, expected):
    x, y = np.ones(8, np.float32), np.zeros(8, np.float32)
    gpusim.run(SAXPY, grid="8/32", block=32, args=[count, "(8+1)/2", x, y])
    assert y.tolist() == [4.5] * expected + [0] * (8 - expected)


@pytest.mark.parametrize(
    ("grid", "args", "message"),
    [
        ("n/256", {}, "--grid: unknown name 'n'; give it with --arg n=NUMBER"),
        ("x/256", {"x": "f32[4]"}, "x is not a number"),
        ("n", {"n": "m", "m": "n+1"}, "depends on itself"),
        ("n/0", {"n": 1}, "--grid: in"),
        ("n-1", {"n": 1}, "positive"),
        ("n/", {"n": 1}, "write it as in Python"),
        ("n", {"n": math.inf}, "--grid"),
        (1, {"x": "f32[4,096]"}, "thousands separators"),
    ],
)
def test_bad_sizes_are_explained(grid, args, message):
    with pytest.raises(GpusimError, match=message):
        blocks(grid, **args)


def test_plain_sizes_do_not_import_sympy():
    script = (
        "import sys; from gpusim.launch.launch import Launch;"
        "Launch('4x4', '32', {'a': 'f32[8]', 'b': 'a', 'n': '-3'}, '0').checked();"
        "print('sympy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


COMMANDS = ["predict", "run", "advise", "diff", "compare", "characterize", "formula", "offload"]


@pytest.mark.parametrize("command", [*COMMANDS, "sweep", "tune", "validate"])
@pytest.mark.parametrize("words", ["--grid 4,096", "--block 1,024"])
def test_a_thousands_separator_is_refused(command, words):
    assert "thousands separators" in refusal(command, *words.split())


@pytest.mark.parametrize("command", ["predict", "advise", "compare", "characterize", "sweep"])
def test_commands_round_up(command):
    words = command, SAXPY, "--device", "t4", "--block", 256, "--arg", "0=1025", "--json"
    assert output(*words, "--grid", "arg.0/256") == output(*words, "--grid", 5)


def test_each_side_of_a_diff_has_its_own_size():
    words = "diff", SAXPY, "--device", "t4", "--block", 256, "--arg", "0=1025", "--json"
    other = "--vs", "--arg", "0=2049"
    found = output(*words, "--grid", "arg.0/256", *other)
    assert json.loads(found) == json.loads(output(*words, "--grid", 5, *other, "--grid", 9))


@pytest.mark.parametrize("grid", ["n/256", "(n+255)/256", "((n+3)/4+63)/64"])
@pytest.mark.parametrize(("n", "expected"), [(1024, 4), (1025, 5)])
def test_studies_and_offloads_round_alike(grid, n, expected):
    study = study_of(SAXPY, "t4", grid=grid, block=256, changes={"var.n": n})
    assert plan(study).points[0].runs[0].launch.grid == (expected, 1, 1)
    times = (Offload(SAXPY, "t4", each, 256, {0: "n"}).run(n) for each in (grid, expected))
    assert len({each.time_us for each in times}) == 1


def test_a_formula_rounds_up_too():
    def derived(grid):
        return gpusim.formula(SAXPY, "t4", grid=grid, block=256, symbols={"n": 0})

    assert str(derived("n/block.x").counts["blocks"].expression) == "n/256"
    nested = derived("((n+3)/4+63)/64")
    assert nested.reason is None
    assert nested.evaluate(n=[1024, 1025])["blocks"].tolist() == [4, 5]
    fixed = gpusim.formula(SAXPY, "t4", grid="arg.0/256", block=256, args={0: 1025})
    assert fixed.counts["blocks"].expression == 5
    with pytest.raises(GpusimError, match="one size of block"):
        gpusim.formula(SAXPY, "t4", grid=1, block="n", symbols={"n": 0})


@pytest.fixture
def read(tmp_path):
    def first_launch(grid, block="256", time_us="5"):
        path = tmp_path / "times.csv"
        path.write_text(f'grid,block,time_us,args\n"{grid}","{block}","{time_us}",n=1025\n')
        return own_cases(path, SAXPY, device="t4")[0].launches[0].checked()

    return first_launch


@pytest.mark.parametrize(
    ("cells", "grid"),
    [
        (["n/256"], (5, 1, 1)),
        (["(8,192)"], (8, 192, 1)),
        (["8,192,1"], (8, 192, 1)),
        (["8, 192"], (8, 192, 1)),
        (["8*192"], (8, 192, 1)),
        (["64 64"], (64, 64, 1)),
        (["8,192", "16,16"], (8, 192, 1)),
        (["8,192", "256", "5,25"], (8, 192, 1)),  # the decimal mark is the comma
        (["8", "2,128"], (8, 1, 1)),
    ],
)
def test_shapes_in_cells(read, cells, grid):
    assert read(*cells).grid == grid


def test_arguments_in_a_cell():
    pairs = {"rows": "[a,b[4:]]", "v.dims[1]": "4", "m": "f16[8,8]:box=8x8", "1": "&0"}
    text = "rows=[a, b[4:]] v.dims[1] = 4; m=f16[8, 8]:box=8x8 1=&0"
    assert Row("", {"args": text}).pairs("args") == pairs


@pytest.mark.parametrize(
    ("cells", "readings"),
    [
        (["8,192"], "number 8192 or the shape 8x192"),
        (["8 192"], "number 8192 or the shape 8x192"),
        (["4,096", "16,16"], "number 4096 or the shape 4x96"),
        (["8,192", "16x16"], "number 8192 or the shape 8x192"),
        (["8,192", "16,16", "1,234.5"], "number 8192 or the shape 8x192"),
        (["1,562,500"], "number 1562500 or the shape 1x562x500"),
        (["8", "1,024"], "number 1024 or the shape 1x24"),
    ],
)
def test_a_cell_that_may_have_a_thousands_separator(read, cells, readings):
    with pytest.raises(GpusimError, match=f"times.csv:2: .* could be the {readings}. Write"):
        read(*cells)


def test_run_takes_expressions():
    words = "--grid arg.0/256 --block 256 --arg 0=1025 --arg 1=1/4 --arg 3=f32[arg.0]"
    assert "5 blocks" in output("run", SAXPY, *words.split())


def test_program_files_take_expressions(tmp_path):
    def time_us(grid):
        (path := tmp_path / "program.toml").write_text(
            'device = "t4"\nsteps = [{launch = "k"}]\n[kernels.k]\n'
            f'file = "{SAXPY.as_posix()}"\ngrid = {grid}\nblock = "256x1"\nshared = "block.x"\n'
            'args = {0 = 100000, 2 = "f32[arg.0]"}'
        )
        return json.loads(output("program", path, "--json"))["time_us"]

    assert time_us('"arg.0/256"') == time_us(391) != time_us(1)
