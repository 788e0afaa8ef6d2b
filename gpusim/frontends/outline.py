"""The declarations in preprocessed CUDA source, found by brackets and keywords alone."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_MARKER = re.compile(r'^#(?:line)? (\d+) "(.*)".*\n', re.MULTILINE)
_TOKEN = re.compile(
    r"""(\n|(?<![^\n])[ \t]*\#[^\n]*)
    | \d(?:'?[\w.])*+ | (?:u8|[uUL])?R"([^\s()\\]{0,16})\((?s:.*?)\)\2"
    | \w{0,2}"(?:[^"\\\n]|\\.)*+" | \w{0,2}'(?:[^'\\\n]|\\.)++'
    | [\w\\$]++ | <<< | :: | -> | [-+*/%&|^<>=!]= | \S""",
    re.VERBOSE,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_SPACES = frozenset({"global", "device", "constant", "shared", "managed"})
_ATTRIBUTES = frozenset({"__attribute__", "__declspec", "alignas", "decltype", "noexcept", "throw"})
_CLASSES = frozenset({"struct", "class", "union"})
_MAX_NESTING = 64


class Token(NamedTuple):
    """Where a token lies in the preprocessed text, and the line that it came from."""

    start: int
    end: int
    file: str  # with a string's escapes
    line: int


class Declaration(NamedTuple):
    """A range of tokens at the level of a namespace or a class."""

    whole: range
    heading: list[str]  # the words outside brackets, up to any body, with ( for each group
    name: str  # of a function, or else empty
    body: range  # of a function, inside its braces
    spaces: frozenset[str]  # such as ``device``, wherever they are outside a body
    scope: str  # ``file``, ``namespace`` or ``class``


class Outline:
    """The tokens and declarations of the user's own files. Unmatched brackets are a ValueError."""

    def __init__(self, text: str, is_own: Callable[[str], bool]) -> None:
        self.text, self.tokens = text, list(_tokens(text, is_own))
        self.words = [text[each.start : each.end] for each in self.tokens]
        self.partners: dict[int, int] = {}  # of each bracket
        self.parents: list[int] = []  # the bracket that is open around each token, or -1
        self._match_brackets()
        self.declarations = list(self._declarations(range(len(self.words)), "file", 0))

    def level(self, span: range) -> Iterator[int]:
        """The tokens of a span, with only the opening bracket of each group."""
        at = span.start
        while at < span.stop:
            yield at
            at = max(self.partners.get(at, at), at) + 1

    def inside(self, opener: int) -> range:
        """The tokens between a bracket and its partner."""
        return range(opener + 1, self.partners[opener])

    def space(self, at: int) -> str:
        """``device`` if this token is what ``__device__`` became, and so on; or else empty."""
        name = self.words[at].strip("_")
        before = self.words[max(at - 3, 0) : at] if name in _SPACES else []
        is_attribute = before == ["__attribute__", "(", "("] or before[-2:] == ["__declspec", "("]
        return name if is_attribute else ""

    def _match_brackets(self) -> None:
        opened = [-1]
        for at, word in enumerate(self.words):
            if word in _CLOSERS.values():
                if (opener := opened.pop()) < 0 or _CLOSERS[self.words[opener]] != word:
                    raise ValueError("a bracket that was never opened")
                self.partners |= {opener: at, at: opener}
            self.parents.append(opened[-1])
            if word in _CLOSERS:
                opened.append(at)
        if len(opened) > 1:
            raise ValueError("a bracket that is never closed")

    def _declarations(self, span: range, scope: str, depth: int) -> Iterator[Declaration]:
        """Each declaration in a scope. A class comes after its members."""
        if depth > _MAX_NESTING:
            raise ValueError("scopes that nest too deeply")
        heading: list[int] = []
        for at in self.level(span):
            word, role = self.words[at], self._role(heading, at)
            if role in ("linkage", "namespace", "class"):
                inner = scope if role == "linkage" else role
                yield from self._declarations(self.inside(at), inner, depth + 1)
            if role == "body" or (word == ";" and heading):
                yield self._declaration(heading, at, scope)
            is_over = word == ";" or role in ("linkage", "namespace", "body")
            if is_over:
                heading = []
            else:
                heading.append(at)

    def _role(self, heading: list[int], at: int) -> str:
        """What a brace opens, if it is more than an initial value or an enumeration."""
        if self.words[at] != "{" or not (words := self._plain(heading)):
            return ""
        if words[0] == "extern" and words[-1].startswith('"'):
            return "linkage"
        if "namespace" in words:
            return "namespace"
        if "=" in words and "operator" not in words:
            return ""
        if "(" not in words:
            return "class" if _CLASSES.intersection(words) and "enum" not in words else ""
        is_member_value = ":" in words[words.index("(") :] and words[-1] not in ("(", "{", ".")
        return "" if is_member_value else "body"

    def _plain(self, heading: list[int]) -> list[str]:
        """A heading's words, without attributes or anything between angle brackets."""
        plain: list[str] = []
        before, depth = "", 0
        for word in (self.words[at] for at in heading):
            opens = word == "<" and "operator" not in plain[-2:]
            if not (depth or word in _ATTRIBUTES or (word == "(" and before in _ATTRIBUTES)):
                plain.append(word)
            before, depth = word, max(depth + opens - (word == ">"), 0)
        return plain

    def _declaration(self, heading: list[int], last: int, scope: str) -> Declaration:
        words = self._plain(heading)
        name = words[words.index("(") - 1] if "(" in words[1:] else ""
        name = "operator" if "operator" in words else "" if "=" in words else name
        body = self.inside(last) if self.words[last] == "{" else range(0)
        spaces = frozenset(filter(None, map(self.space, range(heading[0], last))))
        whole = range(heading[0], self.partners.get(last, last) + 1)
        return Declaration(whole, words, name, body, spaces, scope)


def _tokens(text: str, is_own: Callable[[str], bool]) -> Iterator[Token]:
    markers = list(_MARKER.finditer(text))
    ends = [each.start() for each in markers[1:]] + [len(text)]
    for marker, end in zip(markers, ends, strict=False):
        line, file = int(marker[1]), marker[2]
        for match in _TOKEN.finditer(text, marker.end(), end) if is_own(file) else ():
            if match[1] is None:
                yield Token(*match.span(), file, line)
            line += match[0].count("\n")
