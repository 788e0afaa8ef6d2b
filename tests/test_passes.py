"""Each pass of the model of ptxas, on a few lines of PTX."""

from collections import Counter

import pytest
from textbook import TEXTBOOK, ptx_kernel

from gpusim.codegen.compiler import compile_kernel
from gpusim.codegen.operations import Trait, Unit
from gpusim.codegen.registers import RegisterAllocation, estimate_registers
from gpusim.ptx.program import program_of

PARAMETERS = ".param .u64 a, .param .u32 n, .param .f32 x"
DECLARATIONS = ".shared .align 16 .b8 tile[4096]; .const .align 4 .b8 table[256];"
START = """.reg .b32 %n; .reg .f32 %x, %v<40>; .reg .b64 %own; .reg .f64 %w<3>;
    ld.param.u32 %n, [n]; ld.param.f32 %x, [x]; ld.param.u64 %d8, [a];
    mad.wide.u32 %own, %t, 4, %d8; ld.global.v2.f32 {%f1, %f2}, [%own];
    ld.global.v2.u32 {%r1, %r2}, [%own+8]; ld.global.f64 %w1, [%own+16]; bar.sync 0;"""
END = "bar.sync 0; st.global.v2.f32 [%own], {%f1, %f2}; st.global.v2.u32 [%own+8], {%r1, %r2};"
END += "st.global.f64 [%own+16], %w1;"
FMA = "fma.rn.f32 %f1, %f1, %f2, %f2;"
UNIFORM = TEXTBOOK.replace({"isa.uniform_datapath": True})


def compiled(body, device=TEXTBOOK, registers=32):
    program = program_of(ptx_kernel(f"{START}\n{body}\n{END}", PARAMETERS, DECLARATIONS))
    return compile_kernel(program, device, RegisterAllocation(registers))


def operations(body, device=TEXTBOOK, registers=32):
    """What the body becomes, in issue order, with its loops unrolled."""
    code = compiled(body, device, registers)
    used = (code.ops[slice(*head.unrolled[:2])] for head in code.heads.values())
    ops = [op for part in used for op in part if op["unit"] != Unit.JOIN]
    first, *_, last = (at for at, op in enumerate(ops) if op["unit"] == Unit.BARRIER)
    return ops[first + 1 : last]


def units(body, device=TEXTBOOK):
    """Counts by unit, with the multiplier's work among the integers."""
    names = (Unit(op["unit"]).name.lower() for op in operations(body, device))
    return Counter("int" if name == "imul" else name for name in names)


def loop(body, step="add.s32 %n, %n, -1; setp.ne.s32 %p, %n, 0;"):
    return f"again: {body} {step} @%p bra again;"


def unroll(body):
    return max(head.unroll for head in compiled(body).heads.values())


def loads(count, space="global", base="%own"):
    """Loads that are each added to %f1 at once."""
    line = "ld.{0}.f32 %v{1}, [{2}+{3}]; add.f32 %f1, %f1, %v{1};"
    return "".join(line.format(space, at, base, 4 * at) for at in range(count))


def loads_before_the_first_use(body, registers=32):
    order = [op["unit"] for op in operations(body, registers=registers)]
    return order[: order.index(Unit.FP32)].count(Unit.GLOBAL_LOAD)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("mul.f32 %f3, %f1, %f2; add.f32 %f1, %f3, %f2;", {"fp32": 1}),
        ("mul.rn.f32 %f3, %f1, %f2; add.f32 %f1, %f3, %f2;", {"fp32": 2}),
        ("neg.f32 %f3, %f1; add.f32 %f1, %f3, %f2;", {"fp32": 1}),
        ("add.f32 %f3, %f1, %f2; cvt.sat.f32.f32 %f1, %f3;", {"fp32": 1}),
        ("shl.b32 %r3, %r1, 2; add.s32 %r1, %r3, %r2;", {"int": 1}),
        ("add.s32 %r3, %r1, %r2; add.s32 %r1, %r3, %t;", {"int": 1}),
        ("not.b32 %r3, %r1; and.b32 %r4, %r3, %r2; or.b32 %r1, %r4, %t;", {"int": 1}),
        ("and.b32 %r3, %r1, %r2; and.b32 %r4, %t, %b; or.b32 %r1, %r3, %r4;", {"int": 2}),
        ("setp.lt.f32 %p, %f1, %f2; selp.f32 %f1, 0f3F800000, 0f00000000, %p;", {"int": 1}),
        ("mul.f32 %f3, %f1, %f2;", {}),
    ],
)
def test_folding_and_fusion(body, expected):
    assert units(body) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("div.rn.f32 %f1, %f1, %f2;", {"fp32": 5, "sfu": 2, "branch": 2, "issue": 1}),
        ("sqrt.rn.f32 %f1, %f1;", {"fp32": 4, "sfu": 1, "int": 2, "branch": 2, "issue": 1}),
        ("ex2.approx.ftz.f32 %f1, %f1;", {"sfu": 1}),
        ("ex2.approx.f32 %f1, %f1;", {"sfu": 1, "fp32": 2, "int": 1}),
        ("sin.approx.f32 %f2, %f1; cos.approx.f32 %f1, %f1;", {"sfu": 2, "fp32": 1}),
        ("div.u32 %r1, %r1, %r2;", {"int": 14, "convert": 2, "sfu": 1}),
        ("mul.f64 %w1, %w1, %w1;", {"fp64": 1}),
    ],
)
def test_expansion(body, expected):
    assert units(body) == expected


def test_a_reciprocal_is_made_once_for_each_divisor_and_outside_a_loop():
    assert units("div.u32 %r3, %r1, %r2; div.u32 %r1, %r3, %r2;")["sfu"] == 1
    assert units(loop("div.u32 %r1, %r1, %r2;"))["sfu"] == 0


def test_older_machines_multiply_in_pieces():
    maxwell = TEXTBOOK.replace({"isa.multiply_instructions": 3})
    assert units("mul.lo.s32 %r1, %r1, %r2;", maxwell) == {"int": 3}


def test_a_wide_product_passes_twice_through_its_pipe():
    assert [op["passes"] for op in operations("mul.hi.u32 %r1, %r1, %r2;")] == [2]


def test_an_instruction_has_room_for_one_constant():
    assert units("fma.rn.f32 %f1, %f1, %x, %f2;") == {"fp32": 1}
    assert units("fma.rn.f32 %f1, %f1, %x, 0f3F800000;" * 2) == {"fp32": 2, "int": 1}


def test_without_constant_operands_a_parameter_is_loaded_but_not_in_a_loop():
    hopper = UNIFORM.replace({"isa.constant_operands": False})
    assert units("mul.f32 %f1, %f1, %x;", hopper) == {"fp32": 1, "issue": 1}
    assert units(loop("mul.f32 %f1, %f1, %x;"), hopper)["issue"] == 0


@pytest.mark.parametrize(
    ("index", "device", "expected"),
    [("%b", UNIFORM, (0, 2)), ("%t", UNIFORM, (2, 0)), ("%b", TEXTBOOK, (2, 0))],
)
def test_constant_loads_pair_up_and_uniform_ones_only_issue(index, device, expected):
    body = f"mov.u64 %d1, table; shl.b32 %r3, {index}, 4; cvt.u64.u32 %d2, %r3;"
    found = units(body + "add.s64 %d3, %d1, %d2;" + loads(4, "const", "%d3"), device)
    assert (found["constant"], found["issue"]) == expected


@pytest.mark.parametrize(("pitch", "expected"), [(64, 2), (72, 4), (68, 8)])
def test_shared_loads_merge_as_far_as_their_alignment_is_known(pitch, expected):
    body = f"mov.u32 %r3, tile; mad.lo.s32 %r4, %t, {pitch}, %r3;" + loads(8, "shared", "%r4")
    assert units(body)["shared_load"] == expected


def test_a_repeated_load_is_reused_unless_a_store_comes_between():
    assert units(loads(1) * 2)["global_load"] == 1
    assert units(loads(1) + "st.global.f32 [%d8], %f2;" + loads(1))["global_load"] == 2


def test_a_constant_moves_into_the_offset_only_after_widening():
    def integers(address):
        return units(loads(1) + address + loads(1, base="%d1"))["int"]

    assert integers("add.s64 %d1, %own, 64;") == 0
    assert integers("add.s32 %r3, %t, 16; mad.wide.u32 %d1, %r3, 4, %own;") == 1


def test_a_local_address_is_worked_out_in_32_bits():
    def integers(space):
        address = "cvt.s64.s32 %d1, %r1; shl.b64 %d2, %d1, 2; add.s64 %d3, %d2, %own;"
        return units(address + loads(1, space, "%d3"))["int"]

    assert (integers("local"), integers("global")) == (1, 3)


def branch(condition, side):
    return f"setp.gt.s32 %q, {condition}, 3; @%q bra past; {side} past: {FMA}"


@pytest.mark.parametrize(
    ("body", "branches"),
    [
        (branch("%t", FMA * 20), 0),
        (branch("%b", FMA * 21), 1),
        (branch("%t", FMA * 21), 2),  # and the lanes reconverge
        (branch("%b", FMA * 9).removesuffix(FMA), 1),  # before a barrier
        (loop(branch("%b", FMA * 8)), 1),
        (loop(branch("%b", FMA * 9)), 2),
    ],
)
def test_short_branches_are_predicated(body, branches):
    assert units(body)["branch"] == branches


def test_of_nested_branches_around_loads_only_the_inner_is_predicated():
    inner = "setp.gt.s32 %p, %b, 1; @%p bra past; ld.global.f32 %f2, [%own+64];"
    assert units(branch("%b", loads(1) + inner))["branch"] == 1


def test_a_comparison_takes_the_guard_latency_to_reach_a_branch():
    test, jump = operations(branch("%b", FMA * 21))[:2]
    assert test["lag_cycles"] + TEXTBOOK.int.latency_cycles == TEXTBOOK.isa.guard_latency_cycles
    assert (jump["first"], jump["traits"]) == (test["result"], Trait.NONE)


STRIDE = "add.s64 %own, %own, 256;"
TO_64 = "add.s32 %i, %i, 1; setp.ne.s32 %p, %i, 64;"


@pytest.mark.parametrize(
    ("body", "times"),
    [
        (loop(FMA * 18), 4),
        (loop(FMA * 19), 1),
        (loop(loads(15) + STRIDE), 4),
        (loop(loads(16) + STRIDE), 1),
        (loop(FMA * 64, TO_64), 4),
        (loop(FMA * 96, TO_64), 1),
        (loop('.pragma "nounroll";' + FMA), 1),
        (loop(FMA, "add.s32 %i, %i, %b; setp.lt.s32 %p, %i, %n;"), 1),
        (loop("div.rn.f32 %f1, %f1, %f2;"), 1),
    ],
)
def test_short_counted_loops_are_unrolled(body, times):
    assert unroll(body) == times


def test_an_unrolled_loop_steps_and_tests_once_and_hoists_its_loads():
    body = loop(loads(2) + STRIDE)
    assert units(body) == {"global_load": 8, "fp32": 8, "int": 4, "branch": 1}
    assert loads_before_the_first_use(body) == 8


def test_loads_are_hoisted_as_far_as_the_registers_go():
    assert 16 <= loads_before_the_first_use(loads(40)) < 28
    assert loads_before_the_first_use(loads(40), registers=64) == 40


@pytest.mark.parametrize(("load", "hoisted"), [("global", 1), ("global.nc", 2)])
def test_a_load_passes_a_store_only_if_it_is_read_only(load, hoisted):
    body = loads(1) + "st.global.f32 [%own], %f1;" + loads(1, load, "%d8").replace("%v0", "%v1")
    assert loads_before_the_first_use(body) == hoisted


def test_adds_spread_over_both_integer_pipes():
    device = TEXTBOOK.replace({"imul.lanes": TEXTBOOK.int.lanes})
    found = Counter(op["unit"] for op in operations("add.s32 %r1, %r1, %r2;" * 8, device))
    assert found == {Unit.INT: 4, Unit.IMUL: 4}


def test_an_operand_of_the_instruction_before_is_not_read_again():
    body = "fma.rn.f32 %f3, %f1, %f2, %r1; fma.rn.f32 %f4, %f1, %r2, %t; add.f32 %f1, %f3, %f4;"
    assert [op["reads"] for op in operations(body)] == [3, 2, 2]


def test_a_uniform_atomic_elects_its_lane_once():
    assert units("red.global.add.u32 [%d8], 1;" * 3)["sfu"] == 1


def test_the_estimate_of_registers_grows_with_the_live_values():
    def estimate(count):
        held = "".join(f"ld.global.f32 %v{at}, [%a];" for at in range(count))
        used = "".join(f"st.global.f32 [%a], %v{at};" for at in range(count))
        return estimate_registers(program_of(ptx_kernel(f".reg .f32 %v<40>; {held} {used}")))

    assert estimate(30) - estimate(10) == 20


def test_a_division_of_untyped_bits_counts_as_unsigned():
    assert units("div.b32 %r1, %r1, %r2;") == units("div.u32 %r1, %r1, %r2;")
