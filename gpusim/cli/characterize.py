"""``gpusim characterize``: what a kernel is made of, and what bounds it."""

from dataclasses import asdict
from typing import Any

import click

import gpusim
from gpusim.cli import options
from gpusim.cli.output import show, show_json
from gpusim.cli.progress_bar import progress_shown
from gpusim.errors import GpusimError

_LAUNCH = ("device", "grid", "block")


def _launch_optional(command: click.Command) -> click.Command:
    for each in command.params:
        each.required &= each.name not in _LAUNCH
    return command


@_launch_optional
@click.command()
@options.prediction_options
@options.json_option
def characterize(
    file: str,
    kernel: str | None,
    defines: dict[str, str],
    device: str | None,
    changes: dict[str, str],
    as_json: bool,
    **launch: Any,
) -> None:
    """Say what a kernel is made of, and what bounds it.

    FILE and the launch are given as for `gpusim predict`. Without a launch, only the features of
    the code are given.
    """
    is_launched = any(launch[name] for name in ("grid", "block", "args", "shared", "exact"))
    missing = [name for name in _LAUNCH if not {**launch, "device": device}[name]]
    if is_launched and missing:
        raise GpusimError(f"a launch needs --{missing[0]}; add it, or give no launch at all")
    with progress_shown():
        from gpusim.characterize import output, profile, static

        machine = gpusim.device(device or static.DEFAULT_DEVICE).replace(changes)
        loaded = options.load_kernel(file, kernel, defines, machine)
        if is_launched:
            found = profile.characterize(loaded, machine, **launch)
            data, report = found.to_dict(), output.profile_report(found)
        else:
            code = static.static_features(loaded, machine, launch["registers"])
            data = {"format": profile.FORMAT, "kernel": loaded.name, "static": asdict(code)}
            report = output.static_report(loaded.name, code)
    if as_json:
        show_json(data)
    else:
        show(report)
