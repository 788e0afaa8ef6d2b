"""Set gpusim's model of ptxas beside the real assembler's code.

    python validation/sass.py [--device NAME]... [--kernel NAME] [--list] [FILE]...

It compares each kernel's hot loops, or its whole body if it has no loop. Without files it takes
every CUDA file under validation/. It needs ptxas and nvdisasm, but no GPU.
"""

import argparse
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import gpusim
from gpusim.codegen.assembly import DISCARDED
from gpusim.codegen.compiler import Code, compile_kernel
from gpusim.codegen.lone_warp import Issue, LoneWarp, issues
from gpusim.codegen.operations import Trait, Unit
from gpusim.codegen.registers import allocate
from gpusim.codegen.timing import assumed_timing, unit_timing
from gpusim.devices.spec import Device
from gpusim.frontends import parse_kernel, ptxas
from gpusim.frontends.nvcc import compile_cuda
from gpusim.frontends.preprocessing import Source
from gpusim.frontends.toolkit import find_toolkit
from gpusim.ptx.flow import Flow, Loop
from gpusim.ptx.kernel import Kernel
from gpusim.ptx.modifiers import type_of
from gpusim.ptx.parser import parse
from gpusim.ptx.program import program_of

DEVICES = ("t4", "a100-sxm4-40gb", "rtx-3080", "h100-sxm", "rtx-5090")
TOLERANCE = 0.1
_EXIT_STALL = 5
"""The stall count that ptxas writes into an EXIT. The model's is given the same."""

_OPCODES = {
    Unit.FP32: "FADD FMUL FFMA HADD2 HMUL2 HFMA2",
    Unit.FP64: "DADD DMUL DFMA DSETP",
    Unit.IMUL: "IMAD IDP",
    Unit.SFU: "MUFU POPC FLO BREV FCHK",
    Unit.CONVERT: "I2F F2I F2F FRND",
    Unit.ISSUE: "BSSY BREAK EXIT NOP WARPSYNC YIELD R2UR VOTEU LDCU BMOV DEPBAR NANOSLEEP",
    Unit.SPECIAL: "S2R S2UR",
    Unit.BRANCH: "BRA BRX BSYNC CALL RET",
    Unit.BARRIER: "BAR",
    Unit.FENCE: "MEMBAR",
    Unit.CONSTANT: "LDC",
    Unit.SHUFFLE: "SHFL REDUX MATCH",
    Unit.SHARED_LOAD: "LDS",
    Unit.SHARED_STORE: "STS",
    Unit.SHARED_ATOMIC: "ATOMS",
    Unit.GLOBAL_LOAD: "LDG LD",
    Unit.LOCAL_LOAD: "LDL",
    Unit.GLOBAL_STORE: "STG ST",
    Unit.LOCAL_STORE: "STL",
    Unit.GLOBAL_ATOMIC: "ATOMG ATOM RED REDG",
}
_UNIT_OF = {opcode: unit for unit, opcodes in _OPCODES.items() for opcode in opcodes.split()}
GROUPS = {
    "fp32": {Unit.FP32},
    "fp64": {Unit.FP64},
    "int": {Unit.INT, Unit.IMUL},
    "sfu": {Unit.SFU, Unit.CONVERT},
    "shared": {Unit.SHARED_LOAD, Unit.SHARED_STORE, Unit.SHARED_ATOMIC, Unit.SHUFFLE},
    "global": {Unit.SPILL, *(unit for unit in Unit if unit >= Unit.GLOBAL_LOAD)},
    "all": set(Unit),
}
_LINE = re.compile(
    r"line (?P<line>\d+)|^(?P<label>\S+):$"
    r"|/\*\w{4,}\*/\s+(?P<text>(?:@\S+ )?\s*(?P<name>[^\s;]+).*?) ?;.*\n\s*/\* (?P<high>\w+)",
    re.MULTILINE,
)
_WIDE_PRODUCTS = ("IMAD.WIDE", "IMAD.HI")
_STALL_BIT = 41  # in an instruction's high word
_REGISTER = re.compile(r"\b(U?[RP])(\d+)(\.64)?")


class Row(NamedTuple):
    """One machine instruction, real or modelled."""

    op: Issue
    line: int  # in the PTX
    text: str


class Comparison(NamedTuple):
    """Figures for one trip of a PTX loop, or for a whole kernel."""

    kernel: str
    line: int  # of the loop; 0 for the whole kernel
    real: dict[str, float]
    model: dict[str, float]
    listings: tuple[list[Row], list[Row]]

    def agrees(self, figure: str) -> bool:
        """Whether a figure is within 10%, or within one instruction of the real loop."""
        real, slack = self.real[figure], (figure in GROUPS) / self.real["unroll"]
        return abs(self.model[figure] - real) <= max(TOLERANCE * real, slack) + 1e-9


# ---- reading SASS


def disassemble(kernel: Kernel, device: Device) -> tuple[list[Row], dict[str, int]]:
    """The kernel's instructions without its subroutines, and where each label is."""
    file = ptxas.cubin(kernel, device.compute_capability)
    succeeded, text = find_toolkit().run("nvdisasm", ["-c", "-gp", "-hex", file.name], file.parent)
    if not succeeded:
        raise gpusim.GpusimError(f"nvdisasm failed: {text}")
    rows, labels, line, cached = [], {}, 0, {}
    for match in _LINE.finditer(text.partition(f".text.{kernel.entry.name}:")[2]):
        if match["line"]:
            line = int(match["line"])
        elif not match["label"]:
            op = _op(match["name"], match["text"], cached, device)
            stall_cycles = int(match["high"], 16) >> _STALL_BIT & 15
            rows.append(Row(op._replace(stall_cycles=stall_cycles), line, match["text"]))
        elif match["label"].startswith("$"):
            break
        else:
            labels[match["label"]] = len(rows)
    return rows, labels


def _op(name: str, text: str, cached: dict[int, str], device: Device) -> Issue:
    guard, _, rest = text.partition(name)
    operands, unit = [each.strip() for each in rest.split(",")], _unit(name, text, device)
    count = _destinations(name, operands, unit)
    is_double = name[0] == "D" or re.search(r"WIDE|\.64|^CS2R$|^[FI]2F\.F64", name)
    words = 4 if ".128" in name else 2 if is_double else 1
    read_words = words if name.startswith(("D", "ST")) else 1
    writes = _registers(operands[:count], words)
    reads = _registers([guard, *operands[count:]], read_words)
    fetches = _fetches(operands[count:], cached) if Unit.FP32 <= unit <= Unit.IMUL else 0
    return Issue(unit, 0, fetches, 1 + name.startswith(_WIDE_PRODUCTS), 0, -1, writes, reads)


def _destinations(name: str, operands: list[str], unit: Unit) -> int:
    """How many operands it writes: two if one of the first two is a predicate."""
    if "[" in operands[0] or unit in (Unit.BRANCH, Unit.BARRIER):
        return 0
    has_predicate = any(re.fullmatch("U?P.", each) for each in operands[:2])
    return 2 if has_predicate and len(operands) > 2 and name != "FCHK" else 1


def _fetches(sources: list[str], cached: dict[int, str]) -> int:
    """``cached`` holds the register that each operand position keeps for reuse."""
    fetched = set()
    for place, source in enumerate(sources):
        if register := re.search(r"\bR\d+", source):
            fetched |= {register[0]} - {cached.get(place)}
            cached[place] = register[0] if "reuse" in source else ""
    return len(fetched)


def _unit(name: str, text: str, device: Device) -> Unit:
    opcode = name.partition(".")[0]
    unit = _UNIT_OF.get(opcode, Unit.ISSUE if opcode.startswith("U") else Unit.INT)
    is_slow = unit == Unit.CONVERT and "64" in name and device.fp64.lanes < device.convert.lanes
    return Unit.FP64 if is_slow else Unit.IMUL if "HFMA2" in name and "-RZ, RZ" in text else unit


def _registers(operands: list[str], words: int) -> tuple[str, ...]:
    """The registers in some operands. A value takes ``words`` of them, and an address its own."""
    names = []
    for operand in operands:
        for kind, number, pair in _REGISTER.findall(operand):
            count = 2 if pair else 1 if "P" in kind or "[" in operand else words
            names += [f"{kind}{int(number) + word}" for word in range(count)]
    return tuple(names)


def _target(row: Row, labels: dict[str, int]) -> int | None:
    found = re.search(r"BRA.*`\((\S+)\)", row.text)
    return labels.get(found[1]) if found else None


def _fast_path(rows: list[Row], labels: dict[str, int], start: int, end: int) -> list[Row]:
    """A range without the padding, and without the blocks that call a division's slow path.

    As in the model, a branch is taken if it closes a loop or jumps over such a block.
    """
    starts = set(labels.values()) | {at + 1 for at, row in enumerate(rows) if "BRA" in row.text}
    blocks: list[list[int]] = [[]]
    for at in range(start, end):
        blocks += [[]] * (at in starts)
        if _target(rows[at], labels) == at:
            break
        blocks[-1].append(at)
    slow = {at for block in blocks if any("`($" in rows[at].text for at in block) for at in block}
    path = []
    for at in (at for block in blocks for at in block if at not in slow):
        row, target = rows[at], _target(rows[at], labels)
        is_taken = target is not None and (target < at or at + 1 in slow)
        path.append(row._replace(op=row.op._replace(traits=Trait.TAKEN * is_taken)))
    return path


def real_loop(rows: list[Row], labels: dict[str, int], lines: set[int]) -> list[Row]:
    """The longest innermost loop that was made from some PTX lines."""
    targets = ((_target(row, labels), at) for at, row in enumerate(rows))
    loops = [(to, at + 1) for to, at in targets if to is not None and to < at]
    inner = [a for a in loops if not any(a[0] < b[0] and b[1] <= a[1] for b in loops)]
    bodies = (_fast_path(rows, labels, *each) for each in inner)
    own = (b for b in bodies if 2 * sum(row.line in lines for row in b) > len(b))
    return max(own, key=len, default=[])


# ---- reading the model


def model_rows(code: Code, blocks: list[int]) -> tuple[list[Row], int]:
    """The operations of some blocks, and how many times over they are there."""
    heads = [code.heads[block] for block in blocks if block in code.heads]
    rows = []
    ops = issues(code.ops)
    for at in (at for head in heads for at in range(*head.unrolled[:2])):
        op, origin = ops[at], code.origins[at]
        if origin.opcode in ("div", "rem") and type_of(origin) in ("s64", "u64"):
            continue  # a subroutine in SASS
        writes, reads = set(op.results) - {DISCARDED}, tuple(filter(None, op.sources))
        text = f"{Unit(op.unit).name:13}{origin.mnemonic:24}{writes or ''} {reads}"
        stall_cycles = _EXIT_STALL * (origin.opcode == "ret")
        rows.append(Row(op._replace(stall_cycles=stall_cycles), origin.line, text))
    return rows, max(head.unroll for head in heads)


# ---- figures


def lone_warp_cycles(rows: list[Row], device: Device, load_cycles: float) -> float:
    """How long one warp takes to issue the rows.

    Real stall counts build in the scheduler's assumptions, so both codes are timed with those.
    """
    warp = LoneWarp(device, assumed_timing(device))
    for row in rows:
        warp.issue(row.op, load_cycles if row.op.unit == Unit.GLOBAL_LOAD else None)
    return warp.now[0]


def busiest_pipe_cycles(rows: list[Row], device: Device) -> float:
    """The time for which the rows hold the scheduler or an arithmetic pipe, whichever is more."""
    timing, busy = unit_timing(device), Counter()
    for op in (row.op for row in rows if row.op.unit != Unit.JOIN):
        busy["issue"] += max(op.reads / device.sm.register_reads_per_cycle, 1)
        if Unit.FP32 <= op.unit <= Unit.CONVERT:
            busy[timing[op.unit].pipe] += timing[op.unit].interval * op.passes
    return max(busy.values())


def figures(rows: list[Row], unroll: int, device: Device) -> dict[str, float]:
    """Counts and cycles for each trip, and the mean number of loads that are waited for as one."""
    units = Counter(row.op.unit for row in rows if row.op.unit != Unit.JOIN)
    found = {name: sum(units[unit] for unit in group) for name, group in GROUPS.items()}
    found["busy"] = busiest_pipe_cycles(rows, device)
    found["cycles"] = lone_warp_cycles(rows, device, device.l1.latency_cycles)
    waits = max(round(lone_warp_cycles(rows, device, 1e9) / 1e9), 1)
    per_trip = {name: amount / unroll for name, amount in found.items()}
    return per_trip | {"in flight": units[Unit.GLOBAL_LOAD] / waits, "unroll": unroll}


def _real_unroll(real: list[Row], model: list[Row], copies: int) -> int:
    """How many trips the real loop holds, going by the operations that ptxas leaves alone."""
    ours, theirs = (Counter(row.op.unit for row in rows) for rows in (model, real))
    steady = (Unit.FP32, Unit.FP64, Unit.BARRIER, *range(Unit.SHARED_ATOMIC, len(Unit)))
    ratios = [theirs[unit] / ours[unit] for unit in steady if ours[unit] and theirs[unit]]
    ratio = statistics.median(ratios or [len(real) / len(model)])
    return max(round(ratio * copies), 1)


def hot_loops(flow: Flow) -> list[Loop]:
    """The innermost loops that are at least half as long as the longest of them."""
    inner = (loop for loop in flow.loops if all(flow.loop_of[b] is loop for b in loop.blocks))
    sizes = {loop: len(list(flow.instructions(loop))) for loop in inner}
    return [loop for loop, size in sizes.items() if 2 * size >= max(sizes.values())]


def compare(kernel: Kernel, device: Device) -> Iterator[Comparison]:
    """One comparison for each hot loop that is still a loop in SASS, or one for the kernel."""
    program = program_of(kernel)
    code = compile_kernel(program, device, allocate(program, device, None)[0])
    rows, labels = disassemble(kernel, device)
    for loop in hot_loops(program.flow) or [None]:
        model, copies = model_rows(code, [block.index for block in program.flow.blocks_of(loop)])
        lines = {each.line for each in program.flow.instructions(loop)}
        real = real_loop(rows, labels, lines) if loop else _fast_path(rows, labels, 0, len(rows))
        if real:
            unroll = _real_unroll(real, model, copies) if loop else 1
            both = figures(real, unroll, device), figures(model, copies, device)
            yield Comparison(kernel.name, min(lines) if loop else 0, *both, (real, model))


def kernels_of(file: Path, device: Device) -> Iterator[Kernel]:
    """Every kernel of a CUDA or PTX file."""
    text = file.read_text(encoding="utf-8")
    if file.suffix == ".cu":
        source = Source.of(str(file), text.encode(), {}, ())
        text = compile_cuda(source, device.compute_capability).ptx
    for name, function in parse(text, str(file)).functions.items():
        if function.is_entry:
            yield parse_kernel(text, name, str(file))


# ---- the command


def _print_one(file: Path, each: Comparison, with_listings: bool) -> None:
    cells = (
        f"{name} {real:.4g}:{each.model[name]:.4g}{'' if each.agrees(name) else '!'}"
        for name, real in each.real.items()
        if real or each.model[name]
    )
    print(f"{file.stem}.{each.kernel[:28]}:{each.line or 'whole'}", *cells, sep="  ")
    for rows in each.listings if with_listings else ():
        print(*(f"{row.line:6} {row.op.reads} {row.text}" for row in rows), "", sep="\n")


def _print_summary(name: str, found: list[Comparison]) -> None:
    print(f"{name}: {len(found)} loops and bodies; share that agree, and mean error")
    for figure in found[0].real if found else ():
        used = [each for each in found if each.real[figure]]
        errors = [abs(each.model[figure] / each.real[figure] - 1) for each in used]
        if used:
            share = statistics.mean(each.agrees(figure) for each in used)
            print(f"  {figure:10}{share:5.0%}{statistics.mean(errors):7.1%}  of {len(used)}")


def main() -> None:
    """Print real:model for each figure, with a ! where they differ, then a summary."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("files", nargs="*", type=Path, help=".cu or .ptx files")
    parser.add_argument("--device", action="append", help=f"default: {', '.join(DEVICES)}")
    parser.add_argument("--kernel", help="only the kernels of this name")
    parser.add_argument("--list", action="store_true", help="print both instruction listings")
    options = parser.parse_args()
    files = options.files or sorted(Path(__file__).parent.glob("*/*.cu"))
    for device in map(gpusim.device, options.device or DEVICES):
        found = []
        for file in files:
            for kernel in kernels_of(file, device):
                for each in (
                    compare(kernel, device) if options.kernel in (None, kernel.name) else ()
                ):
                    _print_one(file, each, options.list)
                    found.append(each)
        _print_summary(device.name, found)


if __name__ == "__main__":
    main()
