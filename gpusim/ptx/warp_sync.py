"""Find the warp-wide instructions at which lanes in different branches may meet."""

from collections import defaultdict
from itertools import pairwise

import networkx as nx

from gpusim.ptx.flow import Flow, syncs_warp
from gpusim.ptx.syntax import Instruction

_WITH_MEMBERS = ("shfl", "vote", "match", "redux", "elect", "bar")


def find_partners(flow: Flow) -> dict[Instruction, tuple[Instruction, ...]]:
    """For each such instruction, all that have the same qualifiers.

    They are left out if each comes on every path to, or on every path from, its neighbour.
    """
    places: dict[str, list[tuple[Instruction, int]]] = defaultdict(list)
    for block in flow.blocks_of():
        for each in block.instructions:
            if each.opcode in _WITH_MEMBERS and each.sources and syncs_warp(each):
                places[each.mnemonic].append((each, block.index))
    before = nx.immediate_dominators(flow.graph, 0) if places else {}
    partners = {}
    for found in places.values():
        if any(
            (a.guard and b.guard)
            or not (_leads(before, second, first) or _leads(flow.post_dominators, first, second))
            for (a, first), (b, second) in pairwise(found)
        ):
            alike = tuple(each for each, _ in found)
            partners.update(dict.fromkeys(alike, alike))
    return partners


def _leads(parents: dict[int, int], node: int, ancestor: int) -> bool:
    while node != ancestor and parents.get(node, node) != node:
        node = parents[node]
    return node == ancestor
