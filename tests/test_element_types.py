"""An array's type must agree with what the kernel does with it, unless bytes are meant."""

import struct
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from commands import output, refusal

import gpusim
from gpusim import GpusimError
from gpusim.frontends.toolkit import find_toolkit

pytestmark = pytest.mark.skipif(find_toolkit() is None, reason="needs the nvcc wheel")

SOURCE = Path(__file__).parent / "kernels" / "element_types.cu"
LAUNCH = {"grid": 1, "block": 32}
OPTIONS = SOURCE, "--grid=1", "--block=32"


@cache
def kernel(name, form="source"):
    """For Blackwell, nvcc gives loads and stores no types."""
    loaded = gpusim.load(SOURCE, name, arch=100 if form == "untyped" else 80)
    return loaded if form == "source" else gpusim.parse_kernel(loaded.module.text, name)


def ones(dtype):
    return np.ones(256, dtype)


def run(name, a, b, form="source"):
    return gpusim.run(kernel(name, form), args=[ones(a), ones(b)], **LAUNCH)


@pytest.mark.parametrize("form", ["source", "untyped"])
@pytest.mark.parametrize(
    ("name", "a", "b", "meant", "held"),
    [
        ("floats", "i8", "f4", "float32", "int64"),
        ("floats", "i4", "f4", "float32", "int32"),
        ("floats", "u4", "f4", "float32", "uint32"),
        ("floats", "f2", "f4", "float32", "float16"),
        ("floats", "f8", "f4", "float32", "float64"),
        ("floats", "?", "f4", "float32", "bool"),
        ("floats", "U1", "f4", "float32", "<U1"),
        ("floats", "S4", "f4", "float32", r"\|S4"),
        ("floats", "f4", "i4", "float32", "int32"),
        ("doubles", "i8", "f8", "float64", "int64"),
        ("doubles", "c8", "f8", "float64", "complex64"),
        ("halves", "f4", "f2", "float16", "float32"),
        ("halves", "i4", "f2", "float16", "int32"),
        ("pairs", "f4", "f2", "float16", "float32"),
        ("brains", "f2", "f4", "bfloat16", "float16"),
        ("quads", "i4", "f4", "float32", "int32"),
        ("logs", "i4", "f4", "float32", "int32"),
        ("tiled", "i4", "f4", "float32", "int32"),
        ("sums", "i4", "f4", "float32", "int32"),
        ("sums", "f4", "i4", "float32", "int32"),
        ("counts", "f4", "f4", "int32", "float32"),
        ("integers", "f4", "i4", "int32", "float32"),
        ("integers", "i2", "i4", "int32", "int16"),
        ("integers", "i8", "i4", "int32", "int64"),
        ("integers", "i4", "f4", "int32", "float32"),
        ("shorts", "i4", "i4", "int16", "int32"),
        ("longs", "i4", "i8", "int64", "int32"),
        ("gather", "f4", "f4", "int32", "float32"),
    ],
)
def test_a_contradiction_is_refused(name, a, b, meant, held, form):
    with pytest.raises(GpusimError, match=f"as {meant}, but that holds {held}; give it as {meant}"):
        run(name, a, b, form)


@pytest.mark.parametrize("form", ["source", "untyped"])
@pytest.mark.parametrize(
    ("name", "a", "b"),
    [
        ("floats", "u1", "u1"),
        ("floats", "i1", "f4"),
        ("floats", "f4,i4", "f4"),
        ("floats", "c8", "c8"),
        ("halves", "u2", "f2"),
        ("pairs", "f2", "f2"),
        ("pairs", "u4", "u4"),
        ("brains", "u2", "f4"),
        ("integers", "u4", "u4"),
        ("copy", "i4", "i4"),
        ("copy", "f2", "f2"),
        ("copy_wide", "f8", "f8"),
        ("copy_tiled", "i4", "i4"),
        ("byte_sums", "f4", "i4"),
        ("byte_sums", "S1", "i4"),
        ("exponents", "f4", "i4"),
        ("greatest", "f4", "f4"),
        ("short_pairs", "i2", "i4"),
        ("carried", "f2", "f2"),
        ("items", "i4", "f4"),
        ("items", "f4", "f4"),
    ],
)
def test_a_reinterpretation_runs_on_the_bytes(name, a, b, form):
    as_bytes = [ones(a).view(np.uint8), ones(b).view(np.uint8)]
    gpusim.run(kernel(name, form), args=as_bytes, **LAUNCH)
    assert run(name, a, b, form)[1].tobytes() == as_bytes[1].tobytes()


def test_the_source_tells_a_bit_trick_from_a_mistake():
    assert run("next_up", "f4", "f4")["b"][0] == np.nextafter(np.float32(1), np.float32(2))
    assert run("from_bits", "u4", "f4")["b"][0] == 1


def test_tables_of_pointers_and_variables_are_checked():
    with pytest.raises(GpusimError, match=r"argument a\[0\] as float32"):
        gpusim.run(kernel("rows"), args=[[ones("i4")], ones("f4")], **LAUNCH)
    for length in (32, 64):
        with pytest.raises(GpusimError, match="argument weights as float32"):
            gpusim.run(kernel("weighted"), args={"weights": np.ones(length, "i4")}, **LAUNCH)


def test_a_prediction_checks_only_contents_that_steer_it():
    def predict(name, a):
        return gpusim.predict(kernel(name), "t4", args={"a": a}, **LAUNCH).time_us

    assert predict("floats", ones("i4")) == predict("floats", ones("f4"))
    assert predict("if_negative", "i32[32]") == predict("if_negative", "f32[32]")
    for name, a in (("if_negative", ones("i4")), ("gather", "f32[32]:random")):
        with pytest.raises(GpusimError, match="but that holds"):
            predict(name, a)


def test_the_command_line_names_the_argument_and_the_remedy(tmp_path):
    np.save(file := tmp_path / "integers.npy", np.arange(256))
    message = refusal("run", *OPTIONS, "--kernel=floats", f"--arg=a=@{file}", "--arg=b=f32[32]")
    assert "argument a as float32, but that holds int64; give it as float32" in message


def test_a_field_that_the_kernel_does_not_read_takes_any_number():
    fields = "--arg=view+0=f32[32]", "--arg=view+8=5120", "--arg=view+12=32"
    assert "7" in output("run", *OPTIONS, "--kernel=fill", *fields)


def test_a_pointer_replaces_its_part_of_a_whole_struct():
    data = np.zeros(32, np.float32)
    args = {"view": struct.pack("Qii", 0, 5120, 8), "view+0": data}
    gpusim.run(kernel("fill"), args=args, **LAUNCH)
    assert data.tolist() == [7] * 8 + [0] * 24
