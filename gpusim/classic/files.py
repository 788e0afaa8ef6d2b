"""Find and read model files: the shipped ones by name, and a user's by path."""

import graphlib
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from os import PathLike
from pathlib import Path

import msgspec

from gpusim._util import toml_files
from gpusim._util.paths import data_folder
from gpusim.classic.equations import TIME, Model, unsupported
from gpusim.classic.workload import INPUTS
from gpusim.devices.schema import suggestion
from gpusim.errors import GpusimError, inside
from gpusim.expressions import Expression, parse

FORMAT = 1
MAX_EQUATIONS = 100  # with those of its parents
SIMULATOR = "simulator"
"""The simulator's name among the models."""

ModelLike = Model | str | PathLike[str]

_COMMON = "common"


class _File(msgspec.Struct, forbid_unknown_fields=True):
    format: int = FORMAT
    parent: str = _COMMON
    title: str = ""
    source: str = ""
    equations: dict[str, str | float] = {}
    sums: dict[str, str | float] = {}
    limiters: dict[str, str] = {}


def names() -> list[str]:
    """The names of the shipped models, sorted."""
    return [name for name in _paths() if name != _COMMON]


def model(which: ModelLike) -> Model:
    """A shipped model by name, in any letter case, or the one that a TOML file describes."""
    if isinstance(which, Model):
        return which
    if isinstance(which, str) and not which.lower().endswith(".toml"):
        return _shipped(_known(which, names()))
    return _load(Path(which))


def models(extra: Iterable[ModelLike] = ()) -> dict[str, Model]:
    """The shipped models by name, and then some others."""
    found = {name: model(name) for name in names()}
    for each in map(model, extra):
        if each.name == SIMULATOR or found.setdefault(each.name, each) is not each:
            raise GpusimError(f"there is already a model called {each.name}. Rename your file.")
    return found


def _paths() -> dict[str, Path]:
    paths = (data_folder("models") / "classic").glob("*.toml")
    return dict(sorted((path.stem, path) for path in paths))


def _known(text: str, known: Iterable[str]) -> str:
    name = text.strip().lower().replace("_", "-")
    if name not in known:
        raise GpusimError(
            f"unknown model {text!r}.{suggestion(name, names())} The shipped ones are "
            f"{', '.join(names())}, and a file's name must end in .toml."
        )
    return name


@cache
def _shipped(name: str) -> Model:
    return _load(_paths()[name])


def _load(path: Path) -> Model:
    with inside(path):
        text = toml_files.read_text(path, "model")
        return _model(path.stem, text, is_root=path == _paths()[_COMMON])


@lru_cache(maxsize=64)
def _model(name: str, text: str, is_root: bool) -> Model:
    file = toml_files.convert(toml_files.decode(text, FORMAT), _File)
    if is_root:
        return _derived(name, file, Model("", "", "", {}, frozenset(), {}))
    built = _derived(name, file, _shipped(_known(file.parent, _paths())))
    if TIME not in built.equations:
        raise GpusimError(f"a model needs {TIME} under [equations]. Add it.")
    return built


def _derived(name: str, file: _File, parent: Model) -> Model:
    """The parent, with the file's equations in place of those of the same name."""
    own = file.equations | file.sums
    for term in own:
        if term in INPUTS or not term.isidentifier() or term in file.sums.keys() & file.equations:
            raise GpusimError(f"{term!r} is an input, is defined twice, or is no name. Rename it.")
    terms = {**parent.equations, **own}
    if len(terms) + len(file.limiters) > MAX_EQUATIONS:
        raise GpusimError(f"a model may have {MAX_EQUATIONS} equations. Merge some.")
    known = [*terms, *INPUTS]
    equations = {**parent.equations, **_parsed(own, known)}
    _refuse_cycles(equations)
    sums = parent.sums.difference(own).union(file.sums)
    limiters = _parsed(file.limiters, known) or parent.limiters
    return Model(name, file.title or name, file.source, equations, sums, limiters)


def _parsed(texts: Mapping[str, str | float], known: list[str]) -> dict[str, Expression]:
    parsed = {term: parse(str(text), known) for term, text in texts.items()}
    for term, expression in parsed.items():
        if function := unsupported(expression):
            raise GpusimError(f"{term} uses {function.lower()}, which a model cannot. Remove it.")
    return parsed


def _refuse_cycles(equations: Mapping[str, Expression]) -> None:
    uses = {term: [each.name for each in body.free_symbols] for term, body in equations.items()}
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        cycle = " uses ".join(reversed(error.args[1]))
        raise GpusimError(f"{cycle}. Define one of them from the inputs.") from None
