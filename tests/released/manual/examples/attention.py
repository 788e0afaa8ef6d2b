"""Fused attention in Triton: check its values, then choose its tile sizes for a GPU.

Run it with `python examples/attention.py [DEVICE]`. It needs the `triton` extra, and no GPU.
The method is FlashAttention's (Dao et al., 2022): a softmax that is rescaled tile by tile, so
that the matrix of scores never reaches memory.
"""

import sys

import numpy as np
import triton
import triton.language as tl

import gpusim

CONFIGS = [
    triton.Config({"QUERIES": 16, "KEYS": 16}, num_warps=1, num_stages=1),
    triton.Config({"QUERIES": 64, "KEYS": 32}, num_warps=4, num_stages=2),
    triton.Config({"QUERIES": 128, "KEYS": 64}, num_warps=4, num_stages=3),
]


@triton.autotune(CONFIGS, key=["length"])
@triton.jit
def attention(
    q, k, v, out, length, scale, WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr
):
    """Each array is (heads, length, WIDTH), and the tile sizes divide the length."""
    head = tl.program_id(1) * length * WIDTH + tl.arange(0, WIDTH)[None, :]
    rows = head + (tl.program_id(0) * QUERIES + tl.arange(0, QUERIES))[:, None] * WIDTH
    queries = tl.load(q + rows)
    peak = tl.full((QUERIES,), -float("inf"), tl.float32)
    total = tl.zeros((QUERIES,), tl.float32)
    mixed = tl.zeros((QUERIES, WIDTH), tl.float32)
    for start in range(0, length, KEYS):
        tile = head + (start + tl.arange(0, KEYS))[:, None] * WIDTH
        scores = tl.dot(queries, tl.trans(tl.load(k + tile))) * scale
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        total = total * fade + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(tl.float16), tl.load(v + tile), mixed * fade[:, None])
        peak = higher
    tl.store(out + rows, (mixed / total[:, None]).to(tl.float16))


def launch(arrays, heads, length, width):
    """The grid and the arguments, as Triton itself would be given them."""
    return {
        "grid": lambda meta: (length // meta["QUERIES"], heads),
        "args": [*arrays, length, width**-0.5, width],
    }


def largest_error(heads=2, length=64, width=32):
    """Run the kernel on the CPU, and compare it with NumPy."""
    shape = (heads, length, width)
    q, k, v = np.random.default_rng(0).standard_normal((3, *shape)).astype(np.float16)
    out = np.zeros(shape, np.float16)
    gpusim.run(attention, **launch([q, k, v, out], *shape))
    weights = np.exp(q.astype(float) @ k.mT * width**-0.5)
    return np.abs(out - weights / weights.sum(axis=2, keepdims=True) @ v).max()


def ranking(device, heads=32, length=2048, width=64):
    """Time every configuration. Types and shapes stand in for the arrays."""
    arrays = [f"f16[{heads},{length},{width}]"] * 4
    return gpusim.rank(attention, device, **launch(arrays, heads, length, width))


if __name__ == "__main__":
    print(f"Largest error against NumPy: {largest_error():.1e}")
    for entry in ranking(sys.argv[1] if sys.argv[1:] else "a100-sxm4-40gb"):
        outcome = entry.error or f"{entry.time_us:7.0f} us, limited by {entry.prediction.limiter}"
        print(outcome, entry.settings)
