"""Compiler output on disk. A damaged, full or read-only cache only costs time.

An entry is a line with a checksum, a line with the hash of each input file, and the content.
"""

import functools
import hashlib
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpusim._util.paths import cache_folder, private_temporary_folder

_FORMAT = 2
_MAX_FOLDER_BYTES = 256 << 20
_MAX_IDLE_S = 30 * 24 * 3600
_OWN_NAME = re.compile(r"[0-9a-f]{64}(\.\w+)?|[0-9a-f]{16}")  # the second: a folder of 0.1.0


def digest(content: bytes) -> str:
    """A content hash."""
    return hashlib.sha256(content).hexdigest()


def file_digest(name: str) -> str:
    """The hash of a file, or "" if there is no such file."""
    try:
        return digest(Path(name).read_bytes()) if Path(name).is_file() else ""
    except (OSError, ValueError):
        return ""


def edited_since(time_s: float, names: Iterable[str]) -> bool:
    """Whether any of the files was written after this time. A date in the future is no edit."""
    return any(time_s < _written_s(Path(name)) <= time.time() for name in names)


def location(kind: str, *key: object) -> Path:
    """The entry for a key made of everything that the value depends on, except input files."""
    return cache_folder(kind) / digest(json.dumps([_FORMAT, *key]).encode())


def read(entry: Path) -> Any:
    """The value that `write` stored, or None."""
    return json.loads(load(entry) or "null")


def write(entry: Path, value: object, inputs: Mapping[str, str] | None = None) -> None:
    """`store` a value that JSON can hold."""
    store(entry, json.dumps(value).encode(), inputs or {})


def load(entry: Path) -> bytes | None:
    """What `store` kept, unless the entry is missing or damaged or an input has changed."""
    for file in _places(entry, create=False):
        with suppress(OSError):
            checksum, _, rest = file.read_bytes().partition(b"\n")
            if checksum != digest(rest).encode():
                continue
            header, _, content = rest.partition(b"\n")
            if all(file_digest(name) == known for name, known in json.loads(header).items()):
                with suppress(OSError):
                    os.utime(file)  # marks it as recently used
                return content
    return None


def store(entry: Path, content: bytes, inputs: Mapping[str, str]) -> None:
    """Keep content for as long as each file in ``inputs`` has the given `file_digest`."""
    rest = json.dumps(inputs).encode() + b"\n" + content
    for file in _places(entry, create=True):
        if write_bytes(file, digest(rest).encode() + b"\n" + rest):
            return


def write_bytes(file: Path, content: bytes) -> bool:
    """Replace a file in one step, so that no reader sees half of it. False if it cannot be done."""
    partial = file.with_name(f"{digest(uuid.uuid4().bytes)}.partial")
    try:
        _evict(file.parent)
        partial.write_bytes(content)
        partial.replace(file)
    except OSError:
        with suppress(OSError):
            partial.unlink()
        return False
    return True


def _places(entry: Path, create: bool) -> Iterator[Path]:
    """The entry, and then its stand-in for when the cache folder cannot be written."""
    yield entry
    if folder := private_temporary_folder(create):
        yield folder / digest(os.fsencode(entry))


@functools.cache
def _evict(folder: Path) -> None:
    """Once in a process, delete the least recently used entries, and never a user's own files."""
    entries = [each for each in folder.iterdir() if _OWN_NAME.fullmatch(each.name)]
    total_bytes = 0
    for each in sorted(entries, key=_written_s, reverse=True):
        with suppress(OSError):
            total_bytes += each.stat().st_size
            if total_bytes > _MAX_FOLDER_BYTES or time.time() - _written_s(each) > _MAX_IDLE_S:
                (shutil.rmtree if each.is_dir() else os.unlink)(each)


def _written_s(file: Path) -> float:
    try:
        return file.stat().st_mtime
    except (OSError, ValueError):
        return 0.0
