"""The classic models beside the simulator, as text."""

from collections.abc import Iterator

from rich.console import RenderableType

from gpusim.classic import Comparison, Model
from gpusim.classic.files import SIMULATOR
from gpusim.report.text import assumed, duration, figures, plain, table, words


def side_by_side(comparison: Comparison) -> Iterator[RenderableType]:
    """Each model's time and limiter, and what the simulation assumed."""
    prediction = comparison.prediction
    limiters = {name: each.limiter for name, each in comparison.estimates.items()}
    limiters[SIMULATOR] = prediction.limiter
    rows = [
        (name, duration(time_us), _ratio(time_us, prediction.time_us), limiters[name] or "")
        for name, time_us in comparison.models.items()
    ]
    yield plain(f"{prediction.kernel} on {prediction.device}", "bold")
    yield table([words("model"), *figures("time", "vs simulator"), words("limiter")], rows)
    yield ""
    yield plain("No shipped model includes launch overhead. --explain MODEL shows its terms.")
    yield from assumed(prediction.assumptions)


def explanation(comparison: Comparison, model: Model) -> Iterator[RenderableType]:
    """The terms that led to one model's time."""
    estimate = comparison.estimates[model.name]
    terms = estimate.terms | {"time_us": estimate.time_us}
    yield ""
    yield plain(". ".join(filter(None, (model.title, model.source))), "bold")
    yield table([words(), *figures("")], [(name, f"{value:,.6g}") for name, value in terms.items()])


def _ratio(time_us: float, simulated_us: float) -> str:
    return f"{time_us / simulated_us:,.2f}x" if simulated_us else "-"
