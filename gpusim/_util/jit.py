"""Compile functions with numba, cached in a folder that changes whenever compiled code does.

numba checks only the file that holds a cached function, so it would miss an edit to a callee or
a record type in another file.
"""

import hashlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from gpusim._util import progress
from gpusim._util.paths import PACKAGE, cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])


def _fingerprint() -> str:
    sources = (path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))
    marks = (b"from gpusim._util.jit import", b"np.dtype(")
    relevant = (source for source in sources if any(mark in source for mark in marks))
    return hashlib.sha256(b"".join(relevant)).hexdigest()[:16]


_CACHE = str(cache_folder("numba") / _fingerprint())


def compiled(function: Function) -> Function:
    """Compile a function that Python calls. It may not allocate."""
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE
    try:
        jit = numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
        return cast(Function, jit(function))
    finally:
        numba.config.CACHE_DIR = previous


def inlined(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    jit = numba.njit(
        forceinline=True,
        error_model="numpy",
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        _nrt=False,
    )
    return cast(Function, jit(function))


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        progress.report("Compiling the simulator (once per installation)")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Announcer())
