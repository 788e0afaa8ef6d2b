"""Run nvcc on one file for one target: on all of it, or without host code that does not compile."""

import re
from itertools import product
from pathlib import Path

from gpusim.frontends.host_code import HostCode
from gpusim.frontends.missing_headers import StandIns
from gpusim.frontends.outline import Outline
from gpusim.frontends.preprocessing import Source
from gpusim.frontends.toolkit import Toolkit

_INCLUDED = re.compile(r'^#(?: \d+ "(.*)" 1(?: 3)?(?: 4)?|line 1 "(.*)")$', re.MULTILINE)
_SYSTEM_FOLDERS = ("/usr/include/", "/usr/lib/gcc/")
_ALL_ERRORS = ("-Xcudafe", "--error_limit=10000")
_MOST_ROUNDS = 16  # leaving out a declaration makes errors of its uses, in the next round


class Compilation:
    """The runs of nvcc in one scratch folder. ``errors`` is what to tell the user if all fail."""

    def __init__(self, toolkit: Toolkit, source: Source, options: list[str], folder: Path) -> None:
        self._toolkit, self._source, self._options, self._folder = toolkit, source, options, folder
        self._stand_ins, self._host_error = StandIns(folder), ""
        self.errors = self.preprocessed = self._output = ""

    def compile(self, wrapper: str) -> bool:
        """Compile the file as it is, through a wrapper that includes it."""
        self._write("kernel.cu", wrapper)
        succeeded = self._run_on_source()
        self.errors = self._output
        return succeeded

    def compile_without_host_code(self) -> bool:
        """After `compile` has failed, do without missing headers and host code with errors."""
        succeeded, stand_ins = False, self._stand_ins
        while not succeeded and stand_ins.add(self._output):
            succeeded = self._run_on_source()
        if not succeeded and not self._run_on_device_code():
            self.errors = f"{self._output}\n{stand_ins.first_doubt or stand_ins.first_miss}"
            return False
        if not stand_ins.are_harmless(self.headers(), self._source.macros, bool(self._host_error)):
            self.errors = stand_ins.first_doubt
            return False
        return ".entry" in self.ptx()  # or else the error was in what was meant as a kernel

    def ptx(self) -> str:
        """What a run that succeeded made."""
        return (self._folder / "kernel.ptx").read_text("utf-8", "replace")

    def headers(self) -> list[str]:
        """The user's own files that were read."""
        quoted = {gcc or msvc for gcc, msvc in _INCLUDED.findall(self.preprocessed)}
        return sorted(re.sub(r"\\(.)", r"\1", name) for name in quoted if self._is_own(name))

    def absent_paths(self) -> list[str]:
        """Where a missing header would be found, if it came to exist."""
        beside = {str(Path(each).parent) for each in self.headers()}
        folders = sorted({*beside, *self._source.folders, "/usr/include", "/usr/local/include"})
        return [str(Path(*each)) for each in product(folders, self._stand_ins.names)]

    def left_out(self) -> str:
        """What the user should know was left out, or an empty string."""
        names, notes = ", ".join(self._stand_ins.names), []
        if names:
            notes.append(f"Missing headers are taken to serve host code alone: {names}.")
        if self._host_error:
            notes.append(
                "Host code that does not compile is left out, with any template that only it "
                f"instantiates ({self._host_error.replace(' error:', '', 1)})."
            )
        return " ".join(notes)

    def _run_on_source(self) -> bool:
        succeeded = self._run("kernel.cu", "--keep")  # which leaves the preprocessed source
        file = self._folder / "kernel.cpp1.ii"
        self.preprocessed = file.read_text("utf-8", "surrogateescape") if file.exists() else ""
        return succeeded

    def _run_on_device_code(self) -> bool:
        try:
            host = HostCode(Outline(self.preprocessed, self._is_own))
        except ValueError:
            return False
        if not host.has_errors(self._output):
            return False
        for _ in range(_MOST_ROUNDS):
            self._write("kernel.cup", host.text())  # nvcc does not preprocess a .cup file
            if self._run("kernel.cup", *_ALL_ERRORS):
                self._host_error = host.first_error
                return True
            if not host.leave_out(self._output):
                break
        self._output = host.explained(self._output)
        return False

    def _run(self, name: str, *options: str) -> bool:
        folders = [
            *self._source.folders,
            *[str(self._stand_ins.folder)] * bool(self._stand_ins.names),
        ]
        arguments = [*self._options, *options, "-o", "kernel.ptx", name]
        succeeded, self._output = self._toolkit.run("nvcc", arguments, self._folder, folders)
        return succeeded

    def _write(self, name: str, text: str) -> None:
        (self._folder / name).write_text(text, "utf-8", "surrogateescape")

    def _is_own(self, quoted: str) -> bool:
        roots = self._toolkit.root, self._stand_ins.root
        shipped = (*map(str, roots), *(each.as_posix() for each in roots), *_SYSTEM_FOLDERS)
        return not re.sub(r"\\(.)", r"\1", quoted).startswith(shipped)
