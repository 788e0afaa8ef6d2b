"""What a run left in its buffers."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np
from rich.console import RenderableType

from gpusim._util.arrays import Array
from gpusim.launch.buffers import BFLOAT16
from gpusim.launch.literals import ELEMENT_TYPES
from gpusim.report.text import counted, figures, plain, size, table, unbroken, words

_EDGE_ITEMS = 3
_TYPE_NAMES = {dtype: name for name, dtype in ELEMENT_TYPES.items()}


def heading(kernel: str, blocks: int, threads: int) -> RenderableType:
    """What was run."""
    return plain(f"Ran {kernel}: {counted(blocks, 'block')} of {counted(threads, 'thread')}.")


def preview(arrays: Mapping[str, Array]) -> Iterator[RenderableType]:
    """The first and last values of each buffer."""
    if not arrays:
        yield plain("No buffer was given. To see one, give it, as in --arg 'KEY=f32[1024]'.")
        return
    rows = [(key, _declaration(array), _ends(array)) for key, array in arrays.items()]
    yield table([words(), *figures(""), words()], rows)
    yield plain("Nothing was saved. To keep a buffer, add --save KEY=FILE.npy.")


def saved(
    arrays: Mapping[str, Array], files: Mapping[str, str], replaced: Container[str]
) -> Iterator[RenderableType]:
    """A line for each file that was written. ``replaced`` has the keys whose files existed."""
    for key, array in arrays.items():
        note = ", replacing the old file" if key in replaced else ""
        yield unbroken(
            f"Saved {key} ({_declaration(array)}, {size(array.nbytes)}) to {files[key]}{note}."
        )


def as_data(arrays: Mapping[str, Array], files: Mapping[str, str]) -> list[dict[str, Any]]:
    """Each buffer's type and shape, and the file that holds it if one does."""
    return [
        {"key": key, "type": _type(array), "shape": array.shape, "file": files.get(key)}
        for key, array in arrays.items()
    ]


def _type(array: Array) -> str:
    return _TYPE_NAMES.get(array.dtype, array.dtype.name)


def _declaration(array: Array) -> str:
    return f"{_type(array)}[{','.join(map(str, array.shape))}]"


def _ends(array: Array) -> str:
    flat = array.reshape(-1)
    is_long = flat.size > 2 * _EDGE_ITEMS + 2
    parts = (flat[:_EDGE_ITEMS], flat[-_EDGE_ITEMS:]) if is_long else (flat,)
    return " ... ".join(" ".join(map(_number, _widened(part))) for part in parts)


def _widened(part: Array) -> Array:
    if part.dtype != BFLOAT16:
        return part
    return (part.view(np.uint16).astype(np.uint32) << 16).view(np.float32)


def _number(value: Any) -> str:
    return f"{value:g}" if isinstance(value, np.floating) else str(value)
