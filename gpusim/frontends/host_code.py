"""Leave out the host code that does not compile, since only a file's kernels matter.

The preprocessed source is edited, so every macro keeps its meaning. Device code is never edited,
except that a function which reads a texture reference becomes a mark that refuses its kernels.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from gpusim.frontends.outline import Declaration, Outline
from gpusim.frontends.statements import PRELUDE, Edit, edits

TEXTURE_MARK = "__texture_reference"
"""The register that such a function writes."""

_MARKING = f'for (;;) asm volatile("{{ .reg .b32 {TEXTURE_MARK}; mov.b32 {TEXTURE_MARK}, 0; }}");'
_HOST = "<host>"  # the file of the tokens that may be left out. Each one's line is its index
_HOST_PLACE = re.compile(rf"{_HOST}\((\d+)\)|line (\d+) of {_HOST}")
_ERROR = re.compile(r"^(\S.*?)\((\d+)\): error(?: #\S+)?: (.*)(?:\n(?!\S).*)*", re.MULTILINE)
_UNDEFINED = re.compile(r'identifier "(\w+)" is undefined')
_CONFLICT = re.compile(r"already|redeclar|redefin|incompatible with")
_KERNEL = re.compile(r"\(\(global\)\)|__declspec\(__global__\)")
_CONSTANT = frozenset({"constexpr", "consteval", "static_assert"})
_TYPES = frozenset({"const", "typedef", "struct", "class", "union", "enum"})
_DIRECTIVE = re.compile(r"\n#[^\n]*")


class HostCode:
    """A preprocessed file, from which more is left out after each failed compilation."""

    def __init__(self, outline: Outline) -> None:
        self._outline, self._words = outline, outline.words
        self._edits: set[Edit] = set()
        self._lost: list[str] = []  # the errors of the declarations that are left out
        self.first_error = ""
        device = self._device_code()
        self._device_calls = {
            self._words[at - 1]
            for each in device
            for at in each.whole
            if self._words[at] in ("(", "<")
        }
        spans = {each.whole for each in device}
        host = [each for each in outline.declarations if each.whole not in spans]
        self._removable = {at: e.whole for e in host if self._is_removable(e) for at in e.whole}
        self._bodies = {at: each.body for each in host for at in each.body}
        self._editable = (self._removable.keys() | self._bodies.keys()) - {*self._device_lambdas()}
        self._has_templates = self._may_instantiate()
        self._mark_textures(device)

    def has_errors(self, output: str) -> bool:
        """Whether any error of the unedited file is on a line with host code."""
        tokens = (self._outline.tokens[at] for at in self._editable)
        lines = {(re.sub(r"\\(.)", r"\1", each.file), each.line) for each in tokens}
        return any((each[1], int(each[2])) in lines for each in _ERROR.finditer(output))

    def leave_out(self, output: str) -> bool:
        """Edit away the errors in the host code of `text`, and say whether that changed it."""
        found: set[Edit] = set()
        for error in _ERROR.finditer(output):
            if error[3].startswith("static assertion"):  # it may guard a kernel's parameters
                return False
            if error[1] == _HOST and (at := int(error[2]) - 1) in self._editable:
                if at not in self._bodies and _CONFLICT.search(error[3]):
                    return False  # a kernel would get the other declaration
                line = self._placed(error[0].partition("\n")[0])
                self.first_error = self.first_error or line
                self._lost += [line] * (at not in self._bodies)
                found.update(*(self._next_edit(each) for each in self._alike(at, error[3])))
        if found and not self._has_templates:  # then no body matters, and this saves rounds
            found.update(Edit(body, "") for body in {*self._bodies.values()})
        found -= self._edits
        self._edits |= found
        return bool(found)

    def explained(self, output: str) -> str:
        """The errors in `text`, device code's first; then those of declarations left out."""
        errors = sorted(_ERROR.finditer(output), key=lambda each: each[1] == _HOST)
        # The line that nvcc quotes of host code is a single token.
        quotes = (each[0].partition("\n")[0] if each[1] == _HOST else each[0] for each in errors)
        shown = "\n".join(quotes) or output
        return "\n".join((self._placed(shown), *self._lost))

    def text(self) -> str:
        """The source with its edits, in which an error in host code gives the token's index."""
        text, tokens = self._outline.text, self._outline.tokens
        widest = {e.span.start: e for e in sorted(self._edits, key=lambda e: (len(e.span), e.text))}
        parts, done, at, is_displaced = [PRELUDE], 0, 0, False
        while at < len(tokens):
            span, new = widest.get(at, (range(at, at + 1), self._words[at]))
            first, end, gap = tokens[at], tokens[span[-1]].end, text[done : tokens[at].start]
            is_host = at in self._editable
            if is_host and (gap or not self._is_joined(at) or not is_displaced):
                gap += f'\n#line {at + 1} "{_HOST}"\n'
            elif is_displaced and not is_host:
                gap += f'\n#line {first.line} "{first.file}"\n'
            kept = _DIRECTIVE.findall(text, first.start, end) if at in widest else []
            parts += [gap, new, *(f"{each}\n" for each in kept)]
            done, is_displaced, at = end, is_host or at in widest, span.stop
        return "".join((*parts, text[done:]))

    def _is_joined(self, at: int) -> bool:
        """Whether it may be the rest of a longer token, such as ``&&``, ``1e-3`` or ``""_x``."""
        before, word = self._words[at - 1 : at + 1]
        is_operator = before[-1] in "+-&|<>.*=" and word[0] in "+-&|<>.*="
        is_exponent = any(re.fullmatch(r"\d.*[eEpP]", each) for each in self._words[at - 2 : at])
        return is_operator or is_exponent or before[-1] in "\"'" or (before == "." and word < ":")

    def _device_code(self) -> list[Declaration]:
        """What a kernel can run. A definition need not repeat the ``__device__`` of a prototype."""
        every = self._outline.declarations
        marked = [each for each in every if each.spaces or _is_compile_time(each)]
        open_names = {e.name for e in marked if not e.body or "template" in e.heading} - {""}
        return marked + [each for each in every if each.name in open_names]

    def _device_lambdas(self) -> Iterator[int]:
        outline = self._outline
        for at in filter(outline.space, self._bodies):
            attribute = outline.parents[at] - (self._words[at - 2] == "(")
            rest = outline.level(range(attribute, outline.partners[outline.parents[attribute]]))
            opener = next((each for each in rest if self._words[each] in ("{", ";")), at)
            yield from range(at, outline.partners.get(opener, opener))

    def _is_removable(self, declaration: Declaration) -> bool:
        """Whether device code that needs it would fail without it, and not find something else."""
        heading = {*declaration.heading}
        if declaration.scope == "class" or heading & {"operator", "using", "namespace"}:
            return False
        if declaration.name:  # an overload could take its place
            pairs = pairwise(declaration.heading)
            return not any(word in self._device_calls for word, after in pairs if after == "(")
        hides_name = declaration.scope == "namespace" and bool(heading & _TYPES)
        return not hides_name and "template" not in heading

    def _may_instantiate(self) -> bool:
        """Whether some kernels, perhaps a library's, exist only if host code names them."""
        kernels = [each for each in self._outline.declarations if "global" in each.spaces]
        plain = [e for e in kernels if e.scope != "class" and "template" not in e.heading]
        return len(plain) != len(_KERNEL.findall(self._outline.text))

    def _mark_textures(self, device: list[Declaration]) -> None:
        names = {
            word
            for each in self._outline.declarations
            if not each.name and {("texture", "<"), ("surface", "<")} & {*pairwise(each.heading)}
            for word in each.heading[each.heading.index("<") :]
            if word.isidentifier()
        }
        for function in device if names else ():
            unhidden = names.difference(self._words[function.whole.start : function.body.start])
            if any(self._words[at] in unhidden and self._is_fetched(at) for at in function.body):
                self._edits.add(Edit(function.body, _MARKING))

    def _is_fetched(self, at: int) -> bool:
        opener = self._outline.parents[at]
        callee = " ".join(self._words[max(opener - 8, 0) : opener])
        return bool(re.search(r"\b(tex|surf)(\dD|Cubemap)\w*( < [\w ]+ >)?$", callee))

    def _alike(self, at: int, message: str) -> list[int]:
        """The token, and the later uses of an undefined name, which nvcc does not report again."""
        if (name := _UNDEFINED.match(message)) is None or at not in self._bodies:
            return [at]
        later = range(at + 1, self._bodies[at].stop)
        uses = (each for each in later if self._words[each] == name[1] and each in self._editable)
        return [at, *(each for each in uses if self._words[each - 1] not in (".", "->", "::"))]

    def _next_edit(self, at: int) -> list[Edit]:
        """The least edit that is still to be tried, if there is one."""
        ways = list(edits(self._outline, at, self._bodies[at])) if at in self._bodies else []
        if at in self._removable:
            ways.append(Edit(self._removable[at], ""))
        return [each for each in ways if each.span and each not in self._edits][:1]

    def _placed(self, messages: str) -> str:
        def place(match: re.Match[str]) -> str:
            at = min(int(match[1] or match[2]), len(self._words)) - 1
            _, _, file, line = self._outline.tokens[at]
            return re.sub(r"\\(.)", r"\1", file) + f":{line}"

        return _HOST_PLACE.sub(place, messages)


def _is_compile_time(declaration: Declaration) -> bool:
    """Whether device code could take a constant or a type from it."""
    heading = {*declaration.heading}
    deduces_type = bool(declaration.body) and "auto" in heading and "->" not in heading
    return deduces_type or bool(heading & _CONSTANT)
