import re
import struct
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from gpusim.errors import GpusimError
from gpusim.ptx import parser
from gpusim.ptx.inline import inline_calls
from gpusim.ptx.lexer import Tokens
from gpusim.ptx.parser import parse
from gpusim.ptx.syntax import Address, Group, Immediate, Register, Sink, Special, Symbol

CORPUS = Path(__file__).parent / "corpus"
FILES = sorted(CORPUS.glob("*/*.ptx"))
HEAD = ".version 8.0 .target sm_80 .address_size 64\n"
REGISTERS = ".reg .b32 %r<9>; .reg .b64 %rd<9>; .reg .pred %p<9>; .shared .u32 s[8];"


def entry(body, above=""):
    """A parsed entry whose body begins on line 3."""
    return parse(f"{HEAD}{above} .entry k() {{ {REGISTERS}\n{body}\n}}", "t.ptx").functions["k"]


def corpus(name):
    return parse((CORPUS / name).read_text(), name)


def test_the_corpus_is_whole():
    assert len([path for path in FILES if path.parent.name != "peer"]) == 49


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_instruction_of_the_corpus_is_read_on_its_line(path):
    text = path.read_text()
    functions = parse(text, path.name).functions.values()
    lines = text.split("\n")
    for function in functions:
        for each in function.instructions:
            assert each.mnemonic in lines[each.line - 1]
            assert {*each.reads, *each.writes} - {"%carry"} <= function.registers.keys()
    read = {each.line for function in functions for each in function.instructions}
    looks_like_one = re.compile(r"\s+(@!?%\w+\s+)?[a-z]+\.[a-z].*;")
    assert read >= {number for number, line in enumerate(lines, 1) if looks_like_one.match(line)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%r1|%p1", Group((Register("%r1"), Register("%p1")))),
        ("{%r1, _}", Group((Register("%r1"), Sink()))),
        ("!%p1", Register("%p1", negated=True)),
        ("%tid.x", Special("%tid.x")),
        ("WARP_SZ", Special("WARP_SZ")),
        ("s+4", Symbol("s", 4)),
        ("s[3]", Address(Symbol("s"), 12)),
        ("[%rd1+-8]", Address(Register("%rd1"), -8)),
        ("[ s - 2*4 + 1 ]", Address(Symbol("s"), -7)),
        ("[240]", Address(None, 240)),
        ("[%rd1, {%r1}]", Address(Register("%rd1"), 0, (Group((Register("%r1"),)),))),
        ("0f3F800000", Immediate(0x3F800000, 32)),
        ("-0F3f800000", Immediate(0xBF800000, 32)),
        ("0d4000000000000000", Immediate(1 << 62, 64)),
    ],
)
def test_operands(text, expected):
    assert entry(f"op {text};").instructions[0].operands == (expected,)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("017", 15),
        ("0b101", 5),
        ("0x1e+5", 35),
        ("0xFFFFFFFFFFFFFFFF", 2**64 - 1),
        ("1.5e-1", 0.15),
        (".5", 0.5),
        ("1+2*3-(4<<1)", -1),
        ("-7/2", -3),
        ("-7 % 10", (2**64 - 7) % 10),
        ("-8>>1", -4),
        ("(.u64)-8>>1", 2**63 - 4),
        ("-1 < 1U", 0),
        ("-1 < 1", 1),
        ("(.s64)~0", -1),
        ("!5 || 0 ? 3 : 4", 4),
        ("WARP_SZ*2", 64),
        ("0d4000000000000000 * 1.5", 3.0),
        ("1 << 1000000000001", 2),
        ("7 % 10 - 20 < 0", 0),
    ],
)
def test_constants_are_folded(text, value):
    assert entry(f"op {text};").instructions[0].operands == (Immediate(value),)


def test_statements_span_lines_and_share_them():
    first, second = entry(
        ".reg.b16 h; /* a\nb */ @!%p1 ld.shared::cta\n .u16 h,\n[s]; frob.2d; // ;"
    ).instructions
    assert (first.mnemonic, first.line) == ("ld.shared::cta.u16", 4)
    assert first.guard == Register("%p1", negated=True)
    assert (second.opcode, second.modifiers, second.line) == ("frob", ("2d",), 6)


def test_scopes_get_names_of_their_own():
    block = "{ .reg .f32 %r1; .local .b8 s; bra L; L: op %r1, s, %r2; bra END; }"
    function = entry(f"{block} {block} END: op %r1, s, %r2;")
    uses = [each.operands for each in function.instructions if each.opcode == "op"]
    assert [len(set(column)) for column in zip(*uses, strict=True)] == [3, 3, 1]
    assert [function.registers[use[0].name] for use in uses] == ["f32", "f32", "b32"]
    assert uses[2][0] == Register("%r1")
    jumps = [each.operands[0].name for each in function.instructions if each.opcode == "bra"]
    assert [function.labels[name] for name in jumps] == [1, 6, 4, 6]


def test_a_local_variable_does_not_take_a_module_variables_name():
    function = entry("op g; { .local .b8 g; op g; }", above=".global .b8 g;")
    outer, inner = (each.operands[0].name for each in function.instructions)
    assert outer not in function.variables
    assert function.variables[inner].space == "local"


def test_only_used_registers_are_listed():
    function = entry(".reg .f32 x1<1000000000>; op x1999999999;")
    assert function.registers == {"x1999999999": "f32"}


def test_vector_registers_become_scalars():
    function = entry(".reg .v4 .f32 %v; op %v, %v.y, %v.a;")
    whole, y, alpha = function.instructions[0].operands
    assert (y, alpha) == (whole.items[1], whole.items[3])
    assert list(function.registers.values()) == ["f32"] * 4


def test_initial_values_are_limited(monkeypatch):
    monkeypatch.setattr("gpusim.ptx.declarations.MAX_INITIAL_BYTES", 16)
    with pytest.raises(GpusimError, match="limit"):
        entry(".global .u64 x[] = {1, 2, 3};")


def test_initialisers():
    variables = parse(
        HEAD + ".global .s16 a[3][2] = {{1}, {-2, 3}}; .const .f32 b[] = {1.5, 0f40000000, 3};"
        ".global .attribute(.managed) .u64 c[2] = {generic(a)+2, b}, d;"
        ".extern .shared .align 16 .b8 e[]; .global .u8 f[] = {7, 0xFF(a), 0xFF00(0x1234)};"
    ).variables
    a, b, c, d, e, f = variables.values()
    assert (a.size_bytes, a.initial) == (12, struct.pack("<3h", 1, -2, 3))
    assert (b.size_bytes, b.initial) == (12, struct.pack("<3f", 1.5, 2, 3))
    assert c.pointers == ((0, Symbol("a", 2)), (8, Symbol("b")))
    assert (d.size_bytes, d.is_array, d.initial) == (8, False, None)
    assert (e.size_bytes, e.align_bytes) == (0, 16)
    assert (f.initial, f.pointers) == (b"\x07\x00\x12", ((1, Symbol("a")),))


def test_parameters_and_directives():
    function = corpus("triton/vadd.sm_80.ptx").functions["vadd"]
    assert [each.is_pointer for each in function.parameters[:4]] == [True, True, True, False]
    assert function.parameters[0].align_bytes == 8
    assert function.directives == {"reqntid": (128,)}
    assert entry('op; L: .pragma "nounroll"; op;').no_unroll == {1}


def test_module_header():
    module = corpus("nvcc/saxpy.G.ptx")
    assert (module.version, module.target, module.is_debug) == ((9, 5), "sm_80", True)


def test_branch_targets():
    function = entry("T: .branchtargets A, N<2>; brx.idx %r1, T; A: N0: op; N1: ret;")
    assert function.branch_targets == {"T": ("A", "N0", "N1")}


def test_inlined_code_shows_the_users_innermost_line():
    function = entry(
        "op; .loc 1 20 3\n op; .loc 1 5 1, function_name $L, inlined_at 1 20 3\n op;"
        ".loc 2 900 1, function_name $L+4, inlined_at 1 5 1\n"
        ".loc 2 70 1, function_name $L, inlined_at 2 900 1\n op;",
        above=r'.file 1 "caf\303\251.cu", 0, 0 .file 2 "header.h"',
    )
    sources = [each.source for each in function.instructions]
    assert sources == [None, ("café.cu", 20), ("café.cu", 5), ("café.cu", 5)]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("op %r9;", "'%r9' is not declared"),
        ("op %tid.q;", "not declared"),
        ("{ .reg .b32 t; } op t;", "'t' is not a label"),
        ("bra NOWHERE;", "'NOWHERE' is not a label"),
        ("bra s;", "no target"),
        ("L: L: ret;", "defined twice"),
        (".reg .b32 %r1;", "defined twice"),
        ("@%r1 ret;", ".pred"),
        ("op %r1\nop %r2;", "';'"),
        ("op 1/0;", "divided by zero"),
        ("op 1.0 & 1;", "no floats"),
        ("op 08;", "number"),
        ("op " + "9" * 5000 + ";", "64 bits"),
        (".reg .q32 x;", "type"),
        (".local .b8 x[2] = {1, 2, 3};", "more initial values"),
        ("{" * 5000 + "}" * 5000, "limit"),
        ("op " + "(" * 5000 + ";", "limit"),
        ("/* open", "never ends"),
    ],
    ids=lambda text: text[:24],
)
def test_errors_name_the_line_and_a_remedy(body, words):
    with pytest.raises(GpusimError, match=r"^t\.ptx:3: .+; .+") as caught:
        entry(body)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", r"\.version"),
        ("__global__ void k() {}", "nvcc -ptx"),
        ("\x7fELF\x02\0\0\x01", "cuobjdump -ptx"),
        (HEAD + ".entry k() {\nret;", "3: the file ends"),
        (HEAD + ".entry k() {}\n.entry k() {}", "3: 'k' is defined twice"),
        (HEAD.replace("64", "32"), "64-bit"),
    ],
)
def test_files_that_are_not_whole_ptx(text, words):
    with pytest.raises(GpusimError, match=words):
        parse(text, "t.ptx")


def test_the_size_limit(monkeypatch):
    monkeypatch.setattr(parser, "MAX_FILE_BYTES", 10)
    with pytest.raises(GpusimError, match="limit"):
        parse(HEAD, "t.ptx")


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_files_as_people_save_them(newline):
    def listing(text):
        instructions = parse(text).functions["saxpy"].instructions
        return [(each.mnemonic, each.operands, each.line) for each in instructions]

    clean = (CORPUS / "nvcc/saxpy.ptx").read_text()
    assert listing("\ufeff// é→\u2028x" + clean.replace("\n", newline) + "\0") == listing(clean)


SEEDS = [
    Tokens((CORPUS / "nvcc" / name).read_text(), name).words
    for name in ("calls.ptx", "constant.ptx", "jump_table.ptx", "half2.lineinfo.ptx")
]
NOISE = st.sampled_from([*'{}[]()<>,;:|!@=+-_"', "1.5", "-1", ".v2", ".pred"]) | st.text(max_size=3)


@settings(max_examples=300)
@given(st.data())
def test_damaged_input_gives_a_module_or_a_located_error(data):
    words = list(SEEDS[data.draw(st.integers(0, len(SEEDS) - 1))])
    at = data.draw(st.integers(0, len(words) - 1))
    removed = data.draw(st.sampled_from([0, 1, 1, 2, 5, len(words)]))
    words[at : at + removed] = data.draw(st.lists(NOISE | st.sampled_from(words), max_size=2))
    try:
        module = parse("\n".join(words), "t.ptx")
        for function in module.functions.values():
            assert inline_calls(module, function).name == function.name
    except GpusimError as error:
        assert re.match(r"t\.ptx:\d+: .+; ", str(error))
