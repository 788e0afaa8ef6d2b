"""``gpusim reproduce``: published results, recomputed."""

import sys

import click

from gpusim._util import progress
from gpusim.cli import options
from gpusim.cli.output import show_result
from gpusim.cli.progress_bar import progress_shown
from gpusim.errors import GpusimError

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
    from gpusim.cli import documents
    from gpusim.report import reproductions as report
    from gpusim.reproduce import Reproduction, scripts

    titles = scripts.names()
    titles = {name: titles[name] for name in map(scripts.known, chosen or titles)}
    if only_list and plot:
        raise GpusimError("--list runs nothing, so there is nothing to draw. Leave out --plot.")
    targets = documents.checked({"--plot": plot}, ())
    results: dict[str, Reproduction] = {}
    with progress_shown():
        for name in () if only_list else titles:
            progress.report("Reproducing", len(results) / len(titles))
            results[name] = scripts.run(name)
        if plot:
            figure = report.reproduction_plot([c for each in results.values() for c in each.charts])
            documents.write(targets, {"--plot": documents.picture(figure, plot)})
    found = {name: result.to_dict() for name, result in results.items()}
    data = [{"name": name, "title": titles[name], **found.get(name, {})} for name in titles]
    parts = [report.listing(titles)] if only_list else report.sheets(titles, results)
    show_result(as_json, data, parts, columns=_COLUMNS)
    if any(result.failures for result in results.values()):
        sys.exit(MISMATCH)
