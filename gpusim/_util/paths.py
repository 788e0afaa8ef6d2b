"""Where shipped data and cached files live."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parents[1]


def data_folder(name: str) -> Path:
    """A shipped data folder: inside an installed package, or beside it in a checkout."""
    installed = PACKAGE / "_data" / name
    return installed if installed.is_dir() else PACKAGE.parent / name


def cache_folder(name: str) -> Path:
    """The folder for one kind of cached file, made for its user alone if it can be made."""
    folder = Path(os.environ.get("GPUSIM_CACHE") or platformdirs.user_cache_dir("gpusim")) / name
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
