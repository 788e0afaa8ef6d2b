"""The output files of options such as ``--html``, keyed by the option."""

import io
from collections.abc import Iterable, Iterator, Mapping
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import RenderableType

from gpusim._util.extras import require
from gpusim.cli import saving
from gpusim.report.text import unbroken

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = {
    "--html": (".html", ".htm"),
    "--output": (".csv",),
    "--perfetto": (".json",),
    "--plot": (".png", ".svg", ".pdf"),
    "--save": (".json",),
    "--timeline": (".json",),
}


def checked(
    names: Mapping[str, str | None], inputs: Iterable[str | Path]
) -> dict[str, saving.Target]:
    """The file for each option that was given. Call it before any work."""
    asked = wishes(names)
    return dict(zip(asked, saving.checked(asked.values(), inputs), strict=True))


def wishes(names: Mapping[str, str | None]) -> dict[str, saving.Wish]:
    """The requested file of each option that was given."""
    if names.get("--plot"):
        require("matplotlib", "plot", "--plot")
    return {
        option: saving.Wish(f"{option} {name}", name, _SUFFIXES[option])
        for option, name in names.items()
        if name is not None
    }


def picture(figure: "Figure", name: str) -> bytes:
    """A figure, in the format that a file's name ends in."""
    file = io.BytesIO()
    figure.savefig(file, format=name.rpartition(".")[2].lower(), dpi=110)
    return file.getvalue()


def write(targets: Mapping[str, saving.Target], contents: Mapping[str, bytes]) -> None:
    """Write all of the files, or none."""
    saving.write_all({targets[key]: methodcaller("write", data) for key, data in contents.items()})


def notices(targets: Mapping[str, saving.Target]) -> Iterator[RenderableType]:
    """A line for each file that was written."""
    for _, path, existed in targets.values():
        yield unbroken(f"Wrote {path}{', replacing the old file' * existed}.")
