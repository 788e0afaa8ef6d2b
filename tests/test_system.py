"""Programs on the textbook device, whose times can be worked out by hand."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from pytest import approx
from textbook import TEXTBOOK

import gpusim
from gpusim import GpusimError
from gpusim.system import Program, copy_time_us, kernels
from gpusim.system.buffers import Residency, Use, make_buffer
from gpusim.system.offload import Offload
from gpusim.system.sharing import Demand, speeds

COPY = gpusim.parse_kernel("""
.version 8.0
.target sm_80
.address_size 64
.entry copy(.param .u64 out, .param .u64 x) {
  .reg .b32 %r<5>;
  .reg .b64 %d<4>;
  mov.u32 %r0, %ctaid.x;
  mov.u32 %r1, %ntid.x;
  mov.u32 %r2, %tid.x;
  mad.lo.u32 %r3, %r0, %r1, %r2;
  mul.wide.u32 %d0, %r3, 4;
  ld.param.u64 %d1, [x];
  ld.param.u64 %d2, [out];
  add.u64 %d1, %d1, %d0;
  add.u64 %d2, %d2, %d0;
  ld.global.u32 %r4, [%d1];
  st.global.u32 [%d2], %r4;
  ret;
}
""")
MB = 10**6  # 100 us on the textbook link
COSTS = {"host.call_ns": 1000, "host.latency_ns": 2000, "link.copy_ns": 3000}


def program(changes=None):
    return Program(TEXTBOOK.replace(changes or {}))


def copy(stream, out=None, x=None, blocks=32):
    stream.launch(COPY, grid=blocks, block=256, args=[out, x], registers=16)


def alone_us(blocks=32, cache="cold"):
    launch = {"grid": blocks, "block": 256, "registers": 16}
    return gpusim.predict(COPY, TEXTBOOK, cache=cache, **launch).time_us


def gpu_spans(timeline):
    return [span for span in timeline.spans if span.stream != "host"]


def test_a_copy_costs_latency_plus_size_over_bandwidth():
    device = TEXTBOOK.replace(COSTS | {"host.pageable_gb_s": 4})
    assert copy_time_us(device, 0) == approx(1 + 2 + 3 + 2)
    assert copy_time_us(device, MB) == approx(8 + 100)
    assert copy_time_us(device, MB, "pageable") == approx(8 + 250)
    assert copy_time_us(device.replace({"link.pcie_generation": 4}), MB) == approx(58, abs=0.1)
    assert copy_time_us(device.replace({"link.lanes": 4}), MB) == approx(408)


@pytest.mark.parametrize(("engines", "time_us"), [(1, 800), (2, 500)])
def test_directions_overlap_only_with_two_engines(engines, time_us):
    p = program({"link.copy_engines": engines})
    data = p.buffer("data", 4 * MB)
    for at in range(4):
        p.stream(at).upload(data.part(at, 4))
        p.stream(at).download(data.part(at, 4))
    assert p.run().time_us == approx(time_us)


def test_an_engine_takes_copies_in_the_order_of_issue():
    p = program()
    for stream in "ab":
        p.stream(stream).upload(p.buffer("x", MB), p.buffer("y", MB))
    assert [span.stream for span in gpu_spans(p.run())] == list("aabb")


@pytest.mark.parametrize(
    ("memory", "size", "time_us"), [("pinned", MB, 100), ("pageable", MB, 170), ("pageable", 9, 70)]
)
def test_only_a_large_pageable_upload_holds_the_host(memory, size, time_us):
    p = program()
    p.stream().upload(p.buffer("x", size, memory))
    p.compute(70)
    assert p.run().time_us == approx(time_us)


def test_events_order_streams_and_the_host_waits_for_just_one():
    p = program()
    first, second, third = map(p.stream, "abc")
    first.upload(p.buffer("x", MB))
    second.wait(first.record("up"))
    second.download(p.buffer("y", 2 * MB))
    first.synchronize()
    p.compute(10)
    third.record("late")
    timeline = p.run()
    assert (timeline.time_us, timeline.events_us) == (approx(300), approx({"up": 100, "late": 110}))
    assert (timeline.busy_us(), timeline.busy_us("download")) == approx((300, 200))
    assert p.run() == timeline


def test_l2_carries_a_buffer_until_others_push_it_out():
    p = program()
    a, b, c, d = (p.buffer(name, "f32[8192]") for name in "abcd")
    copy(p.stream(), b, a)
    copy(p.stream(), c, b)
    p.stream().upload(p.buffer("all of L2 but half of c", (128 - 16) << 10))
    copy(p.stream(), d, c)
    spans = [span for span in p.run().spans if span.kind == "kernel"]
    cold, warm = alone_us(), alone_us(cache="warm")
    assert warm < 0.8 * cold
    assert [span.warmth for span in spans] == [0, 1, 0.5]
    assert [s.end_us - s.start_us for s in spans] == approx([cold, warm, (cold + warm) / 2])


def test_parts_and_wholes_find_each_other_in_l2():
    whole, l2 = make_buffer("x", 400, "pinned"), Residency(1000)
    assert [l2.use([Use(whole.part(at, 4), 100, True)]) for at in (0, 1, 0)] == [0, 0, 1]
    assert l2.use([Use(whole, 400, True)]) == 0.5
    assert l2.use([Use(whole.part(3, 4), 100, True)]) == 1


@given(st.lists(st.lists(st.tuples(st.integers(1, 3000), st.booleans()), min_size=1), max_size=4))
def test_a_repeat_is_fully_warm_whatever_its_size(launches):
    l2 = Residency(1000)
    for buffers in launches:
        uses = [Use(at, size, is_read) for at, (size, is_read) in enumerate(buffers)]
        assert 0 <= l2.use(uses) <= 1
        assert l2.use(uses) == approx(1)


def test_each_distinct_launch_is_predicted_once_for_each_cache_state(monkeypatch):
    caches, examine = [], kernels.examine
    monkeypatch.setattr(
        kernels,
        "examine",
        lambda job, **options: caches.append(job.report.cache) or examine(job, **options),
    )
    p = program()
    a, b = (p.buffer(name, "f32[8192]") for name in "ab")
    for out, x in [(a, b), (b, a)] * 500:
        copy(p.stream(), out, x)
    [total] = p.run().totals()
    assert caches == ["cold", "warm"]
    assert (total.calls, total.time_us) == (1000, approx(alone_us() + 999 * alone_us(cache="warm")))


@pytest.mark.parametrize(("call_ns", "each_us"), [(1000, 2), (9000, 9)])
def test_a_graph_saves_the_hosts_calls_and_part_of_the_gpus_cost(call_ns, each_us):
    costs = {"dispatch.stream_launch_ns": 2000, "dispatch.graph_launch_ns": 500}
    plain, graphed = (program(costs | {"host.call_ns": call_ns}) for _ in range(2))
    with graphed.capture() as graph:
        for p in (plain, graphed) * 10:
            copy(p.stream(), blocks=1)
    graphed.stream().replay(graph)
    body_us = alone_us(1, "warm")
    intervals = [
        b.end_us - a.end_us for p in (plain, graphed) for a, b in pairwise(gpu_spans(p.run())[-2:])
    ]
    assert intervals == approx([max(each_us, 2 + body_us), 0.5 + body_us])


def test_each_replay_has_its_own_events():
    p = program()
    with p.capture() as graph:
        p.stream("a").upload(p.buffer("x", MB))
        p.stream("b").wait(p.stream("a").record())
        p.stream("b").download(p.buffer("y", MB))
    for _ in range(3):
        p.stream().replay(graph)
    assert p.run().time_us == approx(600)


@pytest.mark.parametrize(("blocks", "times_alone"), [(1, 1), (64, 2)])
def test_small_kernels_share_the_chip_and_large_ones_queue(blocks, times_alone):
    p = program()
    for name in "ab":
        copy(p.stream(name), *(p.buffer(name, 1024 * blocks) for _ in range(2)), blocks)
    assert p.run().time_us == approx(times_alone * alone_us(blocks))


def test_a_light_user_keeps_its_speed_beside_two_heavy_ones():
    demands = tuple(Demand(1, {"dram": share}) for share in (1, 0.2, 0.8))
    assert speeds(demands) == approx((0.4, 1, 0.5))
    assert speeds((Demand(1, slots=0.75), Demand(1, slots=0.5), Demand(1, slots=0.1))) == (
        1,
        0.5,
        0,
    )


SHARES = st.dictionaries(st.sampled_from("abc"), st.floats(0.01, 1))


@given(st.lists(st.builds(Demand, st.just(1), SHARES, st.floats(0, 1)), min_size=1, max_size=6))
def test_no_resource_is_overdrawn_and_the_first_always_advances(demands):
    found = speeds(tuple(demands))
    assert found[0] > 0 and max(found) <= 1
    for name in "abc":
        assert sum(d.shares.get(name, 0) * v for d, v in zip(demands, found, strict=True)) < 1.0001


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from("udksw"), st.integers(0, MB))))
def test_a_stream_does_one_thing_at_a_time_and_loses_nothing(steps):
    p = program(COSTS)
    for name, kind, size in steps:
        stream, data = p.stream(name), p.buffer("data", size, ("pinned", "pageable")[size % 2])
        {
            "u": lambda s, data: s.upload(data),
            "d": lambda s, data: s.download(data),
            "k": lambda s, data: copy(s, blocks=2),
            "s": lambda s, data: s.synchronize(),
            "w": lambda s, data: s.wait(p.stream(0).record()),
        }[kind](stream, data)
    timeline = p.run()
    spans = gpu_spans(timeline)
    assert len(spans) == sum(kind in "udk" for _, kind, _ in steps)
    assert sum(s.size_bytes for s in spans) == sum(n for _, kind, n in steps if kind in "ud")
    assert all(span.end_us <= timeline.time_us for span in spans)
    for name in "012":
        own = [span for span in spans if span.stream == name]
        assert all(a.end_us <= b.start_us for a, b in pairwise(own))


def test_zero_copy_moves_both_ways_at_once_and_shares_the_link():
    p = program()
    copy(p.stream(), *(p.buffer(name, 1 << 20, "zero-copy") for name in "ab"), 1024)
    one_way_us = (1 << 20) / 1e4
    assert p.run().time_us == approx(one_way_us)
    p.stream("other").upload(p.buffer("c", 1 << 20))
    assert p.run().time_us == approx(2 * one_way_us)


def test_a_load_of_host_memory_has_the_links_latency():
    p = program({"link.load_latency_ns": 1500})
    copy(p.stream(), None, p.buffer("x", np.zeros(256, np.float32), "zero-copy"), 1)
    assert p.run().time_us == approx(alone_us(1) + 1, abs=0.01)


def test_a_process_of_ones_own_takes_its_share():
    def other_tenant(machine):
        yield machine.env.timeout(50)
        yield machine.occupy(1000, upload=0.5)

    p = program()
    p.stream().upload(p.buffer("x", MB))
    assert p.run(other_tenant).time_us == approx(150)


def test_offloading_breaks_even_where_the_times_cross():
    device, args = TEXTBOOK.replace(COSTS), {"out": "f32[n]", "x": "f32[n]"}
    job = Offload(COPY, device, "n/256", 256, args, upload=["x"], download=["out"])
    size, gpu_us, cpu_us = job.break_even(2 * 65.536, 1 << 16)
    assert gpu_us < cpu_us == approx(size / 500)
    assert job.run(size - 512).time_us > (size - 512) / 500
    assert job.break_even("n / 2000", 1 << 16) is None
    times = {count: run.time_us for count, run in job.chunked(1 << 16, (1, 4, 64, 512)).items()}
    assert times[4] < times[1] < times[64] and 512 not in times


def test_only_work_in_proportion_to_n_is_cut_and_a_fixed_buffer_is_copied_once():
    def job(length):
        return Offload(COPY, TEXTBOOK, "n/256", 256, {"out": "f32[n]", "x": length}, ["x"], ["out"])

    assert list(job("f32[n*n]").chunked(1024)) == [1]
    calls = {total.name: total.calls for total in job("f32[1024]").run(1024, 4).totals()}
    assert calls == {"x": 1, "copy": 4, "out": 4}


def in_graph(p, action):
    with p.capture():
        action()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda p: p.buffer("x", -1), "buffer x"),
        (lambda p: p.buffer("x", 2.5), "whole number of bytes"),
        (lambda p: p.buffer("x", 8, "managed"), "pinned or pageable or zero-copy"),
        (lambda p: p.buffer("x", "f32[10]").part(0, 3), "divides its 10 elements"),
        (lambda p: p.stream().upload("x"), "Program.buffer"),
        (lambda p: p.stream().upload(p.buffer("x", 8, "zero-copy")), "stays on the host"),
        (lambda p: p.compute(float("nan")), "0 or more"),
        (lambda p: copy(p.stream(), p.buffer("x", 8)), "out"),
        (lambda p: in_graph(p, p.synchronize), "graph cannot hold"),
        (lambda p: in_graph(p, partial(p.stream().wait, p.stream().record())), "graph's edge"),
        (lambda p: [p.stream(at) for at in range(2000)], "1,024 streams"),
    ],
)
def test_a_mistake_is_refused_where_it_is_made(mistake, message):
    with pytest.raises(GpusimError, match=message):
        mistake(program())
