"""Instructions and their operands. Any well-formed instruction is read, known or not."""

import re
import string
from dataclasses import replace
from functools import lru_cache

from gpusim.ptx import constants
from gpusim.ptx.lexer import Tokens
from gpusim.ptx.names import Names
from gpusim.ptx.syntax import Address, Group, Instruction, Operand, Register, SourceLine, Symbol
from gpusim.ptx.types import TYPE_BITS

_NAME_STARTS = frozenset(string.ascii_letters + "_$%")
_MNEMONIC = re.compile(r"[A-Za-z_]\w*(?:\.[\w:]+)*", re.ASCII)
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


class InstructionReader:
    """Reads the instructions of one function."""

    def __init__(self, tokens: Tokens, names: Names) -> None:
        self._tokens, self._names, self._opcode = tokens, names, ""

    def read(self, source: SourceLine | None) -> Instruction:
        """Read one instruction and its semicolon."""
        tokens = self._tokens
        line = tokens.lines[tokens.position]
        guard = self._guard() if tokens.accept("@") else None
        pieces = [tokens.take()]
        while tokens.peek()[:1] == "." and not tokens.peek()[1:].isdigit():
            pieces.append(tokens.take())
        if not _MNEMONIC.fullmatch(mnemonic := "".join(pieces)):
            raise tokens.unexpected(pieces[0], "an instruction")
        self._opcode, modifiers = split_mnemonic(mnemonic)
        operands = tokens.until(";", self._operand)
        return Instruction(self._opcode, modifiers, operands, guard, line, source)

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
        operand = self._names.resolve(word)
        if not isinstance(operand, Symbol):
            return operand
        if tokens.accept("["):
            return self._element(operand)
        return Symbol(operand.name, constants.offset(tokens))

    def _element(self, array: Symbol) -> Operand:
        """``array[3]``, which counts in elements."""
        variable = self._names.visible.get(array.name)
        if variable is None:
            raise self._tokens.unexpected("[", "a comma")
        offset = constants.integer(self._tokens) * TYPE_BITS[variable.type] // 8
        self._tokens.expect("]")
        is_address_taken = self._opcode in ("mov", "cvta")
        return Symbol(array.name, offset) if is_address_taken else Address(array, offset)

    def _unnamed(self, word: str) -> Operand:
        tokens = self._tokens
        if tokens.accept("["):
            return self._address()
        if word == "{" or (word == "(" and self._opcode == "call"):
            tokens.take()
            with tokens.nested():
                return Group(tokens.until("}" if word == "{" else ")", self._operand))
        if word == "!" or (word == "-" and self._opcode == "vmad"):
            following = tokens.words[tokens.position + 1]
            if following[:1] in _NAME_STARTS:
                tokens.take()
                register = self._register(tokens.take(), negated=word == "!")
                return replace(register, selector=word.strip("!") + register.selector)
        return constants.constant(tokens)

    def _address(self) -> Address:
        tokens = self._tokens
        base: Register | Symbol | None = None
        if tokens.peek()[:1] in _NAME_STARTS:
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
