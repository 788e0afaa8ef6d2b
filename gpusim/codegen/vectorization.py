"""Merge neighbouring shared or constant accesses into wide ones, and reuse repeated loads."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from gpusim.codegen.operations import LOADS, Op, Trait, Unit
from gpusim.codegen.value_analysis import Facts

_WIDTHS_BYTES = {"shared": (16, 8), "const": (8,)}
_FENCES = (Unit.AWAIT, Unit.BRANCH, Unit.BARRIER, Unit.FENCE)


def merge(ops: list[Op], facts: Facts) -> dict[Op, Op]:
    """Which operation takes over from each one that is no longer needed."""
    replaced: dict[Op, Op] = {}
    for run in _runs(ops):
        by_offset: dict[int, Op] = {}
        for op in run:
            first = by_offset.setdefault(_offset(op), op)
            if first is not op and op.unit in LOADS:
                replaced[op] = first
        for width in _widths_bytes(run[0]):
            for group in _groups(list(by_offset.values()), width, facts):
                keeper = _widen(group, width, facts)
                replaced |= {op: keeper for op in group if op is not keeper}
                for op in group:
                    del by_offset[_offset(op)]
    return {op: replaced.get(keeper, keeper) for op, keeper in replaced.items()}


def _offset(op: Op) -> int:
    return op.address.constant if op.address else 0


def _width(op: Op) -> int:
    return op.site.width_bytes if op.site else 0


def _widths_bytes(op: Op) -> tuple[int, ...]:
    return _WIDTHS_BYTES.get(op.site.space, ()) if op.site and _width(op) >= 4 else ()


def _runs(ops: list[Op]) -> Iterator[list[Op]]:
    """Accesses of one kind to one base, with nothing between them that they could not pass."""
    runs: dict[Hashable, list[Op]] = defaultdict(list)
    starts: dict[str, Op] = {}  # of the present row of like accesses, in each space
    for op in ops:
        if op.unit in _FENCES:
            starts.clear()
        if not op.site or not op.address:
            continue
        start = starts.setdefault(op.site.space, op)
        if start.unit != op.unit:
            start = starts[op.site.space] = op
        if (op.unit in LOADS or op.unit == Unit.SHARED_STORE) and not op.traits & Trait.VOLATILE:
            runs[start, op.address.key, _width(op)].append(op)
    yield from runs.values()


def _misalignment(op: Op, width: int, facts: Facts) -> int | None:
    """How far its address is known to be past a multiple of a width."""
    address = op.origin.address
    residue = facts.residue(address.base) if address else None
    if not address or not residue or residue.modulus < width:
        return None
    return (residue.remainder + address.offset) % width


def _groups(ops: list[Op], width: int, facts: Facts) -> Iterator[list[Op]]:
    """The accesses that fill one aligned window. A load may leave a quarter of it unused."""
    windows = defaultdict(list)
    for op in ops:
        if _width(op) < width and (past := _misalignment(op, width, facts)) is not None:
            windows[_offset(op) - past].append(op)
    for group in windows.values():
        spare = width // 4 if group[0].unit in LOADS else 0
        if len(group) * _width(group[0]) >= width - spare:
            yield group


def _widen(group: list[Op], width: int, facts: Facts) -> Op:
    """A load stays where the first was, and a store where the last was."""
    is_load = group[0].unit in LOADS
    keeper = group[0 if is_load else -1]
    if keeper.site:
        shift = -(_misalignment(keeper, width, facts) or 0)
        keeper.site = keeper.site._replace(width_bytes=width, shift_bytes=shift)
    if is_load:
        keeper.words = width // 4
    else:
        keeper.needs = list(dict.fromkeys(need for op in group for need in op.needs))
    return keeper
