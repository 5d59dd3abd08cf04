"""Values of a sensitive field that have slipped into another, which must then be masked too."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from driftdesk.engine.contract.model import NUMERIC
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import MISPLACED, Finding

_COMMON = 0.1
"""The share of a field's values that have a shape, if it is to count as one of the field's."""
_ROWS_SEEN = 500
_BATCHES_SEEN = 5
_DISTINCTIVE = re.compile(r"@|(.*9){7}")
"""An address or a long number, which is not found among other values by chance."""


def detect(context: DetectionContext) -> Iterator[Finding]:
    """Name each field that has values which are unlike its own, and like a sensitive field's."""
    columns = context.batch.sample.columns
    others = [name for name in columns if name not in context.contract.sensitive_fields]
    for name in sorted(context.sensitive & columns.keys()):
        field = _SensitiveField(context, name)
        for other in filter(field.has_slipped_into, others):
            cause = catalogue.fields.misplaced(other, name)
            yield catalogue.finding(cause, MISPLACED, "info", fields=[other, name])


class _SensitiveField:
    """What a sensitive field's values look like, and the rows in which it has no such value."""

    def __init__(self, context: DetectionContext, name: str) -> None:
        self.context, self.spec = context, context.contract.fields[name]
        texts = context.batch.sample.columns[name].text.to_pylist()
        rejected = _rejected(context, name)
        own = _earlier_values(context, name) or _counted(texts[:_ROWS_SEEN], rejected)
        self.shapes = _common_shapes(own)
        like = self._alike(set(texts))
        self.usual_rows = [row for row, text in enumerate(texts) if text in like][:_ROWS_SEEN]
        odd = (row for row, text in enumerate(texts) if text not in like)
        self.odd_rows = sorted(odd, key=lambda row: texts[row] is None)[:_ROWS_SEEN]

    def has_slipped_into(self, name: str) -> bool:
        cells = self.context.batch.sample.columns[name].text
        rejected = _rejected(self.context, name)
        in_odd_rows = set(cells.take(pa.array(self.odd_rows, pa.int64())).to_pylist())
        if not (suspects := self._alike(in_odd_rows | rejected)):
            return False
        beside_usual = cells.take(pa.array(self.usual_rows, pa.int64())).to_pylist()
        own = _common_shapes(_counted(beside_usual, rejected))
        own |= _common_shapes(_earlier_values(self.context, name))
        suspects = {text for text in suspects if _shape(text) not in own}
        if any(_DISTINCTIVE.match(_shape(text)) for text in suspects):
            return True
        spec = self.context.contract.fields.get(name)
        if spec and spec.type in NUMERIC:  # A number there is only too large, or too precise.
            suspects = {text for text in suspects if not re.fullmatch(r"[-\d.,]+", text)}
        # One word, such as Unknown, looks like a name too. So it takes a second sign.
        suspects &= rejected
        return len(suspects) > 1 or not suspects.isdisjoint(in_odd_rows)

    def _alike(self, cells: Iterable[str | None]) -> set[str]:
        """Return those of the texts that could be values of this field."""
        texts = pa.array(filter(None, cells), pa.string())
        like = {text for text in texts.to_pylist() if _shape(text) in self.shapes}
        if self.spec.pattern:
            declared = pc.match_substring_regex(texts, f"^(?:{self.spec.pattern})$")
            like.update(texts.filter(declared).to_pylist())
        return like | (set(self.spec.values or ()) & set(texts.to_pylist()))


def _shape(text: str) -> str:
    """Return `999-99` for `078-05`, `Aa Aa` for `Ann Lee`, and `@` for any mail address."""
    if re.search(r"\w@\w", text):
        return "@"
    cased = "".join("A" if c.isupper() else "a" if c.isalpha() else c for c in text.strip()[:60])
    return re.sub(r"([Aa])\1+", r"\1", re.sub(r"\d", "9", cased))


def _common_shapes(values: Mapping[str, int]) -> set[str]:
    shapes: Counter[str] = Counter()
    for text, rows in values.items():
        shapes[_shape(text)] += rows
    return {shape for shape, rows in shapes.items() if rows >= _COMMON * shapes.total()}


def _counted(texts: list[str | None], without: set[str]) -> Counter[str]:
    return Counter(text for text in texts if text and text not in without)


def _rejected(context: DetectionContext, name: str) -> set[str]:
    broken = (rule for rule in context.batch.violations if rule.field == name and not rule.check)
    return {text for rule in broken for text in rule.values}


def _earlier_values(context: DetectionContext, name: str) -> Counter[str]:
    values: Counter[str] = Counter()
    for past in context.baseline.landed[-_BATCHES_SEEN:]:
        if profile := past.profile.fields.get(name) or past.profile.undeclared.get(name):
            values.update(profile.top)
    return values
