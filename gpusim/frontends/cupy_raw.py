"""CuPy's ``RawKernel`` and ``RawModule``. CuPy needs a driver, so NVRTC is called as it would."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cupy

from gpusim.errors import GpusimError
from gpusim.frontends.debug_build import PREAMBLE, read_members
from gpusim.frontends.entries import parse_kernel
from gpusim.frontends.nvrtc import compile_source
from gpusim.frontends.python_kernel import nearest_architecture
from gpusim.frontends.signatures import parameter_names, signatures_in_source
from gpusim.ptx.kernel import Kernel

_CUPY_OPTIONS = (
    "-ftz=true",
    "--device-as-default-execution-space",
    f"-I{Path(cupy.__file__).parent / '_core' / 'include'}",
)
"""What CuPy adds to the user's options."""


def load_raw(raw: Any, kernel: str | None, options: Sequence[str], arch: int | None) -> Kernel:
    """Compile a ``RawKernel``, or the named kernel of a ``RawModule``, with further options."""
    if not isinstance(raw, cupy.RawKernel | cupy.RawModule) or not raw.code:
        raise GpusimError(
            f"cannot load this {type(raw).__name__}; give a RawKernel or RawModule made from code"
        )
    wanted = kernel or getattr(raw, "name", None)
    instances = tuple(getattr(raw, "name_expressions", None) or ())
    target = f"-arch=compute_{nearest_architecture(arch)}"
    file = f"{type(raw).__name__}.cu"
    options = (*raw.options, *options, *_CUPY_OPTIONS, target)
    debug_ptx = partial(compile_source, PREAMBLE + raw.code, file, (*options, "-G"), instances)
    loaded = parse_kernel(
        compile_source(raw.code, file, options, instances), wanted, f"{file} (PTX)"
    )
    signatures = signatures_in_source(raw.code)
    return replace(
        loaded,
        parameter_names=parameter_names(signatures, loaded.name, len(loaded.entry.parameters)),
        source_path=file,
        compiled_from=file,
        source_code=raw.code,
        read_members=partial(read_members, debug_ptx, loaded.entry.name),
    )
