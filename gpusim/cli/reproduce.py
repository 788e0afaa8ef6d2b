"""``gpusim reproduce``: published results, recomputed."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from gpusim._util import progress
from gpusim.cli import options
from gpusim.cli.output import show, show_json
from gpusim.cli.progress_bar import progress_shown
from gpusim.errors import GpusimError

if TYPE_CHECKING:
    from gpusim.reproduce import Reproduction

MISMATCH = 1

_COLUMNS = 120


@click.command()
@click.argument("chosen", metavar="[NAME]...", nargs=-1)
@click.option("--list", "only_list", is_flag=True, help="Give the names, and run nothing.")
@click.option("--plot", metavar="FILE", help="Draw the figures.")
@options.json_option
def reproduce(chosen: tuple[str, ...], only_list: bool, plot: str | None, as_json: bool) -> None:
    """Recompute published results.

    Without NAME it runs them all. The exit status is 1 if a value that should match does not.
    """
    from gpusim.report import reproductions as report
    from gpusim.reproduce import scripts

    titles = scripts.names()
    titles = {name: titles[name] for name in map(scripts.known, chosen or titles)}
    if only_list and plot:
        raise GpusimError("--list runs nothing, so there is nothing to draw. Leave out --plot.")
    results = {} if only_list else _results(list(titles), plot)
    if as_json:
        found = {name: result.to_dict() for name, result in results.items()}
        show_json([{"name": name, "title": titles[name], **found.get(name, {})} for name in titles])
    else:
        show([report.listing(titles)] if only_list else report.sheets(titles, results), _COLUMNS)
    if any(result.failures for result in results.values()):
        sys.exit(MISMATCH)


def _results(names: Sequence[str], plot: str | None) -> "dict[str, Reproduction]":
    from gpusim.cli import documents
    from gpusim.reproduce import run

    targets = documents.checked({"--plot": plot}, ())
    results: dict[str, Reproduction] = {}
    with progress_shown():
        for name in names:
            progress.report("Reproducing", len(results) / len(names))
            results[name] = run(name)
        if plot:
            from gpusim.reproduce.figure import figure

            drawn = figure([chart for result in results.values() for chart in result.charts])
            documents.write(targets, {"--plot": documents.picture(drawn, plot)})
    return results
