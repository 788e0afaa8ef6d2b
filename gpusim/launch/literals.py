"""Argument values as a command line spells them, and scalars as the bytes of a PTX type."""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.errors import GpusimError
from gpusim.launch.buffers import BFLOAT16, MAX_BUFFER_BYTES

ELEMENT_TYPES: dict[str, np.dtype[Any]] = {
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    "bf16": BFLOAT16,
}

_DECLARATION = re.compile(r"(\w+)\[(\s*\d{1,20}\s*(?:,\s*\d{1,20}\s*){0,31})\](:random)?")
_REFERENCE = re.compile(r"(&\w|[A-Za-z_])([\w.+]|\[\d{1,20}\])*(\[(\d{0,20}):(\d{0,20})\])?")
_ADDRESS_OF_ELEMENT = re.compile(r"(&\w+)\[(\d{1,20})\]")
_MAPPED = ":mapped"
_MAX_TABLE_DEPTH = 8

FORMS = "a number, @file.npy, f32[1024] or f32[1024]:random"


class Declared(NamedTuple):
    """A buffer that is given by type and length alone."""

    dtype: np.dtype[Any]
    length: int
    is_random: bool
    shape: tuple[int, ...] = ()  # as it was written

    @property
    def nbytes(self) -> int:
        return self.length * self.dtype.itemsize


class Mapped(NamedTuple):
    """A buffer in mapped host memory."""

    contents: Any  # None if it was not given


class Reference(NamedTuple):
    """Another argument, or some of its elements."""

    key: str
    part: slice | None = None


def outer_parts(text: str) -> list[str]:
    """The parts of a text between commas that are outside any bracket."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


def read_argument(text: str, label: str) -> Any:
    """What the text after ``--arg KEY=`` means: also a table of pointers, or another argument."""
    text = element_as_slice(text)
    if (entries := table_entries(text)) is not None:
        return [read_argument(each, label) for each in entries]
    if text.endswith(_MAPPED):
        inner = text.removesuffix(_MAPPED)
        contents = read_value(inner, label) if inner else None
        if isinstance(contents, int | float):
            raise GpusimError(f"--arg {label}: only a buffer can be mapped, as in f32[1024]:mapped")
        return Mapped(contents)
    try:
        return read_value(text, label)
    except GpusimError:
        if not (found := _REFERENCE.fullmatch(text)) or _DECLARATION.fullmatch(text):
            raise
    ends = (int(each) if each else None for each in (found[4], found[5]))
    key = text.removesuffix(found[3] or "").removeprefix("&")
    return Reference(key, slice(*ends) if found[3] else None)


def element_as_slice(text: str) -> str:
    """C's ``&a[16]`` as ``&a[16:]``."""
    found = _ADDRESS_OF_ELEMENT.fullmatch(text.strip())
    return f"{found[1]}[{found[2]}:]" if found else text.strip()


def table_entries(text: str) -> list[str] | None:
    """Those of a table, such as ``[a, b, f32[64]]``."""
    is_table = text.startswith("[") and text.endswith("]")
    if is_table and text.startswith("[" * _MAX_TABLE_DEPTH):
        raise GpusimError(f"tables of pointers may be {_MAX_TABLE_DEPTH - 1} deep; use fewer")
    return outer_parts(text[1:-1]) if is_table else None


def with_files(text: str, change: Callable[[str], str]) -> str:
    """An argument's text, with the path of each ``@file.npy`` in it changed."""
    if (entries := table_entries(text := text.strip())) is not None:
        return f"[{','.join(with_files(each, change) for each in entries)}]"
    path = text.removesuffix(_MAPPED)
    return f"@{change(path[1:])}{text[len(path) :]}" if text.startswith("@") else text


def files_of(text: str) -> list[str]:
    """The paths of the files that an argument's text names."""
    paths: list[str] = []
    with_files(text, lambda path: paths.append(path) or path)  # type: ignore[func-returns-value]
    return paths


def read_value(text: str, label: str) -> int | float | Array | Declared:
    """The number or the buffer that a text spells."""
    text = text.strip()
    if text.startswith("@"):
        return _read_array(text[1:], label)
    if found := _DECLARATION.fullmatch(text.lower()):
        shape = tuple(map(int, found[2].split(",")))
        return _declared(found[1], shape, bool(found[3]), label)
    text = {"true": "1", "false": "0"}.get(text.lower(), text)
    for convert in (int, lambda digits: int(digits, 0), float):
        try:
            return convert(text)
        except ValueError:
            continue
    raise GpusimError(f"--arg {label}={text[:80]}: give {FORMS}")


def _declared(name: str, shape: tuple[int, ...], is_random: bool, label: str) -> Declared:
    length = math.prod(shape)
    if name not in ELEMENT_TYPES:
        raise GpusimError(
            f"--arg {label}: no type {name}; use one of {', '.join(ELEMENT_TYPES)}, "
            f"or write a pointer into another argument as {name}[START:]"
        )
    if length * ELEMENT_TYPES[name].itemsize > MAX_BUFFER_BYTES:
        raise GpusimError(f"--arg {label}: a buffer may hold at most {MAX_BUFFER_BYTES} bytes")
    return Declared(ELEMENT_TYPES[name], length, is_random, shape)


def _read_array(path: str, label: str) -> Array:
    try:
        array: Array = np.lib.format.open_memmap(path, mode="c")
    except Exception as error:  # NumPy lets its header's parser raise what it likes.
        raise GpusimError(
            f"--arg {label}=@{path}: {error}; give a file of numbers written by numpy.save"
        ) from None
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


def scalar_bytes(number: Any, ptx_type: str, size_bytes: int, label: str) -> bytes:
    """A number as a parameter of some type holds it.

    Untyped bits (``.b32``) hold an integer as an integer and a float as a float. A fraction is
    what a size such as ``n/4`` comes to, so an integer parameter gets it rounded up.
    """
    if not isinstance(number, int | float | Fraction | np.integer | np.floating | np.bool_):
        kind = type(number).__name__
        raise GpusimError(f"--arg {label} is a {kind}; give a number or a NumPy array")
    is_float = isinstance(number, float | np.floating)
    number = number if is_float or isinstance(number, Fraction) else int(number)
    if not is_float and math.ceil(number).bit_length() > 1000:  # near the greatest double
        raise GpusimError(f"--arg {label} is too large for any type; give a smaller number")
    with np.errstate(over="ignore"):
        if ptx_type == "bf16":
            single = int(np.float32(number).view(np.uint32))
            return ((single + 0x7FFF + (single >> 16 & 1)) >> 16).to_bytes(2, "little")  # to even
        if ptx_type[0] == "f" or (ptx_type[0] == "b" and is_float and size_bytes in (2, 4, 8)):
            return np.array(float(number), f"f{size_bytes}").tobytes()
    number = math.ceil(number) if isinstance(number, Fraction) else number
    bits = 8 * size_bytes
    if (is_float and not float(number).is_integer()) or not -(2 ** (bits - 1)) <= number < 2**bits:
        raise GpusimError(f"--arg {label}={number}: give an integer that fits in {bits} bits")
    return (int(number) % (1 << bits)).to_bytes(size_bytes, "little")
