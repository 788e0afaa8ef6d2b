"""The critical path of one warp that has its SM to itself, as a count of each latency on it.

The device's latencies choose the path; the counts then let them vary.
"""

from collections import Counter

import numpy as np

from gpusim._util.arrays import Array
from gpusim.analysis.formula.locality import Locality
from gpusim.codegen.lone_warp import WAITS, LoneWarp, Moment, Pending, issues
from gpusim.lower.chunks import Target


def critical_path(block: Locality, target: Target) -> dict[str, float]:
    """The latencies on the path, and the further misses of an SM's first blocks."""
    path = _walk(block, block.misses, target)
    is_same = np.array_equal(block.misses, block.first_misses)
    first = path if is_same else _walk(block, block.first_misses, target)
    return path | {
        "lockstep_loads": min(path["path_memory"], max(path["path_barrier"], 1)),
        "path_common": max(first["path_memory"] - path["path_memory"], 0),
    }


def _walk(block: Locality, is_missed: Array, target: Target) -> dict[str, float]:
    """The path through every step that the block takes. Equal steps are walked once."""
    warp, pending = LoneWarp(target.device), Pending()
    walked: dict[object, tuple[Moment, Pending]] = {}
    times: Counter[Moment] = Counter()
    for step, weight in zip(block.stream.steps.tolist(), block.weights.tolist(), strict=True):
        first_op, end_op, first_access, end_access, *_ = step
        if weight > 0:
            misses = is_missed[first_access:end_access].tobytes()
            if (key := (first_op, end_op, misses, pending)) not in walked:
                warp.restart(pending)
                for op in issues(target.code.ops[first_op:end_op]):
                    is_miss = op.access >= 0 and misses[op.access]
                    warp.issue(op, target.device.l2.latency_cycles if is_miss else None)
                walked[key] = warp.now, warp.pending()
            duration, pending = walked[key]
            times[duration] += weight
    warp.restart(pending)
    times[warp.end()] += 1
    # A count is fitted exactly only if it comes in halves, which cycles of issue need not.
    _, *counts = np.array(list(times.values())) @ np.round(2 * np.array(list(times))) / 2
    return {f"path_{kind}": count for kind, count in zip(WAITS, counts, strict=True)}
