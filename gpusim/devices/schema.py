"""The fields of `Device` under their dotted names, and the values that each accepts."""

import difflib
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from operator import attrgetter
from typing import Any, NamedTuple, get_args, get_origin

import msgspec
import msgspec.inspect

from gpusim.devices.spec import Device, Section
from gpusim.errors import GpusimError


class Field(NamedTuple):
    """One hardware number: its annotated type and what it means."""

    annotation: Any
    meaning: str


def _walk(
    section: type[Section], prefix: str = "", context: str = ""
) -> Iterator[tuple[str, Field]]:
    for name, annotation in section.__annotations__.items():
        annotated = hasattr(annotation, "__metadata__")
        base, *metas = get_args(annotation) if annotated else (annotation,)
        meaning = "".join(meta.description or "" for meta in metas)
        if get_origin(base) is None and issubclass(base, Section):
            yield from _walk(base, f"{name}.", meaning)
        elif prefix or annotated:  # the name, description and origins are not hardware
            yield prefix + name, Field(annotation, ". ".join(filter(None, (context, meaning))))


FIELDS = dict(_walk(Device))


def fields(device: Device) -> dict[str, Any]:
    """Every hardware number of a device by dotted name, in the schema's order."""
    return {name: attrgetter(name)(device) for name in FIELDS}


def describe(name: str) -> str:
    """What the field with this dotted name means."""
    return FIELDS[field_name(name)].meaning


def suggestion(word: str, known: Iterable[str]) -> str:
    """A question that names the known words nearest to `word`, or nothing if none is near."""
    known = list(known)
    containing = [other for other in known if word and word in other]
    nearest = containing[:4] or difflib.get_close_matches(word[:100], known, n=3)
    return f" Did you mean {' or '.join(nearest)}?" if nearest else ""


def field_name(text: object) -> str:
    """The dotted name that `text` spells, in any letter case."""
    name = str(text).strip().lower()
    if name not in FIELDS:
        raise GpusimError(
            f"unknown device field {reprlib.repr(text)}.{suggestion(name, FIELDS)}"
            " `gpusim devices NAME` lists the fields."
        )
    return name


def fields_of(key: str) -> list[str]:
    """The fields that a key names. A pattern such as ``dram.*`` names all that match it."""
    if "*" in key:
        return [name for name in FIELDS if fnmatchcase(name, key)]
    return [key] if key in FIELDS else []


def by_field(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Changes with their patterns spelled out. Of two keys for one field, the later wins."""
    return {
        name: value
        for key, value in changes.items()
        for name in fields_of(str(key).strip().lower()) or [field_name(key)]
    }


def checked(name: str, value: object) -> Any:
    """`value`, which may be text or a NumPy scalar, as the type of the field and in its range."""
    annotation = FIELDS[name].annotation
    try:
        return msgspec.convert(_plain(value, get_args(annotation)[0]), annotation, strict=False)
    except (msgspec.ValidationError, ValueError):
        accepted = _accepted(msgspec.inspect.type_info(annotation))
        raise GpusimError(f"{name} cannot be {reprlib.repr(value)}. Give {accepted}.") from None


def _plain(value: object, base: object) -> object:
    if not isinstance(value, str):
        return value.tolist() if hasattr(value, "tolist") else value
    if base in (int, float):
        return float(value)
    if get_origin(base) is tuple:
        return value.strip("[]() ").replace(",", " ").split()
    return value.strip().lower()


def _accepted(info: msgspec.inspect.Type) -> str:
    match info:
        case msgspec.inspect.Metadata():
            return _accepted(info.type)
        case msgspec.inspect.IntType():
            return f"a whole number from {info.ge} to {info.le}"
        case msgspec.inspect.FloatType():
            return f"a number from {info.ge:g} to {info.le:g}"
        case msgspec.inspect.LiteralType():
            return " or ".join(map(repr, info.values))
        case msgspec.inspect.VarTupleType():
            return f"a list, each item {_accepted(info.item_type)}"
    return "true or false"
