"""The report of ``gpusim measure``."""

from pathlib import Path

from rich.console import RenderableType

from gpusim import devices
from gpusim.measure.files import DEVICE, LAUNCHES
from gpusim.measure.surveying import Survey
from gpusim.report.text import counted, figures, plain, table, unbroken, words

COLUMNS = 120


def survey_report(found: Survey, folder: Path) -> list[RenderableType]:
    """Each reading beside the parent board's value, the failures, and the files written."""
    inherited = devices.fields(devices.device(found.parent))
    rows = [
        (name, _figure(value), _figure(inherited.get(name)), method)
        for name, value, method in found.readings
    ]
    columns = [words("field"), *figures("measured", found.parent), words("method")]
    title = found.gpu.name + " (simulated)" * found.gpu.is_simulated
    failures = [plain(f"Failed: {name}: {reason}") for name, reason in found.failures.items()]
    written = [f"Device: {folder / DEVICE}"]
    if found.kernel_runs:
        written.append(f"{counted(len(found.kernel_runs), 'kernel time')}: {folder / LAUNCHES}")
    return [table(columns, rows, title), "", *failures, *map(unbroken, written)]


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.10g}"
