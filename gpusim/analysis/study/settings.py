"""The keys that a study can set or vary, and their values in one plain form."""

import hashlib
import math
import os
import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from gpusim.devices import Device, fields
from gpusim.devices.schema import FIELDS, field_name, fields_of, suggestion
from gpusim.errors import GpusimError
from gpusim.launch.literals import outer_parts, with_files
from gpusim.launch.memory import Pointer
from gpusim.launch.sizes import each_value, listed
from gpusim.ptx.kernel import Kernel

MAX_POINTS = 100_000

SHAPES = ("grid", "size", "block")
PLAIN_KEYS = ("device", "file", "kernel", *SHAPES, "shared", "registers", "cache")
FAMILIES = ("var", "arg", "define")
"""Prefixes of keys. An expression looks for a short name in this order."""

_RANGE = re.compile(r"(-?\d+):(-?\d+):(\*?)(\d+)")


@dataclass(frozen=True, eq=False, repr=False)
class Held:
    """A kernel, device, array or pointer, with a label and a hash. Its ``repr`` is the hash."""

    value: Any
    name: str
    digest: str

    def __repr__(self) -> str:
        return self.digest

    def __str__(self) -> str:
        return self.name


Value = bool | int | float | str | Held | list[Any] | dict[Any, Any]
"""Only an argument can be a list (a table of pointers) or a dictionary (a struct)."""
Settings = Mapping[str, Value]


def digest(*parts: object) -> str:
    """A hash of texts, numbers and their containers. Journals store it, so it must not change."""
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()


def unwrapped(value: object) -> Any:
    """A value as the rest of gpusim takes it."""
    return each_value(lambda each: each.value if isinstance(each, Held) else each, value)


def relocated(value: Value, locate: Callable[[str], str]) -> Any:
    """An argument with another path in place of each one after ``@``."""
    return each_value(
        lambda v: with_files(v, locate) if isinstance(v, str) and "@" in v else v, value
    )


def key_name(text: object) -> str:
    """The key that ``text`` spells. Only what follows a family's prefix keeps its letter case."""
    name = str(text).strip()
    family, _, member = name.partition(".")
    if family.lower() in FAMILIES and member:
        return f"{family.lower()}.{member}"
    if name.lower() in PLAIN_KEYS or fields_of(name.lower()):
        return name.lower()
    if "." in name:
        return field_name(name)
    raise GpusimError(
        f"unknown field {name!r}.{suggestion(name.lower(), [*PLAIN_KEYS, *FIELDS])} Give a device "
        f"field, one of {', '.join(PLAIN_KEYS)}, arg.{name} for a kernel argument, "
        f"define.{name} for a macro, or var.{name} for a name in expressions."
    )


def settings(given: Mapping[Any, object]) -> dict[str, Value]:
    """Checked keys with plain values. A value of None is left out."""
    named = _named(given)
    if "grid" in named and "size" in named:
        raise GpusimError("grid and size both set the grid; drop one")
    return {key: plain_value(key, value) for key, value in named.items()}


def axes(given: Mapping[Any, object]) -> dict[str, list[Value]]:
    """Checked keys, each with its values. Text holds several, as ``--vary`` takes them."""
    return {key: _values(key, values) for key, values in _named(given).items()}


def merged(*layers: Settings) -> dict[str, Value]:
    """Settings in which each layer overrides those before it, and comes after them in order."""
    result: dict[str, Value] = {}
    for layer in layers:
        replaced = {*layer, *({"grid", "size"} if layer.keys() & {"grid", "size"} else ())}
        result = {key: value for key, value in result.items() if key not in replaced} | dict(layer)
    return result


def plain_value(key: str, value: object) -> Value:
    """A setting as a `Value`. A shape becomes text, and an object a `Held`."""
    match value:
        case Held():
            return value
        case Kernel() if key == "file":
            return Held(value, value.name, digest(value.module.text, value.entry.name))
        case Device() if key == "device":
            return Held(value, value.name, digest(value.name, fields(value)))
        case np.ndarray() | np.void() | bytes() if key.startswith("arg."):
            array = np.asarray(value)
            content = hashlib.sha256(array.tobytes()).hexdigest()
            return Held(value, f"array{list(array.shape)}", digest(array.dtype, content))
        case Pointer():  # whose memory may change unseen, so no stored result is valid for it
            return Held(value, value.allocation.label, uuid.uuid4().hex)
        case list() | dict() if key.startswith("arg."):
            table: Value = each_value(lambda each: plain_value(key, each), value)
            return table
        case list() | tuple() | np.ndarray():
            sizes = [plain_value(key, each) for each in value]
            is_shape = key in SHAPES and all(isinstance(each, int) for each in sizes)
            text = ("x" if is_shape else ",").join(map(str, sizes))
            return _from_text(key, text) if is_shape else text
        case np.generic():
            return plain_value(key, value.item())
        case bool() | int() | float():
            return value if isinstance(value, int) or math.isfinite(value) else str(value)
        case str() | os.PathLike():
            return _from_text(key, os.fspath(value).strip())
    raise GpusimError(f"{key} cannot be a {type(value).__name__}; give a number or a text")


def _from_text(key: str, text: str) -> Value:
    """A macro becomes a number only if that leaves its spelling as it is."""
    for convert in (int, float):
        with suppress(ValueError):
            number: int | float = convert(text)
            is_exact = not key.startswith("define.") or str(number) == text
            if is_exact and abs(number) < math.inf:
                return number
    return text


def _named(given: Mapping[Any, object]) -> dict[str, object]:
    if not isinstance(given, Mapping):
        raise GpusimError(f"{given!r} is not a table of keys and values; give one")
    named: dict[str, object] = {}
    for text, value in given.items():
        if (key := key_name(text)) in named:
            raise GpusimError(f"{key} is given twice; drop one")
        if value is not None:
            named[key] = value
    return named


def _values(key: str, given: object) -> list[Value]:
    if isinstance(given, str):
        # In a macro, 010 is C's octal.
        parts = outer_parts(given) if key.startswith("define.") else listed(given, key)
        given = (each for part in parts if part for each in _expanded(key, part))
    first = islice(given, MAX_POINTS + 1) if isinstance(given, Iterable) else ()
    values = [plain_value(key, each) for each in first]
    if len(values) > MAX_POINTS:
        raise GpusimError(f"{key} has over {MAX_POINTS:,} values; take longer steps")
    if not values:
        raise GpusimError(f"{key} has no values to vary; give a list of them")
    return values


def _expanded(key: str, text: str) -> Iterable[int | str]:
    """The numbers of ``FIRST:LAST:STEP`` or ``FIRST:LAST:*FACTOR``, or else the text alone."""
    found = _RANGE.fullmatch(text) if len(text) < 100 else None
    if not found:
        return [text]
    first, last, step = (int(found[at]) for at in (1, 2, 4))
    if first > last or step < 1 or (found[3] and (step < 2 or first < 1)):
        raise GpusimError(f"{key}={text} never reaches its end; write 32:256:32 or 32:256:*2")
    if found[3]:
        powers = (first * step**power for power in range(last.bit_length()))
        return [each for each in powers if each <= last]
    return range(first, last + 1, step)
