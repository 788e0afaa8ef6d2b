"""What a study keeps the same: the keys of stored journals, and the values of arguments."""

import json
import pickle

import numpy as np
import pytest
from launches import CORPUS

import gpusim
from gpusim import GpusimError
from gpusim.analysis.study import points, running
from gpusim.analysis.study.settings import Held, unwrapped

SAXPY = CORPUS / "nvcc/saxpy.ptx"  # (n, a, x, y)

RELEASED = [
    (
        {
            "size": "n,n",
            "block": (32, 8),
            "kernel": "tiled",
            "defines": {"PAD": 1, "T": "float"},
            "args": {"n": 512, "a": "f32[n*n]:random", "b": "@/data/b.npy"},
            "vary": {"sm.count": "20,2x"},
            "changes": {"sm.clock_mhz": "base"},
        },
        "841ff718f9deac69dcea32dfcea70020",
        "5fcf4c12b8daeadbeacf4d8602cf582f50cc080579c427b7073aaafe0d9a7233",
    ),
    (
        {
            "grid": "ceil(n/100)",
            "block": 100,
            "shared": "4*block.x",
            "registers": 40,
            "cache": "warm",
            "exact": True,
            "args": {
                "n": 150,
                "scale": "1/n",
                "mean": "(n+1)/2",
                "odd": "n>1",
                "x": np.arange(4.0),
            },
            "changes": {"warp_size": 16, "compute_capability": 80},
        },
        "e64235caf85726cc9a48e4b2c6ae6925",
        "3d6c42ea810c043887769ae8166269ec1cf438389d4fa5df7380a37718a68a51",
    ),
]
"""Studies, with the key of the first run and the fingerprint that gpusim 0.1.0 gave them."""


@pytest.mark.parametrize(("options", "key", "fingerprint"), RELEASED)
def test_keys_are_those_of_the_release(options, key, fingerprint, monkeypatch):
    monkeypatch.setattr(running, "VERSION", "0.1.0")
    device = Held(gpusim.device("t4"), "t4", "0" * 64)  # a hash that new fields do not change
    plan = points.plan(running.study_of("/kernels/k.cu", device, **options))
    assert plan.points[0].runs[0].key == key
    assert running.Checked(plan, {"/kernels/k.cu": "abc"}).fingerprint == fingerprint


def test_assumptions_keep_their_kinds_in_a_journal(tmp_path):
    def kinds():
        options = {"grid": 1, "block": 32, "args": {0: 32}, "jobs": 1, "journal": path}
        result = gpusim.sweep(SAXPY, "gtx-980", **options)
        return result.resumed, [each.kind for each in result.assumptions]

    path = tmp_path / "journal"
    assert [kinds(), kinds()] == [(0, ["registers"]), (1, ["registers"])]
    header, (key, figures) = map(json.loads, path.read_text().splitlines())
    assert figures.pop("kinds") == ["registers"]  # which the release did not write
    path.write_text(f"{json.dumps(header)}\n{json.dumps([key, figures])}\n")
    assert kinds() == (1, ["registers"])


def run_of(**args):
    study = running.study_of(SAXPY, "t4", grid=1, block=32, args=args)
    return points.plan(study).points[0].runs[0]


def test_references_tables_and_fields_pass_through():
    kept = {"b": "a", "c": "&a", "1": "&0", "d": "a[16:]", "rows": "[a,b,f32[64]]"}
    sized = {"a": "f32[view.rows]:random:mapped", "e": "a[view.rows/2:]", "s": {"p": ["f32[n]"]}}
    args = run_of(**kept, **sized, **{"view.rows": 3, "view.dims[1]": "n+1"}, n=4).launch.args
    assert args == kept | {
        "a": "f32[3]:random:mapped",
        "e": "a[2:]",
        "s": {"p": ["f32[4]"]},
        "view.rows": 3,
        "view.dims[1]": 5,
        "n": 4,
    }


def test_views_reach_a_worker_as_views():
    whole = np.arange(64, dtype=np.float32).reshape(8, 8)
    run = run_of(x=whole[:4], y=whole[2:], rows=[whole[7], whole.T], z=whole)
    args = unwrapped(pickle.loads(pickle.dumps(run)).launch.args)
    arrays = args["x"], args["y"], *args["rows"]
    assert [each.ctypes.data - args["z"].ctypes.data for each in arrays] == [0, 64, 224, 0]
    assert np.array_equal(args["rows"][1], whole.T)
    assert not np.shares_memory(args["z"], whole)


def test_equal_arrays_differ_if_they_lie_differently():
    a = np.zeros(64, np.float32)
    pairs = (a[:32], a[32:]), (a[:32], a[:32]), (a[:32], a[1:33]), (a[:32].copy(), a[32:].copy())
    assert len({run_of(x=x, y=y).key for x, y in pairs}) == len(pairs)


def test_overlapping_arrays_with_no_common_owner_are_refused():
    memory = bytearray(256)
    args = [32, 1.0, *(np.frombuffer(memory, np.float32) for _ in "xy")]
    with pytest.raises(GpusimError, match="slice both from one array"):
        gpusim.sweep(SAXPY, "t4", grid=1, block=32, args=args, jobs=1)
