"""Text that knows which of its parts are data, and from which field.

A finding is stored with its values typed, and is put into words each time it is read. So a field
that is marked `sensitive` later is masked in the findings that were made before.
"""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from driftdesk.engine.model.values import STORED, Value
from driftdesk.engine.model.wording import figure, quoted, shorten

MASK = "***"


class Datum(Value):
    """A value from a field's rows, or a figure that gives its values away, such as a median."""

    field: str
    value: list[str] | str | float
    style: Literal["quoted", "bare", "sql"] = "quoted"
    most: int = 3
    """How many of a list to show."""
    total: int = 0
    """How many there are, where the list has only the first of them."""

    def text(self) -> str:
        if isinstance(self.value, float):
            return figure(self.value)
        if isinstance(self.value, list):
            return quoted(self.value, self.most, self.total)
        if self.style == "sql":
            return self.value
        return quoted([self.value]) if self.style == "quoted" else shorten(self.value, 200)

    def is_from(self, wanted: Callable[[str], bool]) -> bool:
        """Tell whether it is data of a wanted field. SQL can hold that of any field it names."""
        names = re.findall(r'"([^"]+)"|([\w.]+)', self.text()) if self.style == "sql" else []
        return any(map(wanted, [self.field, *map("".join, names)]))


class Sentence(str):
    """Reads as the unmasked text. An f-string or `+` loses its parts: use `sentence`."""

    parts: tuple[str | Datum, ...]


class UntypedText(str):
    """Stored by format 1, as words alone. Any part of it can be data."""


def sentence(*pieces: str | Datum) -> str:
    """Put pieces together. Each is plain words, a Datum, or another sentence."""
    if any(isinstance(piece, UntypedText) for piece in pieces):
        return UntypedText("".join(p if isinstance(p, str) else p.text() for p in pieces))
    parts = tuple(part for piece in pieces for part in getattr(piece, "parts", [piece]))
    joined = Sentence("".join(part if isinstance(part, str) else part.text() for part in parts))
    joined.parts = parts
    return joined


def join(separator: str, sentences: list[str]) -> str:
    """Join the sentences that are not empty, and keep their parts."""
    return sentence(*[piece for text in sentences if text for piece in (separator, text)][1:])


def masked(text: str, is_hidden: Callable[[str], bool]) -> str:
    """Return plain text, with the data of hidden fields replaced."""
    return "".join(
        part if isinstance(part, str) else MASK if part.is_from(is_hidden) else part.text()
        for part in getattr(text, "parts", [str(text)])
    )


def _load(value: Any, info: ValidationInfo) -> str:
    if isinstance(value, list):
        return sentence(*(part if isinstance(part, str) else Datum(**part) for part in value))
    if not isinstance(value, str):
        raise ValueError("must be text")
    return UntypedText(value) if info.context == STORED else value


def _dump(text: str, info: SerializationInfo) -> Any:
    if info.context != STORED or isinstance(text, UntypedText):
        return str(text)
    parts = getattr(text, "parts", [text])
    return [p if isinstance(p, str) else p.model_dump(exclude_defaults=True) for p in parts]


Text: TypeAlias = Annotated[
    str, PlainValidator(_load, json_schema_input_type=str), PlainSerializer(_dump)
]
"""A model's field for a sentence: a string in JSON output, and its parts in the ledger."""
