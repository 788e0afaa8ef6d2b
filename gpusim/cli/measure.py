"""``gpusim measure``: a device spec and a measurement set, from a real GPU."""

from pathlib import Path

import click

from gpusim.cli.options import json_option
from gpusim.cli.output import show_result
from gpusim.cli.progress_bar import progress_shown
from gpusim.errors import GpusimError


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default="measured",
    show_default=True,
    metavar="FOLDER",
    help="A new folder for the results.",
)
@click.option("--parent", metavar="NAME", help="The board that supplies what is not measured.")
@click.option("--only", multiple=True, metavar="NAME", help="Only this probe or kernel; * is any.")
@click.option("--simulate", metavar="NAME|FILE.toml", help="Measure this simulated device instead.")
@click.option("--once", is_flag=True, help="Only launch each validation kernel once, for ncu.")
@json_option
def measure(
    output: Path,
    parent: str | None,
    only: tuple[str, ...],
    simulate: str | None,
    once: bool,
    as_json: bool,
) -> None:
    """Measure this machine's GPU. Needs CuPy.

    Writes a device spec for --device, and the times of kernels for `gpusim validate`.
    """
    from gpusim import devices
    from gpusim.measure import Hardware, Simulator, files, survey
    from gpusim.report.measure import COLUMNS, survey_report

    if once:
        if simulate or parent or as_json:
            raise GpusimError("--once measures nothing itself. Give it no option but --only.")
        _launch_once(only)
        return
    files.check_folder(output)
    with progress_shown():
        backend = Simulator(devices.device(simulate)) if simulate else Hardware()
        found = survey(backend, parent, only)
    files.save(found, output)
    show_result(as_json, files.report(found), survey_report(found, output), columns=COLUMNS)


def _launch_once(only: tuple[str, ...]) -> None:
    from gpusim.measure import Hardware
    from gpusim.measure.surveying import chosen_names
    from gpusim.measure.workloads import workloads

    names, hardware = chosen_names(only), Hardware()
    for launch in workloads():
        if launch.build.kernel in names:
            hardware.launch_once(launch)
