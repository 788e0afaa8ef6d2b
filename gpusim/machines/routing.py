"""Plan a permutation beforehand, by colouring the edges of a bipartite multigraph."""

import networkx as nx
import numpy as np

from gpusim._util.arrays import Array
from gpusim._util.grouping import grouped


def edge_colours(sources: Array, targets: Array, nodes: int) -> Array:
    """A colour for each edge of a regular bipartite multigraph, such that no two at a node match.

    By König's theorem the graph has a perfect matching, and is still regular without it. Each
    matching found is used as often as its edges allow, so there are at most ``nodes ** 2``.
    """
    ends = list(zip(sources.tolist(), (targets + nodes).tolist(), strict=True))
    edges = grouped(range(len(ends)), ends.__getitem__)
    graph, colours, used = nx.Graph(list(edges)), np.empty(len(sources), int), 0
    while used < len(sources) // nodes:
        partner = nx.bipartite.hopcroft_karp_matching(graph, range(nodes))
        pairs = [(node, partner[node]) for node in range(nodes)]
        repeats = min(len(edges[pair]) for pair in pairs)
        taken = [[edges[pair].pop() for _ in range(repeats)] for pair in pairs]
        colours[taken] = used + np.arange(repeats)
        graph.remove_edges_from(pair for pair in pairs if not edges[pair])
        used += repeats
    return colours


def conflict_free_order(places: Array, width: int) -> Array:
    """An order of the words in which no warp has a bank conflict, in its reads or its writes."""
    colours = edge_colours(np.arange(len(places)) % width, places % width, width)
    return np.argsort(colours, kind="stable")


def three_passes(places: Array, columns: int) -> tuple[Array, Array, Array]:
    """Split a permutation of a matrix into three: within rows, within columns, and within rows.

    Each word goes to the column of its colour, then to its final row, then to its place. Each
    result has a row for each row or column of the matrix, with the new positions of its words.
    """
    rows, row = len(places) // columns, np.arange(len(places)) // columns
    final_row, final_column = np.divmod(places, columns)
    colour = edge_colours(row, final_row, rows)
    middle, last = np.empty((columns, rows), int), np.empty((rows, columns), int)
    middle[colour, row], last[final_row, colour] = final_row, final_column
    return colour.reshape(rows, columns), middle, last


def digit_passes(places: Array, width: int) -> list[Array]:
    """A permutation of ``width ** k`` words as 2k - 1, each of which changes one digit.

    In base ``width``, these are digits 0, 1, ..., k - 1, ..., 1, 0 of a word's address.
    """
    if len(places) <= width:
        return [places]
    first, columns, last = three_passes(places, width)
    starts = np.arange(0, len(places), width)[:, None]
    inner = np.array([digit_passes(column, width) for column in columns]).transpose(1, 2, 0)
    passes = [starts + first, *(inner * width + np.arange(width)), starts + last]
    return [each.ravel() for each in passes]
