"""Check a study's kernels before any work, and note the files that its results depend on."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpusim.analysis.study.points import Build, Call, Plan
from gpusim.analysis.study.settings import Held, unwrapped
from gpusim.errors import GpusimError
from gpusim.frontends import load
from gpusim.launch.arguments import Arguments
from gpusim.ptx.kernel import Kernel
from gpusim.ptx.program import program_of

_TRIED_BUILDS = 8
"""Some macros may not compile. A kernel is at fault only if so many builds all fail."""


def loaded(build: Build) -> Kernel:
    """The kernel of a build."""
    source, kernel, defines, arch = build
    if isinstance(source, Held):
        held: Kernel = source.value
        return held
    return load(source, kernel, defines=dict(defines), arch=arch)


def file_hash(path: str) -> str:
    """The hash of a file's content."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise GpusimError(f"{path}: cannot read it ({error.strerror}); check the path") from None


def checked_inputs(plan: Plan) -> dict[str, str]:
    """The hash of each source, header and array. Refuses an unknown kernel, argument or macro."""
    calls = [run.call for point in plan.points for run in point.runs]
    by_kernel: dict[str, dict[Build, Call]] = defaultdict(dict)
    for call in calls:
        names = [name for name, _ in call.args]
        by_kernel[repr((*call.build[:2], names))].setdefault(call.build, call)
    sources = {name for each in by_kernel.values() for name in _sources(list(each.values()))}
    values = {value for call in calls for _, value in call.args if isinstance(value, str)}
    arrays = {value[1:] for value in values if value.startswith("@")}
    _refuse_unknown_macros(plan, sources)
    return {name: file_hash(name) for name in sorted(sources | arrays)}


def _sources(calls: Sequence[Call]) -> Iterator[str]:
    """The files of one kernel, whose first build that loads is checked against its arguments."""
    call, kernel = _first_loaded(calls[:: -(-len(calls) // _TRIED_BUILDS)])
    Arguments(program_of(kernel), {key: unwrapped(value) for key, value in call.args})
    if isinstance(call.build.source, str):
        yield from (call.build.source, *kernel.headers)


def _first_loaded(calls: Sequence[Call]) -> tuple[Call, Kernel]:
    errors = []
    for call in calls:
        try:
            return call, loaded(call.build)
        except GpusimError as error:
            errors.append(error)
    raise errors[0]


def _refuse_unknown_macros(plan: Plan, sources: set[str]) -> None:
    """A misspelt macro would give the same time at each of its values."""
    varied = {key for key in plan.study.vary if key.startswith("define.")}
    texts = (Path(name).read_text("utf-8", "replace") for name in sources if varied)
    words = {word for text in texts for word in re.findall(r"\w+", text)}
    for key in sorted(varied - plan.used):
        if key.removeprefix("define.") not in words:
            raise GpusimError(f"{key}: the source never mentions that macro; check its spelling")
