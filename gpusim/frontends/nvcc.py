"""Compile CUDA source to PTX.

nvcc hands its command line to a shell. So nothing of the user's goes there: it compiles a small
file that defines the macros and includes theirs.
"""

import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from gpusim._util import cache, progress
from gpusim.errors import GpusimError
from gpusim.frontends.preprocessing import wrapper
from gpusim.frontends.signatures import find_signatures
from gpusim.frontends.toolkit import Toolkit, compiler_messages, find_toolkit, scratch_folder

_DEFAULT_ARCHITECTURES = (80, 90)
_LANGUAGE = ("--extended-lambda", "--expt-relaxed-constexpr")  # these only accept more sources
_OPTIONS = (*_LANGUAGE, "-ptx", "-lineinfo", "-w", "--keep", "-o", "kernel.ptx", "kernel.cu")
_LIBRARY_HEADER = re.compile(r"\b(curand|cublas|cufft|cusparse|cusolver)\w*\.h(?=: No such file)")
_INCLUDED = re.compile(r'^#(?: \d+ "(.*)" 1(?: 3)?(?: 4)?|line 1 "(.*)")$', re.MULTILINE)


@dataclass(frozen=True)
class Compiled:
    """What nvcc made of the file ``source``. ``headers`` has the hash of each included file."""

    source: str
    ptx: str
    signatures: list[list[str]]
    headers: dict[str, str]


def compile_cuda(
    path: str,
    content: bytes,
    defines: Mapping[str, object],
    arch: int | None,
    folders: Sequence[str] = (),
) -> Compiled:
    """Compile the file at ``path``, which holds ``content``, or take it from the cache."""
    toolkit = find_toolkit()
    if toolkit is None:
        raise GpusimError(
            f"{path}: compiling CUDA needs nvcc; run `pip install nvidia-cuda-nvcc` "
            "(Linux and Windows), or compile elsewhere with `nvcc -ptx` and give the .ptx file"
        )
    source = Path(path).absolute().as_posix()
    text = wrapper(source, defines)
    targets = _DEFAULT_ARCHITECTURES if arch is None else (toolkit.nearest(arch),)
    key = toolkit.version, _OPTIONS, targets, text, folders, cache.digest(content)
    file = cache.location("nvcc", *key)
    stored = cache.read(file)
    if stored and all(_hash(name) == known for name, known in stored["headers"].items()):
        return Compiled(**stored)
    progress.report(f"Compiling {Path(path).name}")
    compiled = _compile_for_first(toolkit, path, source, text, targets, folders)
    if _hash(source) == cache.digest(content):
        cache.write(file, asdict(compiled))
    return compiled


def _hash(name: str) -> str:
    try:
        return cache.digest(Path(name).read_bytes()) if Path(name).is_file() else ""
    except (OSError, ValueError):
        return ""


def _compile_for_first(
    toolkit: Toolkit,
    path: str,
    source: str,
    text: str,
    targets: tuple[int, ...],
    folders: Sequence[str],
) -> Compiled:
    """The result for the first target that compiles, or the errors for the first of all."""
    outputs = []
    for target in targets:
        with scratch_folder() as folder:
            (folder / "kernel.cu").write_text(text, "utf-8", "surrogateescape")
            succeeded, output = toolkit.run(
                "nvcc", [f"-arch=sm_{target}", *_OPTIONS], folder, folders
            )
            if succeeded:
                return _collect(toolkit, source, folder)
        outputs.append(output)
    raise _failure(path, outputs[0].replace(source, path))


def _collect(toolkit: Toolkit, source: str, folder: Path) -> Compiled:
    """The PTX, and what the preprocessor's output says of signatures and headers."""
    preprocessed = (folder / "kernel.cpp1.ii").read_text("utf-8", "surrogateescape")
    quoted = {gcc or msvc for gcc, msvc in _INCLUDED.findall(preprocessed)}
    included = {name.replace("\\\\", "\\") for name in quoted}
    shipped = toolkit.root.as_posix(), str(toolkit.root), "/usr/include/", "/usr/lib/gcc/"
    headers = {name: _hash(name) for name in sorted(included) if not name.startswith(shipped)}
    ptx = (folder / "kernel.ptx").read_text("utf-8", "replace")
    return Compiled(source, ptx, find_signatures(preprocessed), headers)


def _failure(path: str, output: str) -> GpusimError:
    host = "cl" if sys.platform == "win32" else "gcc"
    if shutil.which(host) is None or re.search(r"cannot execute .cc1plus", output):
        return GpusimError(
            f"{path}: nvcc needs a C++ compiler, and found none; install g++ "
            "(on Windows, Visual Studio's cl), or give a .ptx file"
        )
    if library := _LIBRARY_HEADER.search(output):
        return GpusimError(
            f"{path}: it includes {library[0]}, which does not come with nvcc; "
            f"run `pip install nvidia-{library[1]}`, or add its folder with -I"
        )
    return GpusimError(
        f"{path}: nvcc cannot compile it; correct the source, or add macros with -D and "
        f"folders of headers with -I\n{compiler_messages(output)}"
    )
