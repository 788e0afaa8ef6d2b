"""``gpusim features`` and ``gpusim cluster``: many launches at once."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpusim._util.extras import require
from gpusim.cli import options
from gpusim.cli.cases import case_options, chosen_cases
from gpusim.cli.output import show_result
from gpusim.cli.progress_bar import progress_shown
from gpusim.errors import GpusimError

if TYPE_CHECKING:
    from gpusim.characterize import FeatureTable

COLUMNS = 120

table_options = options.together(
    click.argument("path", type=click.Path(exists=True, path_type=Path)),
    case_options,
    options.jobs_option,
)
"""The arguments of `table_of`."""


def table_of(
    path: Path, changes: dict[str, str], jobs: int | None, needs_times: bool = False, **choice: Any
) -> "FeatureTable":
    """Read a saved feature table, or compute one from a file or folder of launches."""
    from gpusim.characterize import table
    from gpusim.report.text import printable

    with progress_shown():
        if table.is_feature_table(path):
            if changes or any(choice.values()):
                raise GpusimError(
                    f"{path} has features already, so no option can choose or change its "
                    "launches; give such options to `gpusim features`"
                )
            return table.read_table(path)
        cases = chosen_cases(path, needs_times, **choice)
        found = table.feature_table(cases, changes, jobs)
    for line in found.refused:
        click.echo(printable(f"Left out {line}"), err=True)
    return found


def inputs_of(given: Mapping[str, Any]) -> list[str]:
    """The files that `table_of` is to read, which no output may replace."""
    tables = given["path"].glob("**/measurements.csv") if given["path"].is_dir() else ()
    return [str(each) for each in (given["path"], given["launches"], *tables) if each]


@click.command()
@table_options
@click.option("--output", metavar="FILE.csv", help="Save the table.")
@options.json_option
def features(output: str | None, as_json: bool, **given: Any) -> None:
    """Tabulate the features of many launches.

    PATH is a CSV file of launches, or a folder of tables, as for `gpusim validate`. It needs no
    times. `gpusim cluster` and `gpusim learn train` read the saved table.
    """
    from gpusim._util.spreadsheet import csv_text
    from gpusim.cli import documents
    from gpusim.report.characterization import table_report

    targets = documents.checked({"--output": output}, inputs_of(given))
    found = table_of(**given)
    documents.write(targets, {key: csv_text(found.rows).encode() for key in targets})
    report = table_report(found)
    show_result(as_json, found.rows, report, documents.notices(targets), columns=COLUMNS)


@click.command()
@table_options
@click.option("--clusters", type=click.IntRange(1), metavar="N", help="Default: the best number.")
@click.option("--output", metavar="FILE.csv", help="Save the normalised table, with the clusters.")
@click.option("--plot", metavar="FILE", help="Draw the first two principal components.")
@options.json_option
def cluster(
    clusters: int | None, output: str | None, plot: str | None, as_json: bool, **given: Any
) -> None:
    """Group launches that are alike, and choose one of each group.

    PATH is a table from `gpusim features`, or anything that it takes.
    """
    from gpusim import characterize
    from gpusim._util.spreadsheet import csv_text
    from gpusim.cli import documents
    from gpusim.report.clusters import cluster_report

    require("sklearn", "learn", "gpusim cluster")
    targets = documents.checked({"--output": output, "--plot": plot}, inputs_of(given))
    found = characterize.cluster(table_of(**given).samples, clusters)
    contents = {"--output": csv_text(found.rows).encode()} if output else {}
    if plot:
        contents["--plot"] = documents.picture(characterize.plot_clusters(found), plot)
    documents.write(targets, contents)
    report = cluster_report(found)
    show_result(as_json, found.to_dict(), report, documents.notices(targets), columns=COLUMNS)
