"""A source file with its macros and header folders, as nvcc, NVRTC and clang are given them."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from gpusim._util import cache
from gpusim.errors import GpusimError

Folders = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]

_MACRO_NAME = re.compile(r"[A-Za-z_]\w*(\([\w, .]*\))?", re.ASCII)


def macros(defines: Mapping[str, object]) -> dict[str, str]:
    """The text of each macro. None and True are 1."""
    texts = {}
    for name, value in defines.items():
        text = str(1 if value is None else int(value) if isinstance(value, bool) else value)
        if not _MACRO_NAME.fullmatch(str(name)) or re.search(r"[\r\n\0]|\\\s*$|/\*", text):
            raise GpusimError(f"-D {name}={text!r} is not a macro; write NAME=VALUE on one line")
        texts[name] = text
    return texts


class Source(NamedTuple):
    """A file to compile. ``path`` is as the user gave it, and ``digest`` is its content's hash."""

    path: str
    absolute: str
    digest: str
    macros: dict[str, str]
    folders: Sequence[str]

    @classmethod
    def of(cls, path: str, content: bytes, macros: dict[str, str], folders: Sequence[str]) -> Self:
        """The file at ``path``, which holds ``content``."""
        return cls(path, Path(path).absolute().as_posix(), cache.digest(content), macros, folders)

    def wrapper(self) -> str:
        """A small file that defines the macros and includes this one."""
        if re.search(r'["\r\n]', self.absolute):
            what = "#include takes no quote or line break in a path"
            raise GpusimError(f"{self.absolute}: {what}; rename it")
        lines = [f"#define {name} {text}\n" for name, text in self.macros.items()]
        return "".join(lines) + f'#include "{self.absolute}"\n'


def header_folders(include: Folders) -> list[str]:
    """The absolute paths of the given folders, and then of those in ``$CPATH``."""
    given = [include] if isinstance(include, str | os.PathLike) else list(include)
    for folder in given:
        if not Path(folder).is_dir() or os.pathsep in str(Path(folder).absolute()):
            raise GpusimError(f"-I {folder}: give a folder, with no {os.pathsep!r} in its path")
    inherited = filter(None, os.environ.get("CPATH", "").split(os.pathsep))
    return list(dict.fromkeys(str(Path(each).absolute()) for each in (*given, *inherited)))
