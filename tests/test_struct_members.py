import pickle
import re
from dataclasses import replace
from pathlib import Path

import pytest

from gpusim._util import progress
from gpusim.frontends import load
from gpusim.frontends.toolkit import find_toolkit

pytestmark = pytest.mark.skipif(find_toolkit() is None, reason="needs the nvcc wheel")

STRUCTS = Path(__file__).parent / "kernels" / "structs.cu"
PAIR = (("a", 0, 2, "s16"), ("b", 8, 8, "f64"))
SMALL = "struct S { short a; double b; };\n__global__ void k(S s, int n) {}"


def types(members):
    return " ".join(f"{each.name}:{each.type}" for each in members)


def test_every_kind_of_member():
    kernel = load(STRUCTS, "plain")
    assert types(kernel.members(1)) == (
        "c:s8 flag:u8 mode:u8 sign:s16 side:s32 h:f16 b:bf16 shape.x:u32 shape.y:u32 shape.z:u32 "
        "v.x:f32 v.y:f32 v.z:f32 v.w:f32 i:s32 f:f32 inner:u16 n:u64 grid[0][0]:s32 grid[0][1]:s32 "
        "grid[0][2]:s32 grid[1][0]:s32 grid[1][1]:s32 grid[1][2]:s32 "
        "pairs[0].a:s16 pairs[0].b:f64 pairs[1].a:s16 pairs[1].b:f64 rows:pointer"
    )
    assert [kernel.members(at) for at in (0, 2, 3, 4)] == [()] * 4


@pytest.mark.parametrize("name", ["sign", "shape.z", "f", "grid[1][2]", "pairs[1].b", "rows"])
def test_offsets_are_those_that_the_optimised_code_loads(name):
    member = next(each for each in load(STRUCTS, "plain").members(1) if each.name == name)
    ptx = load(STRUCTS, defines={"MEMBER": name}).module.text
    ((bits, offset),) = re.findall(r"ld\.param\.\D(\d+)\s.*_param_1\+(\d+)\]", ptx)
    assert (member.offset, member.size_bytes) == (int(offset), int(bits) // 8)


def test_bases_private_members_and_references():
    kernel = load(STRUCTS, "odd")
    assert kernel.members(0)[5:] == (
        ("parts[1].Base::id", 40, 4, "s32"),
        ("parts[1].data", 48, 8, "pointer"),
        ("parts[1].strides[0]", 56, 8, "s64"),
        ("parts[1].strides[1]", 64, 8, "s64"),
        ("parts[1].id", 72, 4, "s32"),
        ("scale", 80, 8, "pointer"),
        ("last", 112, 4, "s32"),
    )
    assert types(kernel.members(1)) == "x:f32 y:f32"


def test_packs_lambdas_anonymous_namespaces_and_long_arrays():
    pack = load(STRUCTS, "pack")
    assert [pack.members(at) for at in range(3)] == [PAIR, (), (("id", 0, 4, "s32"),)]
    assert types(load(STRUCTS, "each").members(0)) == "n:s32 x:pointer"
    assert load(STRUCTS, "hidden").members(0) == PAIR
    assert load(STRUCTS, "huge").members(1)[-1] == ("bytes[59][59]", 3599, 1, "u8")


def test_members_are_lazy_cached_and_survive_copies(tmp_path):
    (tmp_path / "k.cu").write_text(SMALL)
    stages = []
    with progress.listening(lambda stage, _: stages.append(stage)):
        kernel = load(tmp_path / "k.cu")
        assert kernel.members(1) == ()
        assert len(stages) == 1
        copies = pickle.loads(pickle.dumps(kernel)), replace(kernel, name="other"), kernel
        assert [each.members(0) for each in copies] == [PAIR] * 3
        assert len(stages) == 2


def test_no_members_without_the_source_that_was_loaded(tmp_path):
    (tmp_path / "k.cu").write_text(SMALL)
    edited, deleted = load(tmp_path / "k.cu"), load(tmp_path / "k.cu")
    (tmp_path / "k.ptx").write_text(edited.module.text)
    assert load(tmp_path / "k.ptx").members(0) == ()
    (tmp_path / "k.cu").write_text(SMALL.replace("short", "long"))
    assert edited.members(0) == ()
    (tmp_path / "k.cu").unlink()
    assert deleted.members(0) == ()
    (tmp_path / "k.cu").write_text(SMALL)
    assert load(tmp_path / "k.cu").members(0) == PAIR


def test_a_cupy_kernel():
    cupy = pytest.importorskip("cupy")
    code = SMALL.replace("__global__", 'extern "C" __global__')
    raw = cupy.RawKernel(code.replace("(S s", "(const __grid_constant__ S s"), "k")
    assert load(raw).members(0) == PAIR
