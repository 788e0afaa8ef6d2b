"""Advice as text, and as a page."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.console import RenderableType
from rich.padding import Padding

from gpusim.analysis.advice.records import Advice, Remedy, Upgrade
from gpusim.ptx.kernel import Kernel
from gpusim.report import prediction
from gpusim.report.names import LIMITERS
from gpusim.report.prediction_page import prediction_page
from gpusim.report.text import duration, figures, listed, number, plain, table, words

NOTICEABLE = 1.03
"""A smaller change of the time may come from sampling alone."""

_MOST_NAMED_LINES = 4
_UPGRADE_COLUMNS = ("field", "now", "tried", "time", "speed-up", "limiter")
_NOTHING_FOUND = (
    "No uncoalesced access, bank conflict, divergence, accidental FP64, spill or low occupancy."
)


class Tip(NamedTuple):
    """A remedy in words. Only one that helps has details."""

    sentence: str
    source: str = ""
    details: str = ""


def gain(speedup: float) -> str:
    """A ratio of times in words."""
    if 1 / NOTICEABLE < speedup < NOTICEABLE:
        return "no faster"
    ratio = max(speedup, 1 / speedup)
    return (
        f"{ratio:,.{(ratio < 9.95) + (ratio < 1.2)}f} times {'faster' if speedup > 1 else 'slower'}"
    )


def advice_report(
    advice: Advice, changed: Iterable[str] = (), has_code: bool = True
) -> Iterator[RenderableType]:
    """The verdict, the remedies and the ranked fields."""
    yield plain(next(prediction.verdict(advice.prediction)), "bold")
    yield plain(prediction.setting(advice.prediction, changed))
    if has_code:
        yield from ("", plain("In the code", "bold"))
        for sentence, *rest in _tips(advice.code):
            yield plain(sentence)
            yield from (Padding.indent(plain(each), 4) for each in rest if each)
    if advice.hardware:
        yield from ("", plain("In the hardware: each field alone, twice as good", "bold"))
        first, *numbers, last = _UPGRADE_COLUMNS
        yield table([words(first), *figures(*numbers), words(last)], map(_row, advice.hardware))


def advice_page(
    advice: Advice,
    kernel: Kernel | None = None,
    changed: Iterable[str] = (),
    has_code: bool = True,
    is_whole: bool = True,
) -> str:
    """The prediction's page, with the advice under its verdict."""
    tips = list(_tips(advice.code)) if has_code else []
    upgrades = [(_row(each), each.speedup >= NOTICEABLE) for each in advice.hardware]
    values = {"tips": tips, "columns": _UPGRADE_COLUMNS, "upgrades": upgrades}
    return prediction_page(advice.prediction, kernel, changed, is_whole, **values)


def _tips(remedies: Sequence[Remedy]) -> Iterator[Tip]:
    """Each kind's fix is given once. A line that gains nothing alone is left to its group."""
    has_files = len({line.file for each in remedies for line in each.lines}) > 1
    grouped = {each.kind for each in remedies if len(each.lines) > 1}
    told: set[str] = set()
    for each in remedies:
        them = "it" if len(each.lines) < 2 and each.kind != "all" else "them"
        removal = "with that" if each.kind == "occupancy" else f"without {them}"
        sentence = f"{_where(each, has_files)}: {each.cost}; {removal}, {gain(each.speedup)}."
        if each.speedup < NOTICEABLE:
            if len(each.lines) != 1 or each.kind not in grouped:
                yield Tip(sentence)
            continue
        then = f"Then {duration(each.time_us)}, limited by {LIMITERS[each.limiter].phrase}."
        source = each.lines[0].text if len(each.lines) == 1 and each.kind != "all" else ""
        yield Tip(sentence, source, then if each.fix in told else f"{then} {each.fix}".strip())
        told.add(each.fix)
    if not remedies:
        yield Tip(_NOTHING_FOUND)


def _where(remedy: Remedy, has_files: bool) -> str:
    if remedy.kind == "all" or not remedy.lines:
        return "kernel"
    if len(remedy.lines) > _MOST_NAMED_LINES:
        return f"{len(remedy.lines):,} lines"
    if has_files:
        return listed([prediction.place(each.file, each.line) for each in remedy.lines])
    return (
        f"line{'s' * (len(remedy.lines) > 1)} {listed([str(each.line) for each in remedy.lines])}"
    )


def _row(upgrade: Upgrade) -> tuple[str, ...]:
    values = (number(each) for each in (upgrade.value, upgrade.new_value))
    outcome = duration(upgrade.time_us), f"{upgrade.speedup:.2f}", upgrade.limiter
    return upgrade.field, *values, *outcome
