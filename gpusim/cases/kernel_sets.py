"""How each row of the whole-kernel sets was launched and timed."""

from dataclasses import replace

from gpusim.cases.case import Case, CaseLaunch
from gpusim.cases.published import device_name, measured, shipped
from gpusim.cases.table import Row
from gpusim.launch.launch import Args, keyed

SECTOR_BYTES = 32

#: Loads for each record of HeCBench's aligned-types, and bytes for each load.
_RECORDS = {
    "uchar": (1, 1),
    "ushort": (1, 2),
    "uint": (1, 4),
    "uchar4_aligned": (1, 4),
    "uint2_aligned": (1, 8),
    "uint3_aligned": (1, 16),
    "uint4_aligned": (1, 16),
    "uint8_aligned": (2, 16),
    "uchar4_misaligned": (4, 1),
    "uint2_misaligned": (2, 4),
    "uint3_misaligned": (3, 4),
    "uint4_misaligned": (4, 4),
    "uint8_misaligned": (8, 4),
}

#: The H100's clock under the profiler, which the set's notes derive from another kernel's cycles.
_PROFILER_CLOCKS_MHZ = {"h100-sxm": 1470}

#: The last stride of the Walsh transform's passes over global memory is above this.
_WALSH_SHARED_STRIDE = 512


def hecbench_ncu(row: Row) -> Case:
    """The first launch under Nsight Compute: base clock, caches flushed."""
    program, _, kernel = row["kernel"].partition(".")
    if program == "aligned-types":
        loads, size = _RECORDS[row.pairs("params")["type"]]
        count = int(row.pairs("params")["bytes"]) // (loads * size)
        launch = _launch(row, "hecbench", f"copy_{loads}x{size}", {2: count})
    elif program in ("layout", "stencil1d"):  # their sizes are fixed in the code or by the grid
        launch = _launch(row, "hecbench", kernel, {})
    else:
        launch = _launch(row, "hecbench", kernel)
    clock = _PROFILER_CLOCKS_MHZ.get(device_name(row), "base")
    return replace(_case(row, "cold", "profiler", launch), settings={"sm.clock_mhz": clock})


def pmpp_nvbench(row: Row) -> Case:
    """NVBench's cold time: events around one launch, after L2 is flushed."""
    return _case(row, "cold", "events", _with_zero_input(row, _launch(row, "pmpp")))


def simple_kernels(row: Row) -> Case:
    """The mean of launches made back to back."""
    args = _sizes(row)
    if row["kernel"] == "atomic_hotspot":  # unguarded, so only the grid says how large it is
        del args["n"]
    return _case(row, "warm", "batch", _with_zero_input(row, _launch(row, "simple", args=args)))


def sgemm_ladders(row: Row) -> Case:
    """The mean of launches made back to back."""
    kernel = {"s4": "w3", "s6": "w6"}.get(row["kernel"])
    return _case(row, "warm", "batch", _launch(row, "sgemm", kernel))


def hkbu_dvfs(row: Row) -> Case:
    """nvprof's mean over repeated launches, at set core and memory clocks."""
    sizes = _sizes(row)
    match row["kernel"]:
        case "fastWalshTransform":
            strides = [sizes["n"] >> shift for shift in range(2, 32, 2)]
            launches = [{"stride": each} for each in strides if each > _WALSH_SHARED_STRIDE]
        case "convolutionSeparable":
            launches = [{"w": sizes["w"]}]
        case "scanUniformUpdate":
            launches = [{}]
        case _:
            launches = [sizes]
    mean = [replace(_launch(row, "hkbu", args=a), weight=1 / len(launches)) for a in launches]
    case = _case(row, "warm", "profiler", *mean)
    clocks = {name: row[name] for name in ("sm_clock_mhz", "mem_clock_mhz")}
    settings = {
        "sm.clock_mhz": row.positive("sm_clock_mhz"),
        "dram.clock_mhz": row.positive("mem_clock_mhz"),
    }
    return replace(case, settings=settings, parameters={**case.parameters, **clocks})


def kt_conv(row: Row) -> Case:
    """Events around each of many launches. Every configuration is a compilation of its own."""
    launch = _launch(row, "conv15", args={})
    defines = {name.upper(): value for name, value in row.pairs("params").items()}
    defines |= {"BX": str(launch.block[0]), "BY": str(launch.block[1])}
    return _case(
        row, "warm", "events", replace(launch, build=launch.build._replace(defines=defines))
    )


def amaris(row: Row) -> Case:
    """nvprof's duration of the only launch of a process."""
    launch = _launch(row, "amaris")
    if "tiled" in row["kernel"] or row["kernel"] == "dot":  # only these depend on the block's edge
        edge = round((launch.block[0] * launch.block[1]) ** 0.5)
        launch = replace(launch, build=shipped("amaris", row["kernel"], T=str(edge)))
    return _case(row, "cold", "profiler", launch)


def _sizes(row: Row) -> dict[str, int]:
    return {name: int(value) for name, value in row.pairs("params").items()}


def _launch(row: Row, file: str, kernel: str | None = None, args: Args = None) -> CaseLaunch:
    """The row's launch. By default the kernel has the row's name and takes the row's sizes."""
    return CaseLaunch(
        row.shape("grid"),
        row.shape("block"),
        _sizes(row) if args is None else args,
        shared=row.integer("dynamic_smem") if row.get("dynamic_smem") else 0,
        build=shipped(file, kernel or row["kernel"]),
    )


def _with_zero_input(row: Row, launch: CaseLaunch) -> CaseLaunch:
    """These sets leave their inputs zero, which matters where an input is an index."""
    if not row["kernel"].startswith(("histogram", "random_access")):
        return launch
    args = keyed(launch.args)
    return replace(launch, args={**args, "in": f"i32[{args['n']}]"})


def _case(row: Row, cache: str, timing: str, *launches: CaseLaunch) -> Case:
    more = {"timing": timing, "counters": _dram_bytes(row), "campaign": row.get("campaign")}
    return measured(row, row.positive("time_us"), "block", launches, cache, **more)


def _dram_bytes(row: Row) -> dict[str, float]:
    if row.get("dram_bytes"):
        return {"dram_bytes": row.number("dram_bytes")}
    if row.get("dram_read_transactions") and row.get("dram_write_transactions"):
        sectors = row.number("dram_read_transactions") + row.number("dram_write_transactions")
        return {"dram_bytes": SECTOR_BYTES * sectors}
    return {}
