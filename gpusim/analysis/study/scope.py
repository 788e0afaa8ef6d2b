"""Work out the settings of one workload at one point: its device, and its expressions."""

from functools import cached_property
from typing import Any, cast

from gpusim import devices
from gpusim.analysis.study.settings import FAMILIES, Held, Settings, Value, plain_value, unwrapped
from gpusim.devices.overrides import resolve
from gpusim.devices.schema import FIELDS, fields_of
from gpusim.errors import GpusimError
from gpusim.launch.launch import BLOCK_SIDES
from gpusim.launch.sizes import Dim3, Scope

_HARDWARE_NAMES = {key.replace(".", "_"): key for key in (*FIELDS, *BLOCK_SIDES)}


class Context:
    """What the points of one study share."""

    def __init__(self) -> None:
        self.used: set[str] = set()
        """The keys that some expression has read."""
        self.devices: dict[Value, Held] = {}

    def device(self, which: Value) -> Held:
        """A device, read once."""
        if which not in self.devices:
            self.devices[which] = cast(
                Held, plain_value("device", devices.device(unwrapped(which)))
            )
        return self.devices[which]


class PointScope(Scope):
    """Settings whose values are worked out on demand, since each may refer to others."""

    def __init__(self, settings: Settings, context: Context) -> None:
        self.settings, self._context = settings, context
        members = [(family, name) for family in reversed(FAMILIES) for name in self.members(family)]
        full = {f"{family}_{name}": f"{family}.{name}" for family, name in members}
        short = {name: f"{family}.{name}" for family, name in members}
        names = {name.replace(".", "_"): key for name, key in (full | short).items()}
        remedy = "use a device field, or define it as var.{0}, arg.{0} or define.{0}"
        super().__init__(_HARDWARE_NAMES | names, self._setting, remedy)

    def required(self, key: str) -> Value:
        """A setting that every launch has."""
        if key not in self.settings:
            raise GpusimError(f"no {key} is given; add --{key}, or {key} = ... to the study file")
        return self.settings[key]

    def members(self, family: str) -> dict[str, Value]:
        """The settings of ``arg``, ``define`` or ``var``, without that prefix."""
        split = ((*key.partition(".")[::2], value) for key, value in self.settings.items())
        return {member: value for prefix, member, value in split if prefix == family}

    def shape_of(self, key: str) -> Dim3:
        """The three sizes of ``grid``, ``size`` or ``block``."""
        return self.shape(str(self.required(key)), key)

    @cached_property
    def base(self) -> Held:
        """The device before any change."""
        return self._context.device(self.required("device"))

    @cached_property
    def changes(self) -> dict[str, Any]:
        """The device's changed fields, each of which is in its range."""
        given = {key: value for key, value in self.settings.items() if fields_of(key)}
        return resolve(self.base.value, given, lambda name: self._context.device(name).value)

    @cached_property
    def _device_fields(self) -> dict[str, Any]:
        try:
            return devices.fields(self.base.value.replace(self.changes))
        except GpusimError:  # fields that contradict each other: the point is refused in its turn
            return devices.fields(self.base.value) | self.changes

    def _setting(self, key: str) -> Any:
        self._context.used.add(key)
        if key in BLOCK_SIDES:
            return self.shape_of("block")[BLOCK_SIDES.index(key)]
        return self._device_fields[key] if key in FIELDS else self.settings[key]
