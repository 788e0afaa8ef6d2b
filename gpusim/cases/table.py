"""CSV as people save it: the header is found by content, and cells are read by name."""

import csv
import io
import json
import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
_LAKHS = re.compile(r"[1-9]\d?(,)(\d\d,)+\d{3}")  # 2,62,144, as India groups digits
_NO_FRACTION = re.compile(r"\.0{1,2}$")  # three zeros may be a thousand
_GROUPED_AXIS = re.compile(
    r"\d,\d{3}\b.*, |, .*\d,\d{3}\b"  # (8,192, 1)
    r"|^[\d,]+,\d{3}\.\d+$|^\d{1,3}([.'\u2019]\d{3})+(,\d+)?$"  # 8,192.000 and 8.192
)
_COMMENT = re.compile(r"==|```|#(?!\d+$|[A-Z/0]+[!?]$|N/A$|#+$)")  # but not #3 or #REF!
_NUMBERS = {
    ".": re.compile(r"\+?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"\+?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?"),
}

_log = logging.getLogger(__name__)


def left_out(place: str, reason: str) -> None:
    """Say that a line is not read. No reader skips what may be a row without calling this."""
    _log.warning("Left out %s: %s.", place, reason)


def key(name: str) -> str:
    """A column's name without case or punctuation: ``Time (µs)`` is ``time_us``."""
    return re.sub(r"[\W_]+", "_", re.sub("[\u00b5\u03bc\ufffd]", "u", name).lower()).strip("_")


@dataclass(frozen=True)
class Row:
    """The cells of one line, by column key. `decimal` is the file's decimal mark, if known.

    `is_grouping` says that the file has thousands separators. The `repeated` columns occur twice.
    """

    place: str
    cells: Mapping[str, str]
    decimal: str | None = "."
    is_grouping: bool = False
    repeated: tuple[str, ...] = ()

    def __getitem__(self, column: str) -> str:
        if not (text := self.get(column)):
            raise self.error(f"there is no {column}. Fill it in.")
        return text

    def get(self, column: str) -> str:
        """The cell's text, which is empty if there is no such cell."""
        if column in self.repeated:
            raise self.error(f"two columns are called {column}, and they differ. Rename one.")
        return self.cells.get(column, "")

    def error(self, message: str) -> GpusimError:
        """An error that names this line."""
        return GpusimError(f"{self.place}: {message}")

    def number(self, column: str, whole: bool = False) -> float:
        """The cell as a number of zero or more. If it is known to be `whole`, 1.234 is 1234."""
        text = self[column].removeprefix("+")
        readings = _readings(text)
        if either := _EITHER.fullmatch(text):
            if whole and either[1] == self.decimal and text.endswith("000"):
                units, thousands = text[:-4], text.replace(either[1], "")
                raise self.error(
                    f"{column} '{text}' could be {units} or {thousands}. Write one of those."
                )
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

    def time_us(self, column: str, unit_us: float = 1.0) -> float:
        """The cell as a time. The limits keep ratios of times finite."""
        if not 1e-6 <= (time_us := self.positive(column) * unit_us) <= 1e15:
            raise self.error(f"{column} is '{self[column]}', which no launch takes. Correct it.")
        return time_us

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
        text = _NO_FRACTION.sub("", self[column])
        grouped = _THOUSANDS.fullmatch(text) or _LAKHS.fullmatch(text)
        if grouped and not self._is_shape(column, grouped[1]):
            parts = re.findall(r"\d+", text)
            number, shape = "".join(parts), "x".join(str(int(each)) for each in parts)
            raise self.error(
                f"{column} '{self[column]}' could be the number {number} or the shape {shape}."
                f" Write {number} or {shape}."
            )
        if _GROUPED_AXIS.search(text):
            raise self.error(
                f"{column} '{text}' seems to have a thousands separator. Write whole numbers"
                " without one, as in 8192 or 8192x2."
            )
        if re.fullmatch(r"[\d\s*,xX()\[\]]+", text):
            text = re.sub(r"(?<=\d)(\s*\*\s*|\s+)(?=\d)", ",", text)
        with inside(self.place):
            return tuple(axes(text, column))

    def _is_shape(self, column: str, mark: str) -> bool:
        """Whether the file shows that a cell such as ``8,192`` has no thousands separator.

        A block such as ``16,16`` beside it does, unless the file groups other numbers. An
        ``x`` in another cell does not: a spreadsheet formats numbers and leaves ``16x16`` alone.
        """
        if f"{mark}0" in self[column] or "." in self[column]:
            return False
        if column == "block" or mark == self.decimal:  # a block has at most 1,024 threads
            return True
        has_axes = re.fullmatch(rf"\d+({mark}[1-9]\d*)+", self.get("block"))
        return bool(has_axes) and not self.is_grouping

    def pairs(self, column: str) -> dict[str, str]:
        """The cell's ``KEY=VALUE`` pairs, which spaces or semicolons separate."""
        text = re.sub(r",\s+(?=[^=;]*\])", ",", self.get(column))  # as in rows=[a, b]
        items = re.sub(r"\s*=\s*", "=", text).replace(";", " ").split()
        if wrong := [item for item in items if not re.fullmatch(r"[^=]+=[^=:]*(:.*)?(?<!=)", item)]:
            raise self.error(f"{column} has '{wrong[0]}'. Write pairs such as n=1024;k=3.")
        found: dict[str, str] = {}
        for name, value in (item.split("=", 1) for item in items):
            if _THOUSANDS.fullmatch(value) or _LAKHS.fullmatch(value):
                raise self.error(
                    f"{column} has '{name}={value}'. Write {value.replace(',', '')} if the comma"
                    " separates thousands, or a decimal point in its place."
                )
            if found.setdefault(name, value) != value:
                raise self.error(f"{column} gives {name} twice. Drop one.")
        return found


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


def decimal_mark(texts: Iterable[str], counts: Iterable[str] = ()) -> str | None:
    """The decimal mark that these numbers show, if they show one and agree on it.

    `counts` are whole, so the point in 49.152 can only group digits.
    """
    marks = {mark for text in set(texts) if len(found := _readings(text)) == 1 for mark in found}
    for text in set(counts):
        whole = [mark for mark, value in _readings(text).items() if value.is_integer()]
        marks.update(whole if len(whole) == 1 else ())
    return marks.pop() if len(marks) == 1 else None


def groups_thousands(rows: Iterable[Row]) -> bool:
    """Whether a cell that is no grid or block has a thousands separator."""
    cells = (text for row in rows for n, text in row.cells.items() if n not in ("grid", "block"))
    return any(_THOUSANDS.fullmatch(text.partition(".")[0]) for text in cells)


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
    lines = list(io.StringIO(text, newline=None))
    for number, line in enumerate(islice(lines, MAX_LINES_BEFORE_HEADER)):
        for delimiter in ",;\t|":
            if delimiter in line and is_header([key(name) for name in line.split(delimiter)]):
                _mention_rows_above(path, lines[:number], delimiter, line.count(delimiter))
                return list(_rows(_records(path, lines[number:], delimiter, number), is_header))
    return None


def _mention_rows_above(path: Path, lines: Sequence[str], delimiter: str, marks: int) -> None:
    """Titles and a program's output are no rows. But sorting a sheet can move its header down."""
    for number, line in enumerate(lines, start=1):
        cells = [cell.strip('" \n') for cell in line.split(delimiter)]
        if sum(map(bool, cells)) > max(marks / 2, 1) and any(map(_readings, cells)):
            left_out(f"{path}:{number}", "it is above the header")


def _records(
    path: Path, lines: list[str], delimiter: str, skipped: int
) -> Iterator[tuple[str, list[str]]]:
    """The place and the cells of each line that is not empty. The first is the header."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    marks, first = lines[0].count(delimiter), 0
    try:
        for line in reader:
            place, taken = f"{path}:{skipped + first + 1}", lines[first + 1 : reader.line_num]
            # A cell may span lines, but then only its own row's delimiters lie among them.
            if any(each.count(delimiter) >= marks for each in taken) and (
                sum(cell.count(delimiter) for cell in line if "\n" in cell) >= marks
            ):
                raise GpusimError(f"{place}: a quote is open, and takes in the next row. Close it.")
            first = reader.line_num
            if any(cells := [cell.strip() for cell in line]):
                yield place, cells
    except csv.Error as error:
        place = f"{path}:{skipped + first + 1}"
        raise GpusimError(f"{place}: {error}. Check the quotes, or save it again.") from None


def _rows(records: Iterable[tuple[str, list[str]]], is_header: IsHeader) -> Iterator[Row]:
    """Files that were joined have a header again, which holds from there on."""
    header: list[str] = []
    for place, cells in records:
        if not header or (key(cells[0]) == header[0] and is_header(list(map(key, cells)))):
            header = list(map(key, cells))
        elif _COMMENT.match(cells[0]):
            if sum(map(bool, cells)) > max(len(header) / 2, 1):
                left_out(place, "it begins like a comment")
        elif any(cells[len(header) :]):
            raise GpusimError(f"{place}: more cells than columns. Quote cells that hold commas.")
        else:
            pairs = list(zip_longest(header, cells[: len(header)], fillvalue=""))
            named = dict(pairs)
            yield Row(place, named, repeated=tuple(n for n, text in pairs if named[n] != text))
