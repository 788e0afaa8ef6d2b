"""What a result estimated rather than knew."""

from typing import Literal, Self

Kind = Literal["registers", "compiler", "tensor", "data", "memory", "sampling", "autotune", "fit"]


class Assumption(str):
    """A sentence for people, with a ``kind`` for programs. In JSON it is the sentence alone."""

    kind: Kind

    def __new__(cls, kind: Kind, text: str) -> Self:
        assumption = super().__new__(cls, text)
        assumption.kind = kind
        return assumption

    def __getnewargs__(self) -> tuple[Kind, str]:  # type: ignore[override]
        return self.kind, str(self)
