"""What limiters, occupancy limits and stall reasons are called, in Nsight Compute's words."""

from typing import NamedTuple


class Limiter(NamedTuple):
    """A limiter's label in a table, its phrase in a sentence and its colour in a chart."""

    label: str
    phrase: str
    colour: str = ""


LIMITERS = {
    "dram": Limiter("DRAM", "DRAM bandwidth", "#3b7dd8"),
    "link": Limiter("Host Link", "the link to host memory", "#1f3f7a"),
    "l2": Limiter("L2 Cache", "L2 cache throughput", "#2bb5c4"),
    "l1": Limiter("L1/TEX Cache", "L1/TEX cache throughput", "#3fa54a"),
    "shared": Limiter("Shared Memory", "shared memory throughput", "#a9c22f"),
    "atomics": Limiter("Atomics", "atomic throughput", "#a0674b"),
    "issue": Limiter("Issue Slots", "instruction issue", "#f2c021"),
    "fp32": Limiter("FP32 Pipe", "the FP32 pipe", "#f28522"),
    "fp64": Limiter("FP64 Pipe", "the FP64 pipe", "#d9443c"),
    "int": Limiter("Integer Pipe", "the integer pipe", "#f0a58a"),
    "sfu": Limiter("SFU (XU) Pipe", "the special function unit", "#c94f8f"),
    "tensor": Limiter("Tensor Pipe", "the tensor cores", "#f29ad0"),
    "launch": Limiter("Launch", "the cost of launching it", "#6f7f8f"),
    "latency": Limiter("Latency", "latency", "#9a6fd0"),
    "barrier": Limiter("Barrier", "waiting at barriers", "#c9b8a0"),
}

OCCUPANCY_LIMITS = {
    "registers": "registers",
    "shared_mem": "shared memory",
    "warps": "warp slots",
    "blocks": "block slots",
}

STALLS = {
    "selected": "issuing an instruction",
    "not_selected": "ready, but another warp issued",
    "wait": "waiting for arithmetic",
    "short_scoreboard": "waiting for shared memory or the SFU",
    "long_scoreboard": "waiting for global or local memory",
    "math_pipe_throttle": "the arithmetic pipe is busy",
    "mio_throttle": "the shared memory queue is full",
    "lg_throttle": "the global memory queue is full",
    "barrier": "waiting for the block's other warps",
    "branch_resolving": "waiting for a branch",
    "drain": "finished, but its stores are not",
}
"""What a warp in each state is doing."""


def stall_label(reason: str) -> str:
    """``lg_throttle`` as "LG Throttle"."""
    parts = reason.split("_")
    return " ".join(part.upper() if part in ("lg", "mio") else part.title() for part in parts)
