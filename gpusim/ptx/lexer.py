"""Split PTX text into tokens."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from gpusim.errors import GpusimError

MAX_NESTING = 48
"""How deep scopes, brackets and expressions may nest, taken together."""

_STRING = r'"(?:[^"\\\n]|\\[^\n])*+"?'
_LINE_MARKER = rf"\#[ \t]*+(?:line[ \t]++)?\d++[ \t]++{_STRING}[ \t\d]*+"  # as cpp leaves them
_TOKEN = re.compile(
    rf"""[ \t]*+(
      (?: [A-Za-z_$][\w$]*+ | %[\w$]++ ) (?: \.\w++ | ::\w++ )*+
    | [,;\n]
    | 0[xXfFdD]\w*+
    | \.?\d[\w.]*+ (?: (?<=[eE])[+-]\d++ )?
    | \.\w++ (?: ::\w++ )*+
    | (?: // | @@DWARF ) [^\n]*+
    | /\*.*?(?: \*/ | \Z )
    | {_STRING} | {_LINE_MARKER}
    | << | >> | [<>=!]= | && | \|\| | \S | \s | \Z
    )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*+|/\*.*?(?:\*/|\Z)|{_LINE_MARKER}", re.DOTALL)
_NAME = re.compile(r"[A-Za-z_$][\w$]*|%[\w$]+", re.ASCII)
_Item = TypeVar("_Item")


def is_name(token: str) -> bool:
    """Whether a token is an identifier with no dotted suffix."""
    return _NAME.fullmatch(token) is not None


def without_comments(text: str) -> str:
    """The text with comments and line markers blanked, and its lines where they were."""
    return _COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)


def quoted(token: str) -> str:
    """A token as an error message shows it."""
    return repr(token if len(token) <= 80 else token[:80] + "...")


class Tokens:
    """A cursor over the tokens of a file. The last token is the empty string."""

    def __init__(self, text: str, path: str) -> None:
        self.path = path
        self.words: list[str] = []
        self.lines: list[int] = []
        self.position = 0
        self.initial_bytes = 0  # the size of the file's initialisers so far
        self.numbered_variables = 0
        self._depth = 0
        self._split(text)

    def _split(self, text: str) -> None:
        line, add_word, add_line = 1, self.words.append, self.lines.append
        for word in _TOKEN.findall(text):
            if word == "\n":
                line += 1
            elif word < "!" or word.startswith(("//", "/*", "@@DWARF", "#")):
                if word == "#":
                    remedy = "like ptxas, gpusim has no preprocessor, so run `cpp` on the file"
                    raise self.error("unexpected '#'", remedy, line)
                if word.startswith("/*") and not word.endswith("*/", 2):
                    raise self.error("this comment never ends", "close it with */", line)
                line += word.count("\n")
            else:
                add_word(word)
                add_line(line)
        add_word("")
        add_line(self.lines[-1] if self.lines else 1)

    @property
    def line(self) -> int:
        """The line of the token last taken."""
        return self.lines[max(self.position - 1, 0)]

    def error(self, what: str, remedy: str, line: int | None = None) -> GpusimError:
        """An error at a line, by default that of the token last taken."""
        return GpusimError(f"{self.path}:{line or self.line}: {what}; {remedy}")

    def unexpected(self, word: str, wanted: str) -> GpusimError:
        """The error for the token just taken."""
        return self.error(f"unexpected {quoted(word)}", f"write {wanted} here")

    def truncated(self) -> GpusimError:
        """The error for a file that stops too early."""
        remedy = "check that it was copied whole and that its braces match"
        return self.error("the file ends in mid-statement", remedy, self.lines[-1])

    def peek(self) -> str:
        """The next token, left in place."""
        return self.words[self.position]

    def take(self) -> str:
        """The next token."""
        word = self.words[self.position]
        if not word:
            raise self.truncated()
        self.position += 1
        return word

    def accept(self, word: str) -> bool:
        """Take the next token if it is ``word``."""
        if self.words[self.position] != word:
            return False
        self.position += 1
        return True

    def expect(self, word: str) -> None:
        """Take the next token, which must be ``word``."""
        line, found = self.line, self.take()
        if found == word:
            return
        if word == ";":
            raise self.error(f"unexpected {quoted(found)}", "end the statement with ';'", line)
        raise self.unexpected(found, repr(word))

    def name(self) -> str:
        """Take an identifier."""
        if not is_name(word := self.take()):
            raise self.unexpected(word, "a name")
        return word

    def string(self) -> str:
        """Take a string, and give what is between its quotes."""
        word = self.take()
        if len(word) < 2 or word[0] != '"' or word[-1] != '"':
            raise self.unexpected(word, "a string in double quotes")
        return word[1:-1]

    def separated(self, item: Callable[[], _Item]) -> tuple[_Item, ...]:
        """One or more items with commas between them."""
        items = [item()]
        while self.words[self.position] == ",":
            self.position += 1
            items.append(item())
        return tuple(items)

    def until(self, closer: str, item: Callable[[], _Item]) -> tuple[_Item, ...]:
        """Any number of items with commas between them, and then ``closer``."""
        items = () if self.words[self.position] == closer else self.separated(item)
        self.expect(closer)
        return items

    def skip_past(self, closer: str) -> None:
        """Drop tokens up to and including ``closer``."""
        while self.take() != closer:
            pass

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Count one level of nesting."""
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self.error(f"nesting is deeper than the limit of {MAX_NESTING}", "flatten it")
        yield
        self._depth -= 1
