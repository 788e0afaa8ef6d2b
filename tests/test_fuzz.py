"""Whatever the input, the outcome is a result or a `GpusimError`.

``GPUSIM_FUZZ_EXAMPLES=5000 pytest tests/test_fuzz.py`` searches for longer.
"""

import io
import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from click.testing import CliRunner
from hypothesis import given, settings, strategies as st

import gpusim
from gpusim import GpusimError
from gpusim.cli.predict import predict
from gpusim.devices import fields
from gpusim.launch.arguments import Arguments
from gpusim.launch.launch import Launch
from gpusim.prediction.predict import prepare
from gpusim.ptx.program import program_of

ROOT = Path(__file__).parents[1]
NVCC = ROOT / "tests" / "corpus" / "nvcc"
fuzz = settings(max_examples=int(os.environ.get("GPUSIM_FUZZ_EXAMPLES", "100")))

PTX = [
    re.sub(r"//.*", "", (NVCC / f"{name}.ptx").read_text())
    for name in ("saxpy", "constant", "half2", "reduce", "warp_ops", "jump_table")
]
KERNELS = [
    gpusim.load(NVCC / "constant.ptx"),
    gpusim.load(NVCC / "half2.ptx"),
    gpusim.load(NVCC / "struct_param.ptx", "struct_param"),
]
SPEC = (ROOT / "device_specs" / "t4.toml").read_text()
FIELDS = list(fields(gpusim.device("t4")))

numbers = (
    st.sampled_from([0, 1, -1, 3, 2**31, 2**64, 10**400, 1e-320]) | st.integers() | st.floats()
)
sizes = st.lists(st.sampled_from(["0", "1", "64", " 7 ", "-1", "", "9" * 19, "٣"]), max_size=3)
texts = st.one_of(
    st.text(max_size=6),
    numbers.map(str),
    st.from_regex(r"[-+@]?(0[xob])?[0-9_.eE]{0,5}", fullmatch=True),
    st.builds(
        lambda kind, shape, tail: f"{kind}[{','.join(shape)}]{tail}",
        st.sampled_from(["f32", "BF16", "u8", "f64", "x"]),
        sizes,
        st.sampled_from(["", ":random", ":"]),
    ),
)
arrays = st.builds(
    np.zeros,
    st.sampled_from([(), 0, 1, 7, (2, 3)]),
    st.sampled_from(["f2", "f4", "f16", "i8", ">i4", "?", "c8", "O", "U2", "M8[s]", "m8", "i4,f4"]),
    st.sampled_from("CF"),
)
scalars = arrays.filter(np.size).map(lambda array: array.flat[0])
values = texts | numbers | arrays | scalars | st.binary() | st.sampled_from([None, [], (1,), 1j])
keys = st.sampled_from([0, 1, 2, 3, -1, "0+8", "0+16", "0+36", "1+4", "gain", "0+²"]) | texts


@st.composite
def damaged(draw, text):
    """A text with a few of its words dropped, or replaced by others of it or by noise."""
    words = re.findall(r"[\w%$]+|\s+|.", text)
    places = st.sampled_from([at for at, word in enumerate(words) if not word.isspace()])
    others = st.sampled_from(words) | st.sampled_from(["", "0", "4294967296"]) | st.text(max_size=2)
    for at, word in draw(st.lists(st.tuples(places, others), min_size=1, max_size=3)):
        words[at] = word
    return "".join(words)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@fuzz
@given(st.sampled_from(PTX).flatmap(damaged))
def test_damaged_ptx_from_text_to_values(text):
    with suppress(GpusimError):
        kernel = gpusim.parse_kernel(text)
        args = [32 * (each.size_bytes < 8) or None for each in kernel.entry.parameters]
        assert gpusim.trace_launch(kernel, grid=1, block=32, args=args).block_ids == [0]
        gpusim.run(kernel, grid=1, block=32, args=args)


@fuzz
@given(st.sampled_from(KERNELS), st.dictionaries(keys, values, max_size=2))
def test_any_arguments(kernel, args):
    with suppress(GpusimError):
        bound = Arguments(program_of(kernel), args)
        assert len(bound.parameter_bytes) % 32 == 0
        gpusim.run(kernel, grid=1, block=1, args=args)


@fuzz
@given(values, values, values)
def test_any_launch(grid, block, shared):
    launch = {"grid": 1, "block": 1, "shared": 0, "args": {2: 1}}
    for change in ({"grid": grid}, {"block": block}, {"shared": shared}):
        with suppress(GpusimError):
            assert prepare(KERNELS[0], "t4", Launch(**launch | change)).report.grid[0] > 0


@fuzz
@given(st.data())
def test_a_damaged_array_file(folder, data):
    np.save(stream := io.BytesIO(), np.zeros((2, 3), np.float32))
    text = data.draw(damaged(stream.getvalue().decode("latin-1")))
    (file := folder / "x.npy").write_bytes(text.encode("latin-1", "replace"))
    try:
        Arguments(program_of(KERNELS[0]), {0: f"@{file}"})
    except GpusimError as error:
        assert "--arg 0" in str(error)


@fuzz
@given(
    st.lists(st.tuples(st.sampled_from([p.opts[0] for p in predict.params]), texts), max_size=2),
    st.tuples(st.sampled_from(["--arg", "--set", "-D"]), st.sampled_from(FIELDS) | keys, texts),
)
def test_any_command_line(options, pair):
    """The file is missing, so every command fails, after all its options are read."""
    words = ["missing.ptx", "--device", "t4", "--grid", "1", "--block", "1"]
    words += [*(word for option in options for word in option), pair[0], f"{pair[1]}={pair[2]}"]
    result = CliRunner().invoke(predict, words)
    assert result.exit_code == 2 or isinstance(result.exception, GpusimError), result.exception


toml_values = st.recursive(
    numbers | st.text(max_size=4) | st.booleans() | st.dates(),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["value", "origin", "source", "count"]), inner)
    ),
    max_leaves=3,
)
toml_keys = st.sampled_from(FIELDS) | st.sampled_from(["parent", "name", "format", "sm", ""])
tables = st.dictionaries(toml_keys, toml_values, max_size=3)


@fuzz
@given(damaged(SPEC) | tables.map(lambda table: tomli_w.dumps({"parent": "t4", **table})))
def test_any_device_file(folder, text):
    (file := folder / "gpu.toml").write_text(text, "utf-8")
    try:
        assert gpusim.device(file).sm.count > 0
    except GpusimError as error:
        assert str(error).startswith(str(file))
