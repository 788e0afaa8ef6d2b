"""``gpusim tune``: the fastest block size and macros."""

from functools import partial
from typing import Any

import click

from gpusim.cli.output import show_result
from gpusim.cli.sweep import COLUMNS, conduct, study_options


@click.command()
@study_options
@click.option(
    "--budget", type=click.IntRange(1), metavar="N", help="Search, and predict only N of them."
)
@click.option("--top", type=click.IntRange(1), default=10, metavar="N", help="Show the N fastest.")
def tune(as_json: bool, budget: int | None, top: int, **given: Any) -> None:
    """Find the fastest block size and macros.

    It takes the options of `gpusim sweep`, and ranks the points. Without --block, it tries the
    usual block sizes.

    \b
    gpusim tune saxpy.cu --device t4 --size n --arg n=1048576
    gpusim tune tiled.cu --device t4 --size n,n --arg n=4096 \\
        --vary define.TILE=8,16,32 --block TILE,TILE
    """
    from gpusim.analysis.study.tuning import check_space, search
    from gpusim.report.sweeps import ranking

    result, written = conduct(check_space, partial(search, budget=budget), **given)
    show_result(as_json, result.rows, ranking(result, top, written), columns=COLUMNS)
