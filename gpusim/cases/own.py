"""Cases from a user's own file of measurements."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpusim.cases import ncu, plain
from gpusim.cases.case import Case, CaseLaunch
from gpusim.cases.catalog import select
from gpusim.cases.record import Record
from gpusim.cases.table import read_rows, read_text
from gpusim.devices import device, names
from gpusim.errors import GpusimError, inside
from gpusim.launch.launch import keyed
from gpusim.launch.sizes import axes

#: The driver's names that do not become gpusim's by dropping the brand or the memory size.
_DRIVER_NAMES = {
    "nvidia-h100-80gb-hbm3": "h100-sxm",
    "nvidia-rtx-6000-ada-generation": "rtx-6000-ada",
}

_OF_LAUNCH = ("grid", "block", "shared", "registers", "cache")
_OF_RECORD = ("device", "timing")


def own_cases(
    path: str | Path,
    source: str | Path | None = None,
    *,
    launches: str | Path | None = None,
    kernels: Sequence[str] = (),
    gpus: Sequence[str] = (),
    decimal: str | None = None,
    needs_times: bool = True,
    **given: Any,
) -> list[Case]:
    """The launches in a CSV file, of kernels in the ``.cu`` or ``.ptx`` file `source`.

    `launches` is a plain CSV of the same launches, with what a profiler does not record: their
    sources, arguments, macros and device.
    `given` supplies or overrides what the file says of every launch: ``device``, ``grid``,
    ``block``, ``shared``, ``registers``, ``cache``, ``timing``, and single ``args`` and
    ``defines``. `kernels` and `gpus` choose launches; if the file names no kernel, `kernels` does.
    `decimal` is ``"."`` or ``","``, for a file whose numbers do not show which it has.
    Unless it `needs_times`, a plain file may have no column of times, and they are then NaN.
    """
    if unknown := given.keys() - {*_OF_LAUNCH, *_OF_RECORD, "args", "defines"}:
        raise GpusimError(f"{min(unknown)} is not a property of a launch. Leave it out.")
    path = Path(path)
    records = read_records(path, decimal, needs_times)
    if launches:
        described = {_identity(each): each for each in read_records(Path(launches), None)}
        records = [_completed(record, described.get(_identity(record))) for record in records]
    given = {name: value for name, value in given.items() if value is not None}
    kernel = kernels[0] if len(kernels) == 1 else None
    records = [_overridden(record, source, kernel, given) for record in records]
    return select([_case(record, path) for record in records], gpus, kernels)


def read_records(path: Path, decimal: str | None = None, needs_times: bool = True) -> list[Record]:
    """The launches of an Nsight Compute CSV or a plain one."""
    text = read_text(path)
    is_plain = plain.is_header if needs_times else plain.is_launch_header
    for layout, is_header in (ncu, ncu.is_header), (plain, is_plain):
        rows = read_rows(path, text, is_header)
        if rows is not None:
            found: list[Record] = layout.records(rows, decimal)
            if found:
                return [_with_paths_from(path.parent, record) for record in found]
            raise GpusimError(f"{path}: there is a header, but no launch. Measure at least one.")
    if read_rows(path, text, plain.is_launch_header):
        raise GpusimError(f"{path}: there is no column time_us. Add the measured times.")
    if "ERR_NVGPUCTRPERM" in text:
        raise GpusimError(
            f"{path}: ncu was denied the GPU's counters (ERR_NVGPUCTRPERM), so it measured"
            " nothing. Profile again as an administrator, or have the counters opened to all users."
        )
    raise GpusimError(
        f"{path}: no line is a header. Give the output of `ncu --csv`, or a CSV file with the"
        " columns kernel, grid, block and time_us."
    )


def _with_build(record: Record, **changes: Any) -> Record:
    build = record.launch.build._replace(**changes)
    return replace(record, launch=replace(record.launch, build=build))


def _with_paths_from(folder: Path, record: Record) -> Record:
    """The files that a table names lie relative to it."""
    if record.device.lower().endswith(".toml"):
        record = replace(record, device=str(folder / record.device))
    source = record.launch.build.source
    return _with_build(record, source=source and folder / source)


def _identity(record: Record) -> tuple[object, ...]:
    """What matches a profiler's row with one of a plain file."""
    launch = record.launch
    with inside(record.place):
        shapes = [
            each and launch.scope().shape(each, "--launches")
            for each in (launch.grid, launch.block)
        ]
    return (launch.build.kernel, *shapes)


def _completed(record: Record, described: Record | None) -> Record:
    if described is None:
        return record
    own, other = record.launch, described.launch
    launch = replace(own, args=keyed(other.args) | keyed(own.args))
    return _with_build(
        replace(record, launch=launch, device=described.device or record.device),
        source=own.build.source or other.build.source,
        defines={**other.build.defines, **own.build.defines},
    )


def _overridden(
    record: Record, source: str | Path | None, kernel: str | None, given: Mapping[str, Any]
) -> Record:
    of_launch, of_record = (
        {n: given[n] for n in names if n in given} for names in (_OF_LAUNCH, _OF_RECORD)
    )
    args = keyed(record.launch.args) | keyed(given.get("args"))
    args = {int(key) if str(key).isdecimal() else key: value for key, value in args.items()}
    launch, build = replace(record.launch, args=args, **of_launch), record.launch.build
    return _with_build(
        replace(record, launch=launch, **of_record),
        source=Path(source) if source else build.source,
        kernel=build.kernel or kernel,
        defines={**build.defines, **given.get("defines", {})},
    )


def _case(record: Record, path: Path) -> Case:
    launch, build = record.launch, record.launch.build
    if not build.source:
        raise GpusimError(
            f"{record.place}: give the .cu or .ptx file that was measured, with --source."
        )
    if launch.grid is None or launch.block is None:
        missing = "grid" if launch.grid is None else "block"
        raise GpusimError(f"{record.place}: this launch has no {missing}. Give --{missing}.")
    name = _device_name(record)
    return Case(
        set=path.name,
        gpu=name,
        kernel=build.kernel or build.source.stem,
        parameters={**record.labels, **_parameters(launch)},
        measured_us=record.time_us,
        device=name,
        launches=(launch,),
        timing=record.timing,
        settings={"sm.clock_mhz": record.clock_mhz} if record.clock_mhz else {},
        counters=_with_dram_total(record.counters),
    )


def _parameters(launch: CaseLaunch) -> dict[str, str]:
    shapes = {name: axes(getattr(launch, name), name) for name in ("grid", "block")}
    values = {**keyed(launch.args), **launch.build.defines}
    texts = {name: "x".join(map(str, shape)) for name, shape in shapes.items()}
    return texts | {str(name): str(value) for name, value in values.items()}


def _with_dram_total(counters: Mapping[str, float]) -> Mapping[str, float]:
    parts = [counters[name] for name in ("dram_read_bytes", "dram_write_bytes") if name in counters]
    return {**counters, "dram_bytes": sum(parts)} if len(parts) == 2 else counters


def shipped_name(text: str) -> str | None:
    """The board that `text` names, perhaps as the driver does: NVIDIA GeForce RTX 3080."""
    name = "-".join(text.lower().replace("_", " ").split())
    name = re.sub(r"^(nvidia-)?(geforce-)?", "", _DRIVER_NAMES.get(name, name))
    candidates = (name, name.removeprefix("tesla-"), re.sub(r"^tesla-|-\d+gb$", "", name))
    return next((each for each in candidates if each in names()), None)


def _device_name(record: Record) -> str:
    if not record.device:
        raise GpusimError(f"{record.place}: the file does not name the GPU. Give --device.")
    if record.device.lower().endswith(".toml"):
        return record.device
    try:
        return shipped_name(record.device) or device(record.device).name
    except GpusimError as error:
        raise GpusimError(f"{record.place}: {error} Give the right one with --device.") from None
