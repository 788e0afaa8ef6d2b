"""The sets of published measurements, and the choice of cases from them."""

import logging
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, TypeVar

from gpusim._util.paths import data_folder
from gpusim.cases import kernel_sets, micro_sets, program_sets, subsets
from gpusim.cases.case import Case
from gpusim.cases.table import Row, read_rows, read_text
from gpusim.devices import names as boards
from gpusim.devices.boards import board_named
from gpusim.errors import GpusimError

#: A shorter time is more launch overhead than kernel.
SHORTEST_US = 30

PEERS = "titan_v_peers"

Item = TypeVar("Item")

_log = logging.getLogger(__name__)


class DataSet(NamedTuple):
    """How a table's rows become cases, and which of them a default run takes."""

    case: Callable[[Row], Case]
    thin: Callable[[list[Row]], list[Row]]


SETS = {
    "hecbench_ncu": DataSet(kernel_sets.hecbench_ncu, list),
    "pmpp_nvbench": DataSet(kernel_sets.pmpp_nvbench, subsets.pmpp_nvbench),
    "simple_kernels": DataSet(kernel_sets.simple_kernels, subsets.simple_kernels),
    "sgemm_ladders": DataSet(kernel_sets.sgemm_ladders, subsets.sgemm_ladders),
    "hkbu_dvfs": DataSet(kernel_sets.hkbu_dvfs, subsets.hkbu_dvfs),
    "kt_conv": DataSet(kernel_sets.kt_conv, subsets.kt_conv),
    "amaris": DataSet(kernel_sets.amaris, subsets.amaris),
    "latency": DataSet(micro_sets.latency, subsets.latency),
    "stream-occupancy": DataSet(micro_sets.stream_occupancy, subsets.stream_occupancy),
    "l2-sweep": DataSet(micro_sets.l2_sweep, subsets.l2_sweep),
    "l1-strides": DataSet(micro_sets.l1_strides, subsets.l1_strides),
    "roofline": DataSet(micro_sets.roofline, subsets.roofline),
    "memcpy": DataSet(program_sets.memcpy, subsets.memcpy),
    "small-kernels": DataSet(program_sets.small_kernels, subsets.small_kernels),
    PEERS: DataSet(kernel_sets.simple_kernels, list),
}


def cases(
    folder: str | Path | None = None,
    *,
    sets: Sequence[str] = (),
    gpus: Sequence[str] = (),
    kernels: Sequence[str] = (),
    every: bool = False,
    flagged: bool = False,
) -> list[Case]:
    """The cases of the tables under `folder`, or with no folder the quoted figures.

    `sets`, `gpus` and `kernels` choose by name, in any letter case and with ``*`` for any text.
    Large sets are thinned unless `every` is true. `flagged` adds the rows that their table flags
    and those under 30 microseconds.
    """
    tables = _quoted() if folder is None else _tables(Path(folder), sets)
    found, total = [], 0
    for name in chosen(list(tables), sets, "set", lambda name: [name]):
        total += len(tables[name])
        rows = [row for row in tables[name] if flagged or name == PEERS or _is_sound(row)]
        with _unchanged(f"{folder}, set {name}"):
            rows = rows if every or folder is None else SETS[name].thin(rows)
        for row in rows:
            with _unchanged(row.place):
                found.append(SETS[name].case(replace(row, cells={**row.cells, "dataset": name})))
    if not found:
        raise GpusimError(f"{folder}: no rows are left to predict. Try --all or --flagged.")
    if skipped := total - len(found):
        _log.info("Left out %d of the tables' %d rows; --all --flagged keeps them.", skipped, total)
    return select(found, gpus=gpus, kernels=kernels)


def select(found: list[Case], gpus: Sequence[str] = (), kernels: Sequence[str] = ()) -> list[Case]:
    """The cases on these GPUs and of these kernels. A name that matches nothing is an error."""
    known = {name.lower() for case in found for name in (case.device, case.gpu)}
    gpus = [gpus] if isinstance(gpus, str) else gpus
    gpus = [each if each.lower() in known or "*" in each else _board(each) for each in gpus]
    found = chosen(found, gpus, "GPU", lambda case: [case.device, case.gpu])
    return chosen(found, kernels, "kernel", _kernel_names)


def _board(name: str) -> str:
    return board_named(name, boards()) or name


def _kernel_names(case: Case) -> list[str]:
    """The kernel's name, also without its template arguments and its program or namespace."""
    return [case.kernel, re.split(r"\.|::", case.kernel.partition("<")[0])[-1]]


def chosen(
    items: list[Item], patterns: Sequence[str], noun: str, names: Callable[[Item], list[str]]
) -> list[Item]:
    """The items with a name that matches a pattern, or all of them if there is no pattern."""
    patterns = [patterns] if isinstance(patterns, str) else patterns
    for pattern in patterns:
        if not any(_matches(names(item), [pattern]) for item in items):
            known = ", ".join(dict.fromkeys(names(item)[0] for item in items))
            raise GpusimError(f"no {noun} matches '{pattern}'. Choose from: {known}.")
    return [item for item in items if _matches(names(item), patterns)]


def _matches(names: Iterable[str], patterns: Sequence[str]) -> bool:
    return not patterns or any(fnmatchcase(n.lower(), p.lower()) for n in names for p in patterns)


def _is_sound(row: Row) -> bool:
    """Neither flagged nor short. The microbenchmarks have no time_us, and take milliseconds."""
    return not row.get("flag") and (not row.get("time_us") or row.number("time_us") >= SHORTEST_US)


@contextmanager
def _unchanged(place: str) -> Iterator[None]:
    """The readers of the sets trust their tables, so an edited one fails in many ways."""
    try:
        yield
    except (KeyError, IndexError, ValueError) as error:
        raise GpusimError(
            f"{place}: the parameters are not those of this set ({error}). Restore the table, or"
            " give your own measurements as a CSV file with --source."
        ) from None


def _tables(folder: Path, sets: Sequence[str]) -> Mapping[str, list[Row]]:
    """The rows of each set in or below `folder`. Those that `sets` leaves out are not read."""
    patterns = ("measurements.csv", "*/measurements.csv", "*/*/measurements.csv")
    paths = {p.resolve().parent.name: p for pattern in patterns for p in folder.glob(pattern)}
    if "simple_kernels" in paths:
        paths[PEERS] = paths["simple_kernels"]
    if not paths.keys() & SETS.keys():
        raise GpusimError(
            f"{folder} holds no measurements. Give a folder with tables such as"
            " kernels/hecbench_ncu/measurements.csv, or a CSV file with --source."
        )
    names = chosen([name for name in SETS if name in paths], sets, "set", lambda name: [name])
    tables = {name: _read(paths[name]) for name in names}
    if PEERS in tables:
        tables[PEERS] = list(filter(subsets.is_peer_launch, tables[PEERS]))
    return tables


def _read(path: Path) -> list[Row]:
    rows = read_rows(path, read_text(path), lambda header: {"gpu", "kernel"} <= set(header))
    if rows is None:
        raise GpusimError(f"{path}: no line names the columns gpu and kernel. Restore the header.")
    return rows


def _quoted() -> Mapping[str, list[Row]]:
    path = data_folder("validation") / "quoted.toml"
    return {
        name: [
            Row(f"{path}, {name}", {column: str(value) for column, value in figure.items()})
            for figure in table["figures"]
        ]
        for name, table in tomllib.loads(read_text(path)).items()
    }
