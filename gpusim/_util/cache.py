"""Compiler output on disk, by content. A damaged or unwritable cache only costs time."""

import hashlib
import json
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpusim._util.paths import cache_folder

_FORMAT = 2


def digest(content: bytes) -> str:
    """A content hash."""
    return hashlib.sha256(content).hexdigest()


def location(kind: str, *key: object) -> Path:
    """The file for a key made of everything that the value depends on."""
    return cache_folder(kind) / digest(json.dumps([_FORMAT, *key]).encode())


def read(file: Path) -> Any:
    """The value that `write` stored, or None if it is missing or damaged."""
    try:
        checksum, _, body = file.read_bytes().partition(b"\n")
    except OSError:
        return None
    return json.loads(body) if checksum == digest(body).encode() else None


def write(file: Path, value: object) -> None:
    """Store a value that JSON can hold."""
    body = json.dumps(value).encode()
    write_bytes(file, digest(body).encode() + b"\n" + body)


def write_bytes(file: Path, content: bytes) -> bool:
    """Replace a file in one step, so that no reader sees half of it. False if it cannot be done."""
    partial = file.with_name(f"{os.getpid()}-{uuid.uuid4().hex}.partial")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(file)
    except OSError:
        with suppress(OSError):
            partial.unlink()
        return False
    return True
