"""Pointers that alias, lead into buffers, lie in structs and tables, or are mapped."""

import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from commands import output, refusal
from manuals import read_manual, run_examples
from pytest import approx

import gpusim
from gpusim import DeviceMemory, GpusimError

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="nvcc needs a host compiler")

SOURCE = Path(__file__).parent / "kernels" / "memory.cu"
A100 = gpusim.device("a100-sxm4-40gb")


@cache
def kernel(name):
    return gpusim.load(SOURCE, name)


def run(name, args, grid=1, block=32):
    return gpusim.run(kernel(name), grid=grid, block=block, args=args)


def predict(name, args=None, grid=64, block=256):
    return gpusim.predict(kernel(name), A100, grid=grid, block=block, args=args)


def ramp(length=32):
    return np.arange(length, dtype=np.float32)


def test_memory_outlives_a_launch():
    memory = DeviceMemory()
    x = memory.allocate(ramp())
    for _ in range(3):
        after = run("add", [x, x, x])
    assert x.read().tolist() == after["c"].tolist() == (8 * ramp()).tolist()


def test_allocating_copies_and_reading_copies():
    memory, data = DeviceMemory(), ramp().reshape(4, 8)
    x = memory.allocate(data)
    data[:] = x.read()[:] = 0
    assert x.read().tolist() == ramp().reshape(4, 8).tolist()
    x[30:].write(np.float32([-1, -2]))
    assert x[29:].read().tolist() == [29, -1, -2]


def test_a_prediction_reads_memory_and_leaves_it_alone():
    memory = DeviceMemory()
    index = memory.allocate("i32[32]")
    assert predict("scatter_add", [index], 1, 32).counters.global_atomic_sectors == 1
    run("strided", [index, 8])
    assert predict("scatter_add", [index], 1, 32).counters.global_atomic_sectors == 32
    predict("through_alias", [index, index], 1, 32)
    assert index.read().tolist() == list(range(0, 256, 8))


def test_a_fork_shares_contents_until_either_side_writes():
    memory = DeviceMemory()
    x = memory.allocate(ramp())
    x.write(ramp() + 1)
    twin = memory.fork().find(x.address)
    assert np.shares_memory(x.view(), twin.view())
    x.write(np.float32([50]))
    twin[1:].write(np.float32([60]))
    assert (x.read()[:2].tolist(), twin.read()[:2].tolist()) == ([50, 2], [1, 60])


def test_contents_take_no_room_until_they_are_needed():
    huge = DeviceMemory().allocate("f32[1000000000000]:random")
    assert predict("add", [huge, huge[1 << 39 :], huge]).time_us > 0
    with pytest.raises(GpusimError, match="would need 4000000000000 bytes"):
        huge.read()


def test_lookup_by_address_and_freeing():
    memory = DeviceMemory()
    x, table = memory.allocate(np.arange(32, dtype=np.int32)), memory.allocate("u64[1]")
    run("point_at", [table, x[5:]], block=1)
    assert memory.find(table.read()[0]).read()[0] == 5
    memory.free(x)
    for action, message in [
        (lambda: memory.find(x.address), "in no allocation"),
        (lambda: memory.find(table.address + 9), "in no allocation"),
        (lambda: run("count_up", [x]), "has been freed"),
        (lambda: run("count_through", [table]), "is in no buffer"),
        (lambda: memory.free(table[1:]), "that allocate of this memory returned"),
        (lambda: run("add", [table, DeviceMemory().allocate(8)]), "several DeviceMemory"),
        (lambda: table.write(np.zeros(2, np.uint64)), "room for 8 bytes"),
        (lambda: table.write([0.5]), "holds uint64, not float64"),
        (lambda: table[2:], "has 1 elements"),
        (lambda: table[0], r"as \[START:\]"),
        (lambda: memory.allocate(1.5), "cannot hold 1.5"),
        (lambda: memory.allocate("f33[2]", name="z"), "buffer z: no type f33"),
    ]:
        with pytest.raises(GpusimError, match=message):
            action()


def test_the_heap_stays_in_a_memory():
    memory = DeviceMemory()
    y, table = memory.allocate("f32[256]"), memory.allocate("u64[2]")
    run("make_row", [table], block=1)
    run("make_row", [table[1:]], block=1)
    assert np.diff(table.read()).tolist() == [128]
    run("use_row", [table, y])
    assert np.flatnonzero(y.read()).tolist() == list(range(0, 256, 8))


def test_what_a_stored_pointer_leads_to_stays_in_a_memory():
    table, out = DeviceMemory().allocate("u64[1]"), np.zeros(2, np.int32)
    run("publish_first", [table], block=1)
    assert run("peek", [table, out], block=1)["out"].tolist() == [11, 22]
    run("peek", {"table": table, "out": out, "first": np.int32([33])}, block=1)
    assert out.tolist() == [33, 22]
    run("point_at", [table, np.int32([44])], block=1)
    assert run("peek", [table, out], block=1)["out"].tolist() == [44, 22]
    run("make_square", [table], block=1)
    assert run("count_sides", [table, out], block=1)["out"][0] == 4


def test_a_variable_keeps_what_it_was_given_and_what_kernels_add():
    y = DeviceMemory().allocate("f32[1024]")
    run("use_step", {"y": y, "step": 3})
    assert predict("use_step", [y], 1, 32).counters.global_store_sectors == 12
    assert predict("use_step", {"y": y, "step": 1}, 1, 32).counters.global_store_sectors == 4
    assert run("use_step", [y])["step"].tolist() == [3]


def test_a_variable_that_is_a_pointer_takes_a_buffer():
    data = np.int32([5, 6, 7])
    for given in (data, DeviceMemory().allocate(data)):
        assert run("peek_current", {"out": "i32[1]", "current": given}, block=1)["out"][0] == 6


@pytest.mark.parametrize(
    "args",
    [
        lambda x: [x, x, x],
        lambda x: [x, x[:], x.reshape(64, -1)],
        lambda x: {"a": x, "b": "a", "c": "&0"},
        lambda x: {"a": "c", "b": "a", "c": "f32[16384]"},
        lambda x: {"b": "a", "c": "a"},
    ],
)
def test_arguments_that_are_the_same_are_read_once(args):
    x = np.zeros(1 << 14, np.float32)
    assert predict("add").counters.dram_read_bytes == 2 * x.nbytes
    assert predict("add", args(x)).counters.dram_read_bytes == x.nbytes


def test_a_store_steers_through_an_alias():
    x = np.zeros(32, np.int32)
    apart = predict("through_alias", [x, x.copy()], 1, 32).counters.global_store_sectors
    assert apart == 4 + 1
    for args in ([x, x[:]], [x, "written"]):
        assert predict("through_alias", args, 1, 32).counters.global_store_sectors == 4 + 32
    assert not x.any()


def test_views_that_do_not_overlap_do_not_steer_each_other():
    index, out = np.zeros((2, 1 << 18), np.int32)
    assert gpusim.predict(
        kernel("gather"), A100, grid=1024, block=256, args=[index, None, out], exact=True
    ).sampling.is_exact


def test_views_keep_their_distance_and_their_alignment():
    x, out = ramp(64), np.zeros(1, np.int32)
    run("length", [x[3:4], x[40:], out], block=1)
    assert out[0] == 37
    assert predict("add", [x[1:], x[:32]], 1, 32).counters.global_load_sectors == 5 + 4
    assert predict("add", [x[1:]], 1, 32).counters.global_load_sectors == 4 + 4
    trace = gpusim.trace_launch(kernel("previous"), grid=1, block=1, args=[x[2:], x])
    first = next(a for step in trace.steps for a in step.accesses if a.space == "global")
    assert first.addresses.tolist() == [gpusim.buffer_address(1) + 4]


@pytest.mark.parametrize("spelling", ["y[33:]", "&y[33]", "&1[33:]"])
def test_a_pointer_into_the_middle_may_go_backwards(spelling):
    y = ramp(65)
    after = run("previous", {"x": spelling, "y": y})
    assert y[:32].tolist() == list(range(32, 64))
    assert after["x"].tolist() == list(range(33, 65))


def test_a_slice_that_ends_fences_the_kernel_in():
    x = ramp(64)
    with pytest.raises(GpusimError, match="out of bounds"):
        run("add", ["f32[32]", "f32[32]", x[:16]])
    assert x.tolist() == ramp(64).tolist()
    with pytest.raises(
        GpusimError, match="byte 135 of buffer x, of which it was given bytes 8 to 72"
    ):
        run("count_up", [DeviceMemory().allocate("i32[64]", name="x")[2:18]])


def test_views_keep_their_protection_and_explain_their_misalignment():
    rows = np.zeros((2, 129), np.float32)
    with pytest.raises(GpusimError, match="keeps its offset, so pad it or pass a copy"):
        run("copy4", list(rows))
    (locked := rows[1]).flags.writeable = False
    with pytest.raises(GpusimError, match="read-only"):
        run("add", [rows[0], rows[0], locked])


def test_tables_of_pointers():
    rows, out = np.arange(96, dtype=np.float32).reshape(3, 32), np.zeros(32, np.float32)
    run("sum_rows", [list(rows), 3, out])
    assert out.tolist() == rows.sum(axis=0).tolist()
    after = run("sum_rows", ["[f32[32]:random, out, out[0:]]", 3, ramp()])
    assert after["out"] == approx(after["rows[0]"] + 2 * ramp())
    memory = DeviceMemory()
    table = memory.allocate(np.uint64([memory.allocate(row).address for row in rows]))
    assert run("sum_rows", [table, 3, "f32[32]"])["out"].tolist() == out.tolist()
    with pytest.raises(GpusimError, match=r"--arg 'rows=\[f32\[LENGTH\],f32\[LENGTH\]\]'"):
        predict("sum_rows", {"count": 2})


def test_a_struct_by_the_names_of_its_fields():
    source, target = ramp(64), np.zeros((2, 8), np.float32)
    out = {"data": target, "rows": 2, "columns": 3}
    problem = {"in": {"data": source}, "out": out, "strides": [32, 8], "scale": 2}
    assert run("scale", [problem], grid=4)["p.out.data"] is target
    assert target[:, :4].tolist() == [[0, 2, 4, 0], [64, 66, 68, 0]]
    problem |= {"in": {"data": "p.out.data"}, "strides": "[8,8]"}
    run("scale", [problem], grid=4)
    assert target[1, 0] == 128


def test_all_missing_fields_are_named_at_once():
    with pytest.raises(GpusimError) as error:
        predict("scale", {"p.strides[0]": 1})
    asked = {word.partition("=")[0] for word in str(error.value).split() if "=NUMBER" in word}
    assert asked == {"p.out.rows", "p.out.columns", "p.strides[1]"}
    with pytest.raises(GpusimError, match=r"p\.out\.rows, .*p\.scale"):
        run("scale", None)


def test_a_constant_struct_by_the_names_of_its_fields():
    target = np.zeros(6, np.float32)
    given = {"out": {"data": target, "columns": 2}, "strides": [0, 3], "scale": 0.5}
    run("scale_by_constant", {"shared": given})
    assert target.tolist() == [0.5, 0, 0, 0.5, 0, 0]
    with pytest.raises(GpusimError, match=r"also reads .*out\.data, .*strides\[1\], .*scale;"):
        predict("scale_by_constant", {"settings::shared.out.columns": 2})
    with pytest.raises(GpusimError, match=r"\.strides\[1\]=VALUE"):
        predict("stride_by_constant")


def test_a_struct_by_offsets():
    plain, data = gpusim.parse_kernel(kernel("fill").module.text, "fill"), np.zeros(4, np.float32)
    gpusim.run(plain, grid=1, block=4, args={"0+0": data, "0+8": 5120, "0+12": 2})
    assert data.tolist() == [7, 7, 0, 0]
    whole = np.int32([0, 0, 5120, 3]).tobytes()
    gpusim.run(plain, grid=1, block=4, args={"0+0": data, "0": whole})
    assert data.tolist() == [7, 7, 7, 0]
    with pytest.raises(GpusimError, match=r"add --arg 0\+12=NUMBER; \+N is the field at byte N"):
        gpusim.run(plain, grid=1, block=4)


def test_mapped_memory_moves_at_the_speed_of_the_link():
    size_bytes, link_gb_s = 4 << 20, A100.link.bandwidth_gb_s
    table = {"rows": ["f32[1048576]:mapped", "f32[1048576]"], "count": 2}
    for name, args in [
        ("add", {"a": ":mapped"}),
        (
            "add",
            {"a": "f32[1048576]:mapped", "c": DeviceMemory().allocate(size_bytes, mapped=True)},
        ),
        ("add", {"c": ":mapped"}),
    ]:
        result = predict(name, args, grid=4096)
        assert result.limiter == "link"
        assert result.bounds_us["link"] == approx(size_bytes / link_gb_s / 1e3)
        assert result.time_us == approx(result.bounds_us["link"], rel=0.05)
        assert "memory" in [each.kind for each in result.assumptions]
    mapped, plain = predict("add", {"a": ":mapped"}, 4096), predict("add", None, 4096)
    assert mapped.counters.dram_read_bytes == approx(size_bytes)
    assert mapped.bounds_us["dram"] == approx(plain.bounds_us["dram"] / 2, rel=0.1)
    assert mapped.occupancy.achieved > 0.5
    assert predict("sum_rows", table, 4096).bounds_us["link"] == approx(
        size_bytes / link_gb_s / 1e3, rel=0.02
    )
    assert "link" not in predict("add").bounds_us
    with pytest.raises(GpusimError, match="no term for mapped host memory"):
        gpusim.formula(kernel("add"), A100, grid=64, block=256, args={"a": ":mapped"})


def test_on_the_command_line(tmp_path):
    np.save(x := tmp_path / "x.npy", ramp())
    launch = SOURCE, "--grid=1", "--block=32"
    args = f"--arg=a=@{x}:mapped", "--arg=b=a", "--arg=c=a"
    output("run", *launch, "--kernel=add", *args, f"--save=c={tmp_path / 'c.npy'}")
    assert np.load(tmp_path / "c.npy").tolist() == (2 * np.load(x)).tolist()
    assert "is an input" in refusal("run", *launch, "--kernel=add", *args, f"--save=c={x}")
    shown = output("predict", *launch, "--kernel=add", "--device=t4", *args, "--json")
    assert json.loads(shown)["bounds_us"]["link"] > 0
    fields = "--arg=view.data=f32[4]", "--arg=view.columns=2"
    assert "7" in output("run", *launch, "--kernel=fill", *fields)
    table = "--arg=count=2", "--arg=rows=[f32[16*count]:random,out]", "--arg=out=f32[32]"
    shown = output("run", SOURCE, "--kernel=sum_rows", "--grid=count/2", "--block=32", *table)
    assert "rows[0]" in shown


def test_the_manual(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1])
    run_examples(read_manual("memory"))


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("add", {"a": "b", "b": "a"}, "itself"),
        ("add", {"a": "d"}, "or another argument's name"),
        ("add", {"a": "b+4"}, r"as NAME\[START:\]"),
        ("add", {"a": "b[4:]"}, "has no element type"),
        ("add", {"a": "b[9:]", "b": "f32[8]"}, "argument b has 8 elements"),
        ("add", {"a": "3:mapped"}, "only a buffer can be mapped"),
        ("strided", {"index": "step", "step": None}, "step is no buffer"),
        ("strided", {"step": "index"}, "not a pointer"),
        ("fill", {"view.colums": 1}, "it has view.data, view.rows, view.columns"),
        ("fill", {"view.rows": "f32[1]"}, "view.rows is a .s32, not a pointer"),
        ("fill", {"view.rows": 1 << 40}, "fits in 32 bits"),
        ("fill", {"view.rows": 1, "view+8": 1}, "already given"),
        ("add", {"a.x": 1}, "a is no struct"),
    ],
)
def test_bad_arguments(name, args, message):
    with pytest.raises(GpusimError, match=message):
        predict(name, args)
