"""CuPy's ``RawKernel`` and ``RawModule``. CuPy needs a driver, so NVRTC is called as it would."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cupy

from gpusim.errors import GpusimError
from gpusim.frontends.entries import parse_kernel
from gpusim.frontends.nvrtc import compile_source
from gpusim.frontends.parameters import PREAMBLE, with_parameters
from gpusim.frontends.python_kernel import nearest_architecture
from gpusim.frontends.signatures import signatures_in_source
from gpusim.ptx.kernel import Kernel

_CUPY_OPTIONS = (
    "-ftz=true",
    "--device-as-default-execution-space",
    f"-I{Path(cupy.__file__).parent / '_core' / 'include'}",
)
"""What CuPy adds to the user's options."""


def load_raw(
    raw: Any, kernel: str | None, macros: dict[str, str], folders: list[str], arch: int | None
) -> Kernel:
    """Compile a ``RawKernel``, or the named kernel of a ``RawModule``."""
    if not isinstance(raw, cupy.RawKernel | cupy.RawModule) or not raw.code:
        raise GpusimError(
            f"cannot load this {type(raw).__name__}; give a RawKernel or RawModule made from code"
        )
    file, instances = f"{type(raw).__name__}.cu", tuple(getattr(raw, "name_expressions", ()) or ())
    given = [f"-D{name}={text}" for name, text in macros.items()] + [f"-I{at}" for at in folders]
    options = (*raw.options, *given, *_CUPY_OPTIONS, f"-arch=compute_{nearest_architecture(arch)}")
    ptx = compile_source(raw.code, file, options, instances)
    found = parse_kernel(ptx, kernel or getattr(raw, "name", None), f"{file} (PTX)")
    debug_ptx = partial(compile_source, PREAMBLE + raw.code, file, (*options, "-G"), instances)
    found = with_parameters(found, signatures_in_source(raw.code), debug_ptx)
    return replace(found, source_path=file, compiled_from=file, source_code=raw.code)
