"""Several fields that were renamed at once have one cause: the producer has a new export."""

from collections.abc import Set

from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Alias, Fix
from driftdesk.engine.model.report import Finding


def as_one_cause(found: list[Finding], sensitive: Set[str]) -> list[Finding]:
    """Join the renames, and the new formats that came with them, into one finding with one fix.

    What else the batch shows becomes a note, to be tested again once its fields can be read.
    """
    # Masking follows a rename by its finding's two fields, so such a one stands alone.
    plain = [f for f in found if f.alarming and f.fix and sensitive.isdisjoint(f.named)]
    renames = [finding for finding in plain if finding.kind == "renamed_field"]
    if len(renames) < 2:
        return found
    formats = [f for f in plain if f.kind == "format_change" and f.fix and not f.fix.repairs]
    parts = [*renames, *formats]
    edits = [edit for finding in parts if finding.fix for edit in finding.fix.edits]
    names = list(dict.fromkeys(name for finding in parts for name in finding.named))
    cause = catalogue.fields.new_layout(
        {edit.field: edit.name for edit in edits if isinstance(edit, Alias)},
        [name for finding in formats for name in finding.named],
    )
    layout = catalogue.finding(
        cause,
        "renamed_field",
        "critical",
        fields=names[:2],
        also=names[2:],
        rows=max(finding.rows or 0 for finding in parts),
        examples=renames[0].examples,
        fix=Fix(edits=edits),
    )
    others = [finding for finding in found if finding not in parts]
    return [layout, *(f if f.holds or f.fix else f.but(severity="info") for f in others)]
