"""Find and run the shipped scripts. They use gpusim as any other program would."""

import ast
import runpy
from pathlib import Path

from gpusim._util.paths import data_folder
from gpusim.devices.schema import suggestion
from gpusim.errors import GpusimError
from gpusim.reproduce.records import Reproduction


def names() -> dict[str, str]:
    """Each reproduction's name and title, which is the first line of its script's docstring."""
    return {name: _title(path) for name, path in _scripts().items()}


def known(text: str) -> str:
    """A reproduction's name, from text in any letter case. Refuses an unknown one."""
    name, scripts = _name(text), _scripts()
    if name not in scripts:
        raise GpusimError(
            f"unknown reproduction {text!r}.{suggestion(name, scripts)}"
            " `gpusim reproduce --list` gives the names."
        )
    return name


def run(name: str) -> Reproduction:
    """Recompute one result, by calling ``reproduce()`` in its script."""
    result: Reproduction = runpy.run_path(str(_scripts()[known(name)]))["reproduce"]()
    return result


def _scripts() -> dict[str, Path]:
    folder = data_folder("validation") / "reproductions"
    return {_name(path.stem): path for path in sorted(folder.glob("*.py"))}


def _name(text: str) -> str:
    return text.strip().lower().replace("_", "-")


def _title(path: Path) -> str:
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]
