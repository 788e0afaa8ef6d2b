"""``gpusim compare``: the classic models beside the simulator."""

from typing import Any

import click

from gpusim.cli import options
from gpusim.cli.output import show_result
from gpusim.cli.progress_bar import progress_shown
from gpusim.cli.request import Request


@click.command()
@options.prediction_options
@options.model_option
@click.option("--explain", multiple=True, metavar="MODEL", help="Show this model's terms.")
@options.json_option
def compare(models: tuple[str, ...], explain: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Set the classic analytic models beside the simulator.

    They are the rooflines, Hong and Kim's, Volkov's, BSP, TMM and interval analysis. FILE and the
    launch are given as for `gpusim predict`.
    """
    with progress_shown():
        from gpusim import classic
        from gpusim.report.comparison import explanation, side_by_side

        known = classic.models(models)
        explained = [known.get(name) or classic.model(name) for name in explain]
        request = Request(**given)
        found = classic.compare(*request.load(), models=[*models, *explained], **request.launch)
    terms = (explanation(found, each) for each in explained)
    show_result(as_json, found.to_dict(), side_by_side(found), *terms)
