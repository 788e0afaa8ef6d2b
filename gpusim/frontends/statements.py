"""Ways to take an error out of a host function and keep the templates that it instantiates.

What is put in is never a constant, and no type is deduced from it. So a template is instantiated
as the source meant it, or not at all.
"""

from collections.abc import Iterator
from typing import NamedTuple

from gpusim.frontends.outline import Outline

PRELUDE = "struct __left_out { __left_out(); template <class T> operator T() const; };\n"
_VALUE = "__left_out()"
_CONTROLS = ("if", "while", "switch", "for", "constexpr", "catch")


class Edit(NamedTuple):
    """Some tokens, and the text that takes their place."""

    span: range
    text: str


def edits(outline: Outline, at: int, body: range) -> Iterator[Edit]:
    """Ever wider edits that remove one token of a function's body, the last of them all of it."""
    words, inner = outline.words, at
    while inner in body:
        opener = outline.parents[inner]
        if words[opener] == "(" and words[opener - 1] in _CONTROLS:
            yield from _in_condition(outline, inner, opener)
        elif opener == body.start - 1 or _is_block(outline, opener):
            yield from _in_statement(outline, at, _statement(outline, inner))
        inner = opener
    yield Edit(body, f"{_VALUE};")


def _is_block(outline: Outline, opener: int) -> bool:
    """Whether a bracket holds statements, and not values."""
    if outline.words[opener] != "{":
        return False
    inside = outline.inside(opener)
    follows_control = outline.words[opener - 1] in (")", ";", "else", "do", "try")
    return follows_control or ";" in outline.words[inside.start : inside.stop]


def _statement(outline: Outline, at: int) -> range:
    """The simple statement around a token that lies directly in a block, without its semicolon."""
    words, block = outline.words, outline.inside(outline.parents[at])
    start, at = block.start, min(outline.partners.get(at, at), at)
    for each in outline.level(block):
        after = outline.partners.get(each, each) + 1
        is_condition = words[each] == "(" and words[each - 1] in _CONTROLS
        is_block = _is_block(outline, each) and words[after] not in (";", ",", "(", ".")
        if each >= at and words[each] == ";":
            return range(start, each)
        if each >= at and is_block:
            return range(start, after)
        if each < at and (words[each] in (";", "else", "do") or is_condition or is_block):
            start = after
    return range(start, block.stop)


def _in_condition(outline: Outline, at: int, opener: int) -> Iterator[Edit]:
    inside = outline.inside(opener)
    if outline.words[opener - 1] != "for":
        yield Edit(inside, f"(int){_VALUE}")
        return
    ends = [each for each in outline.level(inside) if outline.words[each] == ";"]
    if ends and at > ends[0]:
        yield Edit(range(ends[0], inside.stop), ";;")
    elif ends:
        yield from _in_value(outline, at, range(inside.start, ends[0]))
    yield Edit(inside, ";;")


def _in_statement(outline: Outline, at: int, statement: range) -> Iterator[Edit]:
    words, level = outline.words, list(outline.level(statement))
    if level == [at, at + 1] and words[at + 1] == "(" and outline.inside(at + 1):
        yield Edit(range(at, at + 1), "")  # an unknown CHECK(...), around what may be a launch
    for launch in (each for each in level if words[each] == "<<<" and each < at):
        ends = [each for each in level if each > launch and words[each : each + 4] == list(">>>(")]
        if ends and at < ends[0]:
            yield Edit(range(launch + 1, ends[0]), "1, 1")
    yield from _in_value(outline, at, statement)
    if statement:
        yield Edit(statement, _VALUE + ";" * (words[statement.stop] != ";"))


def _in_value(outline: Outline, at: int, statement: range) -> Iterator[Edit]:
    """A variable outlives an error in its initial value, since a launch may name it."""
    words, level = outline.words, list(outline.level(statement))
    signs = [each for each in level if words[each] == "=" and each < at]
    if signs and not {"auto", "decltype"}.intersection(words[statement.start : signs[0]]):
        end = next((each for each in level if words[each] == "," and each > at), statement.stop)
        yield Edit(range(signs[-1] + 1, end), _VALUE)
