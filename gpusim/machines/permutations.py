"""Offline permutation: ``b[places[i]] = a[i]``, with time to plan for ``places`` beforehand."""

import math

import numpy as np
from numpy.typing import ArrayLike

from gpusim._util.arrays import Array
from gpusim.machines.inputs import hierarchical, permutation, require, vector
from gpusim.machines.machine import HMM, MemoryMachine, Words
from gpusim.machines.routing import conflict_free_order, digit_passes, three_passes
from gpusim.machines.stages import IDLE
from gpusim.machines.transposes import transpose_tiles


def bit_reversal(size: int) -> Array:
    """The permutation that reverses the bits of each index."""
    require(size > 0 and size.bit_count() == 1, "a size that is a power of two")
    return np.arange(size).reshape([2] * (size.bit_length() - 1)).T.ravel()


def distribution(machine: MemoryMachine, places: ArrayLike) -> int:
    """The stages of a direct permutation's writes, summed over its warps: D in the closed form."""
    given = permutation(places, np.size(places))
    words = np.pad(given, (0, -len(given) % machine.width), constant_values=IDLE)
    return int(machine.stages_of(words.reshape(-1, machine.width)).sum())


def direct_permutation(machine: MemoryMachine, values: ArrayLike, places: ArrayLike) -> Array:
    """Each thread reads a word and its place, and writes it there."""
    a = machine.array(vector(values))
    return _scatter(machine, a, permutation(places, len(a))).values


def conflict_free_permutation(
    machine: MemoryMachine, values: ArrayLike, places: ArrayLike
) -> Array:
    """For a DMM: each warp moves one perfect matching from source banks to target banks."""
    a = machine.array(vector(values))
    given = permutation(places, len(a))
    require(len(a) % machine.width == 0, "a size that the width divides")
    order = conflict_free_order(given, machine.width)
    s, d, b = machine.array(order), machine.array(given[order]), _like(machine, a)
    for i in machine.rounds(len(a)):
        b[d[i]] = a[s[i]]
    return b.values


def coalesced_permutation(machine: MemoryMachine, values: ArrayLike, places: ArrayLike) -> Array:
    """For a UMM: change one digit of the address at a time, so every access is to one group."""
    a, w = machine.array(vector(values)), machine.width
    digits = round(math.log(len(a), w)) if w > 1 else 0
    require(digits and w**digits == len(a), "a size that is a power of the width")
    for at, moves in enumerate(digit_passes(permutation(places, len(a)), w)):
        stride = w ** (digits - 1 - abs(digits - 1 - at))
        a = _scatter(machine, a, moves) if stride == 1 else _across(machine, a, moves, stride)
        machine.barrier()
    return a.values


def scheduled_permutation(machine: MemoryMachine, values: ArrayLike, places: ArrayLike) -> Array:
    """On an HMM: permute the rows of a square, then its columns, then its rows again."""
    hmm, a = hierarchical(machine), machine.array(vector(values))
    r = math.isqrt(len(a))
    require(r * r == len(a) and r % hmm.width == 0, "a square size whose side the width divides")
    require(hmm.threads_per_dmm % r == 0, f"a multiple of {r} threads in each DMM")
    first, *others = three_passes(permutation(places, len(a)), r)
    a = _within_rows(hmm, a, first)
    for moves in others:
        turned = _like(hmm, a)
        hmm.barrier()
        transpose_tiles(hmm, a, turned, r)
        hmm.barrier()
        a = _within_rows(hmm, turned, moves)
    return a.values


def _like(machine: MemoryMachine, a: Words) -> Words:
    return machine.zeros(len(a), a.values.dtype)


def _scatter(machine: MemoryMachine, a: Words, places: Array) -> Words:
    table, b = machine.array(places), _like(machine, a)
    for i in machine.rounds(len(a)):
        b[table[i]] = a[i]
    return b


def _across(machine: MemoryMachine, a: Words, places: Array, stride: int) -> Words:
    """Each thread takes ``width`` words that lie ``stride`` apart, and puts them back reordered."""
    w, b = machine.width, _like(machine, a)
    source = machine.array(np.argsort(places) // stride % w)
    for i in machine.rounds(len(a) // w):
        own = [i // stride * stride * w + i % stride + t * stride for t in range(w)]
        kept = np.stack([a[each] for each in own])
        for each in own:
            b[each] = kept[source[each], np.arange(len(i))]
    return b


def _within_rows(machine: HMM, a: Words, moves: Array) -> Words:
    """Permute each row in shared memory, without conflicts."""
    r, threads = len(moves), machine.threads_per_dmm
    orders = np.array([conflict_free_order(row, machine.width) for row in moves])
    s, d = machine.array(orders), machine.array(np.take_along_axis(moves, orders, axis=1))
    before, after = (machine.shared(threads, a.values.dtype) for _ in range(2))
    b = _like(machine, a)
    for i in machine.rounds(len(a)):
        own, row = i % threads, i % threads - i % r
        before[own] = a[i]
        machine.local_barrier()
        after[row + d[i]] = before[row + s[i]]
        machine.local_barrier()
        b[i] = after[own]
    return b
