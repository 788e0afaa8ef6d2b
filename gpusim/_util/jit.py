"""Compile functions with numba, and keep the machine code in gpusim's cache.

numba's own cache checks only the file that holds a function, so it misses an edit to a callee or a
constant. It also raises on a damaged entry or a full disk, and ignores a read-only folder.
"""

import ast
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, event, serialize

from gpusim._util import IMPORTED_S, cache, progress
from gpusim._util.paths import PACKAGE

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "_nrt": False}
"""No check for division by zero, and no reference counting of arrays."""


def compiled(function: Function) -> Function:
    """Compile a module-level function that Python calls. It may not allocate."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    jit = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(Function, jit(function))


class _Cache(caching.NullCache):  # type: ignore[misc]
    """An entry for each signature, valid until the function's file or one it imports changes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if stored := cache.load(self._entry(signature, context.codegen())):
            with suppress(Exception):  # compiling it again is always right
                return compiler.CompileResult._rebuild(context, *pickle.loads(stored))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError, SyntaxError):  # a module is being edited
            inputs = {name: cache.file_digest(name) for name in _imported(self._function)}
            has_addresses = result.library.has_dynamic_globals
            if not has_addresses and not cache.edited_since(IMPORTED_S, inputs):
                content = serialize.dumps(result._reduce())
                cache.store(self._entry(signature, result.codegen), content, inputs)

    def _entry(self, signature: Any, codegen: Any) -> Path:
        function = self._function.__code__.co_filename, self._function.__qualname__
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        settings = codegen.magic_tuple(), numba.config.OPT, numba.config.BOUNDSCHECK
        return cache.location("numba", function, str(signature), versions, repr(settings))


def _imported(function: Callable[..., Any]) -> set[str]:
    """A function's file, and every file of gpusim that it imports, directly or not."""
    found, waiting = set(), [Path(function.__code__.co_filename)]
    while waiting:
        if str(file := waiting.pop()) not in found:
            found.add(str(file))
            for name in _imports(file):
                stem = PACKAGE.parent.joinpath(*name.split("."))
                waiting += filter(Path.is_file, (stem.with_suffix(".py"), stem / "__init__.py"))
    return found


def _imports(file: Path) -> Iterator[str]:
    """The names that a file imports from gpusim. The linter allows no relative imports."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
            names = [*package, *(".".join([*package, each.name]) for each in node.names)]
            yield from (name for name in names if name.partition(".")[0] == PACKAGE.name)


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        progress.report("Compiling the simulator (once per installation)")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Announcer())
