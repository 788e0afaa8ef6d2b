"""Cases from a user's own file of measurements."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from gpusim.cases import ncu, plain
from gpusim.cases.case import Case, CaseLaunch, Record
from gpusim.cases.catalog import select
from gpusim.cases.table import read_rows, read_text
from gpusim.devices import device, names
from gpusim.errors import GpusimError, inside
from gpusim.frontends.build import Build
from gpusim.launch.launch import Launch, keyed
from gpusim.launch.sizes import axes

#: The driver's names that do not become gpusim's by dropping the brand or the memory size.
_DRIVER_NAMES = {
    "nvidia-h100-80gb-hbm3": "h100-sxm",
    "nvidia-rtx-6000-ada-generation": "rtx-6000-ada",
}
_GIVEN = {"device", "grid", "block", "shared", "registers", "cache", "timing", "args", "defines"}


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
    if unknown := given.keys() - _GIVEN:
        raise GpusimError(f"{min(unknown)} is not a property of a launch. Leave it out.")
    path = Path(path)
    records = read_records(path, decimal, needs_times)
    if launches:
        described = {_identity(each): each for each in read_records(Path(launches), None)}
        records = [_completed(record, described.get(_identity(record))) for record in records]
    kernel = kernels[0] if len(kernels) == 1 else None
    records = [
        _overridden(record, Build(source and Path(source), kernel), given) for record in records
    ]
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


def _with_paths_from(folder: Path, record: Record) -> Record:
    """The files that a table names lie relative to it."""
    source, gpu = record.build.source, record.device
    gpu = str(folder / gpu) if gpu.lower().endswith(".toml") else gpu
    return replace(
        record, build=record.build._replace(source=source and folder / source), device=gpu
    )


def _identity(record: Record) -> tuple[object, ...]:
    """What matches a profiler's row with one of a plain file."""
    with inside(record.place):
        shapes = [s and record.scope().shape(s, "shape") for s in (record.grid, record.block)]
    return record.build.kernel, *shapes


def _completed(record: Record, described: Record | None) -> Record:
    if described is None:
        return record
    (source, kernel, defines), other = record.build, described.build
    build = Build(source or other.source, kernel, {**other.defines, **defines})
    args = keyed(described.args) | keyed(record.args)
    return replace(record, build=build, args=args, device=described.device or record.device)


def _overridden(record: Record, named: Build, given: Mapping[str, Any]) -> Record:
    changes = {name: value for name, value in given.items() if value is not None}
    source, kernel, defines = record.build
    defines = {**defines, **changes.pop("defines", {})}
    args = keyed(record.args) | keyed(changes.get("args"))
    changes["args"] = {int(key) if str(key).isdecimal() else key: v for key, v in args.items()}
    build = Build(named.source or source, kernel or named.kernel, defines)
    return replace(record, build=build, **changes)


def _case(record: Record, path: Path) -> Case:
    build, shapes = record.build, {"grid": record.grid, "block": record.block}
    if not build.source:
        raise GpusimError(
            f"{record.place}: give the .cu or .ptx file that was measured, with --source."
        )
    if name := next((name for name, shape in shapes.items() if shape is None), None):
        raise GpusimError(f"{record.place}: this launch has no {name}. Give --{name}.")
    texts = {name: "x".join(map(str, axes(shape, name))) for name, shape in shapes.items()}
    values = {str(k): str(v) for k, v in {**keyed(record.args), **build.defines}.items()}
    launch = CaseLaunch(*(getattr(record, each.name) for each in fields(Launch)), build=build)
    gpu, counters = _device_name(record), dict(record.counters)
    if {"dram_read_bytes", "dram_write_bytes"} <= counters.keys():
        counters["dram_bytes"] = counters["dram_read_bytes"] + counters["dram_write_bytes"]
    return Case(
        set=path.name,
        gpu=gpu,
        kernel=build.kernel or build.source.stem,
        parameters={**record.labels, **texts, **values},
        measured_us=record.time_us,
        device=gpu,
        launches=(launch,),
        timing=record.timing,
        settings={"sm.clock_mhz": record.clock_mhz} if record.clock_mhz else {},
        counters=counters,
    )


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
