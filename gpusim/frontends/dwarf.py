"""The members of a kernel's struct parameters and variables, from the DWARF of a debug build."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.dwarf.enums import ENUM_DW_ATE
from elftools.elf.elffile import ELFFile

from gpusim.ptx.kernel import Member

Die = Any
"""A debugging information entry: a function, a parameter, a type or a member."""

_MAX_LEAVES = 1 << 17  # parameters take under 32 KiB, but each union multiplies their leaves
_CONSTANT_BYTES = 1 << 16  # all of constant memory
_HALVES = {"__half": "f16", "__nv_bfloat16": "bf16"}
_LETTERS = {
    ENUM_DW_ATE["DW_ATE_float"]: "f",
    ENUM_DW_ATE["DW_ATE_signed"]: "s",
    ENUM_DW_ATE["DW_ATE_signed_char"]: "s",
}


def struct_members(cubin: bytes, symbol: str) -> tuple[list[list[Member]], dict[str, list[Member]]]:
    """The leaves of each parameter of a function, and of each variable. A scalar has none."""
    dwarf: Any = ELFFile(io.BytesIO(cubin)).get_dwarf_info(relocate_dwarf_sections=False)
    unit = next(dwarf.iter_CUs()).get_top_DIE()
    functions = _children(unit, "subprogram")
    (function,) = (each for each in functions if _value(each, "MIPS_linkage_name") == symbol)
    structs = (each for each in _children(unit, "variable") if _is_small_struct(_type(each)))
    variables = {_value(each, "MIPS_linkage_name"): _members(each) for each in structs}
    return list(map(_members, _children(function, "formal_parameter"))), variables


def _is_small_struct(type_: Die) -> bool:
    return type_.tag != "DW_TAG_array_type" and _size_bytes(type_) <= _CONSTANT_BYTES


def _members(die: Die) -> list[Member]:
    named = (leaf._replace(name=leaf.name[1:]) for leaf in _leaves(_type(die)) if leaf.name)
    return sorted(named, key=lambda leaf: leaf.offset)


def _children(die: Die, *tags: str) -> Iterator[Die]:
    return (each for each in die.iter_children() if each.tag.removeprefix("DW_TAG_") in tags)


def _value(die: Die, attribute: str) -> Any:
    found = die.attributes.get(f"DW_AT_{attribute}")
    value = found and found.value
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _type(die: Die) -> Die:
    """Its type, without typedefs and qualifiers."""
    found = die.get_DIE_from_attribute("DW_AT_type")
    is_alias = re.fullmatch(r"DW_TAG_(typedef|(const|volatile|restrict)_type)", found.tag)
    return _type(found) if is_alias else found


def _size_bytes(type_: Die) -> int:
    return _value(type_, "byte_size") or 8  # none is stated for a pointer


def _leaves(type_: Die) -> list[Member]:
    """The scalars in a type, each named by what follows the object's name, such as ``.x[2]``."""
    size_bytes = _size_bytes(type_)
    match type_.tag.removeprefix("DW_TAG_"):
        case "pointer_type" | "reference_type" | "rvalue_reference_type":
            return [Member("", 0, size_bytes, "pointer")]
        case "base_type" | "enumeration_type" if size_bytes <= 8:
            return [Member("", 0, size_bytes, f"{_letter(type_)}{8 * size_bytes}")]
        case "array_type":
            return _array_leaves(type_)[0]
        case "structure_type" if half := _HALVES.get(_value(type_, "name")):
            return [Member("", 0, size_bytes, half)]
    return _struct_leaves(type_)


def _letter(type_: Die) -> str:
    """PTX's letter for a scalar. nvcc gives no sign for an enum, so its values decide."""
    if type_.tag == "DW_TAG_base_type":
        return _LETTERS.get(_value(type_, "encoding"), "u")
    values = [0, *(_value(each, "const_value") for each in _children(type_, "enumerator"))]
    return "s" if min(values) < 0 or (_size_bytes(type_) == 4 and max(values) < 1 << 31) else "u"


def _array_leaves(array: Die) -> tuple[list[Member], int]:
    """The leaves, and the size in bytes."""
    element = _type(array)
    is_nested = element.tag == "DW_TAG_array_type"
    leaves, step = _array_leaves(element) if is_nested else (_leaves(element), _size_bytes(element))
    for dimension in reversed(list(_children(array, "subrange_type"))):
        count = max(_value(dimension, "count") or 0, 0)
        _check_count(count * len(leaves))
        leaves = [each for at in range(count) for each in _placed(leaves, f"[{at}]", at * step)]
        step *= count
    return leaves, step


def _struct_leaves(struct: Die) -> list[Member]:
    """Bit-fields and virtual bases are left out, since they have no fixed byte offset."""
    found: list[tuple[str, Member]] = []
    for part in _children(struct, "member", "inheritance"):
        location = _value(part, "data_member_location")
        if location is None or _value(part, "bit_size") or _value(part, "virtuality"):
            continue
        (offset,) = DWARFExprParser(part.cu.structs).parse_expr(location)[0].args
        name, type_ = _value(part, "name"), _type(part)
        base = f".{_value(type_, 'name')}::" if part.tag == "DW_TAG_inheritance" else "."
        leaves = _placed(_leaves(type_), f".{name}" if name else "", offset)
        found += [(base, leaf) for leaf in leaves if leaf.name.startswith(".")]
        _check_count(len(found))
    uses = Counter(leaf.name for _, leaf in found)  # a hidden member is written Base::name
    return [
        leaf._replace(name=base + leaf.name[1:]) if uses[leaf.name] > 1 else leaf
        for base, leaf in found
    ]


def _placed(leaves: list[Member], prefix: str, offset: int) -> Iterator[Member]:
    return (Member(prefix + name, offset + at, size, type_) for name, at, size, type_ in leaves)


def _check_count(leaves: int) -> None:
    if leaves > _MAX_LEAVES:
        raise ValueError("too many members")
