"""Load a kernel from a file, or from another library's kernel object."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, overload

from gpusim._util.extras import require
from gpusim.errors import GpusimError
from gpusim.frontends.entries import parse_kernel
from gpusim.frontends.preprocessing import Folders, Source, header_folders, macros
from gpusim.frontends.python_kernel import PythonKernel
from gpusim.ptx.kernel import Kernel
from gpusim.ptx.parser import GET_PTX, check_size

_FILES = "a .ptx, .cu or .cl file"
_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")


@overload
def load(
    source: str | os.PathLike[str],
    kernel: str | None = None,
    *,
    defines: Mapping[str, object] | None = None,
    include: Folders = (),
    arch: int | None = None,
) -> Kernel: ...


@overload
def load(source: object, kernel: str | None = None, **options: Any) -> Kernel | PythonKernel: ...


def load(
    source: object,
    kernel: str | None = None,
    *,
    defines: Mapping[str, object] | None = None,
    include: Folders = (),
    arch: int | None = None,
    constexprs: Mapping[str, object] | None = None,
    **keywords: Any,
) -> Kernel | PythonKernel:
    """Load one kernel of a ``.ptx``, ``.cu`` or ``.cl`` file, or a Triton, Numba or CuPy kernel.

    ``kernel`` is its name, plain or mangled, and may be left out when the file has only one.
    Source is compiled with the macros in ``defines`` and the header folders in ``include``, for the
    compute capability ``arch`` (86 for sm_86) or the nearest that the compiler knows. Without
    ``arch``, CUDA is compiled for sm_80, or for sm_90 if it needs that.

    ``constexprs`` and the other keywords are those of a Triton launch, such as ``num_warps=8``.
    """
    library, keywords = _library(source), {**(constexprs or {}), **keywords}
    if keywords and library != "triton":
        raise GpusimError(f"load takes {', '.join(keywords)} only with a Triton kernel; drop it")
    defined = macros(defines or {})
    if isinstance(source, str | os.PathLike):
        return _load_file(os.fspath(source), kernel, defined, header_folders(include), arch)
    if library == "cupy":
        require("cuda", "cupy", "A CuPy kernel")
        from gpusim.frontends.cupy_raw import load_raw

        return load_raw(source, kernel, defined, header_folders(include), arch)
    if library and (defines or include):
        raise GpusimError("a Python function has no macros or headers; drop defines and include")
    if library == "triton":
        from gpusim.frontends.triton_jit import TritonKernel

        return TritonKernel(source, keywords, arch)
    if library == "numba":
        require("numba_cuda", "numba", "A Numba kernel")
        from gpusim.frontends.numba_jit import NumbaKernel

        return NumbaKernel(source, arch)
    raise GpusimError(
        f"cannot load a {type(source).__name__}; give the path of {_FILES}, "
        "a triton.jit or numba.cuda.jit function, or a cupy.RawKernel"
    )


def _library(source: object) -> str | None:
    """Which library an object is from, found without importing any."""
    packages = (each.__module__.partition(".")[0] for each in type(source).__mro__)
    return next((name for name in packages if name in ("triton", "numba", "cupy")), None)


def _load_file(
    path: str, kernel: str | None, defined: dict[str, str], folders: list[str], arch: int | None
) -> Kernel:
    content, suffix = _read(path), Path(path).suffix.lower()
    if suffix == ".cl":
        from gpusim.frontends.opencl import load_opencl

        return load_opencl(Source.of(path, content, defined, folders), kernel)
    if suffix == ".cu":
        from gpusim.frontends.nvcc import load_cuda

        return load_cuda(Source.of(path, content, defined, folders), kernel, arch)
    if defined:
        raise GpusimError(f"{path}: PTX is already compiled; drop -D, or give the .cu file")
    return parse_kernel(content.decode(errors="replace"), kernel, path)


def _read(path: str) -> bytes:
    file = Path(path)
    try:
        size_bytes = file.stat().st_size
        if not file.is_file():
            raise GpusimError(f"{path}: this is not a regular file; give {_FILES}")
        if file.suffix.lower() not in (".ptx", ".cu", ".cl"):
            raise GpusimError(f"{path}: {_remedy_for_suffix(file)}")
        check_size(size_bytes, path)
        content = file.read_bytes()
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise GpusimError(f"{path}: cannot read it ({reason}); check the path") from None
    if content.startswith(_UTF_16_MARKS):
        raise GpusimError(f"{path}:1: the text is in UTF-16; save it as UTF-8")
    if b"\0" in content.rstrip(b"\0"):
        raise GpusimError(f"{path}:1: this is a binary file, not text; {GET_PTX}")
    return content


def _remedy_for_suffix(file: Path) -> str:
    if file.suffix.lower() == ".py":
        return "gpusim does not run Python files; import the kernel, and give it to gpusim.predict"
    return f"the name must end in .ptx, .cu or .cl; rename it, or {GET_PTX}"
