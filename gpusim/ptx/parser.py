"""Read PTX text into a `Module`, in time linear in its length."""

import re

from gpusim.errors import GpusimError
from gpusim.ptx import constants, declarations
from gpusim.ptx.functions import FunctionReader, ModuleState, says_no_unroll
from gpusim.ptx.lexer import Tokens, quoted
from gpusim.ptx.lineinfo import LineInfo
from gpusim.ptx.syntax import Function, Module, Symbol, Variable

MAX_FILE_BYTES = 64 * 2**20
"""The largest file that is read."""

GET_PTX = "get PTX with `nvcc -ptx FILE.cu`, or out of a binary with `cuobjdump -ptx FILE`"

_ARCHITECTURE = re.compile(r"(?:sm|compute)_((\d{2,4})[af]?)")


def parse(text: str, path: str = "<ptx>") -> Module:
    """Parse a whole file. ``path`` is the name that errors give it."""
    check_size(len(text), path)
    text = text.removeprefix("\ufeff").rstrip("\0").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        raise GpusimError(f"{path}:1: this is a binary file, not PTX text; {GET_PTX}")
    return _ModuleReader(Tokens(text, path)).read(text)


def check_size(size_bytes: int, path: str) -> None:
    """Refuse a file past the size limit."""
    if size_bytes > MAX_FILE_BYTES:
        raise GpusimError(
            f"{path}: the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB; "
            "compile the kernel in a file of its own"
        )


class _ModuleReader:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._state = ModuleState(tokens, LineInfo(tokens))
        self._variables = self._state.variables
        self._functions: dict[str, Function] = {}
        self._aliases: dict[str, str] = {}
        self._external: set[str] = set()

    def read(self, text: str) -> Module:
        version, (target, *options) = self._version(), self._target()
        while self._tokens.peek():
            self._statement()
        for alias, name in self._aliases.items():
            if name in self._functions:
                self._functions[alias] = self._functions[name]
        path, is_debug = self._tokens.path, "debug" in options
        return Module(path, text, version, target, is_debug, self._variables, self._functions)

    def _version(self) -> tuple[int, int]:
        tokens = self._tokens
        if not tokens.accept(".version"):
            raise tokens.error("PTX begins with .version, and this file does not", GET_PTX)
        if not (match := re.fullmatch(r"([0-9]{1,3})\.([0-9]{1,3})", word := tokens.take())):
            raise tokens.unexpected(word, "a version such as 8.0")
        return int(match[1]), int(match[2])

    def _target(self) -> list[str]:
        """The newest architecture, and then the options. There may be several directives."""
        tokens = self._tokens
        tokens.expect(".target")
        words = list(tokens.separated(tokens.name))
        while tokens.accept(".target"):
            words += tokens.separated(tokens.name)
        named = [match for word in words if (match := _ARCHITECTURE.fullmatch(word))]
        if not named:
            raise tokens.unexpected(words[0], "a target such as sm_80")
        newest = max(named, key=lambda match: (int(match[2]), match[1]))
        return [f"sm_{newest[1]}", *words]

    def _statement(self) -> None:
        tokens = self._tokens
        is_external = tokens.peek() == ".extern"
        if tokens.peek() in declarations.LINKAGES:
            tokens.take()
        if tokens.peek() in declarations.OPENERS - {".reg", ".param"}:
            kind = declarations.declarator(tokens)
            tokens.until(";", lambda: self._declare(kind, is_external))
        elif (word := tokens.take()) in (".entry", ".func"):
            self._function(is_entry=word == ".entry")
        else:
            self._directive(word)

    def _directive(self, word: str) -> None:
        tokens = self._tokens
        if word == ".address_size":
            if constants.count(tokens) != 64:
                raise tokens.error("only 64-bit addresses are supported", "compile with -m64")
        elif word == ".file":
            self._state.line_info.read_file()
        elif word == ".section":
            tokens.skip_past("}")
        elif word == ".pragma":
            self._state.never_unroll |= says_no_unroll(tokens)
        elif word == ".alias":
            alias = tokens.name()
            tokens.expect(",")
            self._aliases[alias] = self._symbol(tokens.name()).name
            tokens.expect(";")
        elif word == ".version":
            raise tokens.error("a second module begins here", "keep each in a file of its own")
        elif word != ";":
            raise tokens.unexpected(word, ".entry, .func or a variable")

    def _function(self, is_entry: bool) -> None:
        function = FunctionReader(self._state).read(is_entry)
        if function is None:
            return
        if function.name in self._functions or function.name in self._variables:
            raise self._defined_twice(function)
        self._functions[function.name] = function
        self._check_branches(function)

    def _check_branches(self, function: Function) -> None:
        for instruction in function.instructions:
            if instruction.opcode not in ("bra", "brx"):
                continue
            target = instruction.operands[-1] if instruction.operands else None
            name = target.name if isinstance(target, Symbol) else ""
            is_direct = instruction.opcode == "bra"
            labels = (name,) if is_direct else function.branch_targets.get(name, ())
            if not labels or any(label not in function.labels for label in labels):
                remedy = "name a label" if is_direct else "name a .branchtargets list of labels"
                raise self._tokens.error("this branch has no target", remedy, instruction.line)

    def _declare(self, kind: declarations.Declarator, is_external: bool) -> None:
        tokens = self._tokens
        if tokens.peek() and tokens.words[tokens.position + 1] != "<":
            self._state.symbols.add(tokens.peek())  # its initial value may name it
        for variable in declarations.variables(tokens, kind, self._symbol):
            self._variable(variable, is_external)

    def _variable(self, variable: Variable, is_external: bool) -> None:
        self._state.symbols.add(name := variable.name)
        if name in self._variables and is_external:
            return
        if name in self._functions or (name in self._variables and name not in self._external):
            raise self._defined_twice(variable)
        (self._external.add if is_external else self._external.discard)(name)
        self._variables[name] = variable

    def _defined_twice(self, item: Function | Variable) -> GpusimError:
        what = f"{quoted(item.name)} is defined twice"
        return self._tokens.error(what, "rename one of them", item.line)

    def _symbol(self, name: str) -> Symbol:
        if name not in self._state.symbols:
            raise self._tokens.error(f"{quoted(name)} is not declared", "declare it above")
        return Symbol(name)
