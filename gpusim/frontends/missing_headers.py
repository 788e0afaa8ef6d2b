"""Empty stand-ins for the missing headers that only host code needs."""

import re
from collections.abc import Iterable
from pathlib import Path

_MISSING = re.compile(
    r"fatal error: (.+): No such file or directory|Cannot open include file: '(.+)':"
)
_HOST_ONLY = re.compile(
    r"(.*/)?(helper_(cuda|functions|timer|string|image|gl|cuda_gl)|cutil(_inline|_gl_inline)?"
    r"|shr(Utils|QATest)|nvToolsExt|cuda_profiler_api|cublas(_v2|Lt)?|cudnn|nccl|nvml|mpi"
    r"|[Ww]indows|conio|gl|glu|glut|glew|freeglut|glfw3)\.h"
)
"""The helpers of NVIDIA's samples and some libraries, none of which configures a kernel."""
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:el)?if(?:n?def)?\b((?:.*\\\r?\n)*.*)", re.MULTILINE)
_GUARD = re.compile(r"#[ \t]*ifndef[ \t]+(\w+)\s*#[ \t]*define[ \t]+\1[ \t]*\r?$", re.MULTILINE)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_CLIMB = 8  # how many leading ../ a name may have
_MOST_HEADERS = 32


def missing_header(output: str) -> str:
    """The header that a compiler could not find, or an empty string."""
    return found[1] or found[2] if (found := _MISSING.search(output)) else ""


class StandIns:
    """A folder of empty headers, to be searched after all others."""

    def __init__(self, scratch: Path) -> None:
        self.root = scratch.resolve() / "absent"
        self.folder = self.root.joinpath(*"_" * _CLIMB)
        self.names: list[str] = []
        # The compiler's messages for the first of them, and for the first that is not known.
        self.first_miss = self.first_doubt = ""

    def add(self, output: str) -> bool:
        """Stand in for the header that a compiler missed, and say whether there was one."""
        if not (name := missing_header(output)) or len(self.names) == _MOST_HEADERS:
            return False
        file = (self.folder / name).resolve()
        if name in self.names or not file.is_relative_to(self.root):
            return False
        self.folder.mkdir(parents=True, exist_ok=True)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        self.names.append(name)
        self.first_miss = self.first_miss or output
        if not (self.first_doubt or _HOST_ONLY.fullmatch(name)):
            self.first_doubt = output
        return True

    def are_harmless(self, files: Iterable[str], given: Iterable[str], host_failed: bool) -> bool:
        """Whether the kernels, which compile without these headers, would be the same with them.

        An unknown one must have shown its purpose, in that host code failed without it. And the
        ``files`` may test no macro that it could have set, as ``#ifndef TILE`` does.
        """
        if not self.first_doubt:
            return True
        tested = set().union(*map(_tested_macros, files))
        return host_failed and tested.issubset(given)


def _tested_macros(file: str) -> set[str]:
    """Those in its conditions, other than its include guard and the compiler's own."""
    text = Path(file).read_text("utf-8", "replace") if Path(file).is_file() else ""
    text = _COMMENT.sub(" ", text)
    words = re.findall(r"\b[A-Za-z]\w*", " ".join(_CONDITION.findall(text)))
    return set(words) - {"defined", "WIN32", "WIN64", "CUDART_VERSION", *_GUARD.findall(text)}
