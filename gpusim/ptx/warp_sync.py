"""Find the ``.sync`` instructions that lanes may execute together from different branches."""

from collections import defaultdict
from itertools import pairwise

import networkx as nx

from gpusim.ptx.flow import Flow, syncs_warp
from gpusim.ptx.syntax import Instruction

_WITH_MEMBERS = ("shfl", "vote", "match", "redux", "elect", "bar")


def find_partners(flow: Flow) -> dict[Instruction, tuple[Instruction, ...]]:
    """For each such instruction, all that have the same opcode and modifiers.

    A set is left out if each dominates the next, or is post-dominated by it.
    """
    places: dict[str, list[tuple[Instruction, int]]] = defaultdict(list)
    for block in flow.blocks_of():
        for each in block.instructions:
            if each.opcode in _WITH_MEMBERS and each.sources and syncs_warp(each):
                places[each.mnemonic].append((each, block.index))
    before = nx.immediate_dominators(flow.graph, 0) if places else {}
    after = flow.post_dominators if places else {}
    partners = {}
    for found in places.values():
        if any(
            (a.guard and b.guard)
            or not (_is_under(before, second, first) or _is_under(after, first, second))
            for (a, first), (b, second) in pairwise(found)
        ):
            alike = tuple(each for each, _ in found)
            partners.update(dict.fromkeys(alike, alike))
    return partners


def _is_under(parents: dict[int, int], node: int, ancestor: int) -> bool:
    while node != ancestor and parents.get(node, node) != node:
        node = parents[node]
    return node == ancestor
