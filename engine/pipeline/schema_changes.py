"""What the schemas of a batch's messages say has changed, which needs no history to be sure."""

from collections.abc import Sequence

from driftdesk.engine.detect.inputs import EarlierBatch
from driftdesk.engine.exchange import writer_schema
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.errors import ContractError
from driftdesk.engine.model.report import Finding
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.read import messages
from driftdesk.engine.read.stream import Stream

_SYMPTOMS = ("renamed_field", "missing_field", "null_rate", "new_field")


def with_schema_changes(
    validated: Validated, history: Sequence[EarlierBatch], found: list[Finding], *, learning: bool
) -> list[Finding]:
    """Put each rename that a schema shows in the place of its symptoms, and note a new schema.

    What else a new schema allows is only a note, since the gate has checked the rows themselves.
    """
    assert validated.output is not None
    contract, [part] = validated.contract, validated.output.parts
    table = messages.load(Stream(part.path, part.name, validated.output.gate.limits))
    table = messages.completed(table, contract.schemas)
    known = {id for past in history for id in past.layout.schemas}
    before = history[-1].layout.columns if history else []
    # The detectors saw these go, and found that no new field has values like theirs.
    unlike = {name for f in found if f.kind == "missing_field" for name in f.named if not learning}
    renames: dict[tuple[str, ...], Finding] = {}
    notes = []
    for schema, own in sorted(messages.schemas_in(table), key=lambda pair: pair[0].id or 0):
        label = f"Schema {schema.id}" if schema.id else "The schema"
        try:
            written = {} if schema.problem else writer_schema.written_by(schema, label)
        except ContractError:  # It describes no records, so its messages are in quarantine.
            continue
        if not written:
            continue
        guessed = writer_schema.renames(contract, written, before).items()
        renamed = {old: new for old, new in guessed if old not in unlike}
        renamed |= writer_schema.renames(contract, written)
        for finding in writer_schema.misfits(contract, written, label, renamed):
            if finding.kind == "renamed_field":
                first = renames.get(tuple(finding.fields), finding)
                renames[tuple(finding.fields)] = first.but(rows=(first.rows or 0) + int(own.sum()))
            elif (schema.id or 0) not in known and finding.severity != "info":
                notes.append(finding.but(severity="info"))
        before = before if renamed else list(written)
    about = {name for pair in renames for name in pair}
    kept = [f for f in found if f.kind not in _SYMPTOMS or not about.issuperset(f.named or [""])]
    said = {name for finding in kept if finding.alarming for name in finding.named}
    return [
        *(
            catalogue.topics.in_messages(finding, finding.rows, len(table))
            if finding.rows and finding.rows < len(table)
            else finding
            for finding in renames.values()
        ),
        *kept,
        *(note for note in notes if said.isdisjoint(note.fields)),
    ]
