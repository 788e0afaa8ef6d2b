"""The warps of one SM as a Perfetto timeline."""

from collections.abc import Iterator

from gpusim.prediction.predict import Prepared
from gpusim.prediction.timeline import spans
from gpusim.report.names import stall_label
from gpusim.report.perfetto import Slice
from gpusim.report.prediction import place


def warp_slices(prepared: Prepared) -> Iterator[Slice]:
    """A track for each warp slot, with a slice for each issue and each stall."""
    subject, device = prepared.subject, prepared.job.device
    group, mhz = f"{subject.name} on SM 0 of {device.name}", device.sm.clock_mhz
    by_slot = sorted(spans(prepared), key=lambda span: span.slot)
    for slot, block, state, instruction, start, end in by_slot:
        opcode, where = instruction.mnemonic, place(*subject.line_of(instruction))
        details = {"block": block, "line": where, "instruction": opcode, "cycles": end - start}
        name = opcode if state == "selected" else stall_label(state)
        yield Slice(group, f"warp {slot}", name, start / mhz, (end - start) / mhz, state, details)
