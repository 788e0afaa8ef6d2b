"""Kernel names as users write them, from mangled symbols and from profilers' signatures."""

import re

_MAX_CHARACTERS = 4096
_GLOBAL_NAME = re.compile(r"_ZL?([1-9]\d{0,3})(\D.*)", re.ASCII)
_HIDDEN = re.compile(r"(<unnamed>|\(anonymous namespace\)|\b_INTERNAL_\w+)::|\[abi:\w+\]")
_TYPED_INTEGER = re.compile(r"(?:\([^()]+\))?(-?\b\d+)u?l{0,2}\b")  # such as (short)4 or 4ul


def demangle(symbol: str) -> str:
    """Such as ``demo::zip<float, 4, demo::Add>``. A symbol that is not mangled stays as it is."""
    if not symbol.startswith("_Z"):
        return symbol
    if found := _GLOBAL_NAME.fullmatch(symbol):
        name, rest = found[2][: int(found[1])], found[2][int(found[1]) :]
        if rest and rest[0] not in "IB":  # no template or tag, so spare the library's import
            return name
    # The C++ runtimes' demanglers put no bound on depth or output, so a symbol can crash them.
    from demangle import DemanglingError, signature

    try:
        name = plain_name(signature(symbol, language="itanium").qualified_name)
    except DemanglingError:
        return symbol
    return name if len(name) <= _MAX_CHARACTERS else f"{name.partition('<')[0]}<...>"


def plain_name(signature: str) -> str:
    """``void scale<float, (int)4>(float *, int)`` is ``scale<float, 4>``."""
    name, depth = signature.strip().removeprefix("void "), 0
    for at in reversed(range(len(name) if name.endswith(")") else 0)):
        depth += {")": 1, "(": -1}.get(name[at], 0)
        if depth == 0:
            name = name[:at]
            break
    return _TYPED_INTEGER.sub(r"\1", _HIDDEN.sub("", name)).strip()
