"""Triton kernels, compiled by the real package with no GPU."""

from types import SimpleNamespace

import numpy as np
import pytest

import gpusim
from gpusim import GpusimError

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")

A100 = "a100-sxm4-40gb"


@triton.jit
def scale(x, out, n, stride, factor, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, factor * tl.load(x + at * stride, mask=at < n), mask=at < n)


@triton.heuristics({"BLOCK": lambda args: triton.next_power_of_2(args["x"].shape[1])})
@triton.jit
def row_sums(x, out, bias, shape, BLOCK: tl.constexpr, sign=-1):
    at = tl.arange(0, BLOCK)
    total = tl.sum(tl.load(x + tl.program_id(0) * shape[1] + at, mask=at < shape[1], other=0))
    if bias is not None:
        total += tl.load(bias)
    tl.store(out + tl.program_id(0), sign * total)


@triton.jit
def is_hopper(out):
    tl.store(out + tl.arange(0, 128) * (1 + 7 * tl.target_info.cuda_capability_geq(9, 0)), 1.0)


def tuned(**options):
    sizes = ((32, 1), (1024, 4), (48, 4))
    configs = [triton.Config({"BLOCK": size}, num_warps=warps) for size, warps in sizes]
    return triton.autotune(configs, key=["n"], **options)(scale)


def grid(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


def shapes(n, stride=1):
    return [f"f32[{n * stride}]", f"f32[{n}]", n, stride, 2.0]


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        yield


def test_a_run_writes_into_the_arrays_under_the_users_keys():
    x, out = np.arange(3000, dtype=np.float32)[::3], np.zeros(1000, np.float32)
    after = gpusim.run(gpusim.load(scale, BLOCK=256), grid=grid, args=[x, out, 1000, 3, 0.5])
    assert (out == x / 2).all()
    assert (after["x"] == x).all() and (after[1] == out).all()


def test_arguments_that_share_a_buffer_keep_their_alignment():
    kernel, x = gpusim.load(scale, BLOCK=1024), np.zeros(4100, np.float32)

    def stores(out):
        args = [x, out, 4096, 1, 0.5]
        return gpusim.predict(kernel, "t4", grid=4, args=args).counters.global_store_requests

    assert (
        stores("x") == stores(x[4:]) == stores("x[4:]") == stores(x[1:]) / 4 == stores("x[1:]") / 4
    )


def test_heuristics_tuples_defaults_none_and_shared_memory():
    x = np.random.default_rng(0).random((5, 1000), np.float32)
    after = gpusim.run(row_sums, grid=5, args=[x, "f32[5,1]", None, x.shape])
    assert np.allclose(after["out"], -x.sum(axis=1, keepdims=True))


def test_arguments_specialise_the_code_as_in_the_jit():
    """Only a stride of 1 and a length that 16 divides allow loads of four floats."""
    kernel = gpusim.load(scale, constexprs={"BLOCK": 1024}, num_warps=4)
    requests = [
        gpusim.predict(kernel, A100, grid=grid, args=args).counters.global_load_requests
        for args in (shapes(4096), shapes(4095), shapes(4096, stride=2))
    ]
    assert requests == [4096 // 128, 4096 // 32, 4096 // 32]


def test_arrays_and_shapes_alone_give_the_same_prediction():
    x = np.ones(4096, np.float32)
    described = SimpleNamespace(shape=x.shape, dtype=x.dtype)
    given = {"n": np.int64(4096), "stride": 1, "factor": 2.0, "BLOCK": 1024, "num_warps": 8}
    results = [
        gpusim.predict(scale, A100, grid=4, args={"x": each, "out": each, **given})
        for each in (x, described)
    ]
    assert results[0].counters.global_load_sectors == results[1].counters.global_load_sectors == 512
    assert results[0].launch.block == (256, 1, 1)
    assert "tl.load" in results[0].lines[0].text
    assert (x == 1).all()
    with pytest.raises(GpusimError, match="contents of argument x cannot be read"):
        gpusim.run(scale, grid=4, args={"x": described, "out": x, **given})


def test_arrays_of_other_libraries():
    """One on the CPU shares its memory. One that is like a PyTorch tensor on a GPU has none."""
    x = np.ones(4096, np.float32)
    exports = {"__dlpack__": lambda _, **options: x.__dlpack__(**options)}
    on_cpu = type("OnCpu", (), {"shape": x.shape, "dtype": "float32", **exports})()
    kernel = gpusim.load(scale, BLOCK=1024)
    gpusim.run(kernel, grid=4, args=[on_cpu, on_cpu, 4096, 1, 2.0])
    assert (x == 2).all()
    on_gpu = SimpleNamespace(
        shape=(4096,), dtype="torch.bfloat16", element_size=lambda: 2, stride=lambda: (1,)
    )
    result = gpusim.predict(kernel, A100, grid=4, args=[on_gpu, x, 4096, 1, 2.0])
    assert result.counters.global_load_sectors == 4096 * 2 // 32


def test_the_kernel_sees_the_device_as_its_target():
    results = [gpusim.predict(is_hopper, d, grid=1, args=["f32[1024]"]) for d in (A100, "h200")]
    assert [each.counters.global_store_sectors for each in results] == [16, 128]
    assert triton.runtime.driver._active is None


def test_a_specialised_kernel_goes_wherever_a_plain_one_does():
    kernel, launch = gpusim.load(scale, BLOCK=1024), {"grid": grid, "args": shapes(4096)}
    plain, call = gpusim.specialize(kernel, A100, **launch)
    assert plain.parameter_names == ("x", "out", "n", "factor", None, None)
    (row,) = gpusim.sweep(plain, A100, vary={"sm.count": [108]}, **call).rows
    assert row["time_us"] == gpusim.predict(kernel, A100, **launch).time_us
    with pytest.raises(GpusimError, match=r"gpusim\.specialize"):
        gpusim.formula(kernel, A100, grid=4, block=128)


def test_one_text_given_twice_is_two_buffers():
    text = "f32[4096]:random"
    after = gpusim.run(gpusim.load(scale, BLOCK=1024), grid=4, args=[text, text, 4096, 1, 2.0])
    assert after["x"].any() and (after["out"] == 2 * after["x"]).all()


def test_an_autotune_list_is_ranked():
    launch = {"grid": grid, "args": shapes(1 << 18)}
    best, worse, broken = gpusim.rank(tuned(), A100, **launch)
    assert [each.settings["BLOCK"] for each in (best, worse, broken)] == [1024, 32, 48]
    assert best.time_us < worse.time_us < broken.time_us
    assert "power of 2" in broken.error
    assert gpusim.predict(best.kernel, A100, **launch).time_us == best.time_us
    chosen = gpusim.predict(tuned(), A100, **launch)
    assert chosen.time_us == best.time_us and "BLOCK=1024" in chosen.assumptions[-1]


def test_an_autotune_list_is_pruned_and_narrowed():
    launch = {"grid": grid, "args": shapes(4096)}
    prune = {"early_config_prune": lambda configs, args: configs[: args["n"] // 4096]}
    for kernel in (tuned(prune_configs_by=prune), gpusim.load(tuned(), BLOCK=32)):
        assert [each.settings["BLOCK"] for each in gpusim.rank(kernel, A100, **launch)] == [32]
    x = np.ones(4096, np.float32)
    assert (gpusim.run(tuned(), grid=grid, args=[x, *shapes(4096)[1:]])["out"] == 2).all()


@pytest.mark.parametrize(
    ("keywords", "launch", "words"),
    [
        ({}, {}, "lacks BLOCK"),
        ({"BLOCK": 1024, "warps": 2}, {}, "warps"),
        ({"BLOCK": 1024}, {"block": 64}, "give num_warps"),
        ({"BLOCK": 1024}, {"grid": lambda meta: meta["m"]}, "grid fails"),
        ({"BLOCK": 1024}, {"grid": (0,)}, "positive"),
        ({"BLOCK": 1024}, {"args": [*shapes(4096), 1, 2]}, "no argument 6"),
        ({"BLOCK": 1024}, {"args": [np.ones(9, "f4")[::-1], *shapes(4096)[1:]]}, "negative"),
        ({"BLOCK": 1024}, {"args": ["f32[16]", *shapes(4096)[1:]]}, r"test_triton\.py:\d+"),
    ],
)
def test_bad_launches(keywords, launch, words):
    with pytest.raises(GpusimError, match=words):
        gpusim.run(gpusim.load(scale, **keywords), **{"grid": 4, "args": shapes(4096), **launch})
