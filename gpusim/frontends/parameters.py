"""Describe a CUDA kernel's parameters: names from its signature, members from a ``-G`` build."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gpusim._util import cache
from gpusim.frontends import ptxas
from gpusim.frontends.signatures import Signatures, parameter_names
from gpusim.frontends.toolkit import find_toolkit
from gpusim.ptx.kernel import Kernel, Member

PREAMBLE = "#undef __CUDACC_DEBUG__\n#undef __grid_constant__\n#define __grid_constant__\n"
"""Hides ``-G`` from the source, and an attribute that keeps a parameter out of the DWARF."""

_MAX_UNUSED_BYTES = 128  # nvcc does not describe a larger parameter that the kernel never reads
_ENTRY = re.compile(r"\.entry\s+([\w$]+)")
_BUILD_HASH = re.compile(r"(\d\d)(?=(_GLOBAL__N_|_INTERNAL)_[0-9a-f]{8}_)")


def with_parameters(kernel: Kernel, signatures: Signatures, debug: Callable[[], str]) -> Kernel:
    """The kernel with its parameters described. ``debug`` gives its PTX under ``-G``, if asked."""
    names = parameter_names(signatures, kernel.name, len(kernel.entry.parameters))
    members = partial(_read_members, debug, kernel.entry.name)
    return replace(kernel, parameter_names=names, read_members=members)


def _read_members(debug_ptx: Callable[[], str], symbol: str) -> dict[str, list[Member]]:
    try:
        ptx = debug_ptx()
        file = cache.location("members", repr(find_toolkit()), ptx, _without_hashes(symbol))
        if (stored := cache.read(file)) is None:
            entries = {_without_hashes(each): each for each in _ENTRY.findall(ptx)}
            cache.write(file, stored := _described(ptx, entries[_without_hashes(symbol)]))
    except Exception:  # the kernel did compile, and can be predicted without these names
        return {}
    return {name: [Member(*each) for each in members] for name, members in stored.items()}


def _described(ptx: str, entry: str) -> dict[str, list[Member]]:
    from gpusim.frontends.dwarf import struct_members

    members, variables = struct_members(ptxas.debug_cubin(ptx, entry), entry)
    for name, position, size in re.findall(rf"\s({re.escape(entry)}_param_(\d+))\[(\d+)\]", ptx):
        if int(size) > _MAX_UNUSED_BYTES and len(re.findall(rf"{re.escape(name)}\b", ptx)) == 1:
            members.insert(int(position), [])
    is_complete = len(members) == len(set(re.findall(rf"\s{re.escape(entry)}_param_\d+", ptx)))
    return variables | {str(at): each for at, each in enumerate(members) if is_complete}


def _without_hashes(symbol: str) -> str:
    """nvcc names an anonymous namespace after hashes that differ from one build to the next."""
    while found := _BUILD_HASH.search(symbol):
        symbol = symbol[: found.start()] + symbol[found.end() + int(found[1]) :]
    return symbol
