"""Where shipped data and cached files live."""

import os
import stat
import sys
import tempfile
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


def private_temporary_folder(create: bool) -> Path | None:
    """This user's folder among the temporary files, unless another user could change it."""
    if sys.platform == "win32":
        return None
    with suppress(OSError):
        folder = Path(tempfile.gettempdir()).resolve() / f"gpusim-cache-{os.getuid()}"
        if not all(map(_protects_entries, folder.parents)):
            return None
        if create:
            folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if (found.st_uid, found.st_mode & ~stat.S_ISGID) == (os.getuid(), stat.S_IFDIR | 0o700):
            return folder
    return None


def _protects_entries(folder: Path) -> bool:
    """Whether other users are unable to rename what this user has in a folder."""
    found = folder.stat()
    is_open = found.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not found.st_mode & stat.S_ISVTX
    return found.st_uid in (0, os.getuid()) and not is_open
