"""Nakano's machines, against times that are worked out by hand or by the plain timing rule."""

import doctest
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import sympy
from hypothesis import given, strategies as st
from launches import CORPUS
from manuals import read_manual
from textbook import ptx_kernel

import gpusim
from gpusim import GpusimError, machines
from gpusim.expressions import FUNCTIONS
from gpusim.machines import DMM, HMM, UMM
from gpusim.machines.routing import edge_colours

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("warps", "latency", "times"),
    [([7, 5, 15, 0, 10, 11, 12, 9], 5, [7, 9]), ([0, 1, 5, 10, 8, 9, 14, 15], 3, [5, 7])],
)
def test_one_access_by_two_warps(warps, latency, times):
    both = DMM(4, latency, 8), UMM(4, latency, 8)
    for machine in both:
        assert machine.array(range(16))[np.array(warps)].tolist() == warps
    assert [machine.time for machine in both] == times


def test_requests_for_one_address_merge_and_idle_warps_are_skipped():
    machine = DMM(width=4, latency=5, threads=10)
    a = machine.array(range(1, 17))
    with machine.where(machine.thread >= 7), machine.where(machine.thread != 8):
        assert a[np.full(10, 12)].tolist() == [0] * 7 + [13, 0, 13]
    assert (machine.time, machine.stages) == (2 + 4, {"global": 0, "shared": 2})


def test_a_barrier_drains_the_pipeline():
    free, stepped = UMM(4, 3, 16), UMM(4, 3, 16, in_step=True)
    for machine in (free, stepped):
        machines.contiguous_access(machine, range(32))
    assert (free.time, stepped.time) == (8 + 2, 2 * (4 + 2))


def test_dmms_work_side_by_side_and_share_global_memory():
    machine = HMM(width=2, latency=10, threads=4, dmms=2)
    own, common = machine.shared(16), machine.zeros(4)
    own[machine.rank * 2] = machine.dmm + 1  # two stages in each DMM, at once
    assert machine.time == 2
    common[machine.thread] = own[machine.rank * 2]  # two more, then one global stage each
    assert (machine.time, common.values.tolist()) == (4 + 2 + 9, [1, 1, 2, 2])


@pytest.mark.parametrize(("barrier", "time"), [(HMM.local_barrier, 11), (HMM.barrier, 14)])
def test_a_local_barrier_holds_only_its_own_dmm(barrier, time):
    machine = HMM(width=4, latency=10, threads=8, dmms=2)
    own, common = machine.shared(16), machine.zeros(8)
    with machine.where(machine.dmm == 0):
        common[machine.thread] = 1
    barrier(machine)
    own[machine.rank * (1 + 3 * machine.dmm)] = 1  # one stage in DMM 0, and four in DMM 1
    assert machine.time == time


@pytest.mark.parametrize(("first", "second"), ["rw", "wr", "ww"])
@pytest.mark.parametrize(
    ("distance", "barrier", "is_safe"),
    [
        (1, None, True),
        (2, None, False),
        (2, HMM.local_barrier, True),
        (4, HMM.local_barrier, False),
        (4, HMM.barrier, True),
    ],
)
def test_a_missing_barrier_is_found(first, second, distance, barrier, is_safe):
    machine = HMM(width=2, latency=1, threads=8, dmms=2)
    a = machine.zeros(8)
    use = {"r": a.__getitem__, "w": lambda i: a.__setitem__(i, 1)}
    use[first](machine.thread)
    if barrier:
        barrier(machine)
    if is_safe:
        use[second](machine.thread ^ distance)
        assert a.values.all()
    else:
        with pytest.raises(GpusimError, match="barrier"):
            use[second](machine.thread ^ distance)


def test_a_word_that_many_warps_read_is_not_the_last_reader_s_to_write():
    machine = DMM(2, 1, 4)
    a = machine.zeros(1)
    a[np.zeros(4, int)]
    with machine.where(machine.thread == 3), pytest.raises(GpusimError, match="word 0"):
        a[np.zeros(4, int)] = 1


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: DMM(0, 1, 4), "width=0"),
        (lambda: UMM(4, 1.5, 4), "latency=1.5"),
        (lambda: UMM(4, 1, 10**12), "threads="),
        (lambda: HMM(4, 1, 9, dmms=2), "multiple of dmms"),
        (lambda: next(DMM(2, 1, 4).rounds(8 / 2)), "count=4.0"),
        (lambda: DMM(2, 1, 4).zeros(3)[np.arange(4)], "thread 3 uses word 3"),
        (lambda: DMM(2, 1, 4).zeros(9)[np.arange(9)], "up to 4 threads"),
        (lambda: DMM(2, 1, 4).zeros(9)[0], "array of integers"),
        (lambda: DMM(2, 1, 4).zeros(9).__setitem__(np.arange(4), [1, 2]), "one for each"),
        (lambda: machines.replay(DMM(2, 1, 2), [[[0]], [[1]]]), "more threads"),
        (lambda: machines.replay(DMM(2, 1, 2), [[[0, -1]]]), "from 0 up"),
        (lambda: machines.direct_permutation(DMM(2, 1, 2), [5, 6], [1, 1]), "a permutation"),
        (lambda: machines.rotating_transpose(UMM(2, 1, 2), np.eye(3)), "width divides"),
        (lambda: machines.hierarchical_sum(UMM(2, 1, 2), [1]), "an HMM"),
        (lambda: machines.pairwise_sum(UMM(2, 1, 2), []), "numbers"),
        (lambda: machines.trial("sort", UMM(2, 1, 2), 4), "pairwise_sum"),
        (lambda: machines.closed_form("convolution", "DMM"), "give HMM"),
        (lambda: machines.closed_form("pairwise_sum", "DMM").time_on(DMM(2, 1, 2), n=6), "power"),
        (lambda: machines.as_device(HMM(2, 1, 4, 2)), "a DMM or a UMM"),
        (lambda: machines.mean_congestion("RAZ", "stride", 4), "RAS"),
    ],
)
def test_bad_input_is_refused(attempt, message):
    with pytest.raises(GpusimError, match=message):
        attempt()


@given(st.integers(1, 6), st.integers(1, 9), st.data())
def test_no_two_edges_at_a_node_have_one_colour(nodes, degree, data):
    sources = np.arange(nodes * degree) % nodes
    targets = np.array(data.draw(st.permutations(sources.tolist())))
    colours = edge_colours(sources, targets, nodes)
    for ends in (sources, targets):
        assert sorted(zip(ends, colours, strict=True)) == list(product(range(nodes), range(degree)))


@pytest.mark.parametrize(
    "name", ["stride_access", "pairwise_sum", "simple_prefix_sums", "optimal_prefix_sums"]
)
def test_algorithms_are_right_where_no_closed_form_holds(name):
    assert all(machines.trial(name, UMM(3, 2, 7), n).is_right for n in (1, 5, 23))


def test_a_closed_form_is_an_expression_in_plain_symbols():
    n, p, w, latency = sympy.symbols("n p w l")
    form = machines.closed_form("scheduled_permutation", "HMM")
    assert form.time.subs({p: n, "d": 1}) == 32 * n / w + 16 * latency - 16
    assert form.lower_bound == sympy.Max(n / w, n * latency / p)


@pytest.mark.parametrize("width", [1, 2, 3, 4, 5])
def test_expected_congestion_equals_enumeration(width):
    fullest = [max(map(balls.count, balls)) for balls in product(range(width), repeat=width)]
    assert machines.expected_congestion(width) == Fraction(sum(fullest), len(fullest))


@pytest.mark.parametrize(("layout", "write_stages"), [("plain", 8), ("RAP", 1)])
def test_permute_shift_removes_the_conflicts_of_a_transpose(layout, write_stages):
    machine, matrix = DMM(8, 1, 64), np.arange(64).reshape(8, 8)
    result = machines.shifted_transpose(machine, matrix, machines.row_shifts(layout, 8))
    assert (result == matrix.T).all()
    assert machine.time == 8 * (1 + write_stages)


@pytest.mark.parametrize("kind", [DMM, UMM])
@pytest.mark.parametrize("width", [32, 6])
def test_a_kernel_takes_as_long_as_the_same_algorithm(kind, width):
    """Six slots for blocks of one warp, and a last round that is partly idle."""
    kernel, n = gpusim.load(CORPUS / "peer/vecadd.ptx"), 20 * width + 1
    traced, written = kind(width, 9, 6 * width), kind(width, 9, 6 * width)
    time = machines.launch(traced, kernel, grid=21, block=width, args={3: n})
    a, b, c = (written.zeros(n) for _ in range(3))
    for i in written.rounds(n):
        c[i] = a[i] + b[i]
    assert (time, traced.time, traced.stages) == (written.time, written.time, written.stages)


def test_a_kernel_with_shared_memory_and_a_barrier():
    """Each of 8 warps copies 4 rows in, and after the barrier 4 out."""
    kernel = gpusim.load(CORPUS / "peer/transpose_padded.ptx")
    machine = HMM(width=32, latency=100, threads=256, dmms=1)
    time = machines.launch(machine, kernel, grid=(2, 2), block=(32, 8), args={2: 64})
    assert time == 4 * 2 * (4 * 101 + 7)
    assert machine.stages == {"global": 256, "shared": 256}


def test_a_wide_access_requests_all_its_words():
    body = "mad.wide.u32 %d1, %t, 16, %a; ld.global.v4.f32 {%f1, %f2, %f3, %f4}, [%d1];"
    assert machines.launch(UMM(32, 10, 32), ptx_kernel(body), grid=1, block=32) == 4 + 9


def test_kernels_that_do_not_fit_the_model_are_refused():
    with pytest.raises(GpusimError, match="128 threads"):
        machines.launch(HMM(32, 1, 64, dmms=2), ptx_kernel(""), grid=1, block=64)
    with pytest.raises(GpusimError, match="warp accesses"):
        stores = ptx_kernel("st.global.u32 [%a], %t;" * 200)
        machines.launch(UMM(32, 1, 1024), stores, grid=4096, block=1024)
    with pytest.raises(GpusimError, match="whole blocks"):
        machines.launch(DMM(32, 1, 64), ptx_kernel("bar.sync 1, 32;"), grid=1, block=64)


def test_the_manual_s_examples_give_what_it_shows(monkeypatch):
    monkeypatch.chdir(ROOT)
    failed, attempted = doctest.testfile(
        "docs/machines.md", module_relative=False, encoding="utf-8"
    )
    assert attempted and not failed


def test_the_manual_lists_every_algorithm_and_function():
    manual = read_manual("machines") + read_manual("cli")
    assert [
        name for name in (*machines.algorithms(), *FUNCTIONS) if f"`{name}`" not in manual
    ] == []
