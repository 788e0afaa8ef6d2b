"""Registers, spills and shared memory, as NVIDIA's assembler allocates them."""

import re
import tempfile
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

from gpusim._util import cache, progress
from gpusim.errors import GpusimError
from gpusim.frontends.toolkit import Toolkit, find_toolkit, scratch_folder
from gpusim.ptx.kernel import Kernel

_ERROR = re.compile(
    r"^ptxas (?:kernel\.ptx, line (\d+); )?\s*(?:error|fatal)\s*: (.*)", re.MULTILINE
)
_NEWEST_VERSION = re.compile(r"Unsupported \.version .*current version is '([\d.]+)'")


@dataclass(frozen=True)
class Resources:
    """What one thread needs, and ``shared_bytes`` (static) and ``barriers`` for one block."""

    registers: int
    spill_store_bytes: int
    spill_load_bytes: int
    stack_bytes: int
    shared_bytes: int
    barriers: int
    target: str


@dataclass(frozen=True)
class _Job:
    """One entry to assemble. Equal jobs give equal results."""

    toolkit: Toolkit
    path: str
    text: str
    entry: str
    target: str

    def location(self) -> Path:
        return cache.location("ptxas", self.toolkit.version, self.text, self.entry, self.target)


def resources(kernel: Kernel, compute_capability: int) -> Resources | None:
    """What the kernel needs on such a device (86 for sm_86), or None where there is no ptxas.

    ptxas runs for the newest of the file's target, the device's and the oldest that it knows.
    A target that ends in ``a`` or ``f`` is kept, since such code assembles for nothing else.
    """
    toolkit = find_toolkit()
    return _resources(_job(toolkit, kernel, compute_capability)) if toolkit else None


def cubin(kernel: Kernel, compute_capability: int) -> Path:
    """A file with the assembled kernel and its line information, for ``nvdisasm``."""
    job = _job(_toolkit(), kernel, compute_capability)
    _, code = _assemble(job, job.text, ("-lineinfo",))
    file = job.location().with_suffix(".cubin")
    if not cache.write_bytes(file, code):
        file = Path(tempfile.mkdtemp(prefix="gpusim-")) / file.name
        file.write_bytes(code)
    return file


def debug_cubin(ptx: str, entry: str) -> bytes:
    """One entry of PTX that was compiled with ``-G``, assembled with its debug information."""
    target = re.findall(r"\.target\s+(\w+)", ptx)[0]
    return _assemble(_Job(_toolkit(), entry, ptx, entry, target), ptx, ("-g",))[1]


def _toolkit() -> Toolkit:
    if (toolkit := find_toolkit()) is None:
        raise GpusimError("assembling needs ptxas; run `pip install nvidia-cuda-nvcc`")
    return toolkit


def _job(toolkit: Toolkit, kernel: Kernel, compute_capability: int) -> _Job:
    text, own = kernel.module.text, kernel.module.target
    number, suffix = int(own[3:].rstrip("af")), own[3:].lstrip("0123456789")
    nearest = toolkit.nearest(number)
    known = next(
        name for name in (f"sm_{nearest}{suffix}", f"sm_{nearest}") if name in toolkit.targets
    )
    if nearest < number:
        text = re.sub(rf"(\.target\s+){own}\b", rf"\g<1>{known}", text)
    target = known if suffix else f"sm_{toolkit.nearest(max(number, compute_capability))}"
    return _Job(toolkit, kernel.module.path, text, kernel.entry.name, target)


@lru_cache(maxsize=256)
def _resources(job: _Job) -> Resources:
    file = job.location()
    if stored := cache.read(file):
        return Resources(**stored)
    progress.report("Allocating registers with ptxas")
    found = _read_report(_assemble(job, job.text, ())[0], job)
    cache.write(file, asdict(found))
    return found


def _assemble(job: _Job, text: str, options: tuple[str, ...]) -> tuple[str, bytes]:
    """The report and the cubin."""
    arguments = ["-v", f"-arch={job.target}", f"--entry={job.entry}", *options]
    with scratch_folder() as folder:
        (folder / "kernel.ptx").write_bytes(text.encode("ascii", "replace") + b"\n")
        succeeded, output = job.toolkit.run(
            "ptxas", [*arguments, "kernel.ptx", "-o", "out"], folder
        )
        if succeeded:
            return output, (folder / "out").read_bytes()
    if newest := _NEWEST_VERSION.search(output):
        older = re.sub(r"(\.version\s+)[\d.]+", rf"\g<1>{newest[1]}", text)
        if older != text:
            return _assemble(job, older, options)
    if "Unresolved extern" in output and "--compile-only" not in options:
        return _assemble(job, text, (*options, "--compile-only"))
    raise _rejection(job, output)


def _rejection(job: _Job, output: str) -> GpusimError:
    line, message = match.groups() if (match := _ERROR.search(output)) else (None, output[-500:])
    place = f"{job.path}:{line}" if line else job.path
    remedy = "choose a newer device or target" if "requires" in message else "correct the kernel"
    return GpusimError(f"{place}: ptxas rejects this for {job.target}: {message.strip()}; {remedy}")


def _read_report(output: str, job: _Job) -> Resources:
    """Fields come and go between versions, so each is matched alone."""
    after = output.partition(f"Function properties for {job.entry}\n")[2]
    report = after.partition("Function properties for")[0]
    if "registers" not in report:
        raise _rejection(job, output)

    def number(unit: str) -> int:
        match = re.search(rf"(\d+) {unit}", report)
        return int(match[1]) if match else 0

    return Resources(
        registers=number("registers"),
        spill_store_bytes=number("bytes spill stores"),
        spill_load_bytes=number("bytes spill loads"),
        stack_bytes=max(number("bytes stack frame"), number("bytes cumulative stack")),
        shared_bytes=number("bytes smem"),
        barriers=number("barriers"),
        target=job.target,
    )
