"""The CuPy backend, against a stand-in for CuPy 14 whose kernels run in gpusim."""

import shutil
import sys
from contextlib import nullcontext
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from commands import invoke

import gpusim
from gpusim.devices import fields
from gpusim.errors import GpusimError
from gpusim.measure import Hardware, survey, workloads
from gpusim.measure.backend import ATTRIBUTES, PROBES

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="nvcc needs a host compiler")

CHANGES = {"sm.count": 4, "l2.size_bytes": 1 << 20, "sm.clock_mhz": 1250, "dram.latency_ns": 700}
CHANGES |= {"l2.latency_cycles": 120, "dispatch.block_latency_cycles": 900}
POINTER = 0x7F12_0000_0000


@cache
def load(code, name):
    [path] = [each for each in PROBES.parent.glob("*.cu") if each.read_text() == code]
    return gpusim.load(path, name, arch=90)


class Array:
    def __init__(self, host):
        self.host, self.data = host, SimpleNamespace(ptr=POINTER)

    def get(self):
        return self.host.copy()

    def set(self, host):
        assert (host.dtype, host.shape) == (self.host.dtype, self.host.shape)
        self.host = host.copy()

    def in_gpusim(self, position):
        """The contents, with any pointers into the array moved to where gpusim puts it."""
        if self.host.dtype != np.uint64:
            return self.host
        offsets, base = self.host - np.uint64(POINTER), gpusim.buffer_address(position)
        return np.where(offsets < self.host.nbytes, offsets + np.uint64(base), self.host)


class Kernel:
    max_dynamic_shared_size_bytes = 48 << 10

    def __init__(self, gpu, kernel):
        self.gpu, self.kernel = gpu, kernel

    def __call__(self, grid, block, args, *, shared_mem=0):
        assert all(isinstance(each, tuple) for each in (grid, block, args))
        assert shared_mem <= self.max_dynamic_shared_size_bytes
        for value, parameter in zip(args, self.kernel.entry.parameters, strict=True):
            assert parameter.size_bytes == (8 if isinstance(value, Array) else value.nbytes)
            assert parameter.type.startswith("f") == isinstance(value, np.floating)
        self.gpu.execute(self.kernel, args, grid=grid, block=block, shared=shared_mem)


class Gpu:
    """The `cupy` module. L2 is warm for a kernel if no other has used memory since it ran."""

    def __init__(self):
        self.spec = gpusim.device("h100-sxm").replace(CHANGES)
        self.now_ms, self.last, self.times_us, self.launched = 0.0, None, {}, []
        self.computes = False
        attributes = {key: fields(self.spec)[name] for name, key in ATTRIBUTES.items()}
        device = SimpleNamespace(
            id=0,
            pci_bus_id="0000:01:00.0",
            compute_capability="90",
            attributes=attributes | {"GlobalMemoryBusWidth": 5120, "MemoryClockRate": 2_619_000},
            use=lambda: None,
            synchronize=lambda: None,
        )
        properties = {"name": b"NVIDIA H100 80GB HBM3"}
        self.cuda = SimpleNamespace(
            Device=lambda number: device,
            Event=self.event,
            get_elapsed_time=lambda start, end: end.at_ms - start.at_ms,
            runtime=SimpleNamespace(getDeviceProperties=lambda number: properties),
        )
        self.zeros = lambda length, dtype: Array(np.zeros(length, dtype))
        self.asarray = Array
        self.get_default_memory_pool = lambda: SimpleNamespace(free_all_blocks=lambda: None)
        self.RawModule = lambda *, code: SimpleNamespace(
            get_function=lambda name: Kernel(self, load(code, name))
        )

    def event(self):
        event = SimpleNamespace(synchronize=lambda: None)
        event.record = lambda: setattr(event, "at_ms", self.now_ms)
        return event

    def execute(self, kernel, args, **launch):
        self.launched.append(kernel.name)
        if kernel.name == "spin":  # gpusim's clocks count instructions
            args[0].host[:] = args[1], 1e3 * int(args[1]) / self.spec.sm.clock_mhz
            return
        state, self.last = "warm" if self.last is kernel else "cold", kernel
        key = repr((kernel, launch, state, [v for v in args if not isinstance(v, Array)]))
        if key not in self.times_us:
            values = [v.in_gpusim(at) if isinstance(v, Array) else v for at, v in enumerate(args)]
            if self.computes:
                gpusim.run(kernel, args=values, **launch)
                return
            result = gpusim.predict(kernel, self.spec, args=values, cache=state, **launch)
            self.times_us[key] = result.time_us
        self.now_ms += self.times_us[key] / 1e3


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", Gpu())
    monkeypatch.setitem(sys.modules, "pynvml", None)
    monkeypatch.setattr(Hardware, "shortest_us", 40)
    return sys.modules["cupy"]


def test_events_and_the_spin_kernel_give_the_parameters(gpu):
    found = survey(Hardware(), only=["*2-latency", "dram-latency", "dispatch"])
    assert (found.parent, found.failures) == ("h100-sxm", {})
    values = fields(found.device)
    assert {name: values[name] for name in CHANGES} == pytest.approx(CHANGES, rel=0.05)
    assert values["dram.bandwidth_gb_s"] == 3352.3


def test_batches_give_the_costs_of_launches_and_copies(gpu, monkeypatch):
    captured, pinned = [], []

    def spend(time_us):
        gpu.now_ms += time_us / 1e3

    def end_capture():
        count = len(gpu.launched) - captured.pop()
        return SimpleNamespace(launch=lambda stream: spend(0.9 * count))

    def allocate(size):
        pinned.append(np.zeros(size + 100, np.uint8))  # CuPy's pool rounds up
        return pinned[-1].data

    def upload(pointer, size, stream):
        is_pinned = pointer in [each.ctypes.data for each in pinned]
        spend(3 + size / (50e3 if is_pinned else 8e3))

    def zeros(length, dtype):
        array = Array(np.zeros(length, dtype))
        array.data.copy_from_host_async = upload
        return array

    queue = SimpleNamespace(
        begin_capture=lambda: captured.append(len(gpu.launched)), end_capture=end_capture
    )
    gpu.cuda.Stream, gpu.cuda.alloc_pinned_memory = (
        lambda non_blocking: nullcontext(queue),
        allocate,
    )
    gpu.zeros = zeros
    monkeypatch.setattr("gpusim.measure.host_probes._LONG_COPY_BYTES", 1 << 20)
    found = survey(Hardware(), only=["launches", "copies"]).device
    launch_ns = found.dispatch.stream_launch_ns, found.dispatch.graph_launch_ns
    assert launch_ns == pytest.approx((gpu.spec.dispatch.overhead_ns, 900), rel=0.02)
    assert (found.link.copy_ns, found.link.bandwidth_gb_s, found.host.pageable_gb_s) == (
        3000,
        50,
        8,
    )


def test_nvml_gives_the_memory_clock_under_load(gpu, monkeypatch):
    nvml = SimpleNamespace(
        NVML_CLOCK_MEM=2,
        nvmlInit=lambda: None,
        nvmlDeviceGetHandleByPciBusId={"0000:01:00.0": "handle"}.get,
        nvmlDeviceGetClockInfo=lambda *key: {("handle", 2): 2000}[key],
    )
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    facts = Hardware().identify().facts
    assert (facts["dram.clock_mhz"], facts["dram.bandwidth_gb_s"]) == (2000, 2560)


def test_each_validation_kernel_gets_its_types_and_stays_in_its_buffers(gpu, monkeypatch):
    for name, size in (("_LENGTHS", 1 << 15), ("_IMAGE_EDGES", 64), ("_MATRIX_EDGES", 128)):
        monkeypatch.setattr(workloads, name, (size,))
    gpu.computes = True
    result = invoke("measure", "--once")
    assert result.exit_code == 0, result.stderr
    assert gpu.launched == [launch.build.kernel for launch in workloads.workloads()]
    for launch in workloads.workloads():
        assert (
            tuple(launch.args)
            == load(launch.build.source.read_text(), launch.build.kernel).parameter_names
        )


def test_a_cupy_error_fails_only_its_probe(gpu):
    def zeros(length, dtype):
        if length > 1 << 21:
            raise MemoryError("Out of memory allocating 33,554,432 bytes")
        return Array(np.zeros(length, dtype))

    gpu.zeros = zeros
    found = survey(Hardware(), only=["dram-latency", "l2-latency"])
    assert "Out of memory" in found.failures["dram-latency"]
    assert found.device.l2.latency_cycles == pytest.approx(120, rel=0.05)


def test_without_cupy_or_a_gpu_the_error_says_what_to_do(gpu, monkeypatch):
    def no_device(number):
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")

    gpu.cuda.Device = no_device
    with pytest.raises(GpusimError, match=r"finds no GPU.*cudaErrorNoDevice.*nvidia-smi"):
        Hardware()
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(GpusimError, match=r"needs CuPy.*\[measure\].*--simulate"):
        Hardware()
