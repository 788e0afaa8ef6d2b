"""The commands as a user meets them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import invoke, output, refusal
from manuals import read_manual

import gpusim
from gpusim.cli.options import pairs

ROOT = Path(__file__).parent.parent
SAXPY = ROOT / "tests/corpus/nvcc/saxpy.ptx"  # (n, a, x, y)
TRANSPOSE = ROOT / "examples/transpose.cu"
LAUNCH = ("--grid", 4, "--block", 64, "--arg", "0=256")
PREDICT = ("predict", SAXPY, "--device", "t4", *LAUNCH)
RUN = ("run", SAXPY, *LAUNCH, "--arg", "1=2", "--arg", "2=@x.npy", "--arg", "3=f32[256]")

needs_nvcc = pytest.mark.skipif(not shutil.which("gcc"), reason="nvcc needs a host compiler")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.arange(256, dtype=np.float32))
    return tmp_path


def ptx(body):
    head = ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry k()\n{\n"
    Path("k.ptx").write_text(f"{head}.reg .b32 %r<4>; .reg .pred %p;\n{body}\nret;\n}}\n")
    return "k.ptx"


def test_version():
    assert output("--version") == f"gpusim {gpusim.__version__}\n"


def test_pairs():
    assert pairs(["n = 4", "f=@a=b.npy"], "--arg") == {"n": "4", "f": "@a=b.npy"}
    assert pairs(["FAST", "EMPTY=", "N=2"], "-D") == {"FAST": "1", "EMPTY": "", "N": "2"}


def test_predict_json_has_the_documented_keys():
    result = json.loads(output(*PREDICT, "--json"))
    assert result["time_us"] > 0
    assert result["counters"]["global_load_sectors"] == 2 * 256 * 4 // 32
    assert result["launch"]["grid"] == [4, 1, 1]
    manual = read_manual("results")
    assert [key for key in result if f"`{key}`" not in manual] == []


def test_predict_options_reach_the_library():
    words = ("--set", "SM.count=2", "--cache", "WARM", "--registers", 77, "--shared", 512)
    result = json.loads(output(*PREDICT, *words, "--exact", "--json"))
    launch = result["launch"]
    assert (result["spec"]["sm.count"], result["sampling"]["is_exact"]) == (2, True)
    assert (launch["cache"], launch["registers_per_thread"]) == ("warm", 77)
    assert launch["shared_bytes"] == 512


@needs_nvcc
def test_predict_the_example_with_a_macro():
    words = ("--kernel", "tiled", "--grid", "4x4", "--block", "32,8", "--arg", "n=128")
    text = output("predict", TRANSPOSE, "--device", "a100-sxm4-40gb", *words, "-D", "PAD=0")
    lines = text.splitlines()
    assert lines[0].startswith("tiled takes ")
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 80
    assert f"{31 * 128 * 128 // 32:,} bank conflicts" in text
    assert "transpose.cu:" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--device", "a100"), "a100-sxm4-40gb"),
        (("--device", "none.toml"), "none.toml"),
        (("--set", "sm.cuont=4"), "sm.count"),
        (("--set", "sm.count=0"), "sm.count"),
        (("--set", "sm.count"), "FIELD=VALUE"),
        (("--set", "sm.count=1", "--set", "SM.COUNT=2"), "twice"),
        (("--grid", "0"), "positive"),
        (("--grid", "1,2,3,4"), "--grid"),
        (("--block", "wide"), "--block"),
        (("--block", 2048), "--block"),
        (("--shared", 1 << 20), "--shared"),
        (("--registers", 999), "--registers"),
        (("--kernel", "other"), "saxpy"),
        (("--arg", "0=1"), "twice"),
        (("--arg", "9=1"), "no such argument"),
        (("--arg", "2=@none.npy"), "none.npy"),
        (("--arg", "2=f32[8]"), "saxpy.ptx:"),
        (("-D", "N=1"), "-D"),
    ],
)
def test_bad_options(words, message):
    assert message in refusal(*PREDICT, *words, "--json")


@pytest.mark.parametrize("command", [("run",), ("predict", "--device", "t4")], ids=lambda c: c[0])
@pytest.mark.parametrize(
    "body",
    [
        "add.s32 %r1, %r2 %r3 ];",
        "frobnicate.b32 %r1, %r2;",
        "again: bra again;",
        "mov.u32 %r1, %tid.x; shr.u32 %r1, %r1, 5; bar.sync %r1, 64;",
    ],
    ids=["broken", "unknown", "endless", "deadlock"],
)
def test_bad_kernels_are_refused_at_their_line(command, body):
    assert "k.ptx:7" in refusal(*command, ptx(body), "--grid", 1, "--block", 64)


def test_a_missing_argument_is_asked_for():
    assert "--arg" in refusal("predict", SAXPY, "--device", "t4", "--grid", 1, "--block", 32)


def test_messages_carry_no_control_characters():
    message = refusal("run", "\x1b[2J\x9b.ptx", "--grid", 1, "--block", 1)
    assert "\\x1b[2J\\x9b.ptx: cannot read" in message


def test_run_previews_the_buffers():
    text = output(*RUN)
    assert "3  f32[256]  0 2 4 ... 506 508 510" in text
    assert "Nothing was saved" in text


def test_run_saves_and_says_so(folder):
    target = folder / f"{'y' * 90}.npy"
    assert f"Saved 3 (f32[256], 1.02 KB) to {target}." in output(*RUN, "--save", f"3={target}")
    np.testing.assert_array_equal(np.load(target), 2 * np.arange(256))
    assert "replacing the old file" in output(*RUN, "--save", f"3={target}")
    (saved,) = json.loads(output(*RUN, "--save", "3=y.npy", "--json"))["buffers"]
    assert saved == {"key": "3", "type": "f32", "shape": [256], "file": "y.npy"}


def test_run_leaves_a_file_that_the_kernel_writes_into():
    output("run", SAXPY, *LAUNCH, "--arg", "1=2", "--arg", "3=@x.npy", "--save", "3=y.npy")
    np.testing.assert_array_equal(np.load("x.npy"), np.arange(256))
    assert (np.load("y.npy") >= np.arange(256)).all()


@pytest.mark.parametrize(
    ("save", "message"),
    [
        ("3=./x.npy", "is an input"),
        ("3=link.npy", "is an input"),
        (f"3={SAXPY}", "is an input"),
        ("3=good.npy", "another --save"),
        ("3=y.txt", "end the name in .npy"),
        ("3=none/y.npy", "no folder"),
        ("3=folder.npy", "not a file"),
        (f"3={'y' * 300}.npy", "--save 3="),
        ("0=y.npy", "not a buffer"),
        ("z=y.npy", "--save z: saxpy has no such argument"),
        ("y.npy", "KEY=FILE.npy"),
    ],
)
def test_save_is_checked_before_any_work(folder, monkeypatch, save, message):
    Path("link.npy").symlink_to("x.npy")
    Path("folder.npy").mkdir()
    before = sorted(folder.iterdir())
    monkeypatch.setattr("gpusim.trace.execution.run", lambda *_, **__: pytest.fail("it ran"))
    assert message in refusal(*RUN, "--save", "2=good.npy", "--save", save)
    assert sorted(folder.iterdir()) == before


@pytest.mark.parametrize(
    ("error", "status"), [(OSError(28, "No space left on device"), 2), (KeyboardInterrupt(), 130)]
)
def test_a_failed_save_leaves_every_file_as_it_was(folder, monkeypatch, error, status):
    errors = iter([None, error])

    def save(file, *_, **__):
        file.write(b"half")
        if failure := next(errors):
            raise failure

    Path("old.npy").write_text("old")
    monkeypatch.setattr(np, "save", save)
    assert invoke(*RUN, "--save", "2=old.npy", "--save", "3=new.npy").exit_code == status
    assert sorted(each.name for each in folder.iterdir()) == ["old.npy", "x.npy"]
    assert Path("old.npy").read_text() == "old"


@needs_nvcc
@pytest.mark.parametrize("kernel", ["naive", "tiled"])
def test_the_example_transposes(kernel):
    matrix = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    np.save("in.npy", matrix)
    args = ("--arg", "n=64", "--arg", "in=@in.npy", "--arg", "out=f32[4096]")
    launch = ("--kernel", kernel, "--grid", "2,2", "--block", "32,8")
    output("run", TRANSPOSE, *launch, *args, "--save", "out=out.npy")
    np.testing.assert_array_equal(np.load("out.npy").reshape(64, 64), matrix.T)


def test_devices_are_listed():
    names = [each["name"] for each in json.loads(output("devices", "--json"))]
    assert {"t4", "h200", "gtx-680"} <= set(names)
    assert [line.split()[0] for line in output("devices").splitlines()[1:]] == names
    assert "name it" in refusal("devices", "--set", "sm.count=1")


def test_one_device_shows_origins_and_meanings():
    Path("mine.toml").write_text('parent = "t4"\ndescription = "[bold]\\u001b[31m"\n')
    words = ("devices", "mine.toml", "--set", "sm.count=7")
    (shown,) = json.loads(output(*words, "--json"))
    assert shown["spec"]["sm.count"] == 7
    assert shown["origins"]["sm.count"] == {"kind": "assumed", "source": "set by the user"}
    text = output(*words)
    assert text.startswith("mine: [bold]\\x1b[31m\n")
    assert all(word in text for word in (*shown["spec"], "SMs on the chip", "set by the user"))


def test_validate_is_a_command():
    assert "--gpu" in refusal("validate", "--device", "t4")
