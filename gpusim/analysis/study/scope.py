"""Work out the settings of one workload at one point: its device, and its expressions."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from typing import Any

from gpusim import devices
from gpusim.analysis.study.settings import (
    FAMILIES,
    Held,
    Settings,
    Value,
    fields_of,
    plain_value,
    unwrapped,
)
from gpusim.devices import Device
from gpusim.devices.schema import FIELDS, checked
from gpusim.errors import GpusimError, inside
from gpusim.launch.literals import SIZED_BUFFER, outer_parts, read_value

_DOTTED = re.compile(r"\b[A-Za-z_]\w*(\.\w+)+")
_SIZES = re.compile(r"\d+(\s*[xX]\s*\d+)*")
_BRACKETED = re.compile(r"[(\[]([^()]*)[)\]]")
_MULTIPLE = re.compile(r"(\d+\.?\d*|\.\d+)\s*x", re.IGNORECASE)
_BLOCK_SIDES = ("block.x", "block.y", "block.z")
_HARDWARE_NAMES = {key.replace(".", "_"): key for key in (*FIELDS, *_BLOCK_SIDES)}


def shape_parts(value: Value) -> list[str]:
    """The size along each axis, as text, in a value such as ``16x16`` or ``n/16,n/16``."""
    text = found[1] if (found := _BRACKETED.fullmatch(str(value))) else str(value)
    return text.lower().split("x") if _SIZES.fullmatch(text) else outer_parts(text)


class Context:
    """What the scopes of one study share."""

    def __init__(self) -> None:
        self.used: set[str] = set()
        """The keys that some expression has read."""
        self.devices: dict[Value, Held] = {}

    def device(self, which: Value) -> Held:
        """A device, read once."""
        if which not in self.devices:
            found = plain_value("device", devices.device(unwrapped(which)))
            assert isinstance(found, Held)
            self.devices[which] = found
        return self.devices[which]


class Scope:
    """Settings whose values are worked out on demand, since each may refer to others."""

    def __init__(self, settings: Settings, context: Context) -> None:
        self.settings, self._context = settings, context
        self._pending: list[str] = []

    def required(self, key: str) -> Value:
        """A setting that every launch has."""
        if key not in self.settings:
            raise GpusimError(f"no {key} is given; add --{key}, or {key} = ... to the study file")
        return self.settings[key]

    def members(self, family: str) -> dict[str, Value]:
        """The settings of ``arg``, ``define`` or ``var``, without that prefix."""
        split = ((*key.partition(".")[::2], value) for key, value in self.settings.items())
        return {member: value for prefix, member, value in split if prefix == family}

    @cached_property
    def base(self) -> Held:
        """The device before any change."""
        return self._context.device(self.required("device"))

    @cached_property
    def changes(self) -> dict[str, Any]:
        """The device's changed fields, each of which is in its range."""
        given = self.settings.items()
        return {name: self._field(name, value) for key, value in given for name in fields_of(key)}

    def _field(self, name: str, value: Value) -> Any:
        if not isinstance(value, str):
            return checked(name, value)
        if (name, value.lower()) == ("sm.clock_mhz", "base"):
            return "base"
        if value.lower().endswith(".toml") or value.lower() in _boards():
            return _fields(self._context.device(value).value)[name]
        own = _fields(self.base.value)[name]
        if (factor := _MULTIPLE.fullmatch(value)) and type(own) in (int, float):
            scaled = own * float(factor[1])
            return checked(name, round(scaled, None if isinstance(own, int) else 9))
        return checked(name, value)

    @cached_property
    def _device_fields(self) -> dict[str, Any]:
        try:
            return devices.fields(self.base.value.replace(self.changes))
        except GpusimError:  # fields that contradict each other: the point is refused in its turn
            return _fields(self.base.value) | self.changes

    def shape(self, key: str) -> tuple[int, ...]:
        """The three sizes of ``grid``, ``size`` or ``block``."""
        parts = shape_parts(self.required(key))
        if len(parts) > 3:
            raise GpusimError(f"{key} {self.settings[key]}: give one to three sizes, such as 16x16")
        return (*(self.whole(key, part) for part in parts), 1, 1)[:3]

    def whole(self, key: str, value: Value) -> int:
        """The whole number that a setting's value comes to."""
        number = self.number(key, value)
        if number != int(number):
            raise GpusimError(
                f"{key}: {value} is {number:g} at some point; round it with ceil(...) or //"
            )
        return int(number)

    def argument(self, name: str, value: Value) -> Value:
        """An argument as ``predict`` takes it."""
        if not isinstance(value, str) or value.startswith("@"):
            return value
        if buffer := SIZED_BUFFER.fullmatch(value):
            return f"{buffer[1]}[{self.whole(f'arg.{name}', buffer[2])}]{buffer[3] or ''}"
        with suppress(GpusimError):
            read_value(value, name)
            return value
        return self.number(f"arg.{name}", value)

    def number(self, key: str, value: Value) -> int | float:
        """The number that a setting's value, or an expression, comes to."""
        value = plain_value("", value)
        if isinstance(value, int | float):
            return value
        from gpusim import expressions

        names = self._names
        with self._working_on(key):
            expression = _parsed(str(value), tuple(names))
            values = {each.name: self._read(names[each.name]) for each in expression.free_symbols}
            return expressions.evaluate(expression, values)

    @cached_property
    def _names(self) -> dict[str, str]:
        """The key for each name that an expression may use."""
        members = [(family, name) for family in reversed(FAMILIES) for name in self.members(family)]
        full = {f"{family}_{name}": f"{family}.{name}" for family, name in members}
        return _HARDWARE_NAMES | full | {name: f"{family}.{name}" for family, name in members}

    def _read(self, key: str) -> Any:
        self._context.used.add(key)
        if key in _BLOCK_SIDES:
            return self.shape("block")[_BLOCK_SIDES.index(key)]
        return self._device_fields[key] if key in FIELDS else self.number(key, self.settings[key])

    @contextmanager
    def _working_on(self, key: str) -> Iterator[None]:
        if key in self._pending:
            raise GpusimError(f"{key} depends on itself; define it from other settings")
        self._pending.append(key)
        try:
            with inside(key):
                yield
        finally:
            self._pending.pop()


_boards = lru_cache(devices.names)


@lru_cache(maxsize=64)
def _fields(device: Device) -> dict[str, Any]:
    return devices.fields(device)


@lru_cache(maxsize=256)
def _parsed(text: str, names: tuple[str, ...]) -> Any:
    from gpusim import expressions

    return expressions.parse(_DOTTED.sub(lambda found: found[0].replace(".", "_"), text), names)
