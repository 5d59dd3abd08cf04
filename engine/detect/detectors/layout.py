"""A file written another way than the last one, and read all the same."""

from collections.abc import Iterator

from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.wording import listed

_NOUNS = {
    "format": "format",
    "encoding": "encoding",
    "delimiter": "delimiter",
    "decimal": "decimal mark",
    "header_row": "header row",
}


def detect(context: DetectionContext) -> Iterator[Finding]:
    if not context.baseline.batches or not context.batch.profile.rows:
        return
    before, now = context.baseline.batches[-1].layout, context.batch.layout
    changed = [
        (noun, repr(old), repr(new))
        for setting, noun in _NOUNS.items()
        if (old := getattr(before, setting)) != (new := getattr(now, setting))
        and None not in (old, new)
    ]
    if changed:
        changes = listed([f"its {noun} is {new} where it was {old}" for noun, old, new in changed])
        yield context.finding(
            "layout_change",
            "info",
            [],
            f"The file is laid out differently: {changes}.",
            expected=", ".join(old for _, old, _ in changed),
            observed=", ".join(new for _, _, new in changed),
            action="Nothing to do: it was read in its new layout.",
        )
