"""``gpusim devices``: the shipped boards, or every number of one device."""

import click

import gpusim
from gpusim.cli import options
from gpusim.cli.output import show_result
from gpusim.errors import GpusimError

_FIELD_COLUMNS = 120


@click.command()
@click.argument("name", required=False)
@options.set_option
@options.json_option
def devices(name: str | None, changes: dict[str, str], as_json: bool) -> None:
    """List the devices, or show one in full.

    With NAME, which may also be a .toml file, it gives each field's value, meaning and origin.
    """
    from msgspec import to_builtins

    from gpusim.devices import describe, fields, names
    from gpusim.report.devices import board_table, field_sheet

    if name is None:
        if changes:
            raise GpusimError("--set changes one device; name it, as in `gpusim devices t4`")
        boards = sorted(map(gpusim.device, names()), key=lambda board: board.compute_capability)
        show_result(as_json, list(map(_as_data, boards)), [board_table(boards)])
        return
    device = gpusim.device(name)
    if changes:  # a file whose latencies contradict each other is still shown
        device = device.replace(changes)
    data = _as_data(device) | {
        "origins": {field: to_builtins(device.origins[field]) for field in fields(device)},
        "meanings": {field: describe(field) for field in fields(device)},
    }
    show_result(as_json, [data], field_sheet(device), columns=_FIELD_COLUMNS)


def _as_data(device: "gpusim.Device") -> dict[str, object]:
    """A device's name, and its fields as a prediction's ``spec`` has them."""
    from gpusim.devices import fields
    from gpusim.result import FORMAT

    labels = {"name": device.name, "description": device.description}
    return {**labels, "spec": fields(device), "format": FORMAT}
