"""Text, figures and tables. Users' text passes through here to be escaped."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import PureWindowsPath

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text


def printable(text: str) -> str:
    """One line that is safe to print: control characters become their escapes."""
    return "".join(
        each if each.isprintable() else " " if each == "\t" else ascii(each)[1:-1] for each in text
    )


def plain(text: str, style: str = "") -> Text:
    """Text in which neither markup nor control characters have any effect."""
    return Text(printable(text), style)


def unbroken(text: str) -> RenderableType:
    """Plain text that stays on one line however long it is, so that a path can be copied."""
    return Group(Text(printable(text), no_wrap=True, overflow="ignore"))


def table(
    columns: Sequence[Column], rows: Iterable[Sequence[RenderableType]], title: str = ""
) -> Table:
    """A table with no rules. It has a header if any column has a name."""
    built = Table(
        *columns,
        title=plain(title, "bold") if title else None,
        title_justify="left",
        show_header=any(column.header for column in columns),
        box=None,
        pad_edge=False,
    )
    for row in rows:
        built.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in row))
    return built


def words(name: str = "") -> Column:
    """A column of text that wraps."""
    return Column(name, overflow="fold")


def figures(*names: str) -> list[Column]:
    """Columns of numbers."""
    return [Column(name, justify="right", no_wrap=True) for name in names]


def sections(*groups: Iterable[RenderableType]) -> Iterator[RenderableType]:
    """Each group of parts that is not empty, after a blank line."""
    return (Group("", *parts) for parts in map(list, groups) if parts)


def assumed(assumptions: Iterable[str]) -> Iterator[Text]:
    """A line for each assumption."""
    return (plain(f"Assumed: {each}") for each in assumptions)


def listed(names: Sequence[str]) -> str:
    """Names as a sentence lists them: "a, b and c"."""
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def file_name(path: str) -> str:
    """A path without its folders, whichever kind of slash it has."""
    return PureWindowsPath(path).name


def counted(number: int, noun: str) -> str:
    """A number with its noun: "1 block", "4,096 blocks"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(time_us: float) -> str:
    """A time to three figures, in the unit that suits it."""
    return _scaled(time_us, ("us", "ms", "s"))


def size(size_bytes: float) -> str:
    """Bytes to three figures, with decimal prefixes as in Nsight Compute."""
    if size_bytes < 1000:
        return f"{size_bytes:.0f} B"
    return _scaled(size_bytes / 1000, ("KB", "MB", "GB", "TB", "PB"))


def count(number: int) -> str:
    """A count in full, or to three figures if that would be long."""
    return f"{number:,}" if number < 10**9 else _scaled(number / 10**9, ("G", "T", "P", "E"))


def number(value: float | None) -> str:
    """A number to four figures, or to the unit if it is larger. None is a dash."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def percent(fraction: float | None) -> str:
    """A percentage that is 0% or 100% only if exactly so. None is a dash."""
    if fraction is None:
        return "-"
    if 0 < fraction < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}"


def _scaled(value: float, units: Sequence[str]) -> str:
    if value >= 999.5 and len(units) > 1:
        return _scaled(value / 1000, units[1:])
    decimals = 0 if value >= 99.95 else 1 if value >= 9.995 else 2
    return f"{value:,.{decimals}f} {units[0]}"
