"""Compile CUDA source in memory with NVRTC, as CuPy and Numba do once they have a driver."""

import re
from functools import lru_cache
from typing import Any

from cuda.bindings import nvrtc

from gpusim._util import progress
from gpusim.frontends.python_kernel import blamed_on
from gpusim.frontends.toolkit import compile_error, find_toolkit


@lru_cache(maxsize=64)
def compile_source(
    code: str, file: str, options: tuple[str, ...], instances: tuple[str, ...] = ()
) -> str:
    """The PTX of code that messages call ``file``, with the templates in ``instances``."""
    progress.report(f"Compiling {file}")
    with blamed_on("NVRTC does not run; run `pip install nvidia-cuda-nvrtc`"):
        _, program = nvrtc.nvrtcCreateProgram(code.encode(), file.encode(), 0, [], [])
    try:
        for instance in instances:
            nvrtc.nvrtcAddNameExpression(program, instance.encode())
        words = [each.encode() for each in (*options, "-lineinfo", "-w", *_headers())]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(words), words)
        if status == nvrtc.nvrtcResult.NVRTC_SUCCESS:
            ptx = _text(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
            # NVRTC puts the working folder before the name, though there is no such file.
            return re.sub(rf'(\.file\s+\d+\s+")[^"]*{re.escape(file)}"', rf'\1{file}"', ptx)
        log = _text(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    raise compile_error("NVRTC", file, log, "correct the code or options")


def _headers() -> list[str]:
    """Options that find CUDA's headers."""
    toolkit = find_toolkit()
    return [f"-I{toolkit.root / each}" for each in ("include", "include/cccl")] if toolkit else []


def _text(program: Any, size_of: Any, copy: Any) -> str:
    _, size = size_of(program)
    text = bytearray(size)
    copy(program, text)
    return text.rstrip(b"\0").decode(errors="replace")
