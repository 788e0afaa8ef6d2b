"""A cap on registers costs the spills that ptxas reports for it."""

import re
from unittest import mock

import pytest
from test_frontends import needs_toolkit

import gpusim
from gpusim.cases.own import own_cases
from gpusim.cases.running import launched
from gpusim.frontends.toolkit import find_toolkit

A100 = gpusim.device("a100-sxm4-40gb").replace({"sm.count": 2})
LAUNCH = {"grid": 32, "block": 128, "args": {"n": 20}}


def text(values=100, directives="", is_called=False):
    """A loop that keeps so many values live."""
    every = range(values)
    body = f"""{{ .reg .f32 %f<{values}>; .reg .b32 %n, %t; .reg .b64 %x; .reg .pred %p;
        ld.param.u64 %x, [x]; ld.param.u32 %n, [n]; mov.u32 %t, %tid.x; mad.wide.u32 %x, %t, 4, %x;
        {" ".join(f"ld.global.f32 %f{at}, [%x+{512 * at}];" for at in every)}
        again: .pragma "nounroll";
        {" ".join(f"fma.rn.f32 %f{at}, %f{at}, %f{(at + 1) % values}, 1.0;" for at in every)}
        sub.u32 %n, %n, 1; setp.ne.u32 %p, %n, 0; @%p bra again;
        {" ".join(f"st.global.f32 [%x+{512 * at}], %f{at};" for at in every)} ret; }}"""
    head, parameters = (
        ".version 8.0 .target sm_80 .address_size 64",
        "(.param .u64 x, .param .u32 n)",
    )
    if is_called:
        head += f" .func f{parameters} {body}"
        body = """{ .reg .b64 %x; .reg .b32 %n; ld.param.u64 %x, [x]; ld.param.u32 %n, [n];
            call f, (%x, %n); call f, (%x, %n); ret; }"""
    return f"{head}\n.entry k{parameters} {directives} {body}\n"


def predicted(ptx, device=A100, **options):
    return gpusim.predict(gpusim.parse_kernel(ptx), device, **LAUNCH, **options)


def reported_bytes(ptx, cap, folder):
    (folder / "k.ptx").write_text(ptx)
    _, output = find_toolkit().run(
        "ptxas", ["-v", "-arch=sm_80", f"-maxrregcount={cap}", "k.ptx"], folder
    )
    return sum(map(int, re.findall(r"(\d+) bytes spill", output)))


@needs_toolkit
@pytest.mark.parametrize(
    "directives",
    [
        "",
        ".maxnreg 80",
        ".maxnreg 24",
        ".maxntid 128 .minnctapersm 16",
        '.reqntid 128 .pragma "nounroll"; /* { */ // .maxnreg {\n',
    ],
)
def test_a_cap_replaces_the_limits_of_the_kernel(directives, tmp_path):
    launch = predicted(text(directives=directives), registers=40).launch
    assert launch.registers_per_thread == 40
    assert launch.spill_bytes == reported_bytes(text(), 40, tmp_path) > 0


@needs_toolkit
def test_the_spills_of_a_callee_count(tmp_path):
    ptx = text(is_called=True)
    assert predicted(ptx, registers=40).launch.spill_bytes == reported_bytes(ptx, 40, tmp_path) > 0


@needs_toolkit
def test_a_cap_takes_time_whether_it_is_given_or_the_devices():
    free, given = predicted(text()), predicted(text(), registers=32)
    small = predicted(text(), A100.replace({"sm.max_registers_per_thread": 32}))
    assert free.launch.spill_bytes == 0 and given.time_us > 1.5 * free.time_us
    assert (small.launch, small.time_us) == (given.launch, given.time_us)


@needs_toolkit
def test_a_cap_below_the_lowest_of_ptxas_has_the_spills_of_that_one():
    result = predicted(text(), registers=8)
    assert result.launch.spill_bytes == predicted(text(), registers=24).launch.spill_bytes
    assert any("at 24 registers" in each for each in result.assumptions)


@needs_toolkit
@pytest.mark.parametrize("directives", ["", ".maxnreg 32"])
def test_a_generous_count_is_taken_as_it_is(directives):
    launch = predicted(text(directives=directives), registers=200).launch
    assert (launch.registers_per_thread, launch.spill_bytes) == (200, 0)


@needs_toolkit
def test_a_measured_count_invents_no_spills(tmp_path):
    (tmp_path / "k.ptx").write_text(text())
    table = tmp_path / "times.csv"
    table.write_text("kernel,grid,block,args,registers,time_us\nk,1,128,n=20,96,10\n")
    (case,) = own_cases(table, tmp_path / "k.ptx", device="a100-sxm4-40gb")
    launch = launched(gpusim.predict, case.launches[0], A100).launch
    assert (launch.registers_per_thread, launch.spill_bytes) == (96, 0)
    capped = predicted(text(), registers=96).launch
    assert capped.spill_bytes == reported_bytes(text(), 96, tmp_path) > 0


@needs_toolkit
def test_a_cap_that_ptxas_cannot_meet_is_refused():
    sums = ", ".join(f"%f{at}" for at in range(64))
    ptx = f""".version 8.0 .target sm_90a .address_size 64 .entry k(.param .u64 x, .param .u32 n) {{
        .reg .f32 %f<64>; .reg .b64 %x; ld.param.u64 %x, [x]; wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {{{sums}}}, %x, %x, 0, 1, 1, 0, 0;
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
        st.global.f32 [%x], %f0; ret; }}"""
    with pytest.raises(gpusim.GpusimError, match=r"cannot fit k in 32 registers.*--registers"):
        predicted(ptx, "h100-sxm", registers=32)


def test_without_ptxas_a_count_is_taken_with_a_note():
    with mock.patch("gpusim.codegen.registers.resources", return_value=None):
        result = predicted(text(), registers=32)
    assert (result.launch.registers_per_thread, result.launch.spill_bytes) == (32, 0)
    assert any("spills that 32 registers may cost" in each for each in result.assumptions)


@needs_toolkit
def test_advice_on_occupancy_pays_for_its_spills():
    (remedy,) = gpusim.advise(gpusim.parse_kernel(text()), A100, hardware=(), **LAUNCH).code
    cap = re.search(r"at most (\d+) registers", remedy.cost)[1]
    followed = predicted(text(directives=f".maxnreg {cap}"))
    assert f"spills {followed.launch.spill_bytes:,} bytes" in remedy.cost
    assert remedy.time_us == pytest.approx(followed.time_us)


@needs_toolkit
def test_advice_on_occupancy_prefers_a_cap_that_is_free():
    kernel = gpusim.parse_kernel(text(values=66))
    (remedy,) = gpusim.advise(kernel, A100, hardware=(), registers=128, **LAUNCH).code
    assert remedy.cost.endswith("at most 72 registers a thread, not 128")
