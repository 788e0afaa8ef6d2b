"""A kernel's source, with each line's cost beside it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from gpusim._util.grouping import grouped
from gpusim.errors import GpusimError
from gpusim.ptx.kernel import Kernel
from gpusim.report.text import file_name
from gpusim.result import LineCost

_CONTEXT_LINES = 3
_LEAST_FOLDED_LINES = 8


class Row(NamedTuple):
    """One line. It has no cost if no instruction came from it, or none of them ran."""

    number: int
    text: str
    cost: LineCost | None


class Stretch(NamedTuple):
    """Consecutive lines. A long stretch that costs nothing starts folded."""

    rows: list[Row]
    is_folded: bool


class Listing(NamedTuple):
    """One file."""

    name: str
    stretches: list[Stretch]


def listings(lines: Sequence[LineCost], kernel: Kernel | None) -> Iterator[Listing]:
    """Each file in which time is spent. Without the kernel, only the lines that take time."""
    if not isinstance(kernel, Kernel | None):
        raise GpusimError("to_html takes a kernel that gpusim.load read from a file, or nothing")
    for file, own in grouped(lines, lambda cost: cost.file).items():
        costs = {cost.line: cost for cost in own}
        source = kernel.source_lines(file) if kernel else []
        texts = {number: cost.text for number, cost in costs.items()}
        texts |= dict(enumerate("\n".join(source).rstrip().split("\n"), 1)) if any(source) else {}
        yield Listing(file_name(file), list(_stretches(texts, costs)))


def _stretches(texts: Mapping[int, str], costs: Mapping[int, LineCost]) -> Iterator[Stretch]:
    reach = range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)
    near = {number + offset for number in costs for offset in reach}
    for is_near, numbers in groupby(sorted(texts), near.__contains__):
        rows = [Row(at, texts[at].rstrip().expandtabs(4), costs.get(at)) for at in numbers]
        yield Stretch(rows, not is_near and len(rows) >= _LEAST_FOLDED_LINES)
