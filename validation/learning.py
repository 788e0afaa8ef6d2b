"""Score the learned predictors on the published whole-kernel sets, for docs/learning.md.

    python validation/learning.py TABLES CACHE

The features are computed once, and kept in the folder CACHE.
"""

from itertools import product
from pathlib import Path

import click

from gpusim._util.spreadsheet import csv_text
from gpusim.characterize import feature_table, read_table
from gpusim.cli.progress_bar import progress_shown
from gpusim.learn import METHODS, Learner, cross_validate
from gpusim.validate import cases

WHOLE_KERNELS = "hecbench_ncu pmpp_nvbench simple_kernels sgemm_ladders hkbu_dvfs kt_conv amaris"

#: For each study, the rows that it takes and the splits that it scores.
STUDIES = {
    "default-rows": ({"sets": WHOLE_KERNELS.split()}, ("sizes", "kernels", "gpus")),
    "every-size": (
        {"sets": ["amaris", "sgemm_ladders"], "gpus": ["gtx-980", "rtx-3090"], "every": True},
        ("sizes",),
    ),
}


def samples_of(folder, choice, path, jobs):
    if not path.exists():
        with progress_shown():
            table = feature_table(cases(folder, **choice), jobs=jobs)
        for line in table.refused:
            click.echo(f"Left out {line}", err=True)
        path.write_text(csv_text(table.rows), encoding="utf-8")
    return read_table(path).samples


def line(*cells):
    return f"| {' | '.join(cells)} |"


def cell(errors):
    return f"{errors.mean_pct:.1f} / {errors.worst_pct:,.1f}"


def report(samples, split):
    """A Markdown table of mean and worst errors, and then the worst launches."""
    scores = {
        method + " on the residual" * residual: cross_validate(
            Learner(method, residual), samples, [split]
        )
        for residual, method in product((False, True), METHODS)
    }
    first = next(iter(scores.values()))
    yield line(f"unseen {split}", *(f"{each.side} ({each.learned.count})" for each in first))
    yield "|---" + "|--:" * len(first) + "|"
    yield line("simulator", *(cell(each.simulated) for each in first))
    yield from (line(name, *(cell(e.learned) for e in found)) for name, found in scores.items())
    yield ""
    for name, found in scores.items():
        yield f"- worst for {name}: {'; '.join(each.worst for each in found[:-1])}"


@click.command(help=__doc__)
@click.argument("tables", type=click.Path(exists=True, file_okay=False))
@click.argument("cache", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--jobs", type=click.IntRange(1))
def main(tables, cache, jobs):
    for name, (choice, splits) in STUDIES.items():
        samples = samples_of(tables, choice, cache / f"{name}.csv", jobs)
        click.echo(f"## {name}: {len(samples)} launches\n")
        for split in splits:
            click.echo("\n".join(report(samples, split)) + "\n")


if __name__ == "__main__":
    main()
