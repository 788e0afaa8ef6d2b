"""CSV as people save it: the header is found by content, and cells are read by name."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from gpusim.errors import GpusimError, inside
from gpusim.launch.sizes import Size, axes, names_in

MAX_BYTES = 64 << 20
MAX_LINES_BEFORE_HEADER = 100_000

IsHeader = Callable[[list[str]], bool]

_GROUPING = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_EITHER = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")  # 1.234 is a thousand, or a little over one
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,\s])\d{3}(\1\d{3})*")
_NUMBERS = {
    ".": re.compile(r"\+?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"\+?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?"),
}


def key(name: str) -> str:
    """A column's name without case or punctuation: ``Time (µs)`` is ``time_us``."""
    return re.sub(r"[\W_]+", "_", re.sub("[\u00b5\u03bc\ufffd]", "u", name).lower()).strip("_")


@dataclass(frozen=True)
class Row:
    """The cells of one line, by column key. `decimal` is the file's decimal mark, if known."""

    place: str
    cells: Mapping[str, str]
    decimal: str | None = "."

    def __getitem__(self, column: str) -> str:
        if not (text := self.get(column)):
            raise self.error(f"there is no {column}. Fill it in.")
        return text

    def get(self, column: str) -> str:
        """The cell's text, which is empty if there is no such cell."""
        return self.cells.get(column, "")

    def error(self, message: str) -> GpusimError:
        """An error that names this line."""
        return GpusimError(f"{self.place}: {message}")

    def number(self, column: str, whole: bool = False) -> float:
        """The cell as a number of zero or more. If it is known to be `whole`, 1.234 is 1234."""
        text = self[column].removeprefix("+")
        readings = _readings(text)
        if either := _EITHER.fullmatch(text):
            if whole:
                return float(text.replace(either[1], ""))
            if self.decimal is None:
                raise self.error(
                    f"{column} '{text}' could be {readings['.']:g} or {readings[',']:g}."
                    " Say which mark the file has with --decimal point or --decimal comma."
                )
            return readings[self.decimal]
        if not readings:
            raise self.error(f"{column} is '{text}'. It must be a number, and not negative.")
        return next(iter(readings.values()))

    def positive(self, column: str, whole: bool = False) -> float:
        """The cell as a number above zero."""
        if (value := self.number(column, whole)) == 0:
            raise self.error(f"{column} is 0. It must be more than that.")
        return value

    def integer(self, column: str) -> int:
        """The cell as a whole number of zero or more."""
        if not (value := self.number(column, whole=True)).is_integer():
            raise self.error(f"{column} is '{self[column]}'. It must be a whole number.")
        return int(value)

    def size(self, column: str) -> Size:
        """The cell as a whole number, or as an expression in the launch's arguments."""
        return self[column] if names_in(self[column]) else self.integer(column)

    def shape(self, column: str) -> tuple[Size, ...]:
        """A grid or a block, as for ``--grid``. Between numbers, ``*`` or a space is an ``x``."""
        text = self[column].removesuffix(".0")
        if (grouped := _THOUSANDS.fullmatch(text)) and not self._is_shape(column, grouped[1]):
            parts = re.findall(r"\d+", text)
            number, shape = "".join(parts), "x".join(str(int(each)) for each in parts)
            raise self.error(
                f"{column} '{text}' could be the number {number} or the shape {shape}."
                f" Write {number} or {shape}."
            )
        if re.fullmatch(r"[\d\s*,xX()\[\]]+", text):
            text = re.sub(r"(?<=\d)(\s*\*\s*|\s+)(?=\d)", ",", text)
        with inside(self.place):
            return tuple(axes(text, column))

    def _is_shape(self, column: str, mark: str) -> bool:
        """Whether the file shows that a cell such as ``8,192`` has no thousands separator.

        A block such as ``16,16`` beside it does, unless other numbers in the row are grouped. An
        ``x`` in another cell does not: a spreadsheet formats numbers and leaves ``16x16`` alone.
        """
        if f"{mark}0" in self[column]:
            return False
        if column == "block" or mark == self.decimal:  # a block has at most 1,024 threads
            return True
        others = (cell for name, cell in self.cells.items() if name not in ("grid", "block"))
        is_grouping = any(_THOUSANDS.fullmatch(cell.partition(".")[0]) for cell in others)
        return not is_grouping and bool(re.fullmatch(rf"\d+({mark}[1-9]\d*)+", self.get("block")))

    def pairs(self, column: str) -> dict[str, str]:
        """The cell's ``KEY=VALUE`` pairs, which spaces or semicolons separate."""
        text = re.sub(r",\s+(?=[^=;]*\])", ",", self.get(column))  # as in rows=[a, b]
        items = re.sub(r"\s*=\s*", "=", text).replace(";", " ").split()
        if wrong := [item for item in items if not re.fullmatch(r"[^=]+=[^=:]*(:.*)?(?<!=)", item)]:
            raise self.error(f"{column} has '{wrong[0]}'. Write pairs such as n=1024;k=3.")
        return dict(item.split("=", 1) for item in items)


def _readings(text: str) -> dict[str, float]:
    """The value of `text` under each decimal mark that fits it."""
    text = _GROUPING.sub("", text)
    if not re.match(r"\+?[.,]?\d", text):
        return {}
    values = {
        mark: float(text.replace("," if mark == "." else ".", "").replace(",", "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }
    return {mark: value for mark, value in values.items() if math.isfinite(value)}


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark that these numbers show, if they show one and agree on it."""
    marks = {mark for text in set(texts) if len(found := _readings(text)) == 1 for mark in found}
    return marks.pop() if len(marks) == 1 else None


def read_text(path: Path) -> str:
    """The text of a file, whichever Unicode encoding it has."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise GpusimError(f"{path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_BYTES:
        raise GpusimError(f"{path}: the limit is {MAX_BYTES >> 20} MiB. Keep fewer launches.")
    return data.decode(json.detect_encoding(data), errors="replace")


def read_rows(path: Path, text: str, is_header: IsHeader) -> list[Row] | None:
    """The rows under the first line whose keys satisfy `is_header`, or None if no line does."""
    lines = io.StringIO(text, newline=None)
    for number, line in enumerate(islice(lines, MAX_LINES_BEFORE_HEADER)):
        for delimiter in ",;\t|":
            if delimiter in line and is_header([key(name) for name in line.split(delimiter)]):
                records = _records(path, [line, *lines], delimiter, number)
                return list(_rows(records, is_header))
    return None


def _records(
    path: Path, lines: list[str], delimiter: str, skipped: int
) -> Iterator[tuple[str, list[str]]]:
    """The place and the cells of each line that is not empty, a comment or a profiler's message."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for line in reader:
            cells = [cell.strip() for cell in line]
            if any(cells) and (reader.line_num == 1 or not cells[0].startswith(("#", "==", "```"))):
                yield f"{path}:{skipped + reader.line_num}", cells
    except csv.Error as error:
        place = f"{path}:{skipped + reader.line_num}"
        raise GpusimError(f"{place}: {error}. Check the quotes, or save it again.") from None


def _rows(records: Iterable[tuple[str, list[str]]], is_header: IsHeader) -> Iterator[Row]:
    """Files that were joined have a header again, which holds from there on."""
    header: list[str] = []
    for place, cells in records:
        if not header or (key(cells[0]) == header[0] and is_header(list(map(key, cells)))):
            header = list(map(key, cells))
        elif any(cells[len(header) :]):
            raise GpusimError(f"{place}: more cells than columns. Quote cells that hold commas.")
        else:
            yield Row(place, dict(zip_longest(header, cells[: len(header)], fillvalue="")))
