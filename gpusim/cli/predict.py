"""``gpusim predict``: how long a launch takes, and why."""

from collections.abc import Container, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

import gpusim
from gpusim.cli import options
from gpusim.cli.output import show, show_json
from gpusim.cli.progress_bar import progress_shown

if TYPE_CHECKING:
    from gpusim import Kernel, Prediction
    from gpusim.prediction.predict import Prepared


@click.command()
@options.prediction_options
@options.html_option
@click.option("--timeline", metavar="FILE.json", help="Also write one SM's warps, for Perfetto.")
@options.json_option
def predict(
    file: str,
    kernel: str | None,
    defines: dict[str, str],
    device: str,
    changes: dict[str, str],
    exact: bool,
    html: str | None,
    timeline: str | None,
    as_json: bool,
    **launch: Any,
) -> None:
    """Predict how long a kernel takes, and what limits it.

    FILE is CUDA source (.cu), PTX (.ptx) or OpenCL C (.cl).
    Pointers need no --arg, and neither do numbers that
    decide no address or branch.
    """
    from gpusim.cli import documents

    inputs = options.input_files(file, device, launch["args"])
    targets = documents.checked({"--html": html, "--timeline": timeline}, inputs)
    with progress_shown():
        from gpusim.launch.launch import Launch
        from gpusim.prediction.predict import examine, prepare

        machine = gpusim.device(device).replace(changes)
        loaded = options.load_kernel(file, kernel, defines, machine)
        prepared = prepare(loaded, machine, Launch(**launch))
        prediction = examine(prepared, exact).prediction
        documents.write(targets, dict(_contents(targets, prepared, prediction, loaded, changes)))
    if as_json:
        show_json(prediction.to_dict())
    else:
        from gpusim.report.answer import answer

        show([*answer(prediction, changed=changes), *documents.notices(targets)])


def _contents(
    wanted: Container[str],
    prepared: "Prepared",
    result: "Prediction",
    kernel: "Kernel",
    changed: Iterable[str],
) -> Iterator[tuple[str, bytes]]:
    if "--html" in wanted:
        from gpusim.report.page import page

        yield "--html", page(result, kernel, changed).encode()
    if "--timeline" in wanted:
        from gpusim.report.warps import timeline

        yield "--timeline", timeline(prepared)
