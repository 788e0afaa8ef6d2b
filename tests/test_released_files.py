"""Files that users stored with release 0.1.0 still open, and outputs keep their keys.

tests/released/files has a file in each format. Release 0.1.0 wrote those that gpusim writes, and
read the others; every measured time in them is made up or simulated. Never edit them.
"""

import csv
import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from commands import invoke, output

import gpusim
from gpusim import GpusimError
from gpusim.characterize import read_table
from gpusim.devices import fields
from gpusim.devices.spec import FALLBACKS
from gpusim.learn import load_model
from gpusim.validate import cases, own_cases

RELEASED = Path(__file__).parent / "released"
OUTPUTS = json.loads((RELEASED / "outputs.json").read_text("utf-8"))
SAXPY = "saxpy.ptx --device t4 --grid 8 --block 256 --arg 0=2048"

needs_nvcc = pytest.mark.skipif(not shutil.which("gcc"), reason="nvcc needs a host compiler")


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(RELEASED / "files", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def as_json(line):
    return json.loads(output(*shlex.split(line), "--json"))


def dotted(path):
    """The fields that a device file sets, read without gpusim."""
    found = {}
    for key, entry in tomllib.loads(Path(path).read_text("utf-8")).items():
        if isinstance(entry, dict) and "value" not in entry:
            found |= {f"{key}.{leaf}": value for leaf, value in entry.items()}
        elif key not in ("format", "parent", "name", "description"):
            found[key] = entry
    return found


def test_a_device_with_no_parent():
    [found] = as_json("devices no-parent.toml")
    assert dotted("no-parent.toml").items() <= found["spec"].items()
    assert (found["name"], found["description"]) == ("no-parent", "Every field of a T4")


def test_every_field_added_since_the_release_has_a_fallback():
    added = fields(gpusim.device("t4")).keys() - dotted("no-parent.toml").keys()
    assert added == FALLBACKS.keys(), "add the field to FALLBACKS in gpusim/devices/spec.py"


def test_a_device_that_lacks_a_released_field_is_refused():
    path = Path("no-parent.toml")
    path.write_text(path.read_text().replace("\nslices =", "\n# slices ="))
    with pytest.raises(GpusimError, match=r"no value for .*l2\.slices"):
        gpusim.device(path)


def test_a_device_with_no_parent_opens_after_a_field_is_added():
    package = Path(gpusim.__file__).parent
    shutil.copytree(package, "later/gpusim", ignore=shutil.ignore_patterns("__pycache__"))
    spec = Path("later/gpusim/devices/spec.py")
    field = '    cores: Annotated[Count, doc("Cores")]\n    graph_call_ns:'
    fallback = 'FALLBACKS["host.cores"] = lambda fields: fields["sm.count"] // 4\n'
    spec.write_text(
        spec.read_text("utf-8").replace("    graph_call_ns:", field) + fallback, "utf-8"
    )
    Path("own.toml").write_text('parent = "no-parent.toml"\nhost.cores = 3')
    script = (
        "import gpusim\n"
        "for found in map(gpusim.device, ['../no-parent.toml', '../own.toml']):\n"
        "    print(found.host.cores, found.origins['host.cores'].kind, found.sm.count)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd="later", env=os.environ | {"PYTHONPATH": "."}, text=True
    )
    assert printed.splitlines() == ["10 assumed 40", "3 assumed 40"]


def test_a_device_with_parents():
    child, parent = gpusim.device("child.toml"), gpusim.device("no-parent.toml")
    assert (child.name, child.sm.count, child.dram.bandwidth_gb_s) == ("mine", 80, 4000)
    assert child.l2 == parent.l2
    assert "no-parent" not in child.origins["dram.read_efficiency"].source  # the later parent wins
    assert child.link.bandwidth_gb_s == pytest.approx(2 * parent.link.bandwidth_gb_s, rel=0.01)
    origin = child.origins["dram.bandwidth_gb_s"]
    assert (origin.kind, origin.source) == ("published", "a datasheet")


@needs_nvcc
def test_the_folder_of_measure():
    device = gpusim.device("measured/device.toml")
    for name, entry in dotted("measured/device.toml").items():
        assert fields(device)[name] == entry["value"]
        assert (device.origins[name].kind, device.origins[name].source) == (
            "measured",
            entry["source"],
        )
    small, large = own_cases("measured/launches.csv")
    assert (small.measured_us, large.measured_us, small.timing) == (803.07, 3220.47, "events")
    rows = as_json("validate measured/launches.csv --jobs 1")["rows"]
    assert [row["error_pct"] for row in rows] == pytest.approx([0, 0], abs=15)


@needs_nvcc
def test_a_study_with_a_suite_and_cases():
    rows = as_json("sweep study.toml --jobs 1")
    assert [(row["case"], row["sm.count"], row["cost"]) for row in rows] == [
        ("as it is", 20, 23.2),
        ("as it is", 40, 43.2),
        ("twice the bandwidth", 20, 26.4),
        ("twice the bandwidth", 40, 46.4),
    ]
    device = gpusim.device("no-parent.toml").replace({"sm.count": 20})
    common = {"args": {"n": 2048}, "cache": "warm", "exact": True}
    scale = gpusim.load("scale.cu", "scale", defines={"STEP": 2}, arch=75)
    strided = gpusim.predict(scale, device, grid=8, block=256, **common)
    fill = gpusim.load("scale.cu", "fill", arch=75)
    filled = gpusim.predict(fill, device, grid=16, block=128, shared=1024, registers=32, **common)
    assert rows[0]["time_us"] == pytest.approx(3 * strided.time_us + filled.time_us)


def test_a_study_with_steps():
    a100 = gpusim.device("a100-sxm4-40gb")
    assert [(row["case"], row["cost"]) for row in as_json("sweep steps.toml --jobs 1")] == [
        ("SMs", a100.sm.count + 320),
        ("and memory", a100.sm.count + a100.dram.bandwidth_gb_s),
    ]


def test_a_journal():
    """Its hashes cover gpusim's version and every device field, so they are brought up to date."""

    def sweep(journal):
        launch = {"grid": 8, "args": {0: 2048}, "vary": {"block": [256, 2048]}}
        return gpusim.sweep(gpusim.load("saxpy.ptx"), "t4", **launch, jobs=1, journal=journal)

    def lines(path):
        return list(map(json.loads, Path(path).read_text().splitlines()))

    sweep("today.jsonl")
    (header, *records), (today, *keyed) = lines("journal.jsonl"), lines("today.jsonl")
    records = [[key, record] for (key, _), (_, record) in zip(keyed, records, strict=True)]
    renewed = [header | {"study": today["study"]}, *records]
    Path("journal.jsonl").write_text("".join(json.dumps(line) + "\n" for line in renewed))
    result = sweep("journal.jsonl")
    (_, launched), (_, refused) = records
    assert result.resumed == 2
    for key in "time_us", "limiter", "occupancy", "registers_per_thread", "dram_bytes":
        assert result.rows[0][key] == launched[key]
    assert result.rows[1]["refused"] == refused["refused"]
    assert launched["assumptions"][0] in "".join(result.assumptions)


@needs_nvcc
def test_a_cache_of_kernel_tuner():
    """Its device's name has the version and a hash of every field, so it is brought up to date."""
    tune_kernel = pytest.importorskip("kernel_tuner").tune_kernel

    def tune(cache):
        arguments = [np.zeros(2048, np.float32), np.int32(2048)]
        with gpusim.simulated_gpu("t4"):
            return tune_kernel(
                "fill", "scale.cu", 2048, arguments, {"block_size_x": [64, 256]}, cache=cache
            )

    path = Path("kernel-tuner.json")
    cache = json.loads(path.read_text())
    text = path.read_text().replace(cache["device_name"], tune(None)[1]["device_name"])
    path.write_text(text.replace('"launch"', '"stored"'))  # to tell it from a new prediction
    keys = "block_size_x", "time", "times"
    for found, kept in zip(tune(str(path))[0], cache["cache"].values(), strict=True):
        assert [found[key] for key in keys] == [kept[key] for key in keys]
        assert found["limiter"] == "stored"


@needs_nvcc
def test_a_program():
    result = as_json("program program.toml")
    totals = {
        (each["kind"], each["name"]): (each["calls"], each["size_bytes"])
        for each in result["totals"]
    }
    assert {key: value for key, value in totals.items() if key[0] in ("upload", "download")} == {
        ("upload", "raw"): (1, 1000),
        ("upload", "saved"): (1, 32),
        ("upload", "x"): (4, 16384),
        ("download", "y"): (4, 16384),
    }
    kernels = [span for span in result["spans"] if span["kind"] == "kernel"]
    assert [span["stream"] for span in kernels] == [f"main {at}" for at in range(4)] + ["main"] * 3
    assert kernels[4]["start_us"] > kernels[3]["end_us"] + 50
    assert (result["device"], list(result["events_us"])) == ("no-parent", ["uploaded"])


def test_a_saved_buffer():
    launch = "saxpy.ptx --grid 1 --block 8 --arg 0=8 --arg 1=2 --arg 3=f32[8]"
    output("run", *launch.split(), "--arg", "2=@saved.npy", "--save", "3=doubled.npy")
    assert np.array_equal(np.load("doubled.npy"), 2 * np.load("saved.npy"))
    output("run", *launch.split(), "--arg", "2=f32[8]:random", "--save", "3=again.npy")
    assert np.array_equal(np.load("again.npy"), np.load("saved.npy"))


def test_a_model_file():
    estimate = as_json(f"compare {SAXPY} --model serial.toml")["estimates"]["serial"]
    overhead_us = gpusim.device("t4").dispatch.overhead_ns / 1000
    assert (estimate["time_us"], estimate["limiter"]) == (overhead_us + 8 + 3, "grid")
    assert "Every key of a model. Made up" in output(
        *f"compare {SAXPY} --model serial.toml --explain serial".split()
    )


def test_a_feature_table():
    with Path("features.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for row, found in zip(rows, read_table("features.csv").rows, strict=True):
        assert {key: type(found[key])(text) for key, text in row.items()}.items() <= found.items()


@pytest.mark.parametrize(
    ("method", "times_us"),
    [
        ("svr", [3.511632, 20.176717, 6.694794]),
        ("network", [3.880049, 21.443388, 6.267389]),
        ("elm", [3.476126, 20.506968, 6.81861]),
    ],
)
def test_a_learned_model(method, times_us):
    estimates = load_model(f"{method}.json").estimates(read_table("features.csv").samples[::5])
    assert [each.time_us for each in estimates] == pytest.approx(times_us)


def test_a_plain_csv_of_measurements():
    first, second = own_cases("launches.csv")
    [launch] = first.launches
    assert (first.measured_us, first.cache, first.timing) == (4.5, "warm", "batch")
    assert (first.settings, first.counters) == (
        {"sm.clock_mhz": "base"},
        {"global_load_sectors": 512},
    )
    assert (launch.shared, launch.registers, launch.build.defines) == (512, 40, {"STEP": "2"})
    assert (second.measured_us, second.cache, second.timing) == (3.25, "cold", "profiler")
    assert (second.device, second.settings) == ("t4", {"sm.clock_mhz": 1200})


@needs_nvcc
def test_a_plain_csv_is_predicted_as_it_says():
    row = as_json("validate launches.csv --kernel scale --jobs 1")["rows"][0]
    assert row["counters"]["global_load_sectors"] == {"measured": 512, "predicted": 512}


def test_both_pages_of_nsight_compute():
    [raw] = own_cases("ncu-raw.csv", "scale.cu")
    assert (raw.kernel, raw.device, raw.measured_us) == ("scale", "rtx-3080", 4.096)
    assert (raw.counters["dram_bytes"], raw.counters["global_load_sectors"]) == (16512, 512)
    [details] = own_cases("ncu-details.csv", "scale.cu", device="a10")
    assert (details.kernel, details.measured_us, details.launches[0].registers) == ("fill", 3.5, 34)
    assert (details.settings, details.counters) == (
        {"sm.clock_mhz": 1440},
        {"achieved_occupancy": 0.125},
    )


def test_a_folder_of_published_tables():
    assert [
        (c.device, c.measured_us, c.settings) for c in cases("tables", every=True, flagged=True)
    ] == [
        ("a100-sxm4-40gb", 40, {"sm.clock_mhz": "base"}),
        ("a100-sxm4-40gb", 50, {"sm.clock_mhz": "base"}),
        ("gtx-980", 100, {"sm.clock_mhz": 700, "dram.clock_mhz": 2100}),
        ("gtx-980", 60, {"sm.clock_mhz": 1500, "dram.clock_mhz": 3900}),
    ]


NAMED_BY_THE_DATA = ("changes", "counts", "crossovers", "derivatives", "effects", "histogram")
NAMED_BY_THE_DATA += ("meanings", "origins", "spec", "terms", "values")


def typed_keys(value, path=""):
    """Each leaf of a JSON value as "dotted.key type", with [] for the items of a list."""
    if isinstance(value, list):
        return {key for item in value for key in typed_keys(item, f"{path}[]")} | {f"{path} list"}
    if not isinstance(value, dict):
        return {f"{path} {type(value).__name__}"}
    if path and "input_sha256" in value:  # its keys are checked under `predict`
        return {f"{path} prediction"}
    is_free = path.endswith(NAMED_BY_THE_DATA)
    named = ((f"{path}.{'*' if is_free else key}", item) for key, item in value.items())
    return {key for name, item in named for key in typed_keys(item, name)}


def written_keys(line):
    """The keys of what a command writes to out.json or out.csv, or else prints."""
    result = invoke(*shlex.split(line))
    assert result.exit_code == 0, result.stderr
    if "out.csv" in line:
        return set(Path("out.csv").read_text("utf-8-sig").splitlines()[0].split(","))
    return typed_keys(
        json.loads(Path("out.json").read_text() if "out.json" in line else result.stdout)
    )


@needs_nvcc
@pytest.mark.parametrize("line", OUTPUTS)
def test_an_output_has_every_released_key_with_its_type(line):
    found = written_keys(line)
    found |= {f"{key.split()[0]} NoneType" for key in found}  # a null may since have got a value
    assert sorted(set(OUTPUTS[line]) - found) == []
