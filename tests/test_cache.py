"""The cache of compiled code is never stale, and never the cause of a failure."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from gpusim._util import cache, jit, progress
from gpusim._util.paths import PACKAGE, cache_folder, private_temporary_folder

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and limits")
SAXPY = Path(__file__).parent / "corpus" / "nvcc" / "saxpy.ptx"
DAMAGE = {
    "empty": lambda old: b"",
    "truncated": lambda old: old[: len(old) // 2],
    "garbage": lambda old: bytes(range(256)),
    "checksum": lambda old: flipped(old, 0),
    "inputs": lambda old: flipped(old, 70),
    "code": lambda old: flipped(old, len(old) - 1000),
}


@pytest.fixture(autouse=True)
def empty_folders(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir(mode=0o700)
    monkeypatch.setenv("GPUSIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.setattr(tempfile, "tempdir", None)


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def twice(x):
    return 2 * x


def compiles(argument=21):
    """Whether a new process would have to compile `twice`."""
    stages = []
    with progress.listening(lambda stage, _: stages.append(stage)):
        assert jit.compiled(twice)(argument) == 2 * argument
    return bool(stages)


def python(code, folder=PACKAGE.parent):
    environment = os.environ | {"PYTHONPATH": str(folder)}
    done = subprocess.run(
        [sys.executable, "-B", "-c", code], cwd=folder, env=environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().split()


def test_each_signature_is_compiled_once(tmp_path):
    assert [compiles(), compiles(0.25), compiles(), compiles(0.25)] == [True, True, False, False]
    assert not list((tmp_path / "temporary").iterdir())


@pytest.mark.parametrize("library", [jit.numba, jit.llvmlite, np])
def test_another_version_of_a_library_compiles_again(library, monkeypatch):
    compiles()
    monkeypatch.setattr(library, "__version__", f"{library.__version__}.1")
    assert compiles()


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_entry_is_rebuilt(kind):
    compiles()
    (entry,) = cache_folder("numba").iterdir()
    entry.write_bytes(DAMAGE[kind](entry.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_an_edit_to_a_constant_two_imports_away_is_noticed(tmp_path):
    package = tmp_path / "gpusim"
    shutil.copytree(PACKAGE / "_util", package / "_util")
    files = {
        "__init__": "",
        "far": "N = 1",
        "near": "from gpusim import far\nM = far.N",
        "tiny": "from gpusim._util.jit import compiled\nfrom gpusim.near import M\n"
        "@compiled\ndef f(): return M",
    }
    for name, text in files.items():
        (package / f"{name}.py").write_text(text)
    call = "from gpusim.tiny import f; {}; print(f(), len(f.stats.cache_hits))"
    edit = "open('gpusim/{}.py', 'w').write('N = {}')"
    assert python(call.format("pass"), tmp_path) == ["1", "0"]
    assert python(call.format(edit.format("unrelated", 0)), tmp_path) == ["1", "1"]
    # This process has imported the old value, and must not store its code as that of the new one.
    assert python(call.format(edit.format("far", 2)), tmp_path) == ["1", "0"]
    assert python(call.format("pass"), tmp_path) == ["2", "0"]


def test_the_engine_depends_on_its_constants_and_not_on_the_command_line():
    from gpusim.engine.core import advance

    files = {Path(each).relative_to(PACKAGE).as_posix() for each in jit._imported(advance.py_func)}
    assert {"engine/parameters.py", "engine/indexing.py", "codegen/operations.py"} <= files
    assert not any(each.startswith(("cli/", "report/")) for each in files)


@posix
def test_a_full_disk_still_gives_a_result(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(32, np.float32))
    words = ["run", str(SAXPY), "--grid", "1", "--block", "32", "--arg", "0=32", "--arg", "1=3"]
    words += [
        "--arg",
        f"2=@{tmp_path}/x.npy",
        "--arg",
        "3=f32[32]",
        "--save",
        f"3={tmp_path}/y.npy",
    ]
    python(
        "import resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048))\n"
        f"from gpusim.__main__ import main; sys.argv[1:] = {words}; main()"
    )
    assert np.load(tmp_path / "y.npy").tolist() == [3] * 32
    assert not list(cache_folder("numba").iterdir())


@posix
def test_a_read_only_folder_is_read_and_a_private_one_takes_what_is_new(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # where another user can reach it
        monkeypatch.setenv("GPUSIM_CACHE", name)
        monkeypatch.setenv("TMPDIR", name)
        cache.write(cache.location("kind", "old"), "kept")
        cache_folder("kind").chmod(0o555)
        Path(name).chmod(0o1777)
        printed = python(
            "import os; from gpusim._util import cache\n"
            "if os.getuid() == 0: os.setuid(65534)\n"
            "old, new = (cache.location('kind', key) for key in ('old', 'new'))\n"
            "cache.write(new, 'added'); print(cache.read(old), cache.read(new), new.exists())"
        )
    assert printed == ["kept", "added", "False"]


@posix
def test_code_is_compiled_once_though_the_cache_cannot_be_made(tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert [compiles(), compiles()] == [True, False]


@posix
def test_a_temporary_folder_that_others_could_change_is_not_used(tmp_path):
    folder = private_temporary_folder(create=True)
    folder.chmod(0o770)
    assert private_temporary_folder(create=True) is None
    folder.chmod(0o700)
    folder.parent.chmod(0o777)
    assert private_temporary_folder(create=True) is None
    folder.parent.chmod(0o1777)
    assert private_temporary_folder(create=True) == folder
    folder.symlink_to(folder.rename(tmp_path / "elsewhere"))
    assert private_temporary_folder(create=True) is None


def test_idle_and_excess_entries_are_deleted_and_nothing_else(monkeypatch):
    monkeypatch.setattr(cache, "_MAX_FOLDER_BYTES", 2500)
    used, oldest, newer, added = (cache.location("kind", key) for key in range(4))
    for days, entry in enumerate((newer, oldest, used), 1):
        cache.store(entry, bytes(1000), {})
        os.utime(entry, (written_s := entry.stat().st_mtime - days * 86400, written_s))
    released, own = used.with_name("3216147cb2767507"), used.with_name("notes")
    for folder in (released, own):
        (folder / "inner").mkdir(parents=True)
        os.utime(folder, (0, 0))
    assert cache.load(used)
    cache._evict.cache_clear()
    cache.write(added, 1)
    assert set(used.parent.iterdir()) == {used, newer, added, own}
