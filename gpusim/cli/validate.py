"""``gpusim validate``: predictions against measurements."""

from pathlib import Path
from typing import Any

import click

from gpusim.cli.cases import case_options, chosen_cases
from gpusim.cli.options import jobs_option, model_option
from gpusim.cli.output import show, show_json
from gpusim.cli.progress_bar import progress_shown
from gpusim.errors import GpusimError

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
    changes: dict[str, str],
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
    from gpusim.report.validation import validation_plot, validation_report
    from gpusim.validate import evaluate, summary

    own = path is not None and not path.is_dir()
    targets = documents.checked({"--plot": plot}, filter(None, (path, choice["source"])))
    with progress_shown():
        cases = chosen_cases(path, **choice)
        outcomes = evaluate(cases, changes, jobs, models)
    if own and all(outcome.refused for outcome in outcomes):
        raise GpusimError(outcomes[0].refused)
    if as_json:
        show_json(summary.as_data(outcomes))
    else:
        is_folder = path is not None and not own
        show(validation_report(outcomes, rows or own, counters=own, parts=is_folder), _COLUMNS)
    if plot:
        documents.write(targets, {"--plot": documents.picture(validation_plot(outcomes), plot)})
