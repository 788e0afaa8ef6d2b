"""The rows that a default run takes. Each choice looks at parameters, never at times."""

import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from gpusim.cases.table import Row

Rows = list[Row]

_PEER_SIZES = {
    "vector_add": 1 << 20,
    "matmul_naive": 256,
    "matmul_tiled": 256,
    "naive_transpose": 1024,
    "shared_transpose": 1024,
    "dot_product": 1 << 20,
}


def is_peer_launch(row: Row) -> bool:
    """Whether this is one of the six TITAN V launches on which GPGPU-Sim was scored."""
    return row["gpu"] == "TITAN V" and row["params"] == f"n={_PEER_SIZES.get(row['kernel'])}"


def pmpp_nvbench(rows: Rows) -> Rows:
    """Every row, but of the histograms and convolutions only two sizes and three blocks."""
    return [
        row
        for row in rows
        if _block(row)[1] > 1
        or (_n(row) in (1 << 22, 1 << 26) and _block(row)[0] in (32, 128, 512))
    ]


def simple_kernels(rows: Rows) -> Rows:
    """The smallest and the largest size of each kernel."""
    return _nearest(rows, "gpu kernel", _n, (1, 1 << 40))


def sgemm_ladders(rows: Rows) -> Rows:
    """Four sizes, of which one is not a power of two."""
    return [row for row in rows if _n(row) in (512, 1024, 2304, 4096)]


def hkbu_dvfs(rows: Rows) -> Rows:
    """The highest clocks of each campaign, and each clock at its lowest with the other highest."""
    kept = []
    for series in _series(rows, "campaign", "kernel"):
        clocks = [(row.number("sm_clock_mhz"), row.number("mem_clock_mhz")) for row in series]
        (core_low, memory_low), (core, memory) = min(clocks), max(clocks)
        corners = {(core, memory), (core_low, memory), (core, memory_low)}
        kept += [row for row, point in zip(series, clocks, strict=True) if point in corners]
    return kept


def kt_conv(rows: Rows) -> Rows:
    """One configuration in eleven, by a checksum of its parameters: the same on every GPU."""
    return [row for row in rows if zlib.crc32((row["params"] + row["block"]).encode()) % 11 == 0]


def amaris(rows: Rows) -> Rows:
    """A middling size with 256 threads a block, and a larger one with 64."""
    chosen = {(1024, 256), (2048, 64), (1 << 22, 256), (1 << 24, 64)}
    return [row for row in rows if (_n(row), math.prod(_block(row))) in chosen]


def latency(rows: Rows) -> Rows:
    """Buffers of about 16 KiB, 2 MiB, 16 MiB and 512 MiB."""
    return _nearest(rows, "gpu version", "buffer_kib", (16, 2 << 10, 16 << 10, 512 << 10))


def stream_occupancy(rows: Rows) -> Rows:
    """Two resident blocks. Each kernel has one block size, and reading has three."""
    blocks = {"init": [256], "read": [64, 256, 768], "scale": [128], "stencil5": [512]}
    blocks |= {"triad3": [768], "triad4": [768]}
    return [
        row
        for row in rows
        if row["blocks_per_sm"] == "2" and row.integer("block") in blocks.get(row["kernel"], ())
    ]


def l2_sweep(rows: Rows) -> Rows:
    """Footprints of about 4, 16, 32, 64 and 1024 MiB."""
    return _nearest(rows, "gpu", "chunks", (8, 32, 64, 128, 2048))


def l1_strides(rows: Rows) -> Rows:
    """Four strides, and tiles two and sixteen threads wide."""
    return [
        row
        for row in rows
        if row.get("stride_elements") in ("1", "2", "11", "32") or row["block_x"] in ("2", "16")
    ]


def roofline(rows: Rows) -> Rows:
    """Chains of about 4, 48 and 272 steps, on a host's first GPU, with no clock requested."""
    free = [r for r in rows if r["device_index"] == "0" and not r.get("requested_clock_mhz")]
    return _nearest(free, "gpu version", "fma_steps", (4, 48, 272))


def memcpy(rows: Rows) -> Rows:
    """All but the two sizes that give the V100's link and host their figures."""
    return [row for row in rows if row.integer("bytes") not in (1 << 16, 1 << 30)]


def small_kernels(rows: Rows) -> Rows:
    """Four sizes, from the smallest to one that no L2 holds, in three blocks."""
    rows = [row for row in rows if row.integer("block") in (32, 256, 1024)]
    return _nearest(rows, "gpu launch block", "elements", (4096, 100_000, 1_000_000, 16_000_000))


def _n(row: Row) -> int:
    return int(row.pairs("params")["n"])


def _block(row: Row) -> list[int]:
    return list(map(int, row.shape("block")))


def _series(rows: Rows, *columns: str) -> Iterable[Rows]:
    series = defaultdict(list)
    for row in rows:
        series[tuple(row[column] for column in columns)].append(row)
    return series.values()


def _nearest(
    rows: Rows, columns: str, by: str | Callable[[Row], int], targets: Sequence[int]
) -> Rows:
    """Among rows that agree in some columns, the first that is nearest in size to each target."""
    kept = []
    for series in _series(rows, *columns.split()):
        sizes = [row.number(by) if isinstance(by, str) else by(row) for row in series]
        places = {sizes.index(min(sizes, key=lambda size: abs(size - goal))) for goal in targets}
        kept += [series[at] for at in sorted(places)]
    return kept
