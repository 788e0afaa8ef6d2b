"""Finished predictions on disk, a line for each, from which a killed study resumes."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from gpusim._util.paths import cache_folder
from gpusim.analysis.study.run_result import RunResult
from gpusim.assumptions import Assumption, Kind
from gpusim.errors import GpusimError

FORMAT = 1

_MAX_HEADER_BYTES = 1000
_KINDS: dict[str, Kind] = {
    "Registers": "registers",
    "Tensor": "tensor",
    "Spills": "compiler",
    "This is a debug": "compiler",
}
"""gpusim 0.1.0 stored no kinds, so they follow from the first words. All others are on data."""


class _Header(msgspec.Struct):
    gpusim_journal: int  # the format
    study: str = ""  # its fingerprint


class Journal:
    """The outcomes so far, by the keys of their runs.

    One that ``is_cached`` is not the user's, so damage or a full disk only stops it from resuming.
    """

    def __init__(self, file: BinaryIO, fingerprint: str, is_cached: bool) -> None:
        self.outcomes: dict[str, RunResult] = {}
        self._file, self._is_cached, header = file, is_cached, _Header(FORMAT, fingerprint)
        file.seek(0)
        line = file.readline(_MAX_HEADER_BYTES)
        if is_cached and line != msgspec.json.encode(header) + b"\n":
            line = b""
            file.truncate(0)
        if not line:
            self._append(header)
            return
        _check(line, header, file.name)
        for line in file:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):  # a damaged line is done again
                key, figures = msgspec.json.decode(line, type=tuple[str, dict[str, Any]])
                self.outcomes[key] = _outcome(figures)
        if not line.endswith(b"\n"):
            self._write(b"\n")

    def add(self, key: str, outcome: RunResult) -> None:
        """Keep an outcome. Once this returns, it outlives the process."""
        self.outcomes[key] = outcome
        kinds = [each.kind for each in outcome.assumptions]
        self._append((key, msgspec.to_builtins(outcome, enc_hook=str) | {"kinds": kinds}))

    def _append(self, record: object) -> None:
        self._write(msgspec.json.encode(record) + b"\n")

    def _write(self, data: bytes) -> None:
        with suppress(OSError) if self._is_cached else nullcontext():
            self._file.write(data)
            self._file.flush()


def _outcome(figures: dict[str, Any]) -> RunResult:
    kinds = iter(msgspec.convert(figures.get("kinds", []), list[Kind]))

    def assumption(_: type, text: str) -> Assumption:
        known = (kind for start, kind in _KINDS.items() if str(text).startswith(start))
        return Assumption(next(chain(kinds, known), "data"), text)

    return msgspec.convert(figures, RunResult, dec_hook=assumption)


def _check(line: bytes, wanted: _Header, name: str) -> None:
    try:
        found = msgspec.json.decode(line, type=_Header)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise GpusimError(f"--journal {name}: that file is not a journal; name a new one") from None
    if found.gpusim_journal != FORMAT:
        raise GpusimError(
            f"--journal {name} has format {found.gpusim_journal}, and this gpusim reads {FORMAT}. "
            "Upgrade gpusim, or name a new one."
        )
    if found != wanted:
        raise GpusimError(
            f"--journal {name} holds results of another study: its points, its files or gpusim "
            "have changed since. Delete it, or name a new one."
        )


@contextmanager
def journal(path: Path | None, fingerprint: str) -> Iterator[Journal]:
    """The journal in a file, which stays. Without one, the cache holds it until the study ends."""
    place = path or cache_folder("studies") / f"{FORMAT}-{fingerprint}.jsonl"
    try:
        file: BinaryIO = place.open("a+b")
    except OSError as error:
        if path:
            raise GpusimError(f"--journal {path}: {error.strerror}; choose another place") from None
        file = BytesIO()  # a read-only cache only means that the study cannot be resumed
    try:
        yield Journal(file, fingerprint, is_cached=not path)
    finally:
        with suppress(OSError):  # closing retries a write that has already failed
            file.close()
    if not path:
        with suppress(OSError):
            place.unlink()
