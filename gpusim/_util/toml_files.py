"""Read a TOML file that users write or may edit. `errors.inside` adds its name to a message."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from gpusim.errors import GpusimError, inside

MAX_BYTES = 1 << 16

Table = dict[str, Any]
Record = TypeVar("Record")


class Versioned(msgspec.Struct, forbid_unknown_fields=True):
    """The top level of a file that ships with gpusim."""

    format: int


def read_text(path: Path, kind: str, max_bytes: int = MAX_BYTES) -> str:
    """The text of a file. ``kind`` is what messages call it, such as "device"."""
    try:
        if not path.is_file():
            raise GpusimError(f"no such {kind} file. Check the path.")
        if path.stat().st_size > max_bytes:
            raise GpusimError(f"a {kind} file may have {max_bytes:,} bytes. Shorten it.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise GpusimError(f"cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise GpusimError("the file is not UTF-8 text. Save it as UTF-8.") from None


def decode(text: str, version: int) -> Table:
    """The keys of a file. Another ``format`` is refused first, since its keys may be unknown."""
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise GpusimError(f"not valid TOML: {error}. Correct that line.") from None
    for key, value in table.items():
        if key.lower() == "format" and value not in (version, str(version)):
            raise GpusimError(
                f"the file has format = {value}, and this gpusim reads format = {version}."
                " Upgrade gpusim, or correct the number."
            )
    return table


def convert(table: Table, record: type[Record], strict: bool = True) -> Record:
    """A table, checked against a type. Unless ``strict``, a number may be in quotes."""
    try:
        return msgspec.convert(table, record, strict=strict)
    except (msgspec.ValidationError, RecursionError) as error:
        raise GpusimError(f"{error}. Correct that key.") from None


def read_shipped(path: Path, record: type[Record], version: int) -> Record:
    """The contents of one of gpusim's own model files."""
    with inside(path):
        return convert(decode(read_text(path, "model"), version), record)
