"""Argument values as a command line spells them, and scalars as the bytes of a PTX type."""

import math
import re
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
SIZED_BUFFER = re.compile(r"(\w+)\[(.+)\](:random)?")
"""A declaration whose length may be an expression."""

_FORMS = "a number, @file.npy, f32[1024] or f32[1024]:random"


class Declared(NamedTuple):
    """A buffer that is given by type and length alone."""

    dtype: np.dtype[Any]
    length: int
    is_random: bool
    shape: tuple[int, ...] = ()  # as it was written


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


def read_value(text: str, label: str) -> int | float | Array | Declared:
    """What the text after ``--arg KEY=`` means."""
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
    raise GpusimError(f"--arg {label}={text[:80]}: give {_FORMS}")


def _declared(name: str, shape: tuple[int, ...], is_random: bool, label: str) -> Declared:
    length = math.prod(shape)
    if name not in ELEMENT_TYPES:
        raise GpusimError(f"--arg {label}: no type {name}; use one of {', '.join(ELEMENT_TYPES)}")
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

    Untyped bits (``.b32``) hold an integer as an integer and a float as a float.
    """
    is_float = isinstance(number, float | np.floating)
    if not is_float and number.bit_length() > 1000:
        raise GpusimError(f"--arg {label} is too large for any type; give a smaller number")
    if ptx_type[0] == "f" or (ptx_type[0] == "b" and is_float and size_bytes in (2, 4, 8)):
        with np.errstate(over="ignore"):
            return np.array(float(number), f"f{size_bytes}").tobytes()
    bits = 8 * size_bytes
    if (is_float and not float(number).is_integer()) or not -(2 ** (bits - 1)) <= number < 2**bits:
        raise GpusimError(f"--arg {label}={number}: give an integer that fits in {bits} bits")
    return (int(number) % (1 << bits)).to_bytes(size_bytes, "little")
