"""A sweep as one page."""

import base64
import io
from contextlib import suppress

from gpusim.analysis.study.results import Sweep
from gpusim.errors import GpusimError
from gpusim.report import sweeps
from gpusim.report.charts import chosen_charts, plot_sweep
from gpusim.report.html import render

_NOTEBOOK_ROWS = 100


def sweep_page(sweep: Sweep, is_whole: bool = True) -> str:
    """The charts and every point. A notebook gets the first points alone, with no matplotlib."""
    rows = sweep.rows if is_whole else sweep.rows[:_NOTEBOOK_ROWS]
    headings, cells = sweeps.tabulated(sweep, rows)
    return render(
        "sweep.html",
        is_whole,
        title=sweep.title,
        fastest=sweeps.fastest(sweep),
        missing_data=list(sweeps.missing_data(sweep)),
        pictures={name: _picture(sweep, name) for name in _charts(sweep) if is_whole},
        headings=[*sweep.axes, *headings],
        rows=[(each, row["may_be_fastest"]) for each, row in zip(cells, rows, strict=True)],
        left_out=len(sweep.rows) - len(rows),
        notes=[*sweeps.legend(sweep), *sweeps.remarks(sweep)],
    )


def _charts(sweep: Sweep) -> list[str]:
    with suppress(GpusimError):  # a single point has none
        return chosen_charts(sweep.axes, bool(sweep.suite), bool(sweep.cost), None)
    return []


def _picture(sweep: Sweep, chart: str) -> str:
    """A chart as SVG in base 64. The page has the title."""
    figure, file = plot_sweep(sweep, chart), io.BytesIO()
    figure.suptitle("")
    figure.savefig(file, format="svg", metadata={"Date": None})
    return base64.b64encode(file.getvalue()).decode()
