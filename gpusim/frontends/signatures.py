"""The names of a kernel's parameters, read from the preprocessed source.

The compiler gives them only in a debug build, which would double the time to compile. A name is
given only when every definition that could be the kernel agrees on it.
"""

import re
from collections.abc import Iterator

Signatures = list[list[str]]

_GLOBAL = re.compile(r"__attribute__\s*\(\(\s*global\s*\)\)|__declspec\(__global__\)")
_TOKEN = re.compile(
    r"""\n\#[^\n]*|("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)'|[\w\\]+|::|\.\.\.|<<|->|[<>=!]=|\S)"""
)
_ESCAPED = re.compile(r"\\U000([0-9a-f]{5})")  # How gcc writes a letter that is not ASCII.
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ATTRIBUTES = frozenset({"__attribute__", "__declspec", "alignas"})
_QUALIFIERS = re.compile(r"const|volatile|struct|class|union|enum|typename|register|__restrict_*")
_TYPE_WORDS = re.compile(r"void|bool|char|short|int|long|float|double|(un)?signed|auto|__int128")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


def find_signatures(preprocessed: str) -> Signatures:
    """The tokens of each kernel definition, from ``__global__`` to its body."""
    found = (_signature(preprocessed, match.end()) for match in _GLOBAL.finditer(preprocessed))
    return [tokens for tokens in found if tokens]


def signatures_in_source(source: str) -> Signatures:
    """The same for source that was not preprocessed, where macros may hide some."""
    text = _COMMENT.sub(" ", source).replace("__launch_bounds__", "__attribute__")
    return find_signatures(text.replace("__global__", "__attribute__((global))"))


def _signature(text: str, start: int) -> list[str]:
    tokens: list[str] = []
    depth = 0
    for token in filter(None, (match[1] for match in _TOKEN.finditer(text, start))):
        if token == "{" and not depth:
            return tokens
        if token == ";":
            break
        depth += (token == "(") - (token == ")")
        tokens.append(_ESCAPED.sub(lambda match: chr(int(match[1], 16)), token))
    return []


def parameter_names(signatures: Signatures, kernel: str, count: int) -> tuple[str | None, ...]:
    """The names of the ``count`` parameters of the kernel with this readable name."""
    base = kernel.partition("<")[0].rpartition("::")[2]
    readings = (_names(tokens, base, count) for tokens in signatures if base in tokens)
    candidates = [names for names in readings if len(names) == count] or [[None] * count]
    columns = zip(*candidates, strict=True)
    return tuple(column[0] if len(set(column)) == 1 else None for column in columns)


def _names(tokens: list[str], base: str, count: int) -> list[str | None]:
    """The names in one signature, if it is that of a function called ``base``."""
    try:
        items = _without_attributes(_items(tokens))
        at = next((at for at, item in enumerate(items) if item[0] == "("), 0)
        if [base] not in [item for item in items[:at] if item[0] != "<"][-1:]:
            return []
        names: list[str | None] = []
        for parameter in _parameters(items[at][1:-1]):
            if ["..."] in parameter:
                return names + [None] * (count - len(names))
            names.append(_name(parameter))
    except ValueError:
        return [None] * count
    return names


def _items(tokens: list[str]) -> list[list[str]]:
    """The tokens, with each bracketed run as one item."""
    items: list[list[str]] = []
    closers: list[str] = []
    for token in tokens:
        if not closers:
            items.append([])
        items[-1].append(token)
        if closers and token == closers[-1]:
            closers.pop()
        elif token in _CLOSERS and (token != "<" or closers[-1:] in ([], [">"])):
            closers.append(_CLOSERS[token])
    if closers:
        raise ValueError("a < that is a comparison")
    return items


def _without_attributes(items: list[list[str]]) -> list[list[str]]:
    pairs = zip([[""], *items], items, strict=False)
    return [item for before, item in pairs if not _ATTRIBUTES & {before[0], item[0]}]


def _parameters(tokens: list[str]) -> Iterator[list[list[str]]]:
    items: list[list[str]] = []
    for item in (*_without_attributes(_items(tokens)), [","]):
        if item == [","]:
            yield items[: items.index(["="])] if ["="] in items else items
            items = []
        elif item[0] != "[" and not _QUALIFIERS.fullmatch(item[0]):
            items.append(item)


def _name(items: list[list[str]]) -> str | None:
    for item in items:
        if item[:2] in (["(", "*"], ["(", "&"]):  # As in float (*rows)[8].
            return _name(next(_parameters(item[1:-1])))
    if len(items) < 2 or items[-2] == ["::"]:
        return None
    word = items[-1][0]
    return word if word.isidentifier() and not _TYPE_WORDS.fullmatch(word) else None
