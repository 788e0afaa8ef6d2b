"""Kernels outlive errors in host code, and are never changed by what is left out."""

import re

import pytest
from test_frontends import needs_toolkit

import gpusim
from gpusim.frontends.outline import Outline

KERNEL = "__global__ void k(float *x) { x[threadIdx.x] = 2; }\n"
TEMPLATE = "template <int N, class T> __global__ void t(T *x) { x[threadIdx.x] = N; }\n"
OLD_MAIN = "int main() { cudaThreadSynchronize(); }\n"


@pytest.fixture
def load(tmp_path):
    def loaded(text, kernel=None, **options):
        (tmp_path / "old.cu").write_text(text)
        return gpusim.load(tmp_path / "old.cu", kernel, arch=80, **options)

    return loaded


def code(kernel):
    return [(each.mnemonic, each.operands, each.source) for each in kernel.entry.instructions]


@needs_toolkit
def test_old_host_code_leaves_the_kernel_and_its_lines_as_they_were(load):
    device = """
        static __constant__ float scale; struct View { float *at; int n; };
        constexpr int twice(int n) { return 2 * n; }
        struct Sum { __device__ float of(float); void show() { HOST(cudaThreadExit();) } };
        float Sum::of(float x) { return x + 1.e-3f; }
        void before() { HOST(cudaThreadSynchronize();) } __global__ void k(View view) {
            #pragma unroll
            for (int i = 0; i < twice(2); i++) view.at[i] = Sum().of(scale); }
    """
    host = r"""
        #include <helper_cuda.h>
        #include "../../common/cutil_inline.h"
        texture<float, 2, cudaReadModeElementType> image;
        namespace app { StopWatchInterface *timer = 0; void start(StopWatchInterface *); }
        class Run { Timer timer; int n; public: Run() : n{1} { timer.start(); } };
        extern "C" { int speed() { cudaDeviceProp p; return p.clockRate + 1'000 + '}'; } }
        int main() { puts(R"(")}
        )"); checkCudaErrors(cudaBindTexture(0, image, 0)); Run run; }
    """
    old = load(f"#define HOST(code) code{device}{host}")
    assert old.parameter_names == ("view",) and [e.name for e in old.members(0)] == ["at", "n"]
    assumptions = " ".join(gpusim.predict(old, "t4", grid=1, block=32).assumptions)
    assert re.search(r"helper_cuda\.h.*old\.cu:4: identifier \"cudaThreadExit\"", assumptions)
    sound = load(f"#define HOST(code){device}")
    assert code(old) == code(sound) and not sound.note


@needs_toolkit
def test_templates_that_broken_host_code_launches_are_instantiated(load):
    text = f"""{TEMPLATE} template <class F> __global__ void each(F f) {{ f(); }}
        template <int N> int go(double *x) {{ cudaThreadExit(); t<N><<<1, 1>>>(x); return 0; }}
        int main() {{
            cudaDeviceProp p; Timer *timer; const int size = 1; int sizes[] = {{1, 2}};
            int rate = p.clockRate, *a = 0; float *x = (float *)allocate(rate);
            dim3 grid(p.clockRate); timer->start();
            t<size><<<grid, p.clockRate>>>(x);
            if (p.deviceOverlap) t<2><<<1, rate>>>(a); else cudaThreadSynchronize();
            for (int i = p.clockRate; i < p.computeMode; i++) {{ t<3><<<1, 1>>>(x + i); }}
            CHECK(go<4>(0)); CHECK(go<5>(0));
            switch (rate) {{ case 1: cudaThreadExit(); break; default: t<6><<<1, 1>>>(x); }}
            auto run = [&] {{ cudaThreadSynchronize(); t<7><<<1, 1>>>(x); }};
            each<<<1, 1>>>([=] __device__() {{ x[0] = -1e-3; }});
        }}"""
    types = ["float", "int", "float", "double", "double", "float", "float"]
    for number, name in enumerate(types, 1):
        assert load(text, f"t<{number}, {name}>").parameter_names == ("x",)
    assert 13 in {each.source.line - 1 for each in load(text, "each").entry.instructions}


@needs_toolkit
def test_only_kernels_that_read_a_texture_reference_are_refused(load):
    text = f"""texture<float, 1> data;
        __device__ float fetch(int i) {{ return tex1Dfetch(data, i); }}
        __global__ void reads(float *x) {{ *x = fetch(0); }}
        __global__ void other(float *data) {{ *data = 1; }} {KERNEL}"""
    assert load(text, "other").parameter_names == ("data",)
    assert (
        gpusim.predict(load(text, "k"), "t4", grid=1, block=32).counters.global_store_sectors == 4
    )
    with pytest.raises(gpusim.GpusimError, match=r"old\.cu:2: reads uses a texture"):
        load(text, "reads")


@needs_toolkit
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (OLD_MAIN + "__global__ void k(int *x) { *x = y; }", r'cu:2: .*"y"'),
        (
            "const int n = SIZE;\n__global__ void k(int *x) { *x = n; }",
            r'cu:2: (?s:.*)cu:1.*"SIZE"',
        ),
        ("typedef float real;\ntypedef double real;\n" + KERNEL, "cu:2: .*redeclaration"),
        ("const int n = 1;\nnamespace a { const int n = SIZE;" + KERNEL + "}", 'cu:2: .*"SIZE"'),
        ("struct A { int n;\nT t; }; __global__ void k(A *a) { a->n = 1; }", 'cu:2: .*"T"'),
        ("constexpr int f() { if (BIG) return 8; return 4; }" + KERNEL, 'cu:1: .*"BIG"'),
        ("template <int> struct A {};\ntemplate <> struct A<1> { T t; };" + KERNEL, 'cu:2: .*"T"'),
        (
            "BOTH float min(float, int);\n__global__ void k(float *x) { *x = min(1.f, 2.f); }",
            "cu:1",
        ),
        (KERNEL + "int main() { static_assert(1 > 2); cudaThreadExit(); }", "cu:2: .*assertion"),
        (TEMPLATE + "int main() { const int n = N; t<n><<<1, 1>>>((int *)0); }", 'cu:2: .*"N"'),
        ("__globl__ void k(int *x) { *x = 1; }", "cu:1: "),
        ("__global__ void k(int *x) { if (*x) { *x = 1; }\n" + OLD_MAIN, "cannot compile"),
        ('#include "tile.h"\n' + KERNEL, "folder of tile.h with -I"),
        ('#include "/no/such/helper_cuda.h"\n' + KERNEL, "with -I"),
        ('#include "a.h"\n#ifndef N\n#define N 4\n#endif\n' + KERNEL + OLD_MAIN, "folder of a.h"),
        ("#include <cutil.h>\n__global__ void k(int *x) { *x = MAX(1, 2); }", '(?s)cutil.h.*"MAX"'),
    ],
)
def test_an_error_that_could_matter_to_a_kernel_is_reported(load, text, words):
    with pytest.raises(gpusim.GpusimError, match=words):
        load(text)


@needs_toolkit
def test_a_template_that_was_lost_is_blamed_on_its_host_code(load):
    text = KERNEL + TEMPLATE + "int main() { t<SIZE><<<1, 1>>>((int *)0); }"
    with pytest.raises(gpusim.GpusimError, match=r'(?s)no kernel is called.*cu:3: .*"SIZE"'):
        load(text, "t")


@needs_toolkit
def test_a_missing_header_of_host_code_is_read_once_it_exists(load, tmp_path):
    text = '#include "timer.h"\n' + KERNEL + "int main() { Timer timer; }"
    assert "timer.h" in load(text).note
    (tmp_path / "timer.h").write_text("struct Timer {};")
    assert not load(text).note


def test_an_outline_tells_bodies_from_values_and_types():
    text = """# 1 "a.cu"
        namespace n { template <int N = 2> struct A : B<(N > 1)> { A() : x{1}, y(2) { one; } }; }
        int v[] = {1}; enum class E { a }; bool operator<(A a, A b) { two; }
        struct __attribute__((aligned(8))) C { int f() const { three; } };
        auto g = [](int) { return 1; };
# 1 "system.h" 1
        void skipped() {"""
    outline = Outline(text, lambda file: file == "a.cu")
    bodies = [(e.name, e.scope, outline.words[e.body[0]]) for e in outline.declarations if e.body]
    assert bodies == [("A", "class", "one"), ("operator", "file", "two"), ("f", "class", "three")]
