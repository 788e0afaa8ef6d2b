"""``gpusim compare``: the classic models beside the simulator."""

from typing import Any

import click

import gpusim
from gpusim.cli import options
from gpusim.cli.output import show, show_json
from gpusim.cli.progress_bar import progress_shown


@click.command()
@options.prediction_options
@options.model_option
@click.option("--explain", multiple=True, metavar="MODEL", help="Show this model's terms.")
@options.json_option
def compare(
    file: str,
    kernel: str | None,
    defines: dict[str, str],
    device: str,
    changes: dict[str, str],
    models: tuple[str, ...],
    explain: tuple[str, ...],
    as_json: bool,
    **launch: Any,
) -> None:
    """Set the classic analytic models beside the simulator.

    They are the rooflines, Hong and Kim's, Volkov's, BSP, TMM and interval analysis. FILE and the
    launch are given as for `gpusim predict`.
    """
    with progress_shown():
        from gpusim import classic
        from gpusim.report.comparison import explanation, side_by_side

        known = classic.models(models)
        explained = [known.get(name) or classic.model(name) for name in explain]
        machine = gpusim.device(device).replace(changes)
        loaded = options.load_kernel(file, kernel, defines, machine)
        comparison = classic.compare(loaded, machine, models=[*models, *explained], **launch)
    if as_json:
        show_json(comparison.to_dict())
    else:
        terms = (part for each in explained for part in explanation(comparison, each))
        show([*side_by_side(comparison), *terms])
