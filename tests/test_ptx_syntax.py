"""The rarer forms that ptxas takes. Each expected value is the one in its machine code."""

import numpy as np
import pytest
from test_frontends import needs_toolkit

import gpusim

HEAD = ".version 8.0 .target sm_80 .address_size 64"
TABLE = ".u32 a[8] = {1, 2, 3, 4, 5, 6};"


def kernel(body, before="", head=HEAD):
    """``%r1`` starts as 4, and ``%r0`` is the result."""
    return gpusim.parse_kernel(
        f"""{head} {before}
        .entry k(.param .u64 out) {{ .reg .b32 %r<9>; .reg .b64 %d<9>; .reg .b16 %h; .reg .pred %p;
        mov.b32 %r1, 4; {body}
        ld.param.u64 %d0, [out]; st.global.b32 [%d0], %r0; ret; }}""",
        "k",
    )


CASES = [
    ("add.u32 %r0, %r1+1, 1;", "", 6),
    ("add.u32 %r0, %r1+-1+2*3, %r1+1<<2;", "", 17),
    ("mov.b32 %r2, -1; cvt.u64.u32 %d1, %r2+2; mov.b64 {%r2, %r0}, %d1;", "", 0),
    ("mov.b64 %d1, 0xffffffff; mov.b64 %d1, %d1+1; mov.b64 {%r2, %r0}, %d1;", "", 1),
    ("mov.b16 %h, -1; cvt.u32.u16 %r0, %h+3;", "", 2),
    ("mov.u32 %r0, %laneid+3;", "", 3),
    ("mov.u64 %d1, %clock64+3; mov.b32 %r0, 1;", "", 1),
    ("add.cc.u32 %r2, -1, 1; addc.u32 %r0, %r1+1, 0;", "", 6),
    ("mov.b32 %r0, 0; again: mov.b32 %r0, %r0+2; setp.lt.u32 %p, %r0+1, 9; @%p bra again;", "", 8),
    ("ld.global.u32 %r0, a[%r1];", f".global {TABLE}", 5),
    ("mov.b64 %d1, 3; ld.const.u32 %r0, a[%d1+-1];", f".const {TABLE}", 3),
    ("cvta.global.u64 %d1, a[%r1+1]; ld.u32 %r0, [%d1];", f".global {TABLE}", 6),
    (".shared .u32 a[8]; st.u32 a[%r1], 9; ld.shared.u32 %r0, [a+16];", "", 9),
    (".local .u32 a[8]; st.local.u32 a[%r1], 9; ld.local.u32 %r0, [a+16];", "", 9),
    (".shared .v2 .u32 a[8]; mov.u32 %r0, a[%r1]; mov.u32 %r2, a; sub.u32 %r0, %r0, %r2;", "", 16),
    (".shared .u32 a<3>; st.shared.u32 [a2], 5; st.shared.u32 [a1], 6; ld.u32 %r0, [a2];", "", 5),
    ("st.global.u32 [a2], 5; ld.global.u32 %r0, [a2];", ".global .u32 a<3>;", 5),
    ("mov.b32 %r01, 7; mov.b32 %r0, %r1;", "", 7),
    (".reg .v2 .u32 v; mov.u32 v .y, 3; mov.u32 %r0, v.g;", "", 3),
    ("mov.u32 %r0, %ntid .r;", "", 1),
    ("mov.b32 %r0, !WARP_SZ + 2;", "", 2),
    ("mov.f64 %d1, 0f3f800000; mov.b64 {%r0, %r2}, %d1;", "", 0x3F800000),
    ("ld.const.u32 %r0, [a];", ".const .f64 a = 0f3f800000;", 0x3F800000),
    ("mov.f32 %r0, (0f40000000) * 2.0;", "", 0),
    ("ld.global.u32 %r0, [a];", f".visible .align 8 .global {TABLE}", 1),
    (".align 8 .shared .b8 a[8]; .target sm_80 .extern .func f(); mov.b32 %r0, 1;", "", 1),
    ("call (%r0), f, ((1+2)*2);", ".func (.reg .b32 y) f(.reg .b32 x) { mov.b32 y, x+1; }", 7),
    ("mov.b32 %r0, 1;", ".entry other() .maxntid WARP_SZ { ret; }", 1),
    ('#line 5 "x.ptx"\nmov.b32 %r0,\n# 7 "/* y" 1 3\n3;', "", 3),
]


@pytest.mark.parametrize(("body", "before", "expected"), CASES)
def test_a_rare_form_runs_and_is_predicted(body, before, expected):
    loaded, out = kernel(body, before), np.full(1, 99, np.uint32)
    gpusim.run(loaded, grid=1, block=1, args=[out])
    assert out[0] == expected
    assert gpusim.predict(loaded, "a100-sxm4-40gb", grid=1, block=1).time_us > 0  # asks ptxas


def test_a_sum_in_an_operand_is_no_instruction_of_its_own():
    def count(body):
        return gpusim.predict(kernel(body), "t4", grid=1, block=1).warp_instructions

    assert count("add.u32 %r0, %r1+1, 1;") == count("add.u32 %r0, %r1, 1;")


def test_the_output_of_cpp_with_several_targets_is_read():
    head = '# 0 "k.ptx"\n# 0 "<built-in>"\n.version 8.0 .target sm_86 .target sm_80, debug'
    module = kernel("", head=head).module
    assert (module.target, module.is_debug) == ("sm_86", True)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("#define N 3\n", "run `cpp`"),
        ("add.u32 %r0+1, %r1, 1;", "destination is a sum"),
        (".reg .f32 %f; mov.f32 %r0, %f+1;", "not an integer"),
        (".shared .u32 a[8]; ld.shared.u32 %r0, a[a];", "not an integer"),
        (".shared .u32 a<99999999999>;", "declare an array"),
        (".func f() { ret; }", "end the statement"),
    ],
)
def test_their_wrong_neighbours_are_refused(body, words):
    with pytest.raises(gpusim.GpusimError, match=f":3: .*{words}"):
        kernel(body)


@needs_toolkit
def test_ptxas_cites_the_files_own_line_after_a_line_marker():
    loaded = kernel('#line 500 "x.ptx"\nadd.u32 %r0, %d1, 1;')
    with pytest.raises(gpusim.GpusimError, match="<ptx>:4: ptxas rejects"):
        gpusim.predict(loaded, "a100-sxm4-40gb", grid=1, block=1)
