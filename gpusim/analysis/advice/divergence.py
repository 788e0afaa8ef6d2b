"""Divergent branches, and the trace that results if threads on the same path share a warp."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import networkx as nx
import numpy as np

from gpusim._util.arrays import Array
from gpusim.analysis.advice.sample import Cost, TraceSample, trace_edit
from gpusim.ptx.flow import EXIT, BasicBlock, Flow
from gpusim.trace.masks import Mask
from gpusim.trace.records import Access, Step, Trace
from gpusim.trace.values import Part

_MOST_BRANCHES = 16
_LEAST_SAVING = 0.05
"""A share of all warp instructions. Removing a bounds check at the grid's edge saves less."""


def costs(sample: TraceSample) -> Iterator[Cost]:
    """Each line with a branch after which regrouped threads would need fewer warp instructions."""
    trace, flow = sample.lowering.trace, sample.prepared.job.program.flow
    branches = {block.instructions[-1]: block for block in _divergent_blocks(trace.steps)}
    whole = _instructions(trace.steps)[0]
    for line, instructions in sample.by_line(branches).items():
        region = frozenset().union(*(_region(flow, branches[each]) for each in instructions))
        (warps, lanes), (regrouped, _) = (
            _instructions([step for step in each.steps if step.block.index in region])
            for each in (trace, _regrouped(region, trace))
        )
        if warps - regrouped >= _LEAST_SAVING * whole:
            size = sample.placement.device.warp_size
            description = f"a divergent branch, with {lanes / warps:.0f} of {size} lanes active"
            yield Cost("divergence", line, description, trace_edit(partial(_regrouped, region)))


def _divergent_blocks(steps: Sequence[Step]) -> list[BasicBlock]:
    """The basic blocks at whose end warps diverge most often."""
    splits: Counter[BasicBlock] = Counter()
    for step, following in pairwise(steps):
        if following.mask is not step.mask and following.block.index in step.block.successors:
            before, after = step.mask.lanes_per_warp, following.mask.lanes_per_warp
            splits[step.block] += int(((after > 0) & (after < before)).sum())
    return [block for block, _ in (+splits).most_common(_MOST_BRANCHES)]


def _region(flow: Flow, branch: BasicBlock) -> frozenset[int]:
    """The basic blocks between a branch and its immediate post-dominator."""
    reconvergence = flow.post_dominators.get(branch.index, EXIT)
    graph = nx.restricted_view(flow.graph, [reconvergence], [])
    firsts = set(branch.successors) - {reconvergence}
    return frozenset(firsts.union(*(nx.descendants(graph, each) for each in firsts)))


def _instructions(steps: Sequence[Step]) -> Array:
    """The warp instructions and the thread instructions of an average thread block."""
    total = np.zeros(2)
    for step in steps:
        for at, active in enumerate((step.mask.warps, step.mask.lanes_per_warp)):
            total[at] += len(step.block.instructions) * (active * step.weight).sum(axis=1).mean()
    return total


def _order(steps: Sequence[Step]) -> Array:
    """Each block's threads, sorted by the instructions that they execute, the most first."""
    work: Counter[Mask] = Counter()
    for step in steps:
        # The low bits tell apart different paths of the same length.
        work[step.mask] += (len(step.block.instructions) << 10) + step.block.index % 1024
    totals = sum(mask.lanes * amount for mask, amount in work.items())
    return np.argsort(np.negative(totals), axis=1, kind="stable")


def _regrouped(region: frozenset[int], trace: Trace) -> Trace:
    """Sort each block's threads by their path within the region. Each keeps its addresses."""
    inside = [step for step in trace.steps if step.block.index in region]
    if not inside:
        return trace
    moved = _Permutation(_order(inside), inside[0].mask.warp_size)
    steps = [moved.step(step) if step.block.index in region else step for step in trace.steps]
    return replace(trace, steps=steps)


class _Permutation:
    """Masks, addresses and weights in a new order of threads. Equal ones stay one object."""

    def __init__(self, order: Array, warp_size: int) -> None:
        self._order, self._warp_size = order, warp_size
        self._mask = cache(lambda mask: Mask(self._lanes(mask.lanes), warp_size))
        self._part = cache(lambda part: part and Part(self._lanes(part.array)))
        self._weights: dict[int, Array] = {}

    def step(self, step: Step) -> Step:
        accesses = list(map(self._access, step.accesses))
        return Step(step.block, self._mask(step.mask), accesses, self._weight(step.weight))

    def _lanes(self, values: Array) -> Array:
        values, order = np.broadcast_arrays(values, self._order)
        return np.take_along_axis(values, order, axis=1)

    def _access(self, access: Access) -> Access:
        address = access.address._replace(lanes=self._part(access.address.lanes))
        return access._replace(address=address, mask=self._mask(access.mask))

    def _weight(self, weight: float | Array) -> float | Array:
        """A new warp's sampling weight is the mean of its threads' old weights."""
        if not isinstance(weight, np.ndarray) or weight.shape[1] == 1:
            return weight
        if id(weight) not in self._weights:
            lanes = self._lanes(weight.repeat(self._warp_size, axis=1))
            self._weights[id(weight)] = lanes.reshape(len(lanes), -1, self._warp_size).mean(axis=2)
        return self._weights[id(weight)]
