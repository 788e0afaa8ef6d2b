"""The model of ptxas against the code that ptxas really makes."""

import runpy
from functools import cache
from pathlib import Path

import pytest

import gpusim
from gpusim.frontends.toolkit import find_toolkit
from gpusim.testing import ptx_kernel

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(
    not (find_toolkit() and find_toolkit().program("nvdisasm").is_file()), reason="needs nvdisasm"
)
A100, RTX_3080, H100, T4 = "a100-sxm4-40gb", "rtx-3080", "h100-sxm", "t4"
ORDINARY, UNSEEN = "validation/compiler/ordinary.cu", "validation/compiler/unseen.cu"
BRANCH_STALL_CYCLES = 5
COUNTS = ("fp32", "fp64", "sfu", "shared", "global", "all")


@cache
def oracle():
    return runpy.run_path(str(ROOT / "validation" / "sass.py"))


@cache
def comparisons(file, kernel, device):
    spec = gpusim.device(device)
    loaded = gpusim.load(ROOT / file, kernel, arch=spec.compute_capability)
    return list(oracle()["compare"](loaded, spec))


def scheduled_cycles(comparison, figures, device):
    """With a loop's closing branch at its stall count, so that unrolling is not what is judged."""
    beyond_stall = gpusim.device(device).sm.branch_latency_cycles - BRANCH_STALL_CYCLES
    return figures["cycles"] - bool(comparison.line) * beyond_stall / figures["unroll"]


def test_the_oracle_reads_a_known_loop():
    (found,) = comparisons("tests/corpus/nvcc/sgemm_regtile.ptx", None, A100)
    assert (found.real["fp32"], found.real["global"], found.real["unroll"]) == (512, 8, 1)
    assert sum("LDS.128" in row.text for row in found.listings[0]) == 32


@pytest.mark.parametrize(
    ("file", "kernel", "device"),
    [
        *(("tests/corpus/nvcc/saxpy.ptx", None, device) for device in (A100, RTX_3080, H100)),
        ("tests/corpus/nvcc/matmul_naive.ptx", None, A100),
        ("tests/corpus/nvcc/matmul_tiled.ptx", None, A100),
        ("tests/corpus/nvcc/sgemm_regtile.ptx", None, A100),
        ("tests/corpus/nvcc/sgemm_regtile.ptx", None, H100),
        ("tests/corpus/peer/matmul_tiled.ptx", None, T4),
        ("tests/corpus/numba/matmul.ptx", None, RTX_3080),
        ("tests/corpus/triton/softmax.sm_80.ptx", None, A100),
        *((ORDINARY, name, A100) for name in ("gemm_in_place", "nbody", "coulomb_double")),
        *((ORDINARY, name, A100) for name in ("diffusion", "permute", "mix32", "jacobi")),
        *((UNSEEN, name, RTX_3080) for name in ("lattice_boltzmann", "lennard_jones")),
        *((UNSEEN, name, RTX_3080) for name in ("pathfinder", "convolution_layer", "covariance")),
    ],
)
def test_counts_and_stalls_agree(file, kernel, device):
    found = comparisons(file, kernel, device)
    assert found
    for each in found:
        assert [name for name in (*COUNTS, "in flight") if not each.agrees(name)] == []
        assert each.model["int"] == pytest.approx(each.real["int"], rel=0.1, abs=3)
        assert scheduled_cycles(each, each.model, device) == pytest.approx(
            scheduled_cycles(each, each.real, device), rel=0.2
        )


def test_a_register_tiled_product_issues_about_one_fma_a_slot():
    (found,) = comparisons("tests/corpus/nvcc/sgemm_regtile.ptx", None, H100)
    assert found.model["busy"] / found.model["all"] < 1.1


@pytest.mark.parametrize(
    "text",
    [
        *(f"{name}.{kind} %r1, %r1, %r2" for name in ("div", "rem") for kind in ("u32", "s32")),
        *(f"div.{mode}.f32 %f1, %f1, %f2" for mode in ("rn", "approx", "full", "full.ftz")),
        *(f"{name}.f32 %f1, %f1" for name in ("rcp.rn", "sqrt.rn", "rcp.approx", "sin.approx")),
        *(f"{name}.f64 %w1, %w1" for name in ("rcp.rn", "sqrt.rn", "rsqrt.approx")),
        "div.rn.f64 %w1, %w1, %w2",
    ],
)
def test_a_recipe_has_the_instructions_that_ptxas_emits(text):
    kind, name = text.split()[0][-3:], text.split()[1][:2]
    kernel = ptx_kernel(f""".reg .f64 %w<3>; mad.wide.u32 %d1, %t, 16, %a;
        ld.global.v2.{kind} {{{name}1, {name}2}}, [%d1]; {text};
        st.global.{kind} [%d1], {name}1;""")
    (found,) = oracle()["compare"](kernel, gpusim.device(A100))
    for figure in ("fp32", "fp64", "sfu"):
        assert found.model[figure] == found.real[figure]
    assert found.model["all"] == pytest.approx(found.real["all"], abs=2)
