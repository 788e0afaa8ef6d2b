"""Find the groups of PTX instructions that ptxas makes into one."""

from collections import defaultdict
from typing import NamedTuple

from gpusim.codegen.value_analysis import ValueAnalysis
from gpusim.ptx.flow import Flow
from gpusim.ptx.modifiers import is_integer, type_of, types_of
from gpusim.ptx.syntax import Immediate, Instruction, Operand, Register

_LOGIC = ("and", "or", "xor", "not")
_MOST_SOURCES = 3
_UPDATES = {(opcode, "f32"): "FFMA" for opcode in ("add", "sub", "mul", "fma")}
_UPDATES |= {("add", "s32"): "IADD", ("sub", "s32"): "IADD"}
_COMPARISONS = {"f64": "DSETP", "s64": "ISETP; ISETP", "u64": "ISETP; ISETP"}
_ONE_AND_ZERO = (Immediate(0x3F800000, 32), Immediate(0, 32))


class Fused(NamedTuple):
    """An instruction with its producers folded in. A producer that is left unused has no recipe."""

    recipe: str
    sources: tuple[Operand, ...]


def fuse(flow: Flow, analysis: ValueAnalysis) -> dict[Instruction, Fused]:
    """The instructions into which a producer is folded, and the producers that are then dead."""
    fused: dict[Instruction, Fused] = {}
    taken_by: dict[Instruction, set[Instruction]] = defaultdict(set)
    loop_of = {each: flow.loop_of.get(b.index) for b in flow.blocks_of() for each in b.instructions}
    for consumer in flow.instructions():
        for source in consumer.sources if consumer.opcode in _RULES else ():
            producer = flow.sole_definition(source.name) if isinstance(source, Register) else None
            if producer is None or len(producer.writes) != 1:
                continue
            is_near = loop_of[producer] is loop_of[consumer]
            is_sole = is_near and len(flow.uses[producer.writes[0]]) == 1
            if found := _combined(_Pair(producer, consumer, is_sole, analysis), fused):
                fused[consumer] = found
                taken_by[producer].add(consumer)
    for producer, consumers in taken_by.items():
        if consumers.issuperset(flow.uses[producer.writes[0]]):
            fused[producer] = Fused("", ())
    return fused


class _Pair(NamedTuple):
    producer: Instruction
    consumer: Instruction
    is_sole: bool  # whether the consumer is the producer's only user, and in the same loop
    analysis: ValueAnalysis


def _combined(pair: _Pair, fused: dict[Instruction, Fused]) -> Fused | None:
    """Only bitwise logic can absorb several producers: LOP3 is any function of three inputs."""
    producer, consumer = pair.producer, pair.consumer
    is_bitwise = consumer.opcode in _LOGIC and type_of(consumer) != "pred"
    if not is_bitwise and (producer in fused or consumer in fused):
        return None
    if (recipe := _RULES[consumer.opcode](pair)) is None:
        return None
    inner, outer = (fused.get(each, each).sources for each in (producer, consumer))
    inner = inner[:1] if producer.opcode in ("shl", "shr") else inner
    outer = () if (producer.opcode, consumer.opcode) == ("setp", "selp") else outer
    rest = (s for s in outer if not (isinstance(s, Register) and s.name in producer.writes))
    sources = tuple(dict.fromkeys((*inner, *rest)))
    constants = sum(map(pair.analysis.is_constant, sources))
    is_possible = len(sources) <= _MOST_SOURCES and not (is_bitwise and constants > 1)
    return Fused(recipe, sources) if is_possible else None


def _logic(pair: _Pair) -> str | None:
    producer, consumer = pair.producer, pair.consumer
    if not pair.is_sole:
        return None
    if producer.opcode in _LOGIC:
        return "LOP3 LOP3" if type_of(consumer) == "b64" else "LOP3"
    if producer.opcode != "setp" or consumer.opcode == "not":
        return None
    return _COMPARISONS.get(type_of(producer), "ISETP")  # a comparison also takes a predicate


def _selection(pair: _Pair) -> str | None:
    """FSET gives 1.0 or 0.0 directly, and a conditional update becomes a predicated one."""
    producer, consumer = pair.producer, pair.consumer
    if not pair.is_sole:
        return None
    if producer.opcode == "setp":
        is_boolean = consumer.sources[:2] == _ONE_AND_ZERO and type_of(producer) == "f32"
        return "FSET" if is_boolean else None
    is_update = not set(consumer.reads).isdisjoint((*producer.reads, *consumer.writes))
    return _UPDATES.get((producer.opcode, type_of(producer))) if is_update else None


def _comparison(pair: _Pair) -> str | None:
    """LOP3 can also set a predicate that says whether its result is zero."""
    is_test = not {"eq", "ne"}.isdisjoint(pair.consumer.modifiers)
    is_logic = pair.producer.opcode in _LOGIC and type_of(pair.producer) == "b32"
    is_zero = pair.analysis.literal(pair.consumer.sources[1]) == 0
    return "LOP3" if pair.is_sole and is_test and is_logic and is_zero else None


def _saturation(pair: _Pair) -> str | None:
    is_arithmetic = _UPDATES.get((pair.producer.opcode, type_of(pair.producer))) == "FFMA"
    is_clamp = pair.consumer.modifiers == ("sat", "f32", "f32")
    return "FFMA" if pair.is_sole and is_arithmetic and is_clamp else None


def _addition(pair: _Pair) -> str | None:
    producer, consumer = pair.producer, pair.consumer
    first, name = producer.opcode, type_of(consumer)
    if {"cc", "sat", "hi"}.intersection(producer.modifiers + consumer.modifiers):
        return None
    if not is_integer(consumer):  # PTX lets ptxas contract only what has no rounding modifier
        is_free = not {"rn", "rz", "rm", "rp"}.intersection(producer.modifiers + consumer.modifiers)
        return ("DFMA" if name == "f64" else "FFMA") if first == "mul" and is_free else None
    is_shift = first in ("shl", "shr") and pair.analysis.literal(producer.sources[1]) is not None
    is_sum = first in ("add", "sub", "neg") and pair.is_sole
    if name[1:] == "64":
        if first == "mul" and "wide" in producer.modifiers:
            return "IMAD.WIDE"
        is_extension = first == "cvt" and types_of(producer)[1] == "s32"
        return "LEA; LEA.HI" if (is_shift and first == "shl") or is_sum or is_extension else None
    if first == "mul" and "lo" in producer.modifiers and pair.is_sole:
        return "IMAD"
    if is_shift and first == "shl":
        return "SHL"
    is_high_part = is_shift and pair.is_sole and type_of(producer)[0] == "u"
    return "IADD3" if is_sum else "LEA.HI" if is_high_part else None


_RULES = {**dict.fromkeys(_LOGIC, _logic), "add": _addition, "sub": _addition}
_RULES |= {"selp": _selection, "setp": _comparison, "cvt": _saturation}
