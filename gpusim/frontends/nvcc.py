"""Compile CUDA source to PTX.

nvcc hands its command line to a shell. So nothing of the user's goes there: it compiles a small
file that defines the macros and includes theirs.
"""

import re
import shutil
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from gpusim._util import cache, progress
from gpusim.errors import GpusimError
from gpusim.frontends.debug_build import PREAMBLE, read_members
from gpusim.frontends.entries import parse_kernel
from gpusim.frontends.preprocessing import wrapper
from gpusim.frontends.signatures import find_signatures, parameter_names
from gpusim.frontends.toolkit import Toolkit, compiler_messages, find_toolkit, scratch_folder
from gpusim.ptx.kernel import Kernel

_DEFAULT_ARCHITECTURES = (80, 90)
_LANGUAGE = ("--extended-lambda", "--expt-relaxed-constexpr")  # these only accept more sources
_OPTIONS = (*_LANGUAGE, "-ptx", "-lineinfo", "-w", "--keep", "-o", "kernel.ptx", "kernel.cu")
_LIBRARY_HEADER = re.compile(r"\b(curand|cublas|cufft|cusparse|cusolver)\w*\.h(?=: No such file)")
_INCLUDED = re.compile(r'^#(?: \d+ "(.*)" 1(?: 3)?(?: 4)?|line 1 "(.*)")$', re.MULTILINE)


@dataclass(frozen=True)
class Compiled:
    """What nvcc made of a file. ``headers`` has the hash of that file and of each included one."""

    ptx: str
    signatures: list[list[str]]
    headers: dict[str, str]


@dataclass(frozen=True)
class _Job:
    """A file to compile. ``source`` is its absolute path, and ``wrapper`` is what nvcc is given."""

    toolkit: Toolkit
    path: str
    source: str
    digest: str
    wrapper: str
    folders: Sequence[str]
    targets: tuple[int, ...]
    options: tuple[str, ...] = _OPTIONS


def load_cuda(
    path: str,
    content: bytes,
    kernel: str | None,
    defines: Mapping[str, object],
    folders: Sequence[str],
    arch: int | None,
) -> Kernel:
    """One kernel of a ``.cu`` file."""
    job = _job(path, content, defines, arch, folders)
    compiled = _compile(job)
    found = parse_kernel(compiled.ptx, kernel, f"{path} (PTX)")
    debug_ptx = partial(_debug_ptx, job, int(found.module.target[3:]), compiled.headers)
    return replace(
        found,
        parameter_names=parameter_names(
            compiled.signatures, found.name, len(found.entry.parameters)
        ),
        source_path=path,
        compiled_from=job.source,
        headers=tuple(name for name, known in compiled.headers.items() if known),
        read_members=partial(read_members, debug_ptx, found.entry.name),
    )


def compile_cuda(
    path: str, content: bytes, defines: Mapping[str, object], arch: int | None
) -> Compiled:
    """Compile the file at ``path``, which holds ``content``, or take it from the cache."""
    return _compile(_job(path, content, defines, arch, ()))


def _job(
    path: str,
    content: bytes,
    defines: Mapping[str, object],
    arch: int | None,
    folders: Sequence[str],
) -> _Job:
    toolkit = find_toolkit()
    if toolkit is None:
        raise GpusimError(
            f"{path}: compiling CUDA needs nvcc; run `pip install nvidia-cuda-nvcc` "
            "(Linux and Windows), or compile elsewhere with `nvcc -ptx` and give the .ptx file"
        )
    source = Path(path).absolute().as_posix()
    targets = _DEFAULT_ARCHITECTURES if arch is None else (toolkit.nearest(arch),)
    text = wrapper(source, defines)
    return _Job(toolkit, path, source, cache.digest(content), text, folders, targets)


def _debug_ptx(job: _Job, target: int, headers: dict[str, str]) -> str:
    options = ("-G", *job.options)
    built = _compile(
        replace(job, wrapper=PREAMBLE + job.wrapper, targets=(target,), options=options)
    )
    if built.headers != headers:
        raise GpusimError(f"{job.path} has changed since it was loaded; load it again")
    return built.ptx


def _compile(job: _Job) -> Compiled:
    key = job.toolkit.version, job.options, job.targets, job.wrapper, job.folders, job.digest
    file = cache.location("nvcc", *key)
    if stored := cache.read(file):
        return Compiled(**stored)
    progress.report(f"Compiling {Path(job.path).name}")
    started_s = time.time()
    compiled = _compile_for_first(job)
    inputs = {name: cache.file_digest(name) for name in _rivals(job, compiled)} | compiled.headers
    if cache.file_digest(job.source) == job.digest and not cache.edited_since(started_s, inputs):
        cache.write(file, asdict(compiled), inputs)
    return compiled


def _rivals(job: _Job, compiled: Compiled) -> Iterator[str]:
    """The paths at which a new file could hide a header that was found in another folder."""
    folders = [Path(job.source).parent, *map(Path, job.folders)]
    for header in map(Path, compiled.headers):
        for at, folder in enumerate(folders):
            if header.is_relative_to(folder):
                yield from (str(each / header.relative_to(folder)) for each in folders[:at])


def _compile_for_first(job: _Job) -> Compiled:
    """The result for the first target that compiles, or the errors for the first of all."""
    outputs = []
    for target in job.targets:
        with scratch_folder() as folder:
            (folder / "kernel.cu").write_text(job.wrapper, "utf-8", "surrogateescape")
            arguments = [f"-arch=sm_{target}", *job.options]
            succeeded, output = job.toolkit.run("nvcc", arguments, folder, job.folders)
            if succeeded:
                return _collect(job.toolkit, folder)
        outputs.append(output)
    raise _failure(job.path, outputs[0].replace(job.source, job.path))


def _collect(toolkit: Toolkit, folder: Path) -> Compiled:
    """The PTX, and what the preprocessor's output says of signatures and headers."""
    preprocessed = (folder / "kernel.cpp1.ii").read_text("utf-8", "surrogateescape")
    quoted = {gcc or msvc for gcc, msvc in _INCLUDED.findall(preprocessed)}
    included = {re.sub(r"\\(.)", r"\1", name) for name in quoted}
    shipped = toolkit.root.as_posix(), str(toolkit.root), "/usr/include/", "/usr/lib/gcc/"
    headers = {
        name: cache.file_digest(name) for name in sorted(included) if not name.startswith(shipped)
    }
    ptx = (folder / "kernel.ptx").read_text("utf-8", "replace")
    return Compiled(ptx, find_signatures(preprocessed), headers)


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
