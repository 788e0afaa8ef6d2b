"""Every name that the manual of release 0.1.0 shows can still be reached."""

import inspect
import json
import re
import shutil
import tomllib
from functools import reduce
from pathlib import Path
from pkgutil import resolve_name

import pytest
from commands import output
from hypothesis import Phase, find, settings

import gpusim
from gpusim import classic, machines, reproduce, testing
from gpusim.characterize import cluster, read_table
from gpusim.learn import Learner, load_model
from gpusim.measure.surveying import chosen_names
from gpusim.system import Program

ROOT = Path(__file__).parents[1]
FILES = ROOT / "tests/released/files"
NAMES = tomllib.loads((ROOT / "tests/released/names.toml").read_text("utf-8"))
SAXPY = FILES / "saxpy.ptx"
LAUNCH = {"grid": 8, "block": 256, "args": {0: 2048}}
EVERY_OPTION = LAUNCH | {"shared": 0, "cache": "warm", "registers": 32}


def predicted():
    return gpusim.predict(SAXPY, "t4", **LAUNCH)


def advised():
    if not shutil.which("gcc"):
        pytest.skip("nvcc needs a host compiler")
    strided = gpusim.load(FILES / "scale.cu", "scale", defines={"STEP": 8})
    launch = EVERY_OPTION | {"args": {"n": 2048}}
    return gpusim.advise(strided, "t4", **launch, exact=True, code=True, hardware=["sm.count"])


def swept():
    options = {"shared": 0, "cache": "warm", "registers": 32, "exact": True, "defines": {}}
    options |= {"changes": {"sm.count": 2}, "cases": {"one": {}}, "where": ["sm.count > 1"]}
    return gpusim.sweep(SAXPY, "t4", **LAUNCH, **options, jobs=1, journal=None, scheduler=None)


def traced():
    return gpusim.trace_launch(SAXPY, **LAUNCH)


def drawn(strategy):
    return find(strategy, bool, settings=settings(phases=[Phase.generate]))


OBJECTS = {
    "unit": lambda: gpusim.Unit,
    "prediction": predicted,
    "ran": lambda: gpusim.run(SAXPY, grid=1, block=1, args=[1, 2.0]),
    "trace": traced,
    "access": lambda: next(access for step in traced().steps for access in step.accesses),
    "advice": advised,
    "difference": lambda: gpusim.diff(predicted(), predicted()),
    "comparison": lambda: gpusim.compare(SAXPY, "t4", **EVERY_OPTION, exact=True, models=[]),
    "model": lambda: classic.model("roofline"),
    "formula": lambda: gpusim.formula(SAXPY, "t4", **EVERY_OPTION),
    "sweep": swept,
    "program": lambda: Program("t4"),
    "stream": lambda: Program("t4").stream("main"),
    "buffer": lambda: Program("t4").buffer("x", 1024),
    "machine": lambda: machines.HMM(4, 5, 8, 2),
    "form": lambda: machines.closed_form("pairwise_sum", "UMM"),
    "table": lambda: read_table(FILES / "features.csv"),
    "clusters": lambda: cluster(read_table(FILES / "features.csv").samples),
    "learner": Learner,
    "learned": lambda: load_model(FILES / "svr.json"),
    "kernel_case": lambda: drawn(testing.kernels()),
    "pattern_case": lambda: drawn(testing.access_patterns()),
}


def member(value, name):
    is_list = isinstance(value, list | tuple) and not hasattr(value, name)
    return getattr(value[0] if is_list else value, name)


@pytest.mark.parametrize("module", NAMES["modules"])
def test_a_module_has_its_names(module):
    found = resolve_name(module)
    assert [name for name in NAMES["modules"][module].split() if not hasattr(found, name)] == []


@pytest.mark.parametrize("function", NAMES["keywords"])
def test_a_function_takes_its_keywords(function):
    parameters = inspect.signature(resolve_name(function)).parameters
    assert set(NAMES["keywords"][function].split()) <= parameters.keys()


@pytest.mark.parametrize("name", NAMES["members"])
def test_an_object_has_its_members(name):
    found = OBJECTS[name]()
    for path in NAMES["members"][name].split():
        reduce(member, path.split("."), found)  # raises AttributeError


def test_each_key_of_a_prediction_is_an_attribute():
    outputs = json.loads((ROOT / "tests/released/outputs.json").read_text("utf-8"))
    keys = next(keys for line, keys in outputs.items() if line.startswith("predict"))
    paths = [key.split()[0].replace("[]", "").split(".")[1:] for key in keys]
    result = predicted()
    for path in paths:
        mappings = [
            at for at, name in enumerate(path) if name in ("bounds_us", "limits", "spec", "stalls")
        ]
        reduce(member, path[: mappings[0] + 1] if mappings else path, result)
    assert {"time_us", "counters", "lines"} <= {path[0] for path in paths}


@pytest.mark.parametrize("command", NAMES["options"])
def test_a_command_has_its_options(command):
    shown = re.findall(r"(?<![\w-])--?[\w-]+", output(*command.split()[1:], "--help"))
    assert set(NAMES["options"][command].split()) <= set(shown)


def test_devices_and_parents_keep_their_names(tmp_path):
    boards = NAMES["boards"].split()
    assert [gpusim.device(name).name for name in boards] == boards
    path = tmp_path / "child.toml"
    for parent in NAMES["parents"].split():
        path.write_text(f"parent = {[parent, 'a10']}")
        assert gpusim.device(path).sm.count == gpusim.device("a10").sm.count


def test_a_model_can_use_every_input(tmp_path):
    total, summed = (" + ".join(NAMES[key].split()) for key in ("model_inputs", "model_intervals"))
    path = tmp_path / "all.toml"
    path.write_text(f'[equations]\ntime_us = "{total} + summed"\n[sums]\nsummed = "{summed}"')
    assert gpusim.compare(SAXPY, "t4", **LAUNCH, models=[path]).models["all"] > 0


def test_reproductions_probes_extras_and_scripts_keep_their_names():
    assert set(NAMES["reproductions"].split()) <= set(reproduce.names())
    assert set(chosen_names(NAMES["probes"].split())) == set(NAMES["probes"].split())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert set(NAMES["extras"].split()) <= project["optional-dependencies"].keys()
    assert [name for name in NAMES["files"].split() if not (ROOT / name).is_file()] == []
