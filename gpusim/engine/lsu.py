"""An SM's load/store unit: shared memory's banks, and L1."""

from gpusim._util.jit import inlined
from gpusim.codegen.operations import Trait, Unit
from gpusim.engine.caches import ATOMIC, READ, WRITE, claim_in_l1, prefetch_line
from gpusim.engine.memory import expect, request, serialise
from gpusim.engine.state import TICKS, Chip, Record
from gpusim.lower.footprints import bit_count
from gpusim.lower.records import Stream

# numba sees an enumeration's members as objects, and plain integers as constants.
_SHARED_ATOMIC, _GLOBAL_LOAD = int(Unit.SHARED_ATOMIC), int(Unit.GLOBAL_LOAD)
_GLOBAL_STORE, _LOCAL_STORE = int(Unit.GLOBAL_STORE), int(Unit.LOCAL_STORE)
_GLOBAL_ATOMIC, _CONSTANT = int(Unit.GLOBAL_ATOMIC), int(Unit.CONSTANT)
_SKIPS_L1, _COMBINED = int(Trait.SKIPS_L1), int(Trait.COMBINED)
_RETRIES, _NO_WAIT = int(Trait.RETRIES), int(Trait.NO_WAIT)
_FEW_LINES = 4


@inlined
def kind_of(unit: int) -> int:
    """What a unit that goes through the caches asks of L2."""
    return READ if unit < _GLOBAL_STORE else ATOMIC if unit == _GLOBAL_ATOMIC else WRITE


@inlined
def footprint_of(
    stream: Stream, chunk: Record, access: Record, row: int, number: int, warps: int
) -> Record:
    """The footprint of one warp of the block in some row of its batch."""
    own_row = stream.words[chunk.words + access.rows + row * access.row_stride]
    return stream.footprints[chunk.footprints + access.footprints + own_row * warps + number]


@inlined
def base_line(stream: Stream, chunk: Record, access: Record, row: int, line_bits: int) -> int:
    """The line from which a block's footprints count."""
    base: int = stream.words[chunk.words + access.bases + row * access.base_stride]
    line: int = (base + access.offset) >> line_bits
    return line


@inlined
def access_memory(m: Chip, warp: Record, op: Record, now: int) -> int:
    """Carry out a memory operation. Returns when its result is ready."""
    timing, sm = m.timing[op.unit], m.sms[warp.sm]
    if op.access < 0:
        latency: int = timing.latency
        return _occupy(m, warp, sm, timing.interval, now) + latency
    chunk = m.chunks[warp.chunk]
    access = m.stream.accesses[chunk.accesses + warp.first_access + op.access]
    footprint = footprint_of(m.stream, chunk, access, warp.row, warp.number, m.spec.warps_per_block)
    if footprint.wavefronts == 0:  # with every lane off, it still takes its turn
        return now if op.unit == _CONSTANT else _occupy(m, warp, sm, m.spec.idle_request, now)
    if op.unit >= _GLOBAL_LOAD:
        return _through_l1(m, warp, op, sm, access, footprint, now)
    if op.unit == _CONSTANT:
        warp.free_at = now + footprint.addresses * TICKS
        return int(warp.free_at - TICKS + timing.latency)
    each = m.spec.shared_atomic if op.unit == _SHARED_ATOMIC else m.spec.wavefront
    rounds = footprint.repeats if op.traits & _RETRIES else 0
    busy = max(footprint.wavefronts * each * (1 + (rounds > 0)), timing.interval)
    last_pass = _occupy(m, warp, sm, busy, now) + (footprint.wavefronts - 1) * each
    if rounds:
        warp.free_at = last_pass + rounds * 2 * (timing.latency + m.timing[Unit.BRANCH.value].hold)
    return int(max(last_pass + timing.latency, warp.free_at))


@inlined
def _occupy(m: Chip, warp: Record, sm: Record, busy: int, now: int) -> int:
    """Queue for the unit. Returns when the instruction gets it."""
    start: int = max(sm.lsu_free_at, now)
    sm.lsu_free_at = start + busy
    m.stats[warp.op].lsu_busy += busy * warp.weight
    return start


@inlined
def _through_l1(
    m: Chip, warp: Record, op: Record, sm: Record, access: Record, footprint: Record, now: int
) -> int:
    spec, chunk, kind = m.spec, m.chunks[warp.chunk], kind_of(op.unit)
    first = chunk.lines + access.lines + footprint.first_line
    passes = max(footprint.wavefronts * spec.wavefront, _tag_ticks(m, footprint, first))
    busy = max(passes, int(footprint.ideal * spec.l1_wavefront), m.timing[op.unit].interval)
    start = _occupy(m, warp, sm, busy, now)
    done = start + passes - TICKS + m.timing[op.unit].latency
    base = base_line(m.stream, chunk, access, warp.row, spec.line_bits)
    warp.is_merging = kind == WRITE and _merges(m, warp, footprint, base, first, now)
    is_due = expect(m, warp, access.site, footprint.sectors)
    is_cached = (kind == READ and not op.traits & _SKIPS_L1) or op.unit == _LOCAL_STORE
    if footprint.line_count > _FEW_LINES and not is_cached and m.l2.cache.sets:
        for at in range(first, first + footprint.line_count):
            prefetch_line(m.l2, spec, base + m.stream.lines[at].line)
    for at in range(first, first + footprint.line_count):
        entry = m.stream.lines[at]
        line, sectors = base + entry.line, entry.sectors
        state = m.l1.lines[0]
        state.ready_at = 0
        if is_cached:
            state = _allocate(m, warp, sm, line)
            start = max(start, sm.lsu_free_at - busy)
            sectors &= ~state.valid if kind == READ else sectors
            state.valid |= sectors
        if kind == READ:
            m.tally[0].l1_hits += bit_count(entry.sectors & ~sectors) * warp.weight
            m.tally[0].l1_misses += bit_count(sectors) * warp.weight
        if sectors:
            answer = request(m, warp, access.site, line, entry, sectors, kind, is_due, start)
            _absorb(m, warp, op, sm, state, line, footprint, start, answer)
        done = max(done, state.ready_at)
    return int(now if kind == WRITE or op.traits & _NO_WAIT else done)


@inlined
def _tag_ticks(m: Chip, footprint: Record, first: int) -> int:
    """How long a request's lookups take. Two lines side by side never share a bank of tags."""
    count, lines = footprint.line_count, m.stream.lines
    if count == 2 and lines[first + 1].line == lines[first].line + 1:
        return int(max(TICKS, 2 * m.spec.tag))
    return int(TICKS + (count - 1) * m.spec.tag)


@inlined
def _merges(m: Chip, warp: Record, footprint: Record, base: int, first: int, now: int) -> bool:
    """Whether a store finds the sectors of the warp's previous one still waiting in L1."""
    line = base + m.stream.lines[first].line
    is_same = line == warp.store_line and footprint.sectors == warp.store_sectors
    is_soon = now - warp.stored_at <= m.spec.write_queue
    warp.store_line, warp.store_sectors, warp.stored_at = line, footprint.sectors, now
    merges: bool = is_same and is_soon and footprint.line_count <= m.spec.merged_store_lines
    return merges


@inlined
def _allocate(m: Chip, warp: Record, sm: Record, line: int) -> Record:
    """A line's state in L1. Taking the place of one that is still on its way stalls the unit."""
    state = claim_in_l1(m.l1, warp.sm, line) if m.l1.sets else m.l1.lines[0]
    if state.line != line or m.l1.sets == 0:
        sm.lsu_free_at = max(sm.lsu_free_at, state.ready_at)
        state.line, state.valid, state.ready_at = line, 0, 0
    return state


@inlined
def _absorb(
    m: Chip,
    warp: Record,
    op: Record,
    sm: Record,
    state: Record,
    line: int,
    footprint: Record,
    start: int,
    answer: int,
) -> None:
    """Note L2's answer. Nobody waits for a write, unless too many are under way."""
    kind = kind_of(op.unit)
    accepted = answer
    if kind == ATOMIC:
        updates = 1 if op.traits & _COMBINED else footprint.repeats
        spread = footprint.sectors // footprint.line_count
        spread *= footprint.addresses > footprint.line_count
        accepted = serialise(m, warp, line, updates, spread, start)
        answer = max(answer, accepted + m.spec.l2_latency)
        accepted = answer - m.spec.dram_latency
    if kind != READ:
        sm.lsu_free_at = max(sm.lsu_free_at, accepted - m.spec.write_queue)
    if kind != WRITE:
        state.ready_at = max(state.ready_at, answer)
