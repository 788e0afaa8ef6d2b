"""gpusim.run on divergence, synchronisation, atomics and every kind of memory."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpusim
from gpusim import GpusimError

SOURCE = Path(__file__).parent / "kernels" / "tracing.cu"
HEAD = ".version 8.0 .target sm_80 .address_size 64\n"
BOTH = pytest.mark.parametrize("execute", [gpusim.run, gpusim.trace_launch])


@cache
def kernel(name):
    return gpusim.load(SOURCE, name)


def run(name, grid, block, *args):
    gpusim.trace_launch(kernel(name), grid=grid, block=block, args=args)
    return gpusim.run(kernel(name), grid=grid, block=block, args=args)


def tangle(v):
    s = 0
    for a in range(v % 7):
        if (v + a) % 3:
            for b in range(a, int(v**0.5) + 1):
                if s > 400:
                    return -s
                s += b if b & 1 else v % 5
            if s % 11 == 0:
                break
    return s


def test_nested_loops_with_break_continue_and_return():
    data = np.random.default_rng(0).integers(0, 2000, 3 * 77, "i4")
    assert list(run("tangle", 3, 77, data, "i32[231]")[1]) == [tangle(int(v)) for v in data]


def test_exited_threads_do_not_hold_a_barrier():
    out = run("barrier_after_exit", 4, 128, "i32[512]", 45)[0].reshape(4, 128)
    b, t = np.ogrid[:4, :128]
    assert_array_equal(out, ((t + b + 1) % 45 + b) * (t < 45))


def test_barrier_reached_from_two_branches():
    t = np.arange(128) % 64
    assert_array_equal(run("barrier_in_branches", 2, 64, "i32[128]")[0], (63 - t) * (2 - t % 2 * 3))


def test_named_barriers():
    t = np.arange(128) % 64
    out = run("producer_consumer", 2, 64, "i32[128]", 300)[0]
    assert_array_equal(out, np.maximum(t - 32, 0) * sum(range(300)))
    assert_array_equal(run("barrier_per_pair", 2, 128, "i32[256]")[0], np.arange(256) % 128 ^ 32)


def test_reducing_barriers():
    out = run("block_votes", 3, 40, "i32[360]")[0].reshape(3, 40, 3)
    assert (out == np.array([[39, 14, 1], [40, 13, 0], [41, 13, 0]])[:, None]).all()


def test_collectives_with_partial_masks_in_a_partial_warp():
    out = run("partial_warps", 2, 45, "u32[540]")[0].reshape(2, 45, 6)
    for t in (t for t in range(45) if t % 3):
        peers = [u for u in range(45) if u % 3 and u // 32 == t // 32]
        mask, same = (sum(1 << u % 32 for u in peers if (u - t) % step == 0) for step in (1, 2))
        assert (out[:, t] == [mask, peers[0], same, mask, peers[-1], 5 if t < 32 else 3]).all()


def test_every_scalar_parameter():
    values = [-128, 255, -32768, 65535, -(2**31), 2**32 - 1, -(2**63), 2**64 - 1, 0.5, 0.1, True]
    assert list(run("scalars", 1, 11, *values, "f64[11]")["out"]) == list(map(float, values))


def test_one_pointer_in_three_spaces():
    out = run("generic_pointers", 3, 64, "i32[192]", "i32[192]")[0]
    assert_array_equal(out, 300 + np.arange(192))


def test_three_dimensions_over_several_batches():
    out = np.zeros((11, 13, 17, 3, 5, 7, 2), "i4")
    run("coordinates", (17, 13, 11), (7, 5, 3), out)
    bz, by, bx, z, y, x = np.indices(out.shape[:-1])
    assert_array_equal(out, np.stack([bx + 100 * by + 10000 * bz, x + 100 * y + 10000 * z], -1))


def test_a_shuffle_waits_for_a_lane_that_spins():
    assert_array_equal(run("chain", 5, 32, "i32[5]", "i32[160]")[1], np.repeat([4, 3, 2, 1, 0], 32))
    out = run("lock_then_shuffle", 1, 32, "i32[1]", "i32[1]", "i32[32]")[2]
    assert (out == sum(range(32))).all()


def test_barrier_across_a_whole_gpu_of_blocks():
    assert (run("grid_barrier", 264, 1024, "i32[1]", f"i32[{264 * 1024}]")[1] == 264).all()


def test_compare_and_swap_loop():
    assert run("multiply_atomically", 2, 50, np.ones(1, "u4"))[0][0] == pow(3, 100, 2**32)


def test_struct_fields_by_name():
    x = np.ones(40, "f4")
    gpusim.run(kernel("view"), grid=2, block=32, args={"v": 40, "v+8": x, "v+16": 3})
    assert (x == 3).all()


UPDATES = {
    "add": (np.add, "u32 s32 u64 f32 f64"),
    "min": (min, "u32 s32 u64 s64"),
    "max": (max, "u32 s32 u64 s64"),
    "and": (np.bitwise_and, "b32 b64"),
    "or": (np.bitwise_or, "b32 b64"),
    "xor": (np.bitwise_xor, "b32 b64"),
    "exch": (lambda old, new: new, "b32 b64"),
    "cas": (lambda old, new: 7 if old == new else old, "b16 b32 b64"),
    "inc": (lambda old, new: 0 if old >= new else old + 1, "u32"),
    "dec": (lambda old, new: new if old == 0 or old > new else old - 1, "u32"),
}


def dtype_of(name):
    return np.dtype({"s": "i", "b": "u"}.get(name[0], name[0]) + str(int(name[1:]) // 8))


def in_memory(space, name, body):
    """A kernel with a value for each thread in %v and a word of its own at [%m], in any space."""
    size = int(name[1:]) // 8
    place = {
        "global": "add.s64 %m, %m, %i;",
        "shared": "mov.u64 %m, s; add.s64 %m, %m, %i;",
        "local": "mov.u64 %m, l;",
        "generic": "cvta.shared.u64 %j, s; setp.lt.u32 %p, %t, 20; selp.b64 %m, %j, %m, %p;"
        "add.s64 %m, %m, %i;",
    }[space]
    body = body.replace("SPACE", "" if space == "generic" else f".{space}")
    return gpusim.parse_kernel(f"""{HEAD}.entry k(.param .u64 a, .param .u64 m, .param .u64 out) {{
        .reg .b64 %a, %m, %o, %i, %j, %wide; .reg .b32 %t; .reg .pred %p;
        .reg .b{max(8 * size, 16)} %v, %w; .shared .u64 s[40]; .local .u64 l;
        ld.param.u64 %a, [a]; ld.param.u64 %m, [m]; ld.param.u64 %o, [out]; mov.u32 %t, %tid.x;
        mul.wide.u32 %i, %t, {size}; add.s64 %a, %a, %i; ld.global.{name} %v, [%a];
        {place} {body} }}""")


@pytest.mark.parametrize("space", ["global", "shared", "generic"])
@pytest.mark.parametrize(
    ("operation", "name"), [(op, name) for op in UPDATES for name in UPDATES[op][1].split()]
)
def test_atomics_apply_in_lane_order(operation, name, space):
    dtype = dtype_of(name)
    data = np.random.default_rng(1).integers(-2, 3, 40).astype(dtype)
    body = f"""and.b64 %m, %m, {~(3 * dtype.itemsize)}; add.s64 %o, %o, %i;
        atomSPACE.{operation}.{name} %w, [%m], %v{", 7" * (operation == "cas")};
        st.global.{name} [%o], %w;"""
    found, words, expected = np.zeros_like(data), [dtype.type(0)] * 10, []
    gpusim.run(in_memory(space, name, body), grid=1, block=40, args=[data, data * 0, found])
    for lane, value in enumerate(data):
        expected.append(words[lane // 4])
        words[lane // 4] = dtype.type(UPDATES[operation][0](words[lane // 4], value))
    assert list(found) == expected


@pytest.mark.parametrize("space", ["global", "shared", "local", "generic"])
@pytest.mark.parametrize("name", [kind + str(bits) for kind in "us" for bits in (8, 16, 32, 64)])
def test_narrow_loads_extend(name, space):
    data, out = np.arange(-20, 20).astype(dtype_of(name)), np.zeros(40, "i8")
    body = f"""stSPACE.{name} [%m], %v; ldSPACE.{name} %wide, [%m];
        mad.wide.u32 %o, %t, 8, %o; st.global.b64 [%o], %wide;"""
    gpusim.run(in_memory(space, name, body), grid=1, block=40, args=[data, data * 0, out])
    assert_array_equal(out, data.astype("i8"))


def test_variables_that_are_not_given():
    after = gpusim.run(kernel("unset_variables"), grid=1, block=64, args=["i32[64]"])
    assert after[0].all() and not after["offsets"].any()
    with pytest.raises(GpusimError, match="--arg stride=NUMBER"):
        gpusim.trace_launch(kernel("unset_variables"), grid=1, block=64)


def test_a_buffer_that_is_not_given_is_zeros_and_keeps_what_is_stored():
    after = gpusim.run(kernel("scratch"), grid=1, block=32, args={"out": "i32[32]"})
    assert (after["out"] == 7).all()
    with pytest.raises(GpusimError, match=r"--arg 'work=f32\[1024\]'"):
        after["work"]


@BOTH
@pytest.mark.parametrize(
    ("name", "args", "words"),
    [
        ("gather", {"scale": 1}, "--arg n=NUMBER"),
        ("gather", {"scale": 1, "n": 9}, r"cu:\d+: this address .* --arg index=@FILE.npy"),
        ("gather", ["i32[8]", None, None, 1, 9], r"cu:\d+: out of bounds: .* 35 of argument index"),
        ("gather", [np.full(9, -1, "i4"), "f32[9]", None, 1, 9], "byte -4 of argument x"),
        ("gather", ["i32[9]", 5, None, 1, 9], r"cu:\d+: address 0x5 is in no buffer"),
        ("gather", {"n": 1.5}, "--arg n=1.5: give an integer"),
        ("gather", {"n": 2**32}, "fits in 32 bits"),
        ("gather", {"scale": 10**400}, "too large"),
        ("gather", {"n": "i32[4]"}, "not a pointer"),
        ("gather", {"x": [1.0]}, "is a list"),
        ("gather", {"x": "q32[4]"}, "no type q32"),
        ("gather", {"x": "@absent.npy"}, "numpy.save"),
        ("gather", {"x": np.zeros(8, "f4")[::2]}, "contiguous"),
        ("gather", {"z": 1}, "no such argument; it has index, x, y, scale, n"),
        ("gather", {4: 1, "n": 1}, "already given"),
        ("gather", np.zeros(3), "list in parameter order"),
        ("view", {"v": bytes(25)}, "at most 24 bytes"),
        ("view", {"v+16": 1}, r"--arg v\.n=NUMBER"),
        ("chain", ["i32[0]"], "out of bounds"),
    ],
)
def test_bad_arguments(execute, name, args, words):
    with pytest.raises(GpusimError, match=words):
        execute(kernel(name), grid=1, block=32, args=args)


def test_run_refuses_to_write_to_a_read_only_array():
    frozen = np.frombuffer(bytes(128), "f4")
    with pytest.raises(GpusimError, match="read-only"):
        gpusim.run(kernel("threshold"), grid=1, block=32, args=[np.ones(32, "f4"), frozen])


def test_missing_data_matters_only_where_it_decides_an_address_or_a_trip_count():
    def trace(name, args):
        return gpusim.trace_launch(kernel(name), grid=8, block=32, args=args)

    accesses = [each for step in trace("threshold", {}).steps for each in step.accesses]
    assert 40 < accesses[-1].mask.lanes.sum() < 88  # a quarter of (-1, 1) is above a half
    assert trace("gather", {"n": 0}).steps and trace("rows", {"n": 0}).steps
    assert trace("gather", {"index": "i32[9]:random", "n": 9}).steps
    with pytest.raises(GpusimError, match=r"cu:\d+: the trip count .* --arg ends=@"):
        trace("rows", {"n": 1})


def test_tracing_leaves_the_arrays_alone():
    flags = np.zeros(5, "i4")
    gpusim.trace_launch(kernel("chain"), grid=5, block=32, args=[flags])
    assert not flags.any()


@BOTH
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("frobnicate.u32 %i, %i;", "not a supported instruction"),
        ("add.u32 %i, %i;", "not a supported instruction"),
        ("ld.global.fast.u32 %i, [%a];", "not a supported instruction"),
        ("bar.red.popc.u32 0, %p;", "barrier|destination"),
        ("ld.global.u32 %i, [%a+2];", "not a multiple of 4"),
        ("st.shared.u32 [s+32], 1;", "byte 35 of shared memory, which holds 32"),
        ("trap;", "trap"),
        ("mul.f32 %i, !%p, %i;", "remove the !"),
        ("bar.sync 16;", "no barrier 16"),
        ("bar.sync 1, 128;", "deadlock"),
        ("setp.lt.u32 %p, %t, 32; @%p bar.sync 1; @!%p bar.sync 2;", "deadlock"),
        ("L: add.u32 %i, %i, 1; bra L;", "it has no exit"),
        ("L: xor.b32 %i, %i, 1; setp.ne.u32 %p, %i, 5; @%p bra L;", "state repeats"),
        ("mov.u32 %i, 1; L: add.u32 %i, %i, %i; setp.ne.u32 %p, %i, 5; @%p bra L;", "repeats"),
        ("L: add.u32 %i, %i, 2; setp.ne.u32 %p, %i, 5; @%p bra L;", "never holds"),
        ("L: add.u32 %i, %i, %t; setp.lt.u32 %p, %i, 5; @%p bra L;", "never holds"),
        ("L: add.u32 %i, %i, 1; setp.le.u32 %p, %i, -1; @%p bra L;", "never holds"),
        ("L: bar.sync 0; setp.lt.u32 %p, %t, 5; @%p bra L;", "never holds"),
        ("L: sub.s32 %i, %i, 1; setp.lt.s32 %p, %i, 5; @%p bra L;", "more trips"),
        ("L: sub.s64 %a, %a, 1; setp.lt.s64 %p, %a, 0x10000000000000; @%p bra L;", "more trips"),
        ("L: ld.volatile.global.u32 %i, [%a]; setp.eq.u32 %p, %i, 0; @%p bra L;", "no running"),
        ("L: atom.global.exch.b32 %i, [%a], 1; setp.ne.u32 %p, %i, 0; @%p bra L;", "no running"),
        ("L: mad.lo.u32 %i, %i, 5, 2; setp.ne.u32 %p, %i, 1; @%p bra L;", "no end in sight"),
    ],
)
def test_bad_kernels(execute, body, words, monkeypatch):
    monkeypatch.setattr("gpusim.trace.loops.MAX_UNCOUNTED_INSTRUCTIONS", 5000)
    bad = gpusim.parse_kernel(f"""{HEAD}.entry k(.param .u64 a) {{ .shared .u32 s[8];
        .reg .b32 %i, %t; .reg .b64 %a; .reg .pred %p; ld.param.u64 %a, [a]; mov.u32 %t, %tid.x;
        {body}
        }}""")
    with pytest.raises(GpusimError, match=rf"^<ptx>:4: .*({words})"):
        execute(bad, grid=2, block=64, args=["i32[4]"])


@BOTH
@pytest.mark.parametrize(
    "launch",
    [{"grid": 0}, {"grid": 1.5}, {"grid": (1, 65536)}, {"block": "3.2"}, {"shared": -1}],
)
def test_bad_launches(execute, launch):
    with pytest.raises(GpusimError, match=f"--{next(iter(launch))}"):
        execute(kernel("threshold"), **{"grid": 1, "block": 32, **launch})
