"""Find and read device files: the shipped ones by name, and a user's by path."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, get_args

import msgspec

from gpusim._util import toml_files
from gpusim._util.paths import data_folder
from gpusim.devices.boards import board_named
from gpusim.devices.changes import Draft, Layer
from gpusim.devices.schema import FIELDS, field_name, suggestion
from gpusim.devices.spec import FALLBACKS, Device, Origin
from gpusim.errors import GpusimError, inside

FORMAT = 1
MAX_FILES = 64  # that one device reads, its parents included


class _Header(msgspec.Struct):
    """The keys of a file that are not hardware fields. None is inherited."""

    format: int = FORMAT
    parent: str | list[str] = []
    name: str = ""
    description: str = ""


class _File(NamedTuple):
    header: _Header
    layer: Layer


DeviceLike = Device | str | os.PathLike[str]
"""A device, the name of a shipped one, or a TOML file."""


def names() -> list[str]:
    """The names of the shipped boards, sorted."""
    return sorted(path.stem for path in data_folder("device_specs").glob("*.toml"))


def device(which: str | os.PathLike[str] | Device) -> Device:
    """A shipped board by its own name or its driver's, or the device that a TOML file describes."""
    if isinstance(which, Device):
        return which
    if not isinstance(which, str | os.PathLike):
        raise GpusimError(f"{which!r} is not a device. Give a name, a .toml file or a Device.")
    if isinstance(which, str) and not _is_path(which):
        return _board(_known(which, names()))
    return _load(Path(which))


@cache
def _board(name: str) -> Device:
    return _load(_shipped()[name])


@cache
def _shipped() -> dict[str, Path]:
    """Boards, architectures and memory types by name. Any of them can be a parent."""
    return {path.stem: path for path in sorted(data_folder("device_specs").rglob("*.toml"))}


def _is_path(text: str) -> bool:
    return text.lower().endswith(".toml") or "/" in text or os.sep in text


def _known(text: str, known: list[str]) -> str:
    if name := board_named(text, known):
        return name
    near = suggestion("-".join(text.lower().replace("_", " ").split()), known)
    raise GpusimError(
        f"unknown device {text!r}.{near} `gpusim devices` lists the names. Other hardware needs"
        " a device file, whose name must end in .toml."
    )


def _load(path: Path) -> Device:
    draft = Draft()
    header = _gather(path, draft, (), [])
    with inside(path):
        _fill_newer_fields(draft)
        return draft.build(header.name or path.stem, header.description)


def _fill_newer_fields(draft: Draft) -> None:
    """Complete a file that predates some fields. One that lacks any other field stays refused."""
    missing = FIELDS.keys() - draft.values.keys()
    origin = Origin(kind="assumed", source="the default for a file that predates this field")
    for name, fallback in FALLBACKS.items():
        if name in missing and missing <= FALLBACKS.keys():
            draft.apply({name: (fallback(draft.values), origin)})


def _gather(path: Path, draft: Draft, children: tuple[Path, ...], seen: list[Path]) -> _Header:
    """Apply a file's parents to `draft` in order, and then its own fields."""
    with inside(path):
        header, layer = _read(path)
        seen.append(path)
        if path.resolve() in children:
            raise GpusimError("the file is its own ancestor. Remove a `parent` from this cycle.")
        if len(seen) > MAX_FILES:
            raise GpusimError(f"a device may inherit from {MAX_FILES} files. Merge some parents.")
        for parent in [header.parent] if isinstance(header.parent, str) else header.parent:
            _gather(_parent_path(parent, path), draft, (*children, path.resolve()), seen)
        draft.apply(layer)
    return header


def _parent_path(parent: str, child: Path) -> Path:
    if _is_path(parent):
        return child.parent / parent
    return _shipped()[_known(parent, list(_shipped()))]


def _read(path: Path) -> _File:
    table = toml_files.decode(toml_files.read_text(path, "device"), FORMAT)
    keys = {k.lower(): table.pop(k) for k in list(table) if k.lower() in _Header.__struct_fields__}
    header = toml_files.convert(keys, _Header, strict=False)
    return _File(header, _layer(table, Origin(kind="assumed", source=f"set in {path.name}")))


def _layer(table: dict[str, Any], plain: Origin) -> Layer:
    layer = {}
    for name, entry in _dotted(table):
        if name in layer:
            raise GpusimError(f"{name} is set twice. Remove one.")
        layer[name] = _entry(name, entry, plain)
    return layer


def _dotted(table: dict[str, Any]) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        is_field = key.lower() in FIELDS
        if isinstance(value, dict) and not is_field and "value" not in value:
            for leaf, entry in value.items():
                if leaf in _Header.__struct_fields__:
                    raise GpusimError(f"`{leaf}` is inside [{key}]. Move it above the first table.")
                yield field_name(f"{key}.{leaf}"), entry
        elif not is_field and (hint := _header_hint(key)):
            raise GpusimError(f"unknown key {key!r}.{hint}")
        else:
            yield field_name(key), value


def _header_hint(key: str) -> str:
    return "" if "." in key else suggestion(key, _Header.__struct_fields__)


def _entry(name: str, entry: object, plain: Origin) -> tuple[object, Origin]:
    """A field's value and origin, from a plain value or an inline table."""
    if not isinstance(entry, dict):
        return entry, plain
    kinds = get_args(Origin.__annotations__["kind"])
    kind, source = entry.get("origin", plain.kind), entry.get("source", plain.source)
    well_formed = entry.keys() - {"origin", "source"} == {"value"} and isinstance(source, str)
    if not well_formed or kind not in kinds:
        raise GpusimError(
            f"{name} is not a value with an origin. Write a plain value, or"
            f' {{ value = ..., origin = "{"|".join(kinds)}", source = "..." }}.'
        )
    return entry["value"], Origin(kind=kind, source=source)
