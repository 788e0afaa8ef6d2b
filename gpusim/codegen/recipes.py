"""The notation for the SASS instructions that a PTX instruction becomes.

In ``"I2F (ISETP); MUFU.RCP"``, a semicolon ends a stage, and each stage waits for the results of
the one before it. Instructions in brackets form a second chain beside the main one, such as a
check for special values. A name also stands for the instructions that are timed like it.
"""

import re
from functools import cache
from typing import NamedTuple

from gpusim.codegen.operations import Trait, Unit
from gpusim.devices.spec import Isa


class Sass(NamedTuple):
    """What the model needs to know of a machine instruction."""

    unit: Unit
    traits: Trait = Trait.NONE
    passes: int = 1
    has_sources: bool = True
    has_result: bool = True
    is_guard: bool = False  # it sets a predicate for a branch or a predicated instruction
    is_aside: bool = False  # it is in brackets


_KINDS = {
    "FADD FMUL FFMA HADD2.F32": Sass(Unit.FP32),
    "DMUL DFMA DSETP F2F.F64": Sass(Unit.FP64),
    "HFMA2": Sass(Unit.FP16),
    "HMMA": Sass(Unit.TENSOR),
    "IADD3 IABS LEA LEA.HI LOP3 PRMT SHF SGXT SEL FSEL ISETP FSETP FSET I2FP F2FP": Sass(Unit.INT),
    "ISETP.guard FSETP.guard": Sass(Unit.INT, is_guard=True),
    # ptxas writes each of these for either pipe: as IADD3 or IMAD.IADD, MOV or IMAD.MOV, and so on.
    "IADD IADD.X MOV SHL": Sass(Unit.INT, Trait.ANY_PIPE),
    "IMAD XMAD": Sass(Unit.IMUL),
    "IMAD.WIDE IMAD.HI": Sass(Unit.IMUL, passes=2),
    "MUFU MUFU.RCP MUFU.RSQ FCHK POPC": Sass(Unit.SFU),
    "I2F F2I F2F": Sass(Unit.CONVERT),
    "S2R LDC": Sass(Unit.SPECIAL),
    "SHFL REDUX": Sass(Unit.SHUFFLE),
    "MEMBAR": Sass(Unit.FENCE),
    "UCGABAR_ARV": Sass(Unit.BARRIER, Trait.NO_WAIT, has_sources=False, has_result=False),
    "DEPBAR": Sass(Unit.AWAIT, has_result=False),
    "BRA CALL RET": Sass(Unit.BRANCH, Trait.TAKEN, has_result=False),
    "BSYNC": Sass(Unit.BRANCH, has_sources=False, has_result=False),
    "BSSY NOP ULDC VOTEU UFLO": Sass(Unit.ISSUE, has_sources=False, has_result=False),
}
_NAMED = {name: sass for names, sass in _KINDS.items() for name in names.split()}


@cache
def stages(recipe: str, isa: Isa | None = None) -> tuple[tuple[Sass, ...], ...]:
    """A recipe, parsed. With ``isa``, multiplies are split as on Maxwell and Pascal."""

    def split(multiply: re.Match[str]) -> str:
        assert isa
        count = isa.wide_multiply_instructions if multiply[1] else isa.multiply_instructions
        return "XMAD " * (count - 1) + "; XMAD" if count > 1 else multiply[0]

    text = re.sub(r"IMAD(\.\w+)?", split, recipe) if isa else recipe
    return tuple(
        tuple(_NAMED[name.strip("()")]._replace(is_aside="(" in name) for name in stage.split())
        for stage in text.split(";")
        if stage.strip()
    )
