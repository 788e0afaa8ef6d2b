"""Predictions against measurements, as tables and as a plot."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.table import Table

from gpusim._util.grouping import grouped
from gpusim.report import text
from gpusim.report.plots import literal, panels
from gpusim.validate.evaluation import Outcome
from gpusim.validate.summary import Errors, Score, Summary, summarize

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SPREAD = ("mean", "median", "90th", "worst")


def validation_report(
    outcomes: Sequence[Outcome], rows: bool, counters: bool, parts: bool
) -> Iterator[RenderableType]:
    """The errors and the refused rows. The flags add each row, its counters, and sets' parts."""
    for table in (
        *([_row_table(outcomes)] if rows else ()),
        *(_counter_tables(outcomes) if counters else ()),
        *_summary_tables(summarize(outcomes), parts),
    ):
        yield from (table, "")
    for outcome in outcomes:
        if outcome.refused:
            yield from map(text.plain, f"Refused: {_label(outcome)}: {outcome.refused}".split("\n"))


def _summary_tables(summary: Summary, parts: bool) -> Iterator[RenderableType]:
    """The errors of each set, and with `parts` those of each GPU and kernel in it."""
    totals = [each.total for each in summary.sets]
    for each in summary.sets if parts else ():
        yield _scores(f"{each.total.name}: error of time", "GPU, kernel", each.gpus + each.kernels)
    overall = [summary.total] if len(totals) > 1 else []
    yield _scores("Error of time", "set", totals + overall)
    if summary.total.models:
        yield _models(summary.total)
    others = [
        (f"{score.name}: {name}", str(errors.count), *_spread(errors))
        for score in totals
        for name, errors in (("speed-up", score.speedup), ("DRAM bytes", score.dram_bytes))
        if errors
    ]
    if others:
        yield _table("Error of other figures", "figure", ("rows", *_SPREAD), others)
    rankings = [
        (
            f"{each.total.name}: {ranking.gpu}, campaign {ranking.campaign}",
            str(ranking.configurations),
            "-" if ranking.spearman is None else f"{ranking.spearman:.3f}",
            f"{ranking.regret_pct:+.1f}%",
        )
        for each in summary.sets
        for ranking in each.rankings
    ]
    if rankings:
        figures = ("rows", "Spearman", "predicted best")
        yield _table("Ranking of configurations", "space", figures, rankings)


def _row_table(outcomes: Sequence[Outcome]) -> RenderableType:
    rows = [
        (
            _label(outcome),
            text.number(outcome.case.measured_us),
            text.number(outcome.predicted_us),
            _error(outcome.predicted_us, outcome.case.measured_us),
            "refused" if outcome.refused else outcome.limiter or "",
        )
        for outcome in outcomes
    ]
    return _table("Time in us", "launch", ("measured", "predicted", "error", "limiter"), rows)


def _counter_tables(outcomes: Sequence[Outcome]) -> Iterator[RenderableType]:
    """For each row that has measured counters, those beside the predicted ones."""
    for outcome in outcomes:
        pairs = [(n, v, outcome.counters.get(n)) for n, v in outcome.case.counters.items()]
        rows = [(name, text.number(m), text.number(p), _error(p, m)) for name, m, p in pairs]
        if rows and not outcome.refused:
            yield _table(_label(outcome), "counter", ("measured", "predicted", "error"), rows)


def _label(outcome: Outcome) -> str:
    case = outcome.case
    parameters = " ".join(f"{name}={value}" for name, value in case.parameters.items())
    return f"{case.gpu} {case.kernel} {parameters}"


def _error(predicted: float | None, measured: float) -> str:
    return "-" if predicted is None or not measured else f"{predicted / measured - 1:+.1%}"


def _spread(errors: Errors | None) -> list[str]:
    if errors is None:
        return ["-"] * len(_SPREAD)
    figures = (errors.mean_pct, errors.median_pct, errors.p90_pct, errors.worst_pct)
    return [f"{figure:.1f}%" for figure in figures]


def _scores(title: str, kind: str, scores: Iterable[Score]) -> Table:
    rows = [(s.name, str(s.rows), str(s.refused), *_spread(s.time), _covered(s)) for s in scores]
    return _table(title, kind, ("rows", "refused", *_SPREAD, "in 80%"), rows)


def _covered(score: Score) -> str:
    return "-" if score.covered_pct is None else f"{score.covered_pct:.0f}%"


def _models(score: Score) -> Table:
    scored = [(name, errors) for name, errors in score.models.items() if errors]
    rows = [
        (name, *_spread(errors), f"{errors.bias_pct:+.1f}%")
        for name, errors in sorted(scored, key=lambda pair: pair[1].median_pct)
    ]
    return _table("Error of each model, on the same rows", "model", (*_SPREAD, "bias"), rows)


def _table(title: str, label: str, figures: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    return text.table([text.words(label), *text.figures(*figures)], rows, title)


def validation_plot(outcomes: Sequence[Outcome]) -> "Figure":
    """Predicted against measured time: a panel for each set, and a colour for each GPU."""
    sets = grouped([o for o in outcomes if o.predicted_us], lambda o: o.case.set)
    figure, drawn = panels(len(sets), per_row=4, width=4, height=4)
    for axes, (name, group) in zip(drawn, sets.items(), strict=True):
        _panel(axes, name, group)
    return figure


def _panel(axes: "Axes", name: str, outcomes: Sequence[Outcome]) -> None:
    measured = [o.case.measured_us for o in outcomes]
    times = measured + [o.predicted_us for o in outcomes if o.predicted_us]
    low, high = min(times) / 2, max(times) * 2
    axes.loglog([low, high], [low, high], color="black", linewidth=0.6)
    bounds = [o.models_us.get("roofline") or math.nan for o in outcomes]
    axes.scatter(measured, bounds, s=12, marker="x", color="silver", label="roofline")
    for gpu, group in grouped(outcomes, lambda o: o.case.gpu).items():
        predicted = [o.predicted_us or math.nan for o in group]
        axes.scatter([o.case.measured_us for o in group], predicted, s=12, label=literal(gpu))
    axes.set(xlabel="measured, µs", ylabel="predicted, µs", xlim=(low, high), ylim=(low, high))
    axes.tick_params(which="minor", labelsize="xx-small")
    axes.set_title(literal(name))
    axes.legend(fontsize="x-small", loc="upper left")
