"""The warps of one SM as a Perfetto timeline."""

from collections.abc import Iterator

from gpusim.prediction.predict import Prepared
from gpusim.prediction.timeline import spans
from gpusim.report import perfetto
from gpusim.report.names import stall_label
from gpusim.report.prediction import place


def warp_timeline(prepared: Prepared) -> bytes:
    """The file's contents: a track for each warp slot, and a bar for each issue and each stall."""
    return perfetto.encode(_slices(prepared))


def _slices(prepared: Prepared) -> Iterator[perfetto.Slice]:
    subject, device = prepared.subject, prepared.job.device
    group, mhz = f"{subject.name} on SM 0 of {device.name}", device.sm.clock_mhz
    for slot, block, state, instruction, start, end in sorted(
        spans(prepared), key=lambda s: s.slot
    ):
        opcode, where = instruction.mnemonic, place(*subject.line_of(instruction))
        details = {"block": block, "line": where, "instruction": opcode, "cycles": end - start}
        name = opcode if state == "selected" else stall_label(state)
        yield perfetto.Slice(
            group, f"warp {slot}", name, start / mhz, (end - start) / mhz, state, details
        )
