"""A kernel's features and class, and a table of many launches' features, as text."""

from collections.abc import Iterable, Iterator, Mapping

from rich.console import RenderableType

from gpusim.characterize.dynamic import Dynamic
from gpusim.characterize.profile import Profile
from gpusim.characterize.static import Static
from gpusim.characterize.table import FeatureTable
from gpusim.report.names import LIMITERS
from gpusim.report.text import (
    assumed,
    count,
    counted,
    duration,
    figures,
    percent,
    plain,
    sections,
    size,
    table,
    words,
)

_Pairs = Iterable[tuple[str, str]]
_MOST_LISTED = 40


def static_report(kernel: str, static: Static) -> Iterator[RenderableType]:
    """What is known without a launch."""
    yield plain(kernel, "bold")
    yield from _section("Code", _code(static))
    yield from _section("Instruction mix", _mix(static.mix))
    yield ""
    yield plain("Add --device, --grid and --block for the dynamic features and the class.")


def profile_report(profile: Profile) -> Iterator[RenderableType]:
    """The class and why, then the features."""
    dynamic = profile.dynamic
    yield from _verdict(profile)
    yield from _section("Code", _code(profile.static))
    yield from _section("Executed instructions", [*_work(dynamic), *_mix(dynamic.mix)])
    yield from _section("Memory", _memory(dynamic))
    yield from _section("Threads", _threads(dynamic))
    yield from sections(assumed(profile.assumptions))


def _verdict(profile: Profile) -> Iterator[RenderableType]:
    prediction, found = profile.prediction, profile.classification
    yield plain(f"{prediction.kernel} is {found.bound}-bound on {prediction.device}.", "bold")
    yield plain(
        f"It takes {duration(prediction.time_us)}, limited by {LIMITERS[found.limiter].phrase}. "
        f"Compute is busy for {percent(found.compute_load)} of that and memory for "
        f"{percent(found.memory_load)}: a margin of {100 * found.margin:.0f} points."
    )
    cgma = profile.dynamic.cgma
    own = "It accesses no global memory" if cgma is None else f"Its CGMA is {_figure(cgma)}"
    yield plain(
        f"{own} and the device's threshold is {_figure(found.cgma_threshold)}, "
        f"so the simple rule says {found.rule_bound}-bound"
        + (f". {found.disagreement}" if found.disagreement else " too.")
    )


def _section(title: str, pairs: _Pairs) -> Iterator[RenderableType]:
    """Names and values, two to a line."""
    cells = list(pairs)
    half = (len(cells) + 1) // 2
    right = [*cells[half:], ("", "")]
    rows = [(*first, "", *second) for first, second in zip(cells[:half], right, strict=False)]
    yield ""
    yield table([words(), *figures("", ""), words(), *figures("")], rows, title)


def _code(static: Static) -> _Pairs:
    yield "instructions", count(static.instructions)
    yield "basic blocks", count(static.basic_blocks)
    yield "loops", count(static.loops)
    yield "loop depth", count(static.loop_depth)
    yield "critical path", count(static.critical_path)
    yield "ILP", _figure(static.ilp)
    yield "registers", count(static.registers)
    yield "shared memory", size(static.shared_bytes)
    yield "local memory", size(static.local_bytes)


def _mix(mix: Mapping[str, float]) -> _Pairs:
    ordered = sorted(mix.items(), key=lambda pair: -pair[1])
    return [(kind, percent(share)) for kind, share in ordered if share]


def _work(dynamic: Dynamic) -> _Pairs:
    yield "by warps", count(dynamic.warp_instructions)
    yield from ((f"{kind} flops", count(n)) for kind, n in dynamic.flops.items() if n)
    if dynamic.special_operations:
        yield "special operations", count(dynamic.special_operations)
    yield "ILP", _figure(dynamic.ilp)


def _memory(dynamic: Dynamic) -> _Pairs:
    median_bytes = dynamic.reuse.median_bytes
    yield "accessed", size(dynamic.accessed_bytes)
    yield "footprint", size(dynamic.footprint_bytes)
    yield "first uses", percent(dynamic.reuse.first_use)
    yield "median reuse distance", "-" if median_bytes is None else size(median_bytes)
    yield "coalescing efficiency", percent(dynamic.coalescing_efficiency)
    yield "bank conflicts", count(dynamic.bank_conflicts)
    for level, intensity in dynamic.arithmetic_intensity.items():
        yield f"flops/byte, {LIMITERS[level].label}", _figure(intensity)
    yield "memory intensity", _figure(dynamic.memory_intensity)
    yield "memory efficiency", percent(dynamic.memory_efficiency)


def _threads(dynamic: Dynamic) -> _Pairs:
    for name in "activity_factor", "warp_efficiency", "branch_divergence":
        yield name.replace("_", " "), percent(getattr(dynamic, name))
    yield "inter-thread data flow", percent(dynamic.inter_thread_data_flow)
    yield "SIMD parallelism", _figure(dynamic.simd_parallelism)
    yield "MIMD parallelism", _figure(dynamic.mimd_parallelism)


def _figure(value: float | None) -> str:
    if value is None:
        return "-"
    return count(round(value)) if value >= 100 else f"{value:.3g}"


def table_report(found: FeatureTable) -> Iterator[RenderableType]:
    """A few features of the first launches."""
    names = ("cgma", "activity_factor", "memory_intensity", "coalescing_efficiency")
    rows = [
        (each.label, each.bound, *(_figure(each.features[name]) for name in names))
        for each in found.samples[:_MOST_LISTED]
    ]
    columns = figures("CGMA", "activity", "memory intensity", "coalescing")
    yield table([words("launch"), words("bound"), *columns], rows)
    features = counted(len(found.samples[0].features), "feature")
    yield plain(f"{counted(len(found.samples), 'row')} of {features}; --output saves them all.")
