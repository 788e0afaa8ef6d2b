"""The changes that a user gives with ``--set`` or ``Device.replace``."""

import re
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

from gpusim.devices import files
from gpusim.devices.boards import board_named
from gpusim.devices.changes import Draft, is_base
from gpusim.devices.latencies import check_order
from gpusim.devices.schema import by_field, checked, fields, suggestion
from gpusim.devices.spec import Device, Origin
from gpusim.errors import GpusimError

_MULTIPLE = re.compile(r"(\d{1,20}(?:\.\d*)?|\.\d+)\s*x")


def replace(device: Device, changes: Mapping[str, object]) -> Device:
    """A copy of `device` with `changes`, which are written as for ``--set``."""
    return check_order(changed(device, changes))


def changed(device: Device, changes: Mapping[str, object]) -> Device:
    """Like `replace`, but its latencies may be out of order, as they are between two changes."""
    origin = Origin(kind="assumed", source="set by the user")
    draft = Draft(fields(device), dict(device.origins))
    draft.apply({name: (value, origin) for name, value in resolve(device, changes).items()})
    return draft.build(device.name, device.description)


def resolve(
    device: Device, changes: Mapping[str, object], load: Callable[[Any], Device] | None = None
) -> dict[str, Any]:
    """The new value of each field, checked. This is the whole syntax of ``--set``.

    A key is a field, or a pattern such as ``dram.*``. A value is a plain one, a multiple of the
    device's own such as ``2x``, ``base`` for the SM's clock, or another device to take it from.
    `load` reads that device.
    """
    values = {}
    for name, value in by_field(changes).items():
        text, own = str(value).strip().lower(), attrgetter(name)(device)
        boards = files.names() if isinstance(value, str) and text[:1].isalpha() else []
        if isinstance(value, Device):
            value = attrgetter(name)(value)
        elif board_named(text, boards) or text.endswith(".toml"):
            value = attrgetter(name)((load or files.device)(str(value).strip()))
        elif (factor := _MULTIPLE.fullmatch(text)) and type(own) in (int, float):
            # Rounding to nine decimals makes 1.1 times 3 come to 3.3.
            value = round(own * float(factor[1]), None if isinstance(own, int) else 9)
        try:
            values[name] = "base" if is_base(name, value) else checked(name, value)
        except GpusimError as error:
            raise GpusimError(f"{error}{suggestion(text, boards)}") from None
    return values
