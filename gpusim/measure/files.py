"""A survey's folder, which is written whole or not at all."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomli_w

from gpusim import devices
from gpusim._util.spreadsheet import csv_text
from gpusim._util.version import VERSION
from gpusim.cases.plain import FORMAT as TABLE_FORMAT
from gpusim.devices.files import FORMAT as DEVICE_FORMAT
from gpusim.errors import GpusimError
from gpusim.launch.launch import keyed
from gpusim.measure.bench import Run
from gpusim.measure.surveying import Survey

FORMAT = 1
DEVICE, LAUNCHES, REPORT = "device.toml", "launches.csv", "report.json"


def check_folder(folder: Path) -> None:
    """Refuse, before any work, a folder that exists or that cannot be made."""
    with _draft(folder):
        pass


def save(found: Survey, folder: Path) -> None:
    """Make the folder: the device, the launches with their kernels' source, and the report."""
    with _draft(folder) as draft:
        (draft / DEVICE).write_text(tomli_w.dumps(_device_file(found)), "utf-8")
        (draft / REPORT).write_text(json.dumps(report(found), indent=1) + "\n", "utf-8")
        if found.kernel_runs:
            _write_launches(found.kernel_runs, draft / LAUNCHES)
        for source in {run.launch.build.source for run in found.kernel_runs}:
            shutil.copyfile(source, draft / source.name)
        draft.rename(folder)


def report(found: Survey) -> dict[str, Any]:
    """The readings and failures, and the probes' launches that lie behind them."""
    return {
        "format": FORMAT,
        "version": VERSION,
        "gpu": found.gpu.name,
        "simulated": found.gpu.is_simulated,
        "parent": found.parent,
        "readings": [reading._asdict() for reading in found.readings],
        "failures": found.failures,
        "probe_launches": [_columns(run) | run.timing._asdict() for run in found.probe_runs],
    }


@contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    """An empty folder on the same file system, which vanishes unless it is renamed."""
    try:
        if folder.exists() or folder.is_symlink():
            raise GpusimError(f"{folder} exists already. Name a new folder with --output.")
        with tempfile.TemporaryDirectory(".partial", "gpusim-", folder.parent) as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            yield draft
    except OSError as error:
        raise GpusimError(
            f"{folder} cannot be written: {error.strerror}. Choose another place with --output."
        ) from None


def _device_file(found: Survey) -> dict[str, Any]:
    gpu, values = found.gpu, devices.fields(found.device)
    subject = f"a simulated {gpu.name}" if gpu.is_simulated else gpu.name
    tree: dict[str, Any] = {
        "format": DEVICE_FORMAT,
        "parent": found.parent,
        "name": f"measured-{found.parent}",
        "description": f"Measured on {subject} by gpusim {VERSION}",
    }
    for name, reading in found.changes.items():
        section, _, leaf = name.rpartition(".")
        source = f"{reading.method}: gpusim measure, on {subject}"
        entry = {"value": values[name], "origin": "measured", "source": source}
        (tree.setdefault(section, {}) if section else tree)[leaf] = entry
    return tree


def _write_launches(runs: list[Run], path: Path) -> None:
    rows = [{"format": TABLE_FORMAT, "device": DEVICE, **_columns(run)} for run in runs]
    path.write_text(csv_text(rows), "utf-8")


def _columns(run: Run) -> dict[str, Any]:
    launch = run.launch
    return {
        "source": launch.build.source.name,
        "kernel": launch.build.kernel,
        "grid": "x".join(map(str, launch.grid)),
        "block": "x".join(map(str, launch.block)),
        "shared": launch.shared,
        "args": " ".join(f"{name}={value}" for name, value in keyed(launch.args).items()),
        "cache": launch.cache,
        "timing": "events",
        "sm_clock_mhz": round(run.timing.sm_clock_mhz),
        "time_us": round(run.timing.time_us, 2),
    }
