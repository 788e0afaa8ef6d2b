"""The contract between the opcode table and the tracer, and helpers for the other tests of it."""

import itertools

import numpy as np
import pytest

from gpusim.ptx.syntax import Address, Group, Immediate, Instruction, Register, Sink
from gpusim.trace.semantics import OPCODES, dtype_of, resolve
from gpusim.trace.semantics.formats import flush


def instruction(mnemonic, sources, destinations=1):
    """An instruction on registers. ``sources`` is their number, or the operands themselves."""
    opcode, *modifiers = mnemonic.split(".")
    written = tuple(Register(f"%d{index}") for index in range(destinations))
    if isinstance(sources, int):
        sources = [Register(f"%s{index}") for index in range(sources)]
    first = written[0] if destinations == 1 else Group(written)
    return Instruction(opcode, tuple(modifiers), (first, *sources))


def compute(semantics, *operands):
    for operand in operands:
        operand.flags.writeable = False
    with np.errstate(all="ignore"):
        results = semantics.compute(*operands)
    assert tuple(each.dtype for each in results) == semantics.outputs
    assert all(each.ndim == 2 for each in results)
    return results


def from_bits(bits, dtype):
    mask = 1 if dtype.kind == "b" else (1 << 8 * dtype.itemsize) - 1
    return np.array([[each & mask for each in bits]], f"u{dtype.itemsize}").view(dtype)


def run(mnemonic, rows, sources=None, destinations=1):
    """The bits of the results for rows of operands' bits, one row in each lane."""
    has_carry = mnemonic.split(".")[0] in ("addc", "subc", "madc")
    semantics = resolve(instruction(mnemonic, sources or len(rows[0]) - has_carry, destinations))
    assert semantics is not None, mnemonic
    results = compute(semantics, *map(from_bits, zip(*rows, strict=True), semantics.inputs))
    columns = [np.broadcast_to(each.view(f"u{each.itemsize}"), (1, len(rows))) for each in results]
    columns = [each[0].tolist() for each in columns]
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def check(mnemonic, rows, reference, **options):
    for row, result in zip(rows, run(mnemonic, rows, **options), strict=True):
        assert result == reference(*row), (mnemonic, [hex(each) for each in row])


FORMS = {
    1: "mov.pred abs.s16 neg.ftz.f16x2 not.pred cnot.b16 popc.b64 clz.b32 brev.b64 bfind.s64 "
    "testp.normal.f32 rcp.rz.f64 rcp.approx.ftz.f64 sqrt.rp.f64 rsqrt.approx.f32 sin.approx.f32 "
    "cos.approx.ftz.f32 lg2.approx.f32 ex2.approx.ftz.bf16x2 tanh.approx.f16 cvt.rni.u8.f16 "
    "cvt.rz.bf16.s64 cvt.sat.s8.u64 cvt.rna.satfinite.tf32.f32 cvt.ftz.sat.f32.f32 "
    "cvt.rn.relu.f16x2.e5m2x2 cvt.rn.satfinite.e4m3x2.f16x2",
    2: "mov.b64 add.s16x2 add.cc.u64 addc.u32 sub.sat.s32 subc.cc.s32 mul.hi.s64 mul.wide.s16 "
    "mul24.hi.s32 div.s64 rem.u16 div.approx.f32 div.rm.f64 min.relu.s32 max.NaN.xorsign.abs.bf16 "
    "and.pred or.b16 xor.b64 shl.b16 shr.s64 szext.wrap.s32 bmsk.clamp.b32 copysign.f64 "
    "setp.ltu.f16 set.eq.f16x2.f16x2 cvt.rn.relu.bf16x2.f32 add.rm.f32 mul.rp.f64 sub.f32.bf16",
    3: "fma.rn.f32 fma.rn.f64 fma.rm.f32 fma.rz.f64 fma.rn.relu.bf16x2 fma.rn.f32x2 mad.lo.s32 "
    "mad.wide.u32 madc.hi.cc.u64 mad24.hi.sat.s32 sad.u16 dp4a.s32.u32 dp2a.hi.u32.u32 fns.b32 "
    "bfe.s64 shf.r.wrap.b32 prmt.b32 prmt.b32.ecl selp.f64 slct.ftz.u16.f32 setp.lt.xor.s32 "
    "min.abs.f32 cvt.pack.sat.s4.s32.b32",
    4: "bfi.b64 mov.b32",
}
VIDEO = ["vadd{}.u32", "vsub{}.s32", "vabsdiff{}.u32", "vmin{}.s32", "vmax{}.u32", "vset{}.lt"]
FORMS[2] += " vshl.wrap.u32.s32.u32 vshr.clamp.s32.s32.u32"
FORMS[3] += " vmad.s32.u32.s32 vavrg2.u32.s32.s32 vavrg4.s32.u32.u32"
FORMS[3] += "".join(f" {form.format(n)}.s32.u32.add" for form in VIDEO for n in ("", 2, 4))


def test_the_forms_reach_every_opcode():
    assert {each.split(".")[0] for each in " ".join(FORMS.values()).split()} | {
        "lop3",
        "mbarrier.pending_count",
    } == OPCODES


@pytest.mark.parametrize("count", FORMS)
def test_garbage_of_any_shape_gives_the_same_as_full_arrays(count):
    random = np.random.default_rng(0)

    def garbage(dtype, shape):
        values = random.integers(0, 2**64, shape, np.uint64)
        return values % 2 == 0 if dtype.kind == "b" else values.astype(f"u{dtype.itemsize}")

    for mnemonic in FORMS[count].split():
        semantics = resolve(instruction(mnemonic, count))
        for shapes in itertools.product([(1, 1), (3, 1), (1, 19), (3, 19)], repeat=min(count, 3)):
            pairs = zip(semantics.inputs, itertools.cycle(shapes))
            operands = [garbage(dtype, shape).view(dtype) for dtype, shape in pairs]
            views = [np.broadcast_to(each, (3, 19)) for each in operands]
            results = compute(semantics, *operands), compute(semantics, *views)
            for small, full in zip(*results, strict=True):
                np.testing.assert_array_equal(np.broadcast_to(small, (3, 19)), full, mnemonic)


REFUSED = {
    1: "mov mov.b128 mov.v2.u32 abs.u32 sin.f32 sin.approx.f64 sqrt.f32 rcp.approx.f64 "
    "tanh.approx.ftz.f32 ex2.approx.bf16 cvt.f32.f64 cvt.s32.f32 cvt.f32.s32 cvt.rn.s32.f32 "
    "cvt.rn.f64.f32 cvt.rni.f32.f64 cvt.ftz.f64.f64 cvt.rm.relu.f16.f32 cvt.u32 add.s32 ld.u32",
    2: "add add.b32 add.s32.s32 add.sat.u32 add.rn.s32 add.ftz.f64 add.rn.rz.f32 add.rz.f16 "
    "add.cc.u16 add.cc.sat.s32 add.bogus.f32 mul.s32 mul.wide.s64 mul.lo.cc.u32 div.f32 "
    "setp.lt.b32 setp.lo.s32 setp.ltu.s32 setp.lt.and.s32 setp.eq.f16x2 min.abs.f32 shl.f32",
    3: "fma.f32 fma.rn.oob.f16 fma.rn.sat.relu.f16 mad.lo.sat.s32 add.s32 shf.l.b32 mov.b32",
    4: "lop3.b32 mov.b16",
}


@pytest.mark.parametrize("count", REFUSED)
def test_what_is_not_understood_is_refused(count):
    assert [each for each in REFUSED[count].split() if resolve(instruction(each, count))] == []


def test_an_address_is_not_a_value():
    assert resolve(instruction("mov.u32", [Address(Register("%r"))])) is None


def test_a_sink_has_an_output():
    operands = (Group((Sink(), Register("%q"))), Register("%a"), Immediate(1))
    assert len(resolve(Instruction("setp", ("lt", "s32"), operands)).outputs) == 2


def test_moves_pack_and_unpack_lowest_first():
    assert run("mov.b64", [(0x11111111, 0xF2222222)]) == [0xF2222222_11111111]
    assert run("mov.b32", [(1, 2, 3, 0xF4)]) == [0xF4030201]
    assert run("mov.b64", [(0xF004_0003_0002_0001,)], destinations=4) == [(1, 2, 3, 0xF004)]
    assert run("mov.v2.u32", [(1, 2)], destinations=2) == [(1, 2)]


def test_selection():
    assert run("selp.b16", [(5, 6, 1), (5, 6, 0)]) == [5, 6]
    assert run("slct.u64.s32", [(5, 6, 0), (5, 6, -1)]) == [5, 6]
    rows = [(5, 6, bits) for bits in (0x80000000, 0x80000001, 0x7FC00000, 0xBF800000)]
    assert run("slct.b32.f32", rows) == [5, 6, 6, 6]
    assert run("slct.ftz.b32.f32", rows) == [5, 5, 6, 6]


def test_selection_over_many_lanes_keeps_every_bit():
    rows = [(0xFF800001 + lane, lane, lane % 3 == 0) for lane in range(5000)]
    check("selp.f32", rows, lambda a, b, c: a if c else b)


def test_dtypes():
    names = {"pred": "?", "b8": "u1", "s16": "i2", "f16": "f2", "bf16": "u2", "s16x2": "u4"}
    assert {name: dtype_of(name) for name in names} == names


def test_flush_keeps_the_sign_and_normal_numbers():
    values = np.array([1, 0x807FFFFF, 0x00800000, 0xFF800000], np.uint32).view(np.float32)
    assert flush(values).view(np.uint32).tolist() == [0, 0x80000000, 0x00800000, 0xFF800000]
