"""The time that requests take beyond L1: the network, L2's slices and DRAM's channels.

Every server is reserved when the request is sent, and the request waits for the slowest of them.
So no server idles while it has work, and an idle machine answers in exactly its latency.
"""

import math

from gpusim._util.jit import inlined
from gpusim.engine.caches import (
    READ,
    WRITE,
    age,
    clear_traffic,
    home_of,
    opens_page,
    scatter,
    spread,
    touch,
)
from gpusim.engine.state import NONE, TICKS, Chip, Record
from gpusim.lower.footprints import bit_count

_MISS_RUN_SECTORS, _MOST_AWAITED_SECTORS = 8, 64
_STEP_STRIDE = 4099
_MEMORY_TICKS = 2048 * TICKS
"""DRAM's utilisation and its mix of reads and writes are averaged over this long."""
_LEAST_IDLE = 0.2
"""Past this, waits no longer grow by the queueing formula, but by the channels' own backlog."""


@inlined
def expect(m: Chip, warp: Record, site: int, sectors: int) -> bool:
    """With rates in place of tags: earn credit for a request, and say whether it is due a miss."""
    if len(m.rates) == 0:
        return False
    rate = m.rates[m.blocks[warp.block].epoch, site]
    credit = m.credits[rate.account]
    credit.awaited = min(credit.awaited, _MOST_AWAITED_SECTORS) + rate.awaited * sectors
    credit.missed += rate.missed * sectors
    credit.far += rate.far * sectors
    is_due: bool = credit.missed > 0
    return is_due


@inlined
def request(
    m: Chip,
    warp: Record,
    site: int,
    line: int,
    entry: Record,
    sectors: int,
    kind: int,
    is_due: bool,
    now: int,
) -> int:
    """Send some sectors of a line to L2. Returns when a read's data is back, or a write is in."""
    spec, tally, outcome = m.spec, m.tally[0], m.l2.outcome[0]
    sm = warp.sm
    count = bit_count(sectors)
    touch(m.l2, spec, sm % spec.partitions, line, entry, sectors, kind)
    if len(m.rates):
        _draw(m, warp, site, line, count, kind, is_due)
    elif outcome.fetched:
        outcome.opens *= _is_first_on_page(m, warp, line)
    served = now
    if not warp.is_merging:
        served = max(
            _cross(m, m.sms[sm], count, kind, now, warp.weight),
            _look_up(m, line, count, kind, now, warp.weight),
        )
    done = served + spec.l2_latency + outcome.is_far * spec.far
    if outcome.fetched + outcome.written_back > 0:
        served = max(served, _transfer(m, line, now, warp.weight))
    if outcome.missed:
        done = served + _dram_latency(m, line)
    elif outcome.is_awaited:
        done = max(served, m.chip[0].dram_free_at - spec.burst) + _dram_latency(m, line)
    if outcome.missed or outcome.is_awaited:
        for slot in (outcome.near_slot, outcome.home_slot):
            if slot != NONE:
                m.l2.cache.lines[slot].ready_at = done
    if kind == READ:
        tally.l2_reads += count * warp.weight
        tally.l2_misses += outcome.missed * warp.weight
    else:
        tally.l2_writes += count * warp.weight
    m.chip[0].end = max(m.chip[0].end, served)
    latest: int = served if kind == WRITE else max(done, outcome.ready_at)
    return latest


@inlined
def _is_first_on_page(m: Chip, warp: Record, line: int) -> bool:
    """A block's warps open a page once in each step, however far apart they have drifted."""
    step = m.blocks[warp.block].sequence * _STEP_STRIDE + warp.first_access
    return opens_page(m.block_pages, (line >> m.spec.page_bits) + (step << 36))


@inlined
def _draw(m: Chip, warp: Record, site: int, line: int, count: int, kind: int, is_due: bool) -> None:
    """Make up an outcome, such that on the whole each instruction keeps to its rates.

    What the timed SMs find in their own share of L2 is a hit, whatever the rates say.
    """
    outcome, chip = m.l2.outcome[0], m.chip[0]
    rate = m.rates[m.blocks[warp.block].epoch, site]
    credit = m.credits[rate.account]
    is_new, outcome.is_awaited = outcome.missed > 0, False
    m.tally[0].l2_new += outcome.missed * warp.weight
    age(m.l2.clock, outcome.inserted, warp.loop_weight - 1)
    clear_traffic(outcome)
    outcome.is_far = home_of(m.spec, line) != warp.sm % m.spec.partitions
    if is_new and is_due and credit.missed > -_MISS_RUN_SECTORS:
        outcome.missed = count
        outcome.fetched, outcome.opens = count * rate.fetched, count * rate.opens
        credit.missed -= count
    elif kind == READ:
        outcome.is_awaited = is_new and credit.awaited > 0
        credit.awaited -= count * outcome.is_awaited
        outcome.is_far = outcome.is_far and credit.far > 0
        credit.far -= count * outcome.is_far
    chip.dirty_allowance -= count * rate.dirtied * warp.weight
    if kind != READ and chip.dirty_allowance < 0:
        outcome.written_back = dirtied = count * rate.dirtied
        outcome.refilled, outcome.reopens = dirtied * rate.unfilled, dirtied * rate.write_opens


@inlined
def _cross(m: Chip, sm: Record, count: int, kind: int, now: int, weight: float) -> int:
    """Pass through the SM's port. The latency covers the first sector."""
    start: int
    if kind == READ:
        busy = int(count * m.spec.read_port)
        start = max(sm.read_port_free_at, now)
        sm.read_port_free_at = start + busy
        m.tally[0].read_port_busy += busy * weight
    else:
        busy = int(count * m.spec.write_port)
        start = max(sm.write_port_free_at, now)
        sm.write_port_free_at = start + busy
        m.tally[0].write_port_busy += busy * weight
    return start + busy - busy // count


@inlined
def _reserve(m: Chip, server: int, busy: float) -> int:
    """SMs come in turn within an epoch, so a shared server counts from the epoch's start."""
    start: int = max(m.servers[server], m.chip[0].now)
    m.servers[server] = start + int(busy + 0.5)
    return start


@inlined
def _crowded(m: Chip, first: int, count: int, server: int, busy: float) -> int:
    """When one of ``count`` servers would start, had it also served the SMs not simulated.

    Some queues grow while others run dry. The load of n times as many SMs strays from even by the
    root of n times as much, or of half that since the hash spreads their streams evenly. So much of
    each request falls here, and the rest on all alike.
    """
    stands_for, pool, own = m.spec.stands_for, m.crowds[first], m.crowds[server]
    if stands_for == 1:
        return 0
    start = max(own.free_at + pool.offered - own.seen, m.chip[0].now)
    uneven = math.sqrt((1 + stands_for) / 2)
    own.free_at, own.seen = start + busy * uneven, pool.offered
    pool.offered += busy * (stands_for - uneven) / count
    return int(start - m.spec.burst)


@inlined
def _look_up(m: Chip, line: int, count: int, kind: int, now: int, weight: float) -> int:
    """Use a slice of L2: its data banks, and for a read its port too."""
    spec, chip = m.spec, m.chip[0]
    busy = max(count * spec.slice_write, spec.write_request * (kind == WRITE))
    if kind == READ:
        busy, now = count * spec.slice_bank, max(now, _reply(m, line, count, weight))
    first = spec.channels + spec.slices
    server = first + spread(line, spec.slices)
    start = max(_reserve(m, server, busy), _crowded(m, first, spec.slices, server, busy))
    together = max(chip.l2_bank_free_at, chip.now)
    chip.l2_bank_free_at = together + int(busy * spec.stands_for / spec.slices + 0.5)
    m.tally[0].l2_bank_busy += busy * weight
    latest: int = max(now, start, together - spec.burst)
    return latest


@inlined
def _reply(m: Chip, line: int, count: int, weight: float) -> int:
    """Use a slice's port, and one in each partition for a far line.

    The slices together also serve the SMs that are not simulated.
    """
    spec, chip = m.spec, m.chip[0]
    busy, server = count * spec.slice_read, spec.channels + spread(line, spec.slices)
    start = _reserve(m, server, busy)
    if m.l2.outcome[0].is_far:
        start = max(start, _reserve(m, spec.channels + spread(line + (1 << 49), spec.slices), busy))
        busy *= 2
    start = max(start, _crowded(m, spec.channels, spec.slices, server, busy))
    together = max(chip.l2_port_free_at, chip.now)
    chip.l2_port_free_at = together + int(busy * spec.stands_for / spec.slices + 0.5)
    m.tally[0].l2_port_busy += busy * weight
    latest: int = max(start, together - spec.burst)
    return latest


@inlined
def _transfer(m: Chip, line: int, now: int, weight: float) -> int:
    """Use a DRAM channel for the outcome's reads and write-backs."""
    spec, chip, outcome, tally = m.spec, m.chip[0], m.l2.outcome[0], m.tally[0]
    reads, writes = outcome.fetched + outcome.refilled, outcome.written_back
    busy = reads * spec.dram_read + writes * spec.dram_write + (reads + writes) * chip.mix_ticks
    busy += (outcome.opens + outcome.reopens) * spec.dram_open
    chip.recent_busy += busy * spec.stands_for / spec.channels
    busy = max(busy, (reads + writes) * spec.dram_path)
    channel = spread(line + (1 << 50), spec.channels)
    start = max(_reserve(m, channel, busy), _crowded(m, 0, spec.channels, channel, busy))
    share = busy * spec.stands_for / spec.channels
    together = max(chip.dram_free_at, chip.now)
    chip.dram_free_at = together + int(share + 0.5)
    chip.recent_reads += reads
    chip.recent_writes += writes
    tally.dram_reads += reads * weight
    tally.dram_writes += writes * weight
    tally.dram_busy += busy * weight
    latest: int = max(now, start, together - spec.burst, _fill(m, reads, weight) - spec.burst)
    return latest


@inlined
def _fill(m: Chip, reads: float, weight: float) -> int:
    """Use the paths from the channels into L2, which writes do not share."""
    chip, busy = m.chip[0], reads * m.spec.dram_read_path
    start: int = max(chip.fill_free_at, chip.now)
    chip.fill_free_at = start + int(busy * m.spec.stands_for / m.spec.channels + 0.5)
    m.tally[0].fill_busy += busy * weight
    return start


@inlined
def _dram_latency(m: Chip, line: int) -> int:
    """The idle latency, a wait behind other reads, and perhaps the rest of a burst of writes.

    The waits are drawn by address, and neighbouring lines share them.
    """
    spec, chip, place = m.spec, m.chip[0], line >> m.spec.interleave_bits
    wait = -chip.mean_wait * math.log(_chance(place + (1 << 51)))
    wait += spec.write_burst * max(1 - _chance(place + (1 << 52)) / (chip.writing + 1e-9), 0)
    latency: int = spec.dram_latency + m.l2.outcome[0].is_far * spec.dram_far + int(wait)
    return latency


@inlined
def _chance(seed: int) -> float:
    """A number that looks uniform between 0 and 1."""
    return (scatter(seed, 1024) + 0.5) / 1024


@inlined
def _pace(m: Chip, weight: float) -> float:
    """What is left of a request's service while heavier work makes the clock run faster."""
    return float(min(weight / m.chip[0].mean_weight, 1.0))


@inlined
def serialise(m: Chip, warp: Record, line: int, updates: int, sectors: int, now: int) -> int:
    """When L2 finishes an atomic on a line. It applies updates to one address in turn."""
    line >>= m.spec.interleave_bits
    spec, hot = m.spec, m.hot_lines[scatter(line, len(m.hot_lines))]
    sm = warp.sm
    if hot.line != line:
        hot.line, hot.free_at, hot.sm, hot.is_contended, hot.busy = line, 0, sm, False, 0
    hot.is_contended |= hot.sm != sm
    each = max(updates * spec.l2_atomic, sectors * spec.l2_atomic_sector)
    busy = int(each * (spec.stands_for if hot.is_contended else 1))
    start = max(hot.free_at, m.chip[0].now)
    hot.free_at = start + int(busy * _pace(m, warp.weight))
    hot.busy += busy * warp.weight
    m.tally[0].hottest = max(m.tally[0].hottest, hot.busy)
    finish: int = max(now, start) + (updates - 1) * spec.l2_atomic
    m.chip[0].end = max(m.chip[0].end, finish, hot.free_at)
    return finish


@inlined
def age_averages(m: Chip, elapsed: int) -> None:
    """Between epochs: update DRAM's utilisation, and the cost of turning its bus around."""
    chip = m.chip[0]
    kept = _MEMORY_TICKS / (_MEMORY_TICKS + elapsed)
    chip.recent_reads *= kept
    chip.recent_writes *= kept
    chip.recent_busy *= kept
    utilisation = min(chip.recent_busy / _MEMORY_TICKS, 1.0)
    chip.mean_wait = m.spec.loaded_latency * utilisation / max(1 - utilisation, _LEAST_IDLE)
    total = chip.recent_reads + chip.recent_writes + 1e-9
    chip.writing = utilisation * chip.recent_writes / total
    chip.mix_ticks = 4 * chip.recent_reads * chip.recent_writes / total**2 * m.spec.dram_mix
