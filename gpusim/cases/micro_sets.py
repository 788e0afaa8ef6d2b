"""How each row of the microbenchmark sets was launched and timed."""

from dataclasses import replace

from gpusim.cases.case import Case, CaseLaunch, Chain
from gpusim.cases.published import DIFFERENCES, device_name, measured, shipped
from gpusim.cases.table import Row
from gpusim.devices import device

#: Rows without a clock take the one that the same author's latency runs recorded on that GPU.
_CLOCKS_MHZ = {
    "A100-40GB": 1410,
    "A100-SXM4-80GB": 1410,
    "A40": 1740,
    "GH200": 1980,
    "H100-PCIe": 1755,
    "L40": 2490,
    "V100-PCIe": 1380,
}

_HOPS_PER_TRIP = 32
_FEWEST_HOPS = 4096
_ABOVE_ANY_L1_BYTES = 1 << 20
_COLD_NODES = 1 << 17


def latency(row: Row) -> Case:
    """A pointer chase of a million hops or more, predicted from a shorter one and scaled up.

    A buffer that fits in L1 is chased at two lengths, to subtract the first lap's misses.
    One that fits in L2 is chased warm for a whole lap. Above twice L2 every hop misses, which a
    cold start on a smaller buffer reproduces.
    """
    node_bytes, hops = row.integer("node_bytes"), row.integer("hops")
    size_bytes = row.positive("buffer_kib") * 1024
    cold = size_bytes > 2 * device(device_name(row)).l2.size_bytes
    nodes = _COLD_NODES if cold else max(1, round(size_bytes / node_bytes))
    run = _FEWEST_HOPS if cold else max(_FEWEST_HOPS, nodes + -nodes % _HOPS_PER_TRIP)
    weights = {run: hops / run}
    if size_bytes < _ABOVE_ANY_L1_BYTES:
        weights = {run: -hops / run, 2 * run: hops / run}
    chain = Chain(nodes, node_bytes)
    launches = [
        replace(_launch(row, "pointer_chase", chain=chain, hops=count), weight=weight)
        for count, weight in weights.items()
    ]
    measured_us = row.positive("derived_latency_ns") * hops / 1e3
    return _case(row, measured_us, "buffer_kib", *launches, cache="cold" if cold else "warm")


def stream_occupancy(row: Row) -> Case:
    """One element for each thread, with the resident blocks capped."""
    launch = _launch(row, f"stream_{row['kernel']}", n=row.integer("elements"), touch=0)
    case = _case(row, 1e3 * row.positive("derived_time_ms"), "block blocks_per_sm", launch)
    return replace(case, settings={**case.settings, "sm.max_blocks": row.integer("blocks_per_sm")})


def l2_sweep(row: Row) -> Case:
    """Many blocks that read the same few chunks."""
    launch = _launch(row, row["kernel"], chunks=row.integer("chunks"))
    return _case(row, 1e3 * row.positive("derived_best_time_ms"), "chunks", launch)


def l1_strides(row: Row) -> Case:
    """One block that reads L1 in a fixed pattern. The table gives cycles for each warp's load."""
    step = "stride_elements" if row["kernel"] == "stride" else "pitch_elements"
    loads, block = row.integer("loads_per_thread"), (row.integer("block_x"), row.integer("block_y"))
    args = {"step": row.integer(step), "loads": loads, "zero": 0}
    launch = CaseLaunch(
        (1,), block, args, build=shipped("micro", f"{row['kernel']}_{row['dtype']}")
    )
    cycles = row.positive("cycles_per_warp_load") * loads * block[0] * block[1] / 32
    return _case(row, cycles / row.positive("clock_mhz"), f"dtype block_x {step}", launch)


def roofline(row: Row) -> Case:
    """One wave of FMA chains: the mean of launches made back to back, at the sampled clock."""
    build = shipped("roofline", f"roofline_{row['version']}", STEPS=str(row.integer("fma_steps")))
    launch = CaseLaunch(row.shape("grid"), row.shape("block"), {}, build=build)
    case = _case(
        row, 1e3 * row.positive("derived_time_ms"), "fma_steps clock_mhz device_index", launch
    )
    return replace(case, timing="batch")


def _launch(row: Row, kernel: str, **args: int | Chain) -> CaseLaunch:
    return CaseLaunch(row.shape("grid"), row.shape("block"), args, build=shipped("micro", kernel))


def _case(
    row: Row, measured_us: float, parameters: str, *launches: CaseLaunch, cache: str = "warm"
) -> Case:
    """A case that is timed with events around one launch."""
    clock = row.positive("clock_mhz") if row.get("clock_mhz") else _CLOCKS_MHZ.get(row["gpu"])
    settings = DIFFERENCES.get(row["gpu"], {}) | ({"sm.clock_mhz": clock} if clock else {})
    more = {"timing": "events", "settings": settings, "campaign": row.get("version")}
    return measured(row, measured_us, parameters, launches, cache, **more)
