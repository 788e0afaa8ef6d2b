"""Instructions and their operands. Any well-formed instruction is read, known or not."""

import re
import string
from dataclasses import replace
from functools import lru_cache

from gpusim.ptx import constants
from gpusim.ptx.lexer import Tokens
from gpusim.ptx.modifiers import spaces_of
from gpusim.ptx.names import Names
from gpusim.ptx.syntax import (
    Address,
    Group,
    Immediate,
    Instruction,
    Operand,
    Register,
    SourceLine,
    Special,
    Symbol,
)
from gpusim.ptx.types import TYPE_BITS

_NAME_STARTS = frozenset(string.ascii_letters + "_$%")
_MNEMONIC = re.compile(r"[A-Za-z_]\w*(?:\.[\w:]+)*", re.ASCII)
_SUFFIX = re.compile(r"\.(?:[xyzwrgba]|[bh][0-7]{1,4})")  # of a vector, or of a video operand
_INTEGER_TYPE = re.compile(r"[bsu](?:8|16|32|64)")
_WIDE_SPECIAL = re.compile(r"(?:64|gridid|globaltimer|graph_exec)$")
_DOTTED_OPCODE = re.compile(
    r"(?:cp(?:\.reduce)?\.async(?:\.bulk)?(?:\.prefetch|\.tensor|\.mbarrier\.arrive|\.\w+_group"
    r"|\.wait_all)?|(?:mbarrier|wmma|wgmma|tensormap|barrier\.cluster)\.\w+"
    r"|(?:st|red)\.async|st\.bulk|(?:copy|bulk|tensor)\.(?:read|write))(?![^.])"
)
"""Opcodes of several words: the manual's, and the halves of an expanded copy."""


@lru_cache(maxsize=4096)
def split_mnemonic(mnemonic: str) -> tuple[str, tuple[str, ...]]:
    """An opcode and its modifiers."""
    dotted = _DOTTED_OPCODE.match(mnemonic)
    opcode = dotted[0] if dotted else mnemonic.partition(".")[0]
    return opcode, tuple(mnemonic[len(opcode) :].split(".")[1:])


def _is_variable(word: str) -> bool:
    return word[:1] in _NAME_STARTS and word != "WARP_SZ"


class InstructionReader:
    """Reads the instructions of one function."""

    def __init__(self, tokens: Tokens, names: Names) -> None:
        self._tokens, self._names = tokens, names
        self._opcode = ""
        self._modifiers: tuple[str, ...] = ()
        self._place: tuple[int, SourceLine | None] = 0, None
        self._steps: list[Instruction] = []

    def read(self, source: SourceLine | None) -> list[Instruction]:
        """Read up to a semicolon: any steps that work out operands, and then the instruction."""
        tokens = self._tokens
        line = tokens.lines[tokens.position]
        guard = self._guard() if tokens.accept("@") else None
        opcode, modifiers = split_mnemonic(self._mnemonic())
        self._opcode, self._modifiers, self._place, self._steps = (
            opcode,
            modifiers,
            (line, source),
            [],
        )
        operands = tokens.until(";", self._operand)
        instruction = Instruction(opcode, modifiers, operands, guard, line, source)
        if self._steps and {*instruction.writes} & {step.writes[0] for step in self._steps}:
            raise tokens.error("the destination is a sum", "write a register there")
        return [*self._steps, instruction]

    def _mnemonic(self) -> str:
        tokens = self._tokens
        pieces = [tokens.take()]
        while tokens.peek()[:1] == "." and not tokens.peek()[1:].isdigit():
            pieces.append(tokens.take())
        if not _MNEMONIC.fullmatch(mnemonic := "".join(pieces)):
            raise tokens.unexpected(pieces[0], "an instruction")
        return mnemonic

    def _step(self, mnemonic: str, bits: int, *sources: Operand) -> Register:
        """Work out part of an operand in a new register."""
        result = self._names.temporary(f"b{bits}")
        operands = (result, *sources)
        self._steps.append(
            Instruction(*split_mnemonic(mnemonic), operands, None, *self._place, True)
        )
        return result

    def _guard(self) -> Register:
        negated = self._tokens.accept("!")
        guard = self._register(self._tokens.take(), negated)
        if self._names.registers[guard.name] != "pred":
            raise self._tokens.unexpected(guard.name, "a .pred register")
        return guard

    def _register(self, word: str, negated: bool) -> Register:
        register = self._names.resolve(word)
        if not isinstance(register, Register):
            raise self._tokens.unexpected(word, "a register")
        return replace(register, negated=True) if negated else register

    def _operand(self) -> Operand:
        tokens = self._tokens
        word = tokens.words[tokens.position]
        operand = self._named() if word[:1] in _NAME_STARTS else self._unnamed(word)
        if tokens.words[tokens.position] == "|":
            tokens.take()
            return Group((operand, self._named()))
        return operand

    def _named(self) -> Operand:
        tokens = self._tokens
        word = tokens.take()
        if word == "WARP_SZ" and tokens.peek() not in (",", ";", "}", ")"):
            tokens.position -= 1
            return constants.constant(tokens)
        if _SUFFIX.fullmatch(tokens.peek()):
            word += tokens.take()
        operand = self._names.resolve(word)
        if not isinstance(operand, Symbol):
            return self._sum(operand) if tokens.peek() == "+" else operand
        if tokens.accept("["):
            return self._element(operand)
        return Symbol(operand.name, constants.offset(tokens))

    def _integer_bits(self, operand: Operand) -> int:
        """The width of a register that a constant is added to, or that indexes an array."""
        if isinstance(operand, Special):
            return 64 if _WIDE_SPECIAL.search(operand.name) else 32
        ptx_type = self._names.registers[operand.name] if isinstance(operand, Register) else ""
        if not _INTEGER_TYPE.fullmatch(ptx_type):
            raise self._tokens.error("this operand is not an integer", "give an integer register")
        return TYPE_BITS[ptx_type]

    def _sum(self, operand: Operand) -> Register:
        """``%r1+4``, which wraps at the register's width."""
        bits = max(self._integer_bits(operand), 16)
        if isinstance(operand, Special):
            operand = self._step(f"mov.u{bits}", bits, operand)
        return self._step(f"add.s{bits}", bits, operand, Immediate(constants.offset(self._tokens)))

    def _element(self, array: Symbol) -> Operand:
        """``array[3]`` or ``array[%r1+3]``, which count in scalars."""
        tokens, variable = self._tokens, self._names.visible.get(array.name)
        if variable is None:
            raise tokens.unexpected("[", "a comma")
        size_bytes, is_address_taken = (
            TYPE_BITS[variable.type] // 8,
            self._opcode in ("mov", "cvta"),
        )
        if not _is_variable(tokens.peek()):
            offset = constants.integer(tokens) * size_bytes
            tokens.expect("]")
            return Symbol(array.name, offset) if is_address_taken else Address(array, offset)
        is_generic = not is_address_taken and not spaces_of(Instruction("", self._modifiers, ()))
        start = self._step(f"cvta.{variable.space}.u64" if is_generic else "mov.u64", 64, array)
        address = self._step("mad.lo.u64", 64, self._index(), Immediate(size_bytes), start)
        tokens.expect("]")
        return address if is_address_taken else Address(address)

    def _index(self) -> Operand:
        """A register with any offset, which ptxas takes as unsigned whatever its type."""
        index = self._names.resolve(self._tokens.take())
        bits = self._integer_bits(index)
        if self._tokens.peek() in ("+", "-"):
            index = self._sum(index)
        return index if bits == 64 else self._step(f"cvt.u64.u{bits}", 64, index)

    def _unnamed(self, word: str) -> Operand:
        tokens = self._tokens
        if tokens.accept("["):
            return self._address()
        if word == "{" or (word == "(" and self._opcode == "call"):
            tokens.take()
            item = self._operand if word == "{" else self._argument
            with tokens.nested():
                return Group(tokens.until("}" if word == "{" else ")", item))
        if word == "!" or (word == "-" and self._opcode == "vmad"):
            following = tokens.words[tokens.position + 1]
            if _is_variable(following):
                tokens.take()
                register = self._register(tokens.take(), negated=word == "!")
                return replace(register, selector=word.strip("!") + register.selector)
        return self._constant()

    def _argument(self) -> Operand:
        return self._constant() if self._tokens.peek() == "(" else self._operand()

    def _constant(self) -> Immediate:
        constant = constants.constant(self._tokens)
        is_double = self._modifiers[-1:] == ("f64",)
        return constants.widened(constant) if is_double else constant

    def _address(self) -> Address:
        tokens = self._tokens
        base: Register | Symbol | None = None
        if _is_variable(tokens.peek()):
            named = self._names.resolve(word := tokens.take())
            if not isinstance(named, Register | Symbol):
                raise tokens.unexpected(word, "a register or a variable")
            base = named
        offset = constants.offset(tokens) if base else constants.integer(tokens)
        extra: tuple[Operand, ...] = ()
        if tokens.accept(","):
            with tokens.nested():
                extra = tokens.separated(self._operand)
        tokens.expect("]")
        tokens.accept(".unified")
        return Address(base, offset, extra)
