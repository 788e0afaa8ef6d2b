"""A formula as text: what dominates, the equations with their values, and what would change it."""

import textwrap
from collections.abc import Iterator

import sympy
from rich.console import Group, RenderableType

from gpusim.analysis.formula import Crossover, Formula
from gpusim.analysis.formula.equations import FIELD_OF, needed
from gpusim.analysis.formula.family import described
from gpusim.analysis.formula.printing import readable
from gpusim.expressions import Expression
from gpusim.report.names import LIMITERS, Limiter
from gpusim.report.text import (
    assumed,
    duration,
    figures,
    listed,
    percent,
    plain,
    sections,
    table,
    unbroken,
    words,
)

COLUMNS = 100

_LIMITERS = LIMITERS | {"dram_path": Limiter("DRAM to L2", "the path between DRAM and L2")}
_LEAST_EFFECT = 0.005
_DESIGN_FIELDS = (
    "dram_bandwidth_gb_s",
    "dram_latency_ns",
    "sm_count",
    "sm_clock_mhz",
    "l2_size_bytes",
    "l1_size_bytes",
    "shared_banks",
)
"""The fields whose crossovers are shown without ``--full``."""


def explanation(formula: Formula, is_full: bool = False) -> Iterator[RenderableType]:
    """The report, part by part. Unless ``is_full``, it has only the regime that applies."""
    yield Group(*_verdict(formula))
    yield from sections(
        _checks(formula),
        _bounds(formula),
        _sensitivity(formula, is_full),
        _crossovers(formula, is_full),
        _equations(formula, is_full),
        _basis(formula),
    )


def caveat(formula: Formula) -> str:
    """What must be said first of a formula that has a ``reason``."""
    if not (sizes := formula.traced[0]):
        return f"{formula.reason} So this formula holds only for the data that was traced."
    return (
        f"No closed form in {listed(list(sizes))} fits. {formula.reason} So this formula is in "
        f"the device's fields alone, and holds only at {described(sizes)}."
    )


def _verdict(formula: Formula) -> Iterator[RenderableType]:
    limiter = formula.limiter()
    at = f" at {described(formula.sizes or formula.traced[0])}" * bool(formula.traced[0])
    if formula.reason:
        yield plain(caveat(formula), "bold")
    yield plain(
        f"{formula.kernel} takes {duration(float(formula()))} on {formula.device}{at}, "
        f"limited by {_LIMITERS[limiter].phrase}.",
        "bold",
    )
    for name in formula.sizes:
        power = formula.growth(name)
        growth = f"grows as {name}{f'**{power:g}' * (power != 1)}"
        yield plain(f"In the end the time {growth if power else f'does not grow with {name}'}.")
    dominant = sympy.factor_terms(sympy.expand_mul(formula.near(limiter)))
    yield plain("The dominant term, around this point:")
    yield from _hanging(f"  {limiter} (us)", readable(dominant))


def _checks(formula: Formula) -> Iterator[RenderableType]:
    rows = [
        (
            described(each.sizes) or "this launch",
            duration(each.formula_us),
            duration(each.simulated_us),
            f"{each.difference:+.1%}",
        )
        for each in sorted(formula.checks, key=lambda each: each.simulated_us)
    ]
    yield table([words("Checked at"), *figures("formula", "simulator", "difference")], rows)
    if formula.sizes:
        yield plain("For a size outside these, derive it again with --at.")


def _bounds(formula: Formula) -> Iterator[RenderableType]:
    time_us, bounds = float(formula()), formula.bounds_us()
    ranked = sorted(((float(each), name) for name, each in bounds.items()), reverse=True)
    rows = [
        (_LIMITERS[name].label, duration(bound_us), percent(bound_us / time_us))
        for bound_us, name in ranked
        if bound_us
    ]
    yield table([words("Bounds"), *figures("time alone", "of duration")], rows)


def _equations(formula: Formula, is_full: bool) -> Iterator[RenderableType]:
    """Each equation in symbols, and then its value."""
    found = formula.evaluate()
    shown = formula.equations if is_full else formula.regime()
    counts = [
        (name, _right_side(shown[name], term.is_exact), _number(found[name]), term.meaning)
        for name, term in formula.counts.items()
        if name in shown
    ]
    yield table([words(), words(), *figures(""), words()], counts, "Counts")
    yield ""
    yield plain("Equations" if is_full else "Equations, in the regime that applies", "bold")
    for name, term in formula.terms.items():
        if name in shown:
            yield from _hanging(name, readable(shown[name]))
            yield from _hanging(" " * len(name), f"{_number(found[name])}  ({term.meaning})")
    used = needed(shown, shown)
    values = (f"{name}={each:g}" for name, each in formula.values.items() if name in used)
    yield ""
    yield plain(f"where {', '.join(values)}")


def _hanging(name: str, text: str) -> Iterator[RenderableType]:
    """An equation whose further lines are indented."""
    start = f"{name} = "
    lines = textwrap.wrap(
        text,
        COLUMNS,
        initial_indent=start,
        subsequent_indent=" " * (len(start) + 2),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return map(unbroken, lines)


def _right_side(expression: Expression, is_exact: bool) -> str:
    return f"{'=' if is_exact else '~'} {readable(expression)}"


def _sensitivity(formula: Formula, is_full: bool) -> Iterator[RenderableType]:
    found, slopes = formula.evaluate(), formula.derivatives()
    effects = {
        name: float(slope * found[name] / found["time_us"]) for name, slope in slopes.items()
    }
    rows = [
        (FIELD_OF.get(name, name), _number(found[name]), f"{slopes[name]:.3g}", f"{effect:+.2f}%")
        for name, effect in sorted(effects.items(), key=lambda item: -abs(item[1]))
        if is_full or abs(effect) >= _LEAST_EFFECT
    ]
    yield table([words("Derivatives"), *figures("value", "us for 1 more", "for 1% more")], rows)


def _crossovers(formula: Formula, is_full: bool) -> Iterator[RenderableType]:
    fields = formula.values if is_full else [f for f in _DESIGN_FIELDS if f in formula.values]
    rows = [
        (FIELD_OF.get(name, name), _regimes(name, changes))
        for name in (*formula.sizes, *fields)
        if (changes := formula.crossovers(name))
    ]
    if rows:
        yield table([words(), words()], rows, "Where the limiter changes")


def _regimes(name: str, changes: list[Crossover]) -> str:
    steps = (f"{each.below}-bound below {_quantity(name, each.value)}" for each in changes)
    return f"{', '.join(steps)}, then {changes[-1].above}-bound"


def _quantity(name: str, value: float) -> str:
    if name.endswith("_gb_s"):
        return f"{value / 1000:.3g} TB/s" if value >= 1000 else f"{value:.3g} GB/s"
    return _number(float(f"{value:.3g}"))


def _basis(formula: Formula) -> Iterator[RenderableType]:
    if formula.sizes:
        count, ends = len(formula.traced), listed([described(formula.traced[at]) for at in (0, -1)])
        yield plain(f"The counts were fitted to {count} launches, between {ends}.")
    yield from assumed(formula.assumptions)


def _number(value: Expression) -> str:
    number = float(value)
    return f"{number:,.0f}" if 1000 <= number < 1e7 else f"{number:.4g}"
