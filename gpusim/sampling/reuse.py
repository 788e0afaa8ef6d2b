"""Find each memory instruction's L2 miss rates, with reuse distances longer than a timed sample.

A site is one memory instruction. Traffic is held as plain arrays whose last two axes are the
sites and the fields of TRAFFIC, of which the first is the sectors requested.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import tee
from typing import NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured

from gpusim._util.arrays import Array
from gpusim.codegen.operations import Unit
from gpusim.engine.l2_pass import HELD_LINES, TRAFFIC, CachePass
from gpusim.engine.state import RATE
from gpusim.launch.buffers import REGION_BITS
from gpusim.sampling.census import Census
from gpusim.sampling.job import Job
from gpusim.sampling.window import Batch, most_lines, window

_ENOUGH_WAVES, _ENOUGH_FILLS = 8, 3  # after which L2 is taken to be in its steady state
_MOST_HELD_LINES = 1 << 20
_FAIR_SAMPLE = (0.8, 1.25)
"""If the sampled sets get a share of requests outside this range, a hot line has skewed them."""
_SURELY_HELD = 0.85
"""The part of a set-associative cache that can be filled with hardly a conflict."""
_LOCAL_SPAN = (0, 2**REGION_BITS)
_OUTCOMES = slice(2, None)  # the fields of TRAFFIC that follow the counts of requests
_POOLED_RATES = dict.fromkeys(("fetched", "opens"), "missed")
_POOLED_RATES |= dict.fromkeys(("unfilled", "write_opens"), "dirtied")
"""The rates that a buffer's sites share, each with the traffic of which it is a fraction."""


class _Sites(NamedTuple):
    """What the census says of each site."""

    typical: Array  # traffic, if every sector that it requests were new
    accounts: Array  # the first site that uses the same buffer
    span_sectors: Array  # of that buffer, from the least address of the launch to the greatest

    def pooled(self, amounts: Array) -> Array:
        """For each site, the sum over its buffer."""
        return np.bincount(self.accounts, amounts, len(amounts))[self.accounts]


@dataclass(frozen=True)
class Reuse:
    """Traffic in each stretch of a window of blocks, and for each block beyond it."""

    sites: _Sites
    edges: Array  # of the stretches, in blocks
    window: Array
    steady: Array
    whole: Array  # for the entire launch
    dirty_at_end: float  # sectors

    def rates(self, first_block: int, end_block: int) -> Array:
        """Each site's mean outcomes over some blocks."""
        inside = np.diff(np.clip(self.edges, first_block, end_block))
        outside = end_block - first_block - inside.sum()
        mean = np.tensordot(inside / np.diff(self.edges), self.window, 1) + outside * self.steady
        traffic = _named(np.where(mean[:, :1] > 0, mean, self.whole / self.edges[-1]))
        rates = np.zeros(len(traffic), RATE)
        rates["account"] = self.sites.accounts
        for name in ("missed", "far", "awaited", "dirtied"):
            rates[name] = _ratio(traffic[name], traffic["requested"])
        for name, per in _POOLED_RATES.items():
            part, whole = self.sites.pooled(traffic[name]), self.sites.pooled(traffic[per])
            rates[name] = _ratio(np.maximum(part, 0), whole)
        return rates

    def total(self, name: str) -> float:
        """One kind of traffic, for the entire launch."""
        return float(_named(self.whole)[name].sum())


def find_reuse(job: Job, census: Census) -> Reuse:
    """Run a window of waves through L2 until the launch ends or L2 has been filled a few times."""
    placement, sites = job.placement, _sites(job, census)
    scale = placement.scale(placement.sms, placement.blocks)
    cache = CachePass(placement.device, scale, _held_lines(job, census, sites))
    batches, *again = tee(window(job, census, cache.sampling), 1 + placement.is_warm)
    edges, traffic = _run(job, cache, batches)
    traffic, steady, whole = _extended(sites, edges, traffic, cache.capacity_lines)
    inserted, dirtied = (_named(whole)[name].sum() for name in ("inserted", "dirtied"))
    if not placement.is_warm:
        dirty_at_end = dirtied * min(cache.capacity_lines / max(inserted, 1), 1)
        return Reuse(sites, edges, traffic, steady, whole, dirty_at_end)
    if edges[-1] - edges[0] == placement.blocks or inserted <= cache.capacity_lines:
        edges, traffic = _run(job, cache, again[0])
    else:
        edges, traffic = edges[:1] + np.arange(2), steady[None]
    return Reuse(sites, edges, *_extended(sites, edges, traffic, cache.capacity_lines), 0)


def _held_lines(job: Job, census: Census, sites: _Sites) -> int:
    """How much of L2 the pass holds. A launch that touches few lines could miss a small sample."""
    l1, l2 = job.device.l1, job.device.l2
    buffers = np.unique(sites.accounts[_named(sites.typical)["requested"] > 0])
    spanned = sites.span_sectors[buffers].sum() * l1.sector_bytes / l1.line_bytes
    touched = max(min(spanned, most_lines(job, census)), 1)
    wanted = HELD_LINES * l2.size_bytes / l1.line_bytes / touched
    return int(np.clip(wanted, HELD_LINES, _MOST_HELD_LINES))


def _sites(job: Job, census: Census) -> _Sites:
    numbers, l1 = job.code.sites, job.device.l1
    typical = np.zeros(len(numbers), TRAFFIC)
    for (name, unit, instruction), amount in census.totals.items():
        if name == "sectors" and instruction:
            is_store = unit in (Unit.GLOBAL_STORE, Unit.LOCAL_STORE)
            for field in ("requested", *(("dirtied",) if is_store else ("missed", "fetched"))):
                typical[field][numbers[instruction]] += amount
    typical["inserted"] = typical["requested"] * l1.sector_bytes / l1.line_bytes
    spans = np.array([census.spans.get(each, _LOCAL_SPAN) for each in numbers], float)
    spans = spans.reshape(-1, 2)  # there may be no site
    regions = spans[:, 0] // 2**REGION_BITS
    _, first, buffer = np.unique(regions, return_index=True, return_inverse=True)
    span_bytes = np.array([np.ptp(spans[buffer == each]) for each in range(len(first))])
    span_sectors = span_bytes[buffer] // l1.sector_bytes + 1
    return _Sites(structured_to_unstructured(typical), first[buffer], span_sectors)


def _run(job: Job, cache: CachePass, batches: Iterable[Batch]) -> tuple[Array, Array]:
    """The edges, in blocks, of stretches that grow longer, and the traffic in each."""
    wave, rows, inserted = job.placement.wave, [], 0.0
    edges: list[int] = []
    for batch, stretch in _stretches(batches, wave):
        traffic = np.zeros(len(job.code.sites), TRAFFIC)
        cache.run(batch.stream, batch.skips, stretch, wave, traffic)
        edges += [batch.blocks.start] * (not edges) + [batch.blocks.start + stretch.stop]
        fairness = _ratio(traffic["requested"], traffic["seen"])
        rows.append(structured_to_unstructured(traffic, copy=True))
        rows[-1][:, _OUTCOMES] *= np.clip(fairness, *_FAIR_SAMPLE)[:, None]
        inserted += traffic["inserted"].sum()
        is_long = edges[-1] - edges[0] >= _ENOUGH_WAVES * wave
        if is_long and inserted > _ENOUGH_FILLS * cache.capacity_lines:
            break
    return np.array(edges), np.array(rows)


def _stretches(batches: Iterable[Batch], wave: int) -> Iterator[tuple[Batch, range]]:
    """Cut batches into stretches of whole waves, each a quarter as long as all before it."""
    done = 0
    for batch in batches:
        start = 0
        while start < len(batch.blocks):
            stop = min(start + max(done // wave // 4, 1) * wave, len(batch.blocks))
            yield batch, range(start, stop)
            start, done = stop, done + stop - start


def _extended(
    sites: _Sites, edges: Array, traffic: Array, capacity_lines: int
) -> tuple[Array, Array, Array]:
    """Extrapolate. Gives the traffic of the window, of one block beyond it, and of the launch.

    The window's second half stands for the rest of the launch.
    """
    is_late = edges[1:] > (edges[0] + edges[-1]) / 2
    late, seen = traffic[is_late].sum(axis=0), traffic.sum(axis=0)
    sample = np.where(late[:, :1] > 0, late, np.where(seen[:, :1] > 0, seen, sites.typical))
    unseen = np.maximum(sites.typical[:, :1] - seen[:, :1], 0)
    rest = _ratio(unseen * sample, sample[:, :1])
    steady = late / np.diff(edges)[is_late].sum()
    inside, beyond = _resident(sites, _named(seen), _named(rest), capacity_lines)
    traffic = traffic.copy()
    for amounts, factor in (traffic, inside), (seen, inside), (steady, beyond), (rest, beyond):
        amounts[..., _OUTCOMES] *= factor[:, None]
    return traffic, steady, seen + rest


def _resident(sites: _Sites, seen: Array, rest: Array, capacity_lines: int) -> tuple[Array, Array]:
    """The share of each site's misses that is real, within the window and beyond it.

    Reuse from before the window's start, or from skipped trips, looks like a miss. It shows when
    a buffer is fetched many times over, with too little in between to have pushed it out.
    """
    inside, beyond = (
        np.maximum(sites.pooled(each["fetched"]), sites.pooled(each["dirtied"]))
        for each in (seen, rest)
    )
    new = np.minimum(_ratio(sites.span_sectors, inside + beyond), 1)
    interval = _ratio(new, 1 - new)  # between two fetches, as a part of the launch
    between = np.minimum(new, interval[:, None]) @ (seen["inserted"] + rest["inserted"])
    allowed = np.where(between < _SURELY_HELD * capacity_lines, sites.span_sectors, np.inf)
    return np.minimum(_ratio(allowed, inside), 1), np.clip(_ratio(allowed - inside, beyond), 0, 1)


def _ratio(part: Array, whole: Array) -> Array:
    """``part / whole``, in which 0 / 0 is 0."""
    return np.asarray(part / np.maximum(whole, 1e-30))


def _named(traffic: Array) -> Array:
    return np.asarray(unstructured_to_structured(traffic, TRAFFIC))
