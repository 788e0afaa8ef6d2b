"""``gpusim validate``: predictions against measurements."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpusim.cli.cases import case_options, chosen_cases
from gpusim.cli.options import jobs_option, model_option, pairs
from gpusim.cli.output import show
from gpusim.cli.progress_bar import progress_shown
from gpusim.errors import GpusimError

if TYPE_CHECKING:
    from gpusim.validate import Outcome

_COLUMNS = 120


@click.command()
@click.argument("path", required=False, type=click.Path(exists=True, path_type=Path))
@case_options
@model_option
@click.option("--rows", is_flag=True, help="Print every row.")
@click.option("--plot", metavar="FILE", help="Draw predicted against measured.")
@jobs_option
@click.option("--json", "as_json", is_flag=True, help="Print the summary and every row as JSON.")
def validate(
    path: Path | None,
    changes: tuple[str, ...],
    models: tuple[str, ...],
    rows: bool,
    plot: str | None,
    jobs: int | None,
    as_json: bool,
    **choice: Any,
) -> None:
    """Compare predictions with measurements.

    PATH is a folder of published tables, or your own CSV file (from Nsight Compute, or of launches
    and times) with --source. Without PATH, a few dozen quoted figures are used.
    """
    from gpusim.cli import documents
    from gpusim.validate import evaluate, output, summarize

    own = path is not None and not path.is_dir()
    targets = documents.checked({"--plot": plot}, filter(None, (path, choice["source"])))
    with progress_shown():
        cases = chosen_cases(path, **choice)
        outcomes = evaluate(cases, pairs(changes, "--set"), jobs, models)
    if own and all(outcome.refused for outcome in outcomes):
        raise GpusimError(outcomes[0].refused)
    if as_json:
        click.echo(output.as_json(summarize(outcomes), outcomes))
    else:
        _show(outcomes, rows=rows or own, counters=own, parts=path is not None and not own)
    if plot:
        from gpusim.validate.plot import figure

        documents.write(targets, {"--plot": documents.picture(figure(outcomes), plot)})


def _show(outcomes: "Sequence[Outcome]", rows: bool, counters: bool, parts: bool) -> None:
    from gpusim.validate import output, summarize

    tables = (
        *([output.row_table(outcomes)] if rows else ()),
        *(output.counter_tables(outcomes) if counters else ()),
        *output.summary_tables(summarize(outcomes), parts),
    )
    show(
        [*(part for table in tables for part in (table, "")), *output.refusals(outcomes)], _COLUMNS
    )
