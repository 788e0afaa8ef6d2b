"""Sums and prefix sums."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpusim._util.arrays import Array
from gpusim.machines.inputs import hierarchical, require, vector
from gpusim.machines.machine import HMM, MemoryMachine, Words


def pairwise_sum(machine: MemoryMachine, values: ArrayLike) -> Any:
    """Add the upper half to the lower half until one word is left."""
    a = machine.array(vector(values))
    _fold(a, len(a), machine.rounds, machine.barrier)
    return a.values[0]


def hierarchical_sum(machine: MemoryMachine, values: ArrayLike) -> Any:
    """On an HMM: each thread adds up its words, each DMM its threads, and one DMM the DMMs."""
    hmm, a = hierarchical(machine), machine.array(vector(values))
    require(hmm.dmms <= hmm.threads_per_dmm, "at least as many threads in each DMM as DMMs")
    partial = np.zeros(hmm.threads, a.values.dtype)
    for i in hmm.rounds(len(a)):
        partial[: len(i)] += a[i]
    by_dmm = _sum_in_each_dmm(hmm, partial, hmm.threads_per_dmm)
    with hmm.where(hmm.thread < hmm.dmms):
        return _sum_in_each_dmm(hmm, by_dmm[hmm.thread], hmm.dmms).values[0]


def simple_prefix_sums(machine: MemoryMachine, values: ArrayLike) -> Array:
    """The Hillis-Steele scan: each word adds the one 1, 2, 4, ... places before it."""
    given = vector(values)
    n = len(given)
    a, b = (machine.array(np.pad(given, (n, 0))) for _ in range(2))
    for level in range((n - 1).bit_length()):
        for i in machine.rounds(n):
            b[n + i] = a[n + i] + a[n + i - 2**level]
        machine.barrier()
        a, b = b, a
    return a.values[n:]


def optimal_prefix_sums(machine: MemoryMachine, values: ArrayLike) -> Array:
    """A work-efficient scan: an up-sweep builds a tree of sums, and a down-sweep the prefixes."""
    given = vector(values)
    sizes = [2**level for level in range((len(given) - 1).bit_length() + 1)]
    a = machine.array(np.pad(given, (0, sizes[-1] - len(given))))
    tree = [*(machine.zeros(size, given.dtype) for size in sizes[:-1]), a]
    for children, parents in pairwise(reversed(tree)):
        for i in machine.rounds(len(parents)):
            parents[i] = children[2 * i] + children[2 * i + 1]
        machine.barrier()
    before = machine.zeros(1, given.dtype)
    for children in tree[1:]:
        before = _pass_down(machine, before, children)
    for i in machine.rounds(len(a)):
        a[i] += before[i]
    return a.values[: len(given)]


def _pass_down(machine: MemoryMachine, before_parents: Words, children: Words) -> Words:
    before = machine.zeros(len(children), children.values.dtype)
    for i in machine.rounds(len(before_parents)):
        before[2 * i] = left = before_parents[i]
        before[2 * i + 1] = left + children[2 * i]
    machine.barrier()
    return before


def _fold(
    a: Words, count: int, rounds: Callable[[int], Iterator[Array]], barrier: Callable[[], None]
) -> None:
    while count > 1:
        half = -(-count // 2)
        for i in rounds(count - half):
            a[i] += a[i + half]
        barrier()
        count = half


def _sum_in_each_dmm(machine: HMM, partial: Array, count: int) -> Words:
    """The sum over the first ``count`` threads of each DMM, in global memory."""
    shared, sums = machine.shared(count, partial.dtype), machine.zeros(machine.dmms, partial.dtype)
    machine.barrier()
    for i in machine.local_rounds(count):
        shared[i] = partial
    machine.local_barrier()
    _fold(shared, count, machine.local_rounds, machine.local_barrier)
    for i in machine.local_rounds(1):
        sums[machine.dmm] = shared[i]
    machine.barrier()
    return sums
