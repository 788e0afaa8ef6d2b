"""Put a kernel's counts into the equations."""

import math
from collections.abc import Mapping

import sympy

from gpusim import devices
from gpusim.analysis.formula.closed_form import ALWAYS_SHOWN, Formula
from gpusim.analysis.formula.counting import is_uneven
from gpusim.analysis.formula.equations import FIELD_OF, Term, model, needed, specialise
from gpusim.analysis.formula.family import Family, Sizes
from gpusim.analysis.formula.fitting import Fitted
from gpusim.analysis.formula.polynomials import TOLERANCE, Fit
from gpusim.assumptions import Assumption
from gpusim.devices.occupancy import allocated_shared_bytes, warp_registers
from gpusim.devices.spec import Device, l2_cycle
from gpusim.expressions import evaluate
from gpusim.prediction.predict import Prepared


def constant_counts(numbers: Mapping[str, float]) -> dict[str, Fit]:
    """One launch's counts as simple fractions. Only shares and means are not whole."""
    return {
        name: Fit(sympy.Rational(each).limit_denominator(1 if each > 1000 else 64), 0)
        for name, each in numbers.items()
    }


def symbolic_counts(launches: Family, fitted: Fitted) -> dict[str, Fit]:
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


def _without_idle(found: Mapping[str, Fit], sizes: Sizes, device: Device) -> dict[str, Fit]:
    """Leave out the counts for uneven blocks and contended lines, unless the launch has them."""

    def value(name: str) -> float:
        return evaluate(found[name].polynomial, sizes)

    all_slices = device.l2.slices * device.l1.line_bytes
    idle = []
    if not is_uneven(value):
        idle += ["longest_instructions", "last_instructions"]
    if value("hot_read_span_bytes") >= all_slices:
        idle += ["hot_read_sectors", "hot_read_span_bytes"]
    if value("hot_write_span_bytes") >= all_slices:
        idle += ["hot_writes", "hot_write_span_bytes"]
    return {name: each for name, each in found.items() if name not in idle}


def assembled(
    prepared: Prepared, found: Mapping[str, Fit], sizes: Sizes, traced: list[Sizes]
) -> Formula:
    """The equations with a launch's counts in them. Nothing is checked yet."""
    equations, device = model(), prepared.job.device
    found = _without_idle(found, sizes, device)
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
        assumptions=tuple(_rough(found, used)),
    )
