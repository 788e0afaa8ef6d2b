"""Sectors and bank conflicts, counted from PTX, against known figures and brute force."""

from collections import Counter
from functools import cache

import numpy as np
import pytest
from hypothesis import given, strategies as st
from launches import Case
from textbook import TEXTBOOK, ptx_kernel

import gpusim

LANES = np.arange(32)
IDLE = -1
OPERANDS = {
    1: ("u8", "%r4"),
    2: ("u16", "%r4"),
    4: ("u32", "%r4"),
    8: ("v2.u32", "{%r4, %r5}"),
    16: ("v4.u32", "{%r4, %r5, %r6, %r7}"),
}
FROM_A_TABLE = """mov.u64 %d1, table; mad.wide.u32 %d1, %t, 4, %d1; ld.const.s32 %r1, [%d1];
    setp.lt.s32 %p, %r1, 0; @%p ret;"""
AFFINE = """ld.param.v4.u32 {%r1, %r2, %r3, %r4}, [steps];
    mad.lo.u32 %r1, %t, %r2, %r1; mad.lo.u32 %r1, %b, %r3, %r1;"""


@cache
def increment(index, space, width):
    """Each thread loads, changes and stores the element whose number ``index`` leaves in %r1."""
    kind, registers = OPERANDS[width]
    base = "mov.u64 %d2, tile;" if space == "shared" else "mov.u64 %d2, %a;"
    return ptx_kernel(
        f"""{index} {base} mad.wide.u32 %d2, %r1, {width}, %d2;
        ld.{space}.{kind} {registers}, [%d2]; add.u32 %r4, %r4, 1;
        st.{space}.{kind} [%d2], {registers};""",
        ".param .u64 a, .param .align 16 .b8 steps[16]",
        ".const .align 4 .s32 table[256]; .shared .align 16 .b8 tile[49152];",
    )


def counted(space, width, elements, device=TEXTBOOK):
    """The counters of one block, whose threads each have an element or are IDLE."""
    kernel, args = increment(FROM_A_TABLE, space, width), {"table": np.array(elements, "i4")}
    return gpusim.predict(kernel, device, grid=1, block=len(elements), args=args).counters


def requests(elements, width, warp_size):
    """For each warp with an active lane, the bytes of each such lane."""
    warps = (elements[at : at + warp_size] for at in range(0, len(elements), warp_size))
    found = (
        {lane: range(e * width, (e + 1) * width) for lane, e in enumerate(warp) if e != IDLE}
        for warp in warps
    )
    return [each for each in found if each]


def sectors(request):
    return len({byte // 32 for span in request.values() for byte in span})


def passes(request, device, is_load):
    """The wavefronts of a request, and the fewest that its words could need.

    Wide accesses go in half- or quarter-warps. A load needs half as many of those if all lanes
    that differ in their lowest bit, or all that differ in the next, read the same address.
    """
    banks, bank_bytes = device.shared.banks, device.shared.bank_bytes
    width = max(len(span) for span in request.values())
    group = device.warp_size // max(width // bank_bytes, 1)
    is_paired = any(
        all(request.get(lane ^ bit, span) == span for lane, span in request.items())
        for bit in (1, 2)
    )
    group *= 2 if is_load and is_paired else 1
    words = {(lane // group, b // bank_bytes) for lane, span in request.items() for b in span}
    wavefronts = ideal = 0
    for phase in {phase for phase, _ in words}:
        in_bank = Counter(word % banks for each, word in words if each == phase)
        wavefronts += max(in_bank.values())
        ideal += -(-in_bank.total() // banks)
    return wavefronts, ideal


def assert_matches_brute_force(counters, space, found, device):
    for kind in ("load", "store"):
        expected = {"requests": len(found)}
        if space == "global":
            expected["sectors"] = sum(map(sectors, found))
        else:
            both = [passes(each, device, kind == "load") for each in found]
            expected["wavefronts"] = sum(wavefronts for wavefronts, _ in both)
            expected["bank_conflicts"] = sum(wavefronts - ideal for wavefronts, ideal in both)
        assert {name: getattr(counters, f"{space}_{kind}_{name}") for name in expected} == expected


@pytest.mark.parametrize(
    ("width", "elements", "expected"),
    [
        *((4, stride * LANES, min(4 * stride, 32)) for stride in (1, 2, 3, 4, 8, 32, 33)),
        *((4, offset + LANES, 5 if offset % 8 else 4) for offset in (1, 7, 8, 31, 32)),
        *((width, LANES, width) for width in OPERANDS),
        (4, 0 * LANES + 9, 1),
        (4, LANES[::-1], 4),
        (4, LANES % 2 * 1000, 2),
        (4, np.where(LANES < 9, LANES, IDLE), 2),
        (8, LANES + 1, 9),
        (16, LANES + 1, 17),
        (16, 2 * LANES, 32),
    ],
)
def test_sectors_of_one_warp(width, elements, expected):
    counters = counted("global", width, elements)
    assert counters.global_load_requests == 1
    assert counters.global_load_sectors == counters.global_store_sectors == expected
    assert counters.dram_read_bytes == 32 * expected


@pytest.mark.parametrize(
    ("width", "elements", "wavefronts", "conflicts"),
    [
        *((4, s * LANES, np.gcd(s, 32), np.gcd(s, 32) - 1) for s in (1, 2, 3, 4, 12, 32, 33, 64)),
        (4, LANES + 5, 1, 0),
        (4, 0 * LANES, 1, 0),
        (4, LANES // 8, 1, 0),
        (4, LANES // 8 * 32, 4, 3),
        (4, np.where(LANES < 3, 32 * LANES, IDLE), 3, 2),
        (1, LANES, 1, 0),
        (2, 64 * LANES, 32, 31),
        (8, LANES, 2, 0),
        (8, 2 * LANES, 4, 2),
        (8, 0 * LANES, 1, 0),
        (8, LANES // 2, 1, 0),
        (16, LANES, 4, 0),
        (16, 2 * LANES, 8, 4),
        (16, 8 * LANES, 32, 28),
        (16, 9 * LANES, 4, 0),
        (16, 0 * LANES, 2, 0),
    ],
)
def test_bank_conflicts_of_one_warp(width, elements, wavefronts, conflicts):
    counters = counted("shared", width, elements)
    assert counters.shared_load_wavefronts == wavefronts
    assert counters.shared_load_bank_conflicts == conflicts


@pytest.mark.parametrize(
    ("warp_size", "banks", "stride", "conflicts"),
    [(32, 16, 1, 0), (32, 16, 2, 2), (32, 33, 32, 0), (32, 33, 33, 31), (64, 32, 2, 2)],
)
def test_other_numbers_of_lanes_and_banks(warp_size, banks, stride, conflicts):
    device = TEXTBOOK.replace({"warp_size": warp_size, "shared.banks": banks})
    counters = counted("shared", 4, stride * np.arange(warp_size), device)
    assert (counters.shared_load_requests, counters.shared_load_bank_conflicts) == (1, conflicts)


spaces = pytest.mark.parametrize("space", ["global", "shared"])
widths = st.sampled_from(list(OPERANDS))
devices = st.fixed_dictionaries(
    {
        "warp_size": st.sampled_from([32, 8, 16, 64]),
        "shared.banks": st.sampled_from([32, 1, 7, 16, 33, 64]),
        "shared.bank_bytes": st.sampled_from([4, 8]),
    }
).map(TEXTBOOK.replace)
elements = st.just(IDLE) | st.integers(0, 40) | st.integers(0, 90).map(lambda row: 32 * row)


@spaces
@given(devices, widths, st.lists(elements, min_size=20, max_size=100), st.sampled_from([1, 2]))
def test_any_pattern_against_brute_force(space, device, width, pattern, neighbours):
    pattern = np.repeat(pattern, neighbours).tolist()
    found = requests(pattern, width, device.warp_size)
    assert_matches_brute_force(counted(space, width, pattern, device), space, found, device)


@spaces
@given(devices, widths, st.tuples(*[st.integers(0, 33)] * 3), st.integers(1, 9), st.integers(1, 80))
def test_affine_patterns_over_a_grid(space, device, width, steps, grid, block):
    offset, stride, pitch = steps
    kernel, args = increment(AFFINE, space, width), {"steps": np.array([*steps, 0], "u4").tobytes()}
    counters = gpusim.predict(kernel, device, grid=grid, block=block, args=args).counters
    rows = ([offset + stride * t + pitch * b for t in range(block)] for b in range(grid))
    found = [each for row in rows for each in requests(row, width, device.warp_size)]
    assert_matches_brute_force(counters, space, found, device)


@pytest.mark.parametrize("n", [64, 4096])
def test_a_naive_matmul_at_any_size(n):
    """A warp is two rows of 16 threads: A gives each row one word, and B both the same 16."""
    result = Case("nvcc/matmul_naive", (n // 16, n // 16), (16, 16), {3: n}).predict(TEXTBOOK)
    warps, counters = n * n // 32, result.counters
    assert result.sampling.is_exact == (n == 64)
    assert counters.global_load_requests == warps * n * 2
    assert counters.global_load_sectors == warps * n * (2 + 2)
    assert counters.global_store_sectors == warps * 4
    assert result.flops.fp32 == 2 * n**3
