"""Merge neighbouring shared or constant accesses into wide ones, and reuse repeated loads."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from gpusim.codegen.operations import LOADS, SCHEDULING_BARRIERS, Op, Trait, Unit
from gpusim.codegen.value_analysis import ValueAnalysis

_WIDTHS_BYTES = {"shared": (16, 8), "const": (8,)}


def merge(ops: list[Op], analysis: ValueAnalysis) -> dict[Op, Op]:
    """For each access that is no longer needed, the one that replaces it."""
    replaced: dict[Op, Op] = {}
    for run in _runs(ops):
        by_offset: dict[int, Op] = {}
        for op in run:
            first = by_offset.setdefault(op.address.constant, op)
            if first is not op and op.unit in LOADS:
                replaced[op] = first
        site = run[0].site
        for width in _WIDTHS_BYTES.get(site.space, ()) if site and site.width_bytes >= 4 else ():
            for group in _groups(list(by_offset.values()), width, analysis):
                keeper = _widen(group, width, analysis)
                replaced |= {op: keeper for op in group if op is not keeper}
                for op in group:
                    del by_offset[op.address.constant]
    return {op: replaced.get(keeper, keeper) for op, keeper in replaced.items()}


def _width(op: Op) -> int:
    return op.site.width_bytes if op.site else 0


def _runs(ops: list[Op]) -> Iterator[list[Op]]:
    """Accesses of one kind to one base, with nothing between them that they could not pass."""
    runs: dict[Hashable, list[Op]] = defaultdict(list)
    starts: dict[str, Op] = {}  # of the present row of like accesses, in each space
    for op in ops:
        if op.unit in SCHEDULING_BARRIERS:
            starts.clear()
        if not op.site:
            continue
        start = starts.setdefault(op.site.space, op)
        if start.unit != op.unit:
            start = starts[op.site.space] = op
        if (op.unit in LOADS or op.unit == Unit.SHARED_STORE) and not op.traits & Trait.VOLATILE:
            runs[start, op.address.key, _width(op)].append(op)
    yield from runs.values()


def _misalignment(op: Op, width: int, analysis: ValueAnalysis) -> int | None:
    """How far its address is known to be past a multiple of a width."""
    address = op.origin.address
    residue = analysis.residue(address.base) if address else None
    if not address or not residue or residue.modulus < width:
        return None
    return (residue.remainder + address.offset) % width


def _groups(ops: list[Op], width: int, analysis: ValueAnalysis) -> Iterator[list[Op]]:
    """The accesses that fill one aligned window. A load may leave a quarter of it unused."""
    windows = defaultdict(list)
    for op in ops:
        if _width(op) < width and (past := _misalignment(op, width, analysis)) is not None:
            windows[op.address.constant - past].append(op)
    for group in windows.values():
        spare = width // 4 if group[0].unit in LOADS else 0
        if len(group) * _width(group[0]) >= width - spare:
            yield group


def _widen(group: list[Op], width: int, analysis: ValueAnalysis) -> Op:
    """A load stays where the first was, and a store where the last was."""
    is_load = group[0].unit in LOADS
    keeper = group[0 if is_load else -1]
    if keeper.site:
        shift = -(_misalignment(keeper, width, analysis) or 0)
        keeper.site = keeper.site._replace(width_bytes=width, shift_bytes=shift)
    if is_load:
        keeper.words = width // 4
    else:
        keeper.needs = list(dict.fromkeys(need for op in group for need in op.needs))
    return keeper
