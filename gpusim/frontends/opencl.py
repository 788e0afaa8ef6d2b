"""Compile OpenCL C to PTX, with clang's NVPTX target and the built-in functions of libclc."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from gpusim._util import progress
from gpusim.errors import GpusimError
from gpusim.frontends.entries import parse_kernel
from gpusim.frontends.preprocessing import Source
from gpusim.frontends.toolkit import compile_error, run_program, scratch_folder
from gpusim.ptx.kernel import Kernel

_LIBRARY = "nvptx64--nvidiacl.bc"
_LIBRARY_FOLDERS = ("/usr/lib/clc", "/usr/lib64/clc", "/usr/share/clc", "/usr/local/share/clc")
_OPTIONS = (
    *("-x", "cl", "-cl-std=CL1.2", "-Xclang", "-finclude-default-header", "-cl-kernel-arg-info"),
    *("-target", "nvptx64--nvidiacl", "-march=sm_70", "-w", "-fno-color-diagnostics", "-S"),
    "-fno-dwarf-directory-asm",  # ptxas takes a path only in one piece
)
_LIST_HEADERS = ("-Xclang", "-header-include-file", "-Xclang", "headers")
_MISSING_BUILT_INS = {"get_global_offset(dimension)": "((size_t)0)"}
_GLOBAL, _CONSTANT, _LOCAL = "1", "2", "3"
"""Address spaces, as a kernel's metadata numbers them."""


def find_compiler() -> tuple[str, Path] | None:
    """clang and libclc's bitcode, or None. ``$GPUSIM_CLANG`` and ``$GPUSIM_LIBCLC`` come first."""
    clang = shutil.which(os.environ.get("GPUSIM_CLANG", "clang"))
    folders = [chosen] if (chosen := os.environ.get("GPUSIM_LIBCLC")) else _LIBRARY_FOLDERS
    library = next(filter(Path.is_file, (Path(each, _LIBRARY) for each in folders)), None)
    return (clang, library.absolute()) if clang and library else None


def load_opencl(source: Source, kernel: str | None) -> Kernel:
    """One kernel of a ``.cl`` file."""
    ptx, ir, headers = _compile(source._replace(macros=_MISSING_BUILT_INS | source.macros))
    loaded = parse_kernel(ptx, kernel, f"{source.path} (PTX)")
    names, spaces = (_metadata(ir, loaded.entry.name, key) for key in ("name", "addr_space"))
    parameters = tuple(
        replace(parameter, is_pointer=space in (_GLOBAL, _CONSTANT))
        for parameter, space in zip(loaded.entry.parameters, spaces, strict=True)
    )
    return replace(
        loaded,
        entry=replace(loaded.entry, parameters=parameters),
        parameter_names=tuple(names),
        source_path=source.path,
        compiled_from=source.absolute,
        headers=headers,
        shared_pointers=tuple(at for at, space in enumerate(spaces) if space == _LOCAL),
    )


def _compile(source: Source) -> tuple[str, str, tuple[str, ...]]:
    """The PTX, the LLVM IR, which alone describes the parameters, and the included files."""
    if (found := find_compiler()) is None:
        raise GpusimError(
            f"{source.path}: compiling OpenCL needs clang and libclc; install them (on Debian, "
            "`apt install clang libclc-14`), or set GPUSIM_CLANG to the program and "
            f"GPUSIM_LIBCLC to the folder of {_LIBRARY}"
        )
    clang, library = found
    progress.report(f"Compiling {Path(source.path).name}")
    command = [clang, *_OPTIONS, *(f"-I{each}" for each in source.folders), "kernel.cl"]
    linking = ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(library)]
    with scratch_folder() as folder:

        def output(*options: str) -> str:
            succeeded, printed = run_program([*command, *options, "-o", "out"], folder)
            if not succeeded:
                printed = printed.replace(source.absolute, source.path)
                raise compile_error("clang", source.path, printed)
            return (folder / "out").read_text("utf-8", "replace")

        (folder / "kernel.cl").write_text(source.wrapper(), "utf-8", "surrogateescape")
        ir = output("-emit-llvm", "-O0", *_LIST_HEADERS)
        headers = (folder / "headers").read_text("utf-8", "surrogateescape").splitlines()
        return output("-O3", "-gline-directives-only", *linking), ir, tuple(headers)


def _metadata(ir: str, entry: str, key: str) -> list[str]:
    """One item for each parameter, from a node such as ``!{i32 1, i32 3}`` or ``!{!"x", !"n"}``."""
    number = re.findall(rf"(?m)^define .*@{re.escape(entry)}\(.*!kernel_arg_{key} (!\d+)", ir)[0]
    node = re.findall(rf"(?m)^{number} = !\{{(.*)\}}", ir)[0]
    return [item.removeprefix("i32 ").strip('!"') for item in node.split(", ") if item]
