"""Build a machine, feed it chunks, and collect what it measured."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim._util.progress import report
from gpusim.codegen.compiler import Code
from gpusim.codegen.operations import Unit
from gpusim.devices.spec import Device
from gpusim.engine import state
from gpusim.engine.caches import make_l1, make_l2
from gpusim.engine.core import FINISHED, NEEDS_BATCH, NEEDS_CHUNK, advance
from gpusim.engine.feed import Feed
from gpusim.engine.parameters import PIPES, Scale, parameters, timing_ticks
from gpusim.engine.state import L2, NEVER, NONE, TICKS, Chip, Record
from gpusim.lower.records import Chunk

_EVENTS_BETWEEN_PAUSES = 1 << 21
_HOT_LINES, _BLOCK_PAGES = 1 << 12, 1 << 16


class Sample(NamedTuple):
    """What makes some blocks on some SMs stand for a whole launch."""

    plan: Array
    rates: Array
    dirty_allowance: float  # sectors that can be written before any must go to DRAM


class Measurement(NamedTuple):
    """What one simulation saw. Totals are for the whole chip; launch overhead is not included."""

    cycles: float
    stats: Array  # for each operation; times are in cycles
    tally: Record
    log: Array


def simulate(
    code: Code,
    device: Device,
    scale: Scale,
    batches: Iterator[Iterator[Chunk]],
    *,
    l2: L2 | None = None,
    sample: Sample | None = None,
    progress: tuple[str, float | None] = ("Simulating", None),
    logged: int = 0,
) -> Measurement:
    """Run blocks in the order of their batches. ``progress`` is a stage and its operations.

    With ``logged``, so many of the first SM's instructions are recorded, and the run ends there.
    """
    feed = Feed()
    index, rows = feed.start(next(batches), np.empty(0, np.int64))
    m = _machine(code, device, scale, feed, l2, sample)._replace(log=np.zeros(logged, state.ISSUE))
    chip = m.chip[0]
    chip["batch_chunk"], chip["batch_rows"] = index, rows
    while (status := advance(m, _EVENTS_BETWEEN_PAUSES)) != FINISHED:
        in_use = np.append(m.warps["chunk"], chip["batch_chunk"])
        if status == NEEDS_BATCH:
            chip["batch_chunk"], chip["batch_rows"] = feed.start(next(batches), in_use[:-1])
            chip["batch_next_row"] = 0
        elif status == NEEDS_CHUNK:
            is_dispatching = chip["batch_next_row"] < chip["batch_rows"]
            feed.extend(chip["starved_chunk"], in_use if is_dispatching else in_use[:-1])
            chip["starved_chunk"] = NONE
        feed.storage.release()
        assert feed.stream
        m = m._replace(stream=feed.stream, chunks=feed.chunks)
        stage, operations = progress
        report(stage, min(m.stats["issued"].sum() / operations, 1.0) if operations else None)
    return _measurement(m, scale)


def _machine(
    code: Code, device: Device, scale: Scale, feed: Feed, l2: L2 | None, sample: Sample | None
) -> Chip:
    assert feed.stream
    slots, schedulers = scale.sms * scale.blocks_per_sm, scale.sms * device.sm.schedulers
    warps, servers = slots * scale.warps_per_block, device.dram.channels + 2 * device.l2.slices
    has_mbarriers = bool(np.any(code.ops["access"][code.ops["unit"] == Unit.BARRIER] >= 0))
    m = Chip(
        spec=parameters(device, scale),
        timing=timing_ticks(device),
        ops=code.ops,
        stream=feed.stream,
        chunks=feed.chunks,
        chip=np.zeros(1, state.CHIP),
        sms=np.zeros(scale.sms, state.SM),
        schedulers=np.zeros(schedulers, state.SCHEDULER),
        queues=np.zeros((schedulers, -(-warps // schedulers)), state.ENTRY),
        gates=np.zeros(schedulers * PIPES, np.int64),
        warps=np.zeros(warps, state.WARP),
        scoreboard=np.zeros((warps, code.slots), state.SLOT),
        blocks=np.zeros(slots, state.BLOCK),
        barriers=np.zeros((slots, state.BARRIERS_PER_BLOCK), state.BARRIER),
        mbarriers=np.zeros((slots, state.MBARRIERS_PER_BLOCK * has_mbarriers), state.MBARRIER),
        plan=sample.plan if sample else np.zeros(0, state.PLAN),
        l1=make_l1(device, scale.l1_bytes, scale.sms),
        l2=l2 or make_l2(_with_share_of_l2(device, scale.sms) if sample else device),
        servers=np.zeros(servers, np.int64),
        crowds=np.zeros(servers, state.CROWD),
        block_pages=np.zeros(_BLOCK_PAGES, np.int64),
        hot_lines=np.zeros(_HOT_LINES, state.HOT_LINE),
        rates=sample.rates if sample else np.zeros((0, 0), state.RATE),
        credits=np.zeros(len(code.sites), state.CREDIT),
        tally=np.zeros(1, state.TALLY),
        stats=np.zeros(len(code.ops), state.OP_STATS),
        log=np.zeros(0, state.ISSUE),
    )
    m.chip["starved_chunk"], m.chip["mean_weight"] = NONE, 1
    m.chip["dirty_allowance"] = sample.dirty_allowance / scale.stands_for if sample else 0
    m.sms["next_at"], m.schedulers["next_at"] = NEVER, NEVER
    m.warps["chunk"], m.warps["barrier"] = NONE, NONE
    if l2:
        l2.cache.lines["ready_at"] = 0
    return m


def _with_share_of_l2(device: Device, sms: int) -> Device:
    return device.replace({"l2.size_bytes": device.l2.size_bytes * sms // device.sm.count})


def _measurement(m: Chip, scale: Scale) -> Measurement:
    chip = m.chip[0]
    ports = (
        m.sms[name].max() for name in ("lsu_free_at", "read_port_free_at", "write_port_free_at")
    )
    shared = (chip[name] for name in ("dram_free_at", "l2_port_free_at", "l2_bank_free_at"))
    end = max(chip["end"], m.servers.max(), *shared, *ports)
    pipes = m.gates.max(), m.schedulers["free_at"].max()
    ticks = max(end, *pipes) + chip["dilation"]
    if scale.blocks <= 2 * len(m.blocks):  # its slowest warp kept the same company throughout
        ticks = max(ticks, chip["longest"])
    for table in (m.stats, m.tally):
        for name in table.dtype.names or ():
            is_time = name.endswith("busy") or (table is m.stats and name != "issued")
            table[name] *= (1 if name == "hottest" else scale.stands_for) / (
                TICKS if is_time or name == "hottest" else 1
            )
    return Measurement(float(ticks) / TICKS, m.stats, m.tally[0], m.log[: chip["logged"]])
