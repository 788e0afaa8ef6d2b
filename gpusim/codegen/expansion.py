"""The machine instructions that one PTX instruction becomes.

A recipe is a row of stages. Each stage waits for the one before it, and has a letter for each
instruction. Capital letters form a second chain beside the main one: the check for special
values. The long recipes follow the common path of ptxas 13's code for sm_75 to sm_120.
"""

from typing import NamedTuple

from gpusim.codegen.operations import Unit
from gpusim.devices.spec import Device
from gpusim.ptx.modifiers import PRODUCTS, TENSOR_MAPS, is_integer, type_of, types_of
from gpusim.ptx.syntax import AWAIT, Immediate, Instruction, Special
from gpusim.ptx.types import TYPE_BITS

LETTERS = {
    "n": Unit.ISSUE,
    "k": Unit.TENSOR,
    "g": Unit.FP16,
    "f": Unit.FP32,
    "d": Unit.FP64,
    "i": Unit.INT,
    "p": Unit.INT,  # a comparison that guards what follows
    "a": Unit.INT,  # or the multiplier, whichever has less to do
    "m": Unit.IMUL,
    "h": Unit.IMUL,  # with a 64-bit product
    "s": Unit.SFU,
    "c": Unit.CONVERT,
    "r": Unit.SPECIAL,
    "t": Unit.BRANCH,  # taken, over the call of a slow path
    "b": Unit.BRANCH,  # not taken, or where lanes reconverge
    "x": Unit.SHUFFLE,
    "w": Unit.FENCE,
    "z": Unit.AWAIT,
}


class Preamble(NamedTuple):
    """The part of an expansion that depends on one source alone."""

    recipe: str
    source: int
    is_shared: bool = True  # between instructions, and between the trips of a loop


_RECIPROCALS = {"u": "cIA s i ca m h", "s": "iI c s i ca a m h"}
_DIVISIONS = {
    "div.u32": "h m p aa p a i",
    "rem.u32": "h m p a p a i",
    "div.s32": "I h a m pI aa pI a a i",
    "rem.s32": "I h a m pI a p a a i",
}
_LONG_DIVISION = "aa t c s i c " + "h mh hm h ia " * 3 + "h hh ia h m ia " + "iii iia ii " * 2 + "t"
_ROUNDED = {
    "div.f32": "nS f f f T b",
    "rcp.f32": "nA I P T s f f f b",
    "sqrt.f32": "nsA P T ff f f b",
    "div.f64": "ndi d d f p t b",
    "rcp.f64": "nsA P d d d d d T b",
    "sqrt.f64": "nsaaA P d d dd d daa d d T b",
    "rsqrt.f64": "nsaaaA P d d dd d T b",
}
_ROUNDED_RECIPROCALS = {"f32": "s f f", "f64": "sa d d d d d"}
_DIVISION_BY_LITERAL = "naaS f f f f f T b"
_APPROXIMATE_DIVISIONS = {  # the divisor's part and the rest, by how many ranges need scaling
    0: ("s", "f"),
    1: ("p f s", "f f"),
    2: ("pp f f s", "ff f"),
}
_OF_64_BITS = {"mul": "mh m a", "mad": "mh m a", "min": "i i ii", "max": "i i ii"}
_OF_64_BITS |= {"add": "i a", "sub": "i a", "neg": "i a", "setp": "i i", "abs": "ii a ii"}
_LOW_WORDS = {"i a": "a", "i i": "a", "ii": "i", "h": "a", "mh m a": "m"}
_WORD = 0xFFFFFFFF
_APPROXIMATE = frozenset({"approx", "full"})
_ON_THE_SFU = ("popc", "bfind", "brev", "clz", "fns")
_COMPARING = ("setp", "set", "min", "max", "selp", "slct", "testp", "copysign")
_OTHERS = {"shfl": "x", "redux": "x", "match": "x", "membar": "w", "fence": "w", "bfe": "i i"}
_OTHERS |= {"bfi": "ii i", "call": "t", "bar": "n", "nanosleep": "n"}
_OTHERS |= dict.fromkeys(PRODUCTS, "k") | {"movmatrix": "x", AWAIT: "z", "wgmma.fence": "z"}
_OTHERS |= dict.fromkeys(
    ("mbarrier.inval", "cp.async.bulk.prefetch", "setmaxnreg", *TENSOR_MAPS), "n"
)
_LIGHT_FENCES = frozenset({"proxy", "mbarrier_init"})


def recipe(instruction: Instruction, device: Device) -> str:
    """The recipe of an instruction that touches no memory, without its preamble."""
    opcode, name = instruction.opcode, type_of(instruction)
    if opcode == "fence" and not _LIGHT_FENCES.isdisjoint(instruction.modifiers):
        return "n"
    if opcode in _OTHERS:
        return _OTHERS[opcode]
    if opcode in ("mov", "cvta"):
        return "r" if any(isinstance(each, Special) for each in instruction.sources) else ""
    if opcode == "cvt":
        to, source = types_of(instruction)[:2]
        return _conversion(to, source, instruction, device)
    if name.startswith(("f", "bf")):
        return _floating(instruction, name)
    return _integer(instruction, TYPE_BITS.get(name, 32))


def preamble(instruction: Instruction) -> Preamble | None:
    """A divisor's reciprocal, or an angle in turns."""
    opcode, name = instruction.opcode, type_of(instruction)
    if opcode in ("sin", "cos"):
        return Preamble("f", 0)
    if opcode in ("div", "rem") and is_integer(instruction) and name[1:] != "64":
        return Preamble(_RECIPROCALS[name[0]], 1)
    if opcode != "div" or name not in _ROUNDED_RECIPROCALS:
        return None
    if not _APPROXIMATE.isdisjoint(instruction.modifiers):
        return Preamble(_approximate_division(instruction)[0], 1)
    return None if _is_by_literal(instruction) else Preamble(_ROUNDED_RECIPROCALS[name], 1, False)


def _is_by_literal(instruction: Instruction) -> bool:
    is_single = instruction.opcode == "div" and type_of(instruction) == "f32"
    return is_single and isinstance(instruction.sources[1], Immediate)


def _approximate_division(instruction: Instruction) -> tuple[str, str]:
    modifiers = instruction.modifiers
    return _APPROXIMATE_DIVISIONS[("full" in modifiers) + ("ftz" not in modifiers)]


def low_word(stages: str, instruction: Instruction) -> str:
    """What is left of a 64-bit integer recipe if the high word is never used."""
    if not is_integer(instruction):
        return stages
    return "" if instruction.opcode == "cvt" else _LOW_WORDS.get(stages, stages)


def for_device(stages: str, device: Device) -> str:
    """A recipe with the multiplies that older machines make from narrower pieces."""
    counts = {"m": device.isa.multiply_instructions, "h": device.isa.wide_multiply_instructions}
    pieces = {
        ord(letter): "m" * (count - 1) + " m" for letter, count in counts.items() if count > 1
    }
    return stages.translate(pieces)


def _integer(instruction: Instruction, bits: int) -> str:
    opcode, modifiers = instruction.opcode, instruction.modifiers
    if opcode in ("div", "rem"):
        return _LONG_DIVISION if bits == 64 else _DIVISIONS[f"{opcode}.{type_of(instruction)[0]}32"]
    if opcode in _ON_THE_SFU:
        return "s" * (1 + (bits == 64)) + " a" * (opcode == "clz" or bits == 64)
    if bits == 64 and _changes_one_word(instruction):
        return "i"
    if bits == 64:
        return "hh h ia i h" if "hi" in modifiers else _OF_64_BITS.get(opcode, "ii")
    if opcode in ("mul", "mad", "madc", "mul24", "mad24", "dp4a", "dp2a"):
        return "ii " * opcode.endswith("24") + ("h" if {"wide", "hi"} & set(modifiers) else "m")
    return "a" if opcode in ("add", "sub", "neg", "shl") else "i"


def _changes_one_word(instruction: Instruction) -> bool:
    """Whether half of a 64-bit mask or shift is a copy or a constant."""
    last = instruction.sources[-1]
    if not isinstance(last, Immediate) or not isinstance(last.value, int):
        return False
    if instruction.opcode in ("shl", "shr"):
        return last.value >= 32
    halves = {last.value & _WORD, last.value >> 32 & _WORD}
    return instruction.opcode in ("and", "or", "xor") and not halves.isdisjoint({0, _WORD})


def _floating(instruction: Instruction, name: str) -> str:
    opcode, is_double = instruction.opcode, name == "f64"
    if opcode in ("neg", "abs"):
        return ""
    if opcode in _COMPARING:
        if is_double and opcode != "copysign":
            return {"selp": "ii", "min": "da ii ia", "max": "da ii ia"}.get(opcode, "d")
        return "i"
    if opcode in ("sin", "cos", "tanh"):
        return "s"
    if opcode in ("div", "rcp", "sqrt", "rsqrt", "ex2", "lg2"):
        return _special_function(instruction, name)
    return "d" if is_double else "g" if "16" in types_of(instruction)[0] else "f"


def _special_function(instruction: Instruction, name: str) -> str:
    opcode, modifiers = instruction.opcode, instruction.modifiers
    flushes = "ftz" in modifiers or "16" in name
    if _APPROXIMATE.isdisjoint(modifiers) or (name == "f64" and not flushes):
        rounded = _ROUNDED.get(f"{opcode}.{name}", "s")
        return _DIVISION_BY_LITERAL if _is_by_literal(instruction) else rounded
    if opcode == "div":
        return _approximate_division(instruction)[1]
    return "s" if flushes else "ii i i f s f" if opcode == "rcp" else "p f s f"


def _conversion(to: str, source: str, instruction: Instruction, device: Device) -> str:
    is_to_float, is_from_float = (not name[1:].isdigit() or name[0] == "f" for name in (to, source))
    if not (is_to_float or is_from_float):
        is_free = TYPE_BITS[to] <= TYPE_BITS[source] or (source[0] == "u" and to[1:] == "64")
        return "" if is_free and "sat" not in instruction.modifiers else "i"
    if 64 in (TYPE_BITS[to], TYPE_BITS[source]):
        return "d" if device.fp64.lanes < device.convert.lanes else "c"
    if is_from_float:
        is_rounding = any(each in ("rni", "rzi", "rmi", "rpi") for each in instruction.modifiers)
        return "c" if is_rounding else "f" if to == "f32" else "i"
    is_fast = device.isa.int_to_float_on_int_pipe and to == "f32"
    return "i" if is_fast else "c"
