"""Derive a kernel's formula: count a few launches, and put the counts into the equations."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import SupportsIndex

import sympy

from gpusim import devices
from gpusim.analysis.formula.closed_form import ALWAYS_SHOWN, Formula
from gpusim.analysis.formula.counting import counts_of
from gpusim.analysis.formula.equations import FIELD_OF, Term, model, needed, specialise
from gpusim.analysis.formula.family import Family, Keys, Sizes, family
from gpusim.analysis.formula.fitting import Fitted, fit_counts
from gpusim.analysis.formula.polynomials import TOLERANCE, Fit
from gpusim.assumptions import Assumption
from gpusim.devices import DeviceLike
from gpusim.devices.occupancy import allocated_shared_bytes, warp_registers
from gpusim.devices.spec import l2_cycle
from gpusim.errors import GpusimError
from gpusim.expressions import Expression
from gpusim.frontends.binding import KernelLike, as_kernel
from gpusim.launch.launch import Args, Launch
from gpusim.launch.sizes import Shape, Size
from gpusim.prediction.predict import Prepared, prepare
from gpusim.ptx.modifiers import READS_MEMORY
from gpusim.ptx.program import program_of

_EXAMPLE_BITS = range(10, 25)
_EXAMPLE_BLOCKS = 1 << 14


def formula(
    kernel: KernelLike,
    device: DeviceLike,
    *,
    grid: Shape,
    block: Shape,
    symbols: Mapping[str, Keys] | None = None,
    args: Args = None,
    at: Sizes | None = None,
    shared: Size = 0,
    cache: str = "cold",
    registers: int | None = None,
) -> Formula:
    """The time of a launch as an expression in its sizes and in the device's fields.

    ``symbols`` names arguments, as in ``{"n": 3}``; ``grid`` and ``args`` may use those names, as
    in ``("n/16", "n/16")``. ``at`` gives the sizes at which the formula is explained. The rest is
    as for ``predict``.
    """
    spec = devices.device(device)
    loaded = as_kernel(kernel, spec.compute_capability)
    launch = Launch(grid, block, args, shared, cache, registers)
    launches = family(symbols or {}, launch, program_of(loaded), model().names())

    def prepared_at(sizes: Sizes) -> Prepared:
        return prepare(loaded, spec, launches.at(sizes))

    examples = _examples(launches, {**launches.given, **(at or {})})
    prepared = prepared_at(examples[0])
    if any(each.allocation.is_mapped for each in prepared.job.tracer.arguments.pointers.bindings):
        raise GpusimError("a formula has no term for mapped host memory; use predict or sweep")
    reason = _data_dependence(prepared)
    if launches.names and not reason:
        if fitted := fit_counts(launches, lambda sizes: prepared_at(sizes).job, examples[0]):
            counts = _symbolic_counts(launches, fitted)
            return _assembled(prepared, counts, examples[0], fitted.traced, None)
        reason = f"The counts do not follow a polynomial in {' and '.join(launches.names)}."
    sizes, numbers = _counted(examples, prepared_at)
    counts = {name: Fit(_rounded(each), 0) for name, each in numbers.items()}
    return _assembled(prepared, counts, {}, [sizes], reason)


def _examples(launches: Family, at: Sizes) -> list[Sizes]:
    """Sizes to try, the largest first: those given, and powers of two until the chip is full."""
    for name, size in at.items():
        if name not in launches.names:
            raise GpusimError(f"--at {name}: that is not a symbol; add --symbol {name}=KEY")
        if not isinstance(size, SupportsIndex) or size < 1:
            raise GpusimError(f"--at {name}={size}: give a positive whole number")
    growing = [name for name in launches.names if launches.in_grid(name) and name not in at]
    examples: list[Sizes] = []
    for bits in _EXAMPLE_BITS:
        sizes = dict.fromkeys(launches.names, 1 << _EXAMPLE_BITS[0])
        sizes |= dict.fromkeys(growing, 1 << bits) | {name: int(at[name]) for name in at}
        examples.insert(0, sizes)
        if not growing or launches.at(sizes).blocks >= _EXAMPLE_BLOCKS:
            break
    return examples


def _counted(
    examples: list[Sizes], prepared_at: Callable[[Sizes], Prepared]
) -> tuple[Sizes, dict[str, float]]:
    """The counts at the first size that stays within the buffers that were given."""
    for sizes in examples[:-1]:
        with suppress(GpusimError):
            return sizes, counts_of(prepared_at(sizes).job)
    return examples[-1], counts_of(prepared_at(examples[-1]).job)


def _rounded(count: float) -> Expression:
    """A count as a simple fraction. Only shares and means over branches are not whole."""
    return sympy.Rational(count).limit_denominator(1 if count > 1000 else 64)


def _data_dependence(prepared: Prepared) -> str | None:
    program = prepared.job.program
    for each in program.flow.instructions():
        is_steering = each in program.steering and each.opcode in READS_MEMORY
        if is_steering and {"global", "const"}.intersection(program.pointers.spaces(each)):
            place = prepared.subject.line_of(each)
            return (
                f"The counts depend on data: what is loaded at {place.file}:{place.line} decides "
                "a branch or an address."
            )
    return None


def _symbolic_counts(launches: Family, fitted: Fitted) -> dict[str, Fit]:
    """The counts in the symbols. Work that is equal in all blocks is scaled by the rounded grid."""
    blocks = sympy.Mul(*launches.grid)
    is_rounded = blocks.has(sympy.floor, sympy.ceiling)
    smooth = fitted.counts["blocks"].polynomial
    counts = {}
    for name, (polynomial, error) in fitted.counts.items():
        if is_rounded and not error and name in model().counts["work"]:
            each = sympy.cancel(polynomial / smooth)
            polynomial = blocks * each if each.is_polynomial() else polynomial
        counts[name] = Fit(polynomial, error)
    return counts | {"blocks": Fit(blocks, 0), "row_blocks": Fit(launches.grid[0], 0)}


def _rough(counts: Mapping[str, Fit], used: set[str]) -> list[Assumption]:
    return [
        Assumption(
            "fit", f"{name} strays from its formula by {each.error:.0%} at the traced sizes."
        )
        for name, each in counts.items()
        if name in used and each.error > TOLERANCE
    ]


def _placement(prepared: Prepared) -> dict[str, float]:
    """The resources of a block, and the other constants of the launch."""
    placement, report = prepared.job.placement, prepared.report
    device, sm, l2 = placement.device, placement.device.sm, placement.device.l2
    cycle = l2_cycle(sm.clock_mhz, sm.base_clock_mhz, l2.base_clock_ratio, math.inf)
    return {
        "block_warps": placement.warps_per_block,
        "warp_registers": warp_registers(device, report.registers_per_thread),
        "block_shared_bytes": allocated_shared_bytes(device, report.shared_bytes),
        "carveout_bytes": device.l1.size_bytes - placement.occupancy.l1_bytes,
        "traced_banks": device.shared.banks,
        "l2_clock_ratio": round(1 / cycle, 4),
        "is_cold": not placement.is_warm,
    }


def _assembled(
    prepared: Prepared,
    found: Mapping[str, Fit],
    sizes: Sizes,
    traced: list[Sizes],
    reason: str | None,
) -> Formula:
    equations, device = model(), prepared.job.device
    fields = devices.fields(device)
    constants = _placement(prepared) | {name: fields[FIELD_OF[name]] for name in equations.fixed}
    counts = {
        name: Term(found[name].polynomial, meaning, not found[name].error)
        for name, meaning in equations.meanings().items()
        if name in found and found[name].polynomial != 0
    }
    absent = dict.fromkeys(equations.meanings().keys() - counts.keys(), 0)
    terms, limiters = specialise(absent | constants)
    expressions = {name: term.expression for name, term in terms.items()} | limiters
    used = needed(expressions, ["time_us", *limiters, *ALWAYS_SHOWN])
    return Formula(
        kernel=prepared.subject.name,
        device=device.name,
        sizes=sizes,
        values={name: fields[field] for name, field in FIELD_OF.items() if name in used},
        counts={name: each for name, each in counts.items() if name in used},
        terms={name: each for name, each in terms.items() if name in used},
        limiters=limiters,
        traced=tuple(traced),
        reason=reason,
        assumptions=(*prepared.subject.assumptions, *_rough(found, used)),
    )
