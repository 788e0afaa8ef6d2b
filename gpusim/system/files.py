"""Read a program from a TOML file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from gpusim import devices
from gpusim._util import toml_files
from gpusim.devices import DeviceLike
from gpusim.devices.schema import suggestion
from gpusim.errors import GpusimError, inside
from gpusim.frontends import load
from gpusim.launch.literals import element_as_slice, table_entries, with_files
from gpusim.ptx.kernel import Kernel
from gpusim.system.buffers import Buffer
from gpusim.system.operations import Event
from gpusim.system.program import Program, Stream, check_length

FORMAT = 1
MAX_FILE_BYTES = 16 << 20

_Count = Annotated[int, msgspec.Meta(ge=1)]
_Shape = int | str | tuple[int | str, ...]
_Args = dict[str, Any]
_Macros = dict[str, int | float | bool | str]
_PART = re.compile(r"&?([^\[@]+)\[(\d{0,20}):(\d{0,20})\]")
_Named = TypeVar("_Named")


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    pass


class _Buffer(_Table):
    contents: int | str
    memory: str = "pinned"


class _Kernel(_Table):
    file: str
    grid: _Shape
    block: _Shape
    name: str | None = None
    args: _Args = {}
    defines: _Macros = {}
    shared: int | str = 0
    registers: int | None = None


class _Step(_Table):
    launch: str | None = None
    upload: str | list[str] | None = None
    download: str | list[str] | None = None
    record: str | None = None
    wait: str | None = None
    synchronize: bool | None = None
    compute_us: float | None = None
    steps: Annotated[list["_Step"], msgspec.Meta(min_length=1)] | None = None
    stream: str | int | None = None
    repeat: _Count = 1
    args: _Args = {}
    chunks: _Count = 1
    graph: bool = False


_ACTIONS = _Step.__struct_fields__[: _Step.__struct_fields__.index("stream")]


class _File(_Table):
    steps: list[_Step]
    format: int = FORMAT
    device: str | None = None
    buffers: dict[str, int | str | _Buffer] = {}
    kernels: dict[str, _Kernel] = {}


class Loaded(NamedTuple):
    """A program, and every file that it was read from."""

    program: Program
    inputs: list[Path]


def read_program(
    path: str | PathLike[str],
    device: DeviceLike | None = None,
    changes: Mapping[str, object] | None = None,
) -> Loaded:
    """The program in a file, on its own device or another, with ``changes`` to the fields."""
    path = Path(path)
    with inside(path):
        text = toml_files.read_text(path, "program", MAX_FILE_BYTES)
        file = toml_files.convert(toml_files.decode(text, FORMAT), _File)
        check_length(_checked_length(file.steps, "steps"))
        reader = _Reader(file, path, device, changes or {})
        reader.add(file.steps, "steps", _Scope("main"))
    return Loaded(reader.program, reader.inputs)


def _checked_length(steps: Sequence[_Step], place: str) -> int:
    """How many operations some steps stand for. Refuses a step whose keys do not go together."""
    length = 0
    for at, step in enumerate(steps):
        here = f"{place}[{at}]"
        if sum(getattr(step, n) is not None for n in _ACTIONS) != 1 or step.synchronize is False:
            raise GpusimError(f"{here}: give exactly one of {', '.join(_ACTIONS)}.")
        if step.args and not step.launch:
            raise GpusimError(f"{here}: `args` goes with `launch`. Remove it.")
        inner = _checked_length(step.steps, f"{here}.steps") if step.steps else 1
        length += step.repeat * step.chunks * inner
    return length


class _Scope(NamedTuple):
    """What a step inherits from those around it."""

    stream: str
    chunk: int = 0
    chunks: int = 1


@dataclass
class _Reader:
    """Issues a file's steps to a program."""

    file: _File
    path: Path
    device: DeviceLike | None
    changes: Mapping[str, object]
    _events: dict[str, Event] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.inputs = [self.path]
        self.program = Program(devices.device(self._device()).replace(self.changes))
        self._buffers = {name: self._declared(name, b) for name, b in self.file.buffers.items()}
        self._kernels = {name: self._loaded(name, k) for name, k in self.file.kernels.items()}

    def add(self, steps: Sequence[_Step], place: str, scope: _Scope) -> None:
        """Issue some steps. With ``graph``, one pass is captured and the repeats replay it."""
        for at, step in enumerate(steps):
            here = f"{place}[{at}]"
            inner = scope if step.stream is None else scope._replace(stream=str(step.stream))
            if step.graph:
                with self.program.capture() as graph:
                    self._once(step, here, inner)
            for _ in range(step.repeat):
                if step.graph:
                    with inside(here):
                        self.program.stream(inner.stream).replay(graph)
                else:
                    self._once(step, here, inner)

    def _once(self, step: _Step, place: str, outer: _Scope) -> None:
        for at in range(step.chunks):
            stream = f"{outer.stream} {at}" if step.chunks > 1 else outer.stream
            scope = _Scope(stream, outer.chunk * step.chunks + at, outer.chunks * step.chunks)
            if step.steps:
                self.add(step.steps, f"{place}.steps", scope)
            else:
                with inside(place):
                    self._act(step, self.program.stream(stream), scope)

    def _act(self, step: _Step, stream: Stream, scope: _Scope) -> None:
        if step.launch is not None:
            self._launch(step.launch, step.args, stream, scope)
        elif step.record is not None:
            self._events[step.record] = stream.record(step.record)
        elif step.wait is not None:
            stream.wait(_find(self._events, step.wait, "earlier event"))
        elif step.compute_us is not None:
            self.program.compute(step.compute_us)
        elif step.synchronize:
            (self.program if step.stream is None else stream).synchronize()
        else:
            stream.upload(*self._copied(step.upload, scope))
            stream.download(*self._copied(step.download, scope))

    def _launch(self, name: str, changed: _Args, stream: Stream, scope: _Scope) -> None:
        given = _find(self.file.kernels, name, "kernel")
        stream.launch(
            self._kernels[name],
            grid=given.grid,
            block=given.block,
            args=self._argument(args := _merged(given.args, changed), scope, args),
            shared=given.shared,
            registers=given.registers,
        )

    def _argument(self, value: Any, scope: _Scope, others: _Args) -> Any:
        """A name is a buffer's, or else another argument's. Other text is as ``--arg`` takes it."""
        if isinstance(value, str) and value not in self._buffers:
            value = table_entries(value) or element_as_slice(value)
        if isinstance(value, list):
            return [self._argument(each, scope, others) for each in value]
        if isinstance(value, dict):
            return {name: self._argument(each, scope, others) for name, each in value.items()}
        if not isinstance(value, str):
            return value
        name = part[1] if (part := _PART.fullmatch(value)) else value
        is_misspelt = name.isidentifier() and others.get(name, value) == value
        is_buffer = value in self._buffers or name in self._buffers or is_misspelt
        return self._buffer(value, scope) if is_buffer else self._beside(value)

    def _copied(self, names: str | list[str] | None, scope: _Scope) -> list[Buffer]:
        return [
            self._buffer(n, scope) for n in ([names] if isinstance(names, str) else names or ())
        ]

    def _buffer(self, name: str, scope: _Scope) -> Buffer:
        part = None if name in self._buffers else _PART.fullmatch(name)
        whole = _find(self._buffers, part[1] if part else name, "buffer")
        buffer = whole.part(scope.chunk, scope.chunks) if scope.chunks > 1 else whole
        return buffer[int(part[2] or 0) : int(part[3]) if part[3] else None] if part else buffer

    def _device(self) -> DeviceLike:
        if self.device:
            return self.device
        if not self.file.device:
            raise GpusimError(
                'there is no device. Add a line like device = "t4", or give --device.'
            )
        is_file = self.file.device.lower().endswith(".toml")
        return self._input(self.file.device) if is_file else self.file.device

    def _declared(self, name: str, given: int | str | _Buffer) -> Buffer:
        given = given if isinstance(given, _Buffer) else _Buffer(given)
        return self.program.buffer(name, self._beside(given.contents), given.memory.lower())

    def _loaded(self, name: str, given: _Kernel) -> Kernel:
        arch = self.program.device.compute_capability
        with inside(f"kernels.{name}"):
            return load(self._input(given.file), given.name, defines=given.defines, arch=arch)

    def _beside(self, value: int | str) -> int | str:
        return with_files(value, lambda n: str(self._input(n))) if isinstance(value, str) else value

    def _input(self, name: str) -> Path:
        """A path in the file is relative to the file."""
        if (path := self.path.parent / name) not in self.inputs:
            self.inputs.append(path)
        return path


def _merged(args: _Args, changed: _Args) -> _Args:
    """A step's arguments over its kernel's, field by field in a struct."""
    both = (
        k for k, each in changed.items() if isinstance(each, dict) and isinstance(args.get(k), dict)
    )
    return args | changed | {key: _merged(args[key], changed[key]) for key in both}


def _find(known: Mapping[str, _Named], name: str, noun: str) -> _Named:
    if name not in known:
        raise GpusimError(f"there is no {noun} {name!r}.{suggestion(name, known) or ' Add it.'}")
    return known[name]
