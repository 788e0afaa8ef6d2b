"""What the published tables share: the names of their GPUs, and the kernels' source files."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpusim._util.paths import data_folder
from gpusim.cases.case import Case, CaseLaunch
from gpusim.cases.table import Row
from gpusim.frontends.build import Build

#: Names in the tables that are not gpusim's once they are in lower case, with hyphens.
_DEVICES = {
    "a100": "a100-sxm4-80gb",
    "a100-40gb": "a100-sxm4-40gb",
    "gb200": "b200",
    "h100-sxm5-80gb": "h100-sxm",
    "h800-pcie": "h100-pcie",
    "p100": "p100-pcie",
    "v100": "v100-pcie",
}

#: How a measured GPU differs from the device that stands in for it.
DIFFERENCES: dict[str, dict[str, object]] = {"GB200": {"sm.count": 152}}


def device_name(row: Row) -> str:
    """The device that a row was measured on."""
    name = row["gpu"].lower().replace(" ", "-")
    return _DEVICES.get(name, name)


def measured(
    row: Row,
    measured_us: float,
    columns: str,
    launches: Iterable[CaseLaunch] = (),
    cache: str = "cold",
    **more: Any,
) -> Case:
    """A row's case. Its parameters are those in ``params``, and the `columns` that vary."""
    return Case(
        set=row["dataset"],
        gpu=row["gpu"],
        kernel=row["kernel"],
        parameters=row.pairs("params") | {name: row[name] for name in columns.split()},
        measured_us=measured_us,
        device=device_name(row),
        launches=tuple(replace(each, cache=cache) for each in launches),
        **more,
    )


def shipped(file: str, kernel: str, **defines: str) -> Build:
    """A kernel in one of the shipped CUDA files."""
    return Build(source(file), kernel, defines)


def source(name: str) -> Path:
    """One of the shipped CUDA files."""
    return data_folder("validation") / "kernels" / f"{name}.cu"
