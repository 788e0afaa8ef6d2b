"""Format text as CUDA's ``printf`` does."""

import re
import struct
from typing import Any, NamedTuple

from gpusim.trace.faults import Fault
from gpusim.trace.memory import Memory

_CONVERSION = re.compile(
    r"%([-+ #0]*)(\*|\d{0,4})(?:\.(\*|\d{0,4}))?(hh|h|ll|l|z|j|t|)([diouxXcpsfFeEgGaA%])"
)
_INTEGER_CODES = {"hh": "b", "h": "h", "": "i"}
_WIDEST = 9999


class Reader(NamedTuple):
    """Reads memory as one thread sees it."""

    memory: Memory
    row: int
    thread: int

    def __call__(self, address: int, size_bytes: int) -> bytes:
        return self.memory.span(address, size_bytes, self.row, thread=self.thread).tobytes()


def string_at(read: Reader, address: int) -> str:
    """The text up to a zero byte."""
    text = bytearray()
    while (byte := read(address + len(text), 1)) != b"\0":
        text += byte
    return text.decode(errors="replace")


def formatted(read: Reader, format_at: int, arguments_at: int) -> tuple[str, int]:
    """The text of one call, and how many arguments it took."""
    arguments = _Arguments(read, arguments_at)
    return _CONVERSION.sub(arguments.convert, string_at(read, format_at)), arguments.count


class _Arguments:
    """Each argument takes 4 or 8 bytes, and is aligned to that."""

    def __init__(self, read: Reader, address: int) -> None:
        self._read, self._address, self.count = read, address, 0

    def _take(self, code: str) -> Any:
        size = max(struct.calcsize(code), 4)
        start = self._address + -self._address % size
        self._address, self.count = start + size, self.count + 1
        return struct.unpack_from(code, self._read(start, size))[0]

    def _size(self, text: str | None) -> str | None:
        if text == "*" and abs(size := self._take("i")) > _WIDEST:
            raise Fault(f"printf is given a width of {size}; check its arguments")
        return str(size) if text == "*" else text

    def convert(self, found: re.Match[str]) -> str:
        flags, width, precision, length, kind = found.groups()
        if kind == "%":
            return "%"
        width, precision = self._size(width), self._size(precision)
        is_precise = precision is not None and not precision.startswith("-")
        layout = f"%{flags}{width}" + f".{precision}" * is_precise
        if kind == "s":
            address = self._take("Q")
            return str(f"{layout}s" % (string_at(self._read, address) if address else "(null)"))
        if kind == "p":
            return str(f"%#{layout[1:]}x" % self._take("Q"))
        if kind == "c":
            return str(f"{layout}c" % self._take("B"))
        if kind in "aA":
            text = re.sub(r"\.?0*p", "p", self._take("d").hex())
            return f"%{flags}{width}s" % (text.upper() if kind == "A" else text)
        code = "d" if kind in "fFeEgG" else _INTEGER_CODES.get(length, "q")
        text = f"{layout}{kind}" % self._take(code.upper() if kind in "ouxX" else code)
        return str(text).replace("0o", "0")
