"""A change to a table's columns is one incident, whatever it then does to each batch."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.matching import match_columns
from driftdesk.engine.inputs.table_catalog import Column
from driftdesk.engine.ledger import incidents, positions
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Alias, Approve, Edit, Fix
from driftdesk.engine.model.report import CHANGED_COLUMNS, ColumnFate, Finding
from driftdesk.engine.model.values import Value

INPUT = "columns"
"""The kind of the bookmarks that hold a table's `KnownColumns`."""
_FAMILIES = (
    r"u?(tiny|small|big|huge)?int(eger)?$",
    "numeric|decimal|double|float|real",
    "text|varchar|character",
    "timestamp",
)
_OF_TYPES = ("type_change", "format_change", "precision_loss")
_OF_LABELS = ("new_value", "vanished_value", "respelled_value")


class ColumnChange(NamedTuple):
    field: str
    fate: ColumnFate
    old: str
    new: str
    """The column's new name, its new type, or the new name of one of its values."""

    def explains(self, finding: Finding) -> bool:
        """Tell whether a batch's finding only shows that this has happened."""
        if self.field not in finding.named:
            return False
        if self.fate == "retyped":
            return finding.kind in _OF_TYPES or finding.check == "type"
        if self.fate == "relabelled":
            named = {self.old, self.new} & {*(finding.values or ())}
            # A cursor takes only the rows with that value again, and they all look alike.
            alike = finding.kind == "constant" and finding.quarantined
            return bool(alike or (finding.kind in _OF_LABELS and named))
        return True


class KnownColumns(Value):
    table: str
    seen: dict[str, Column]
    """As they were at the last look."""
    original: dict[str, Column]
    """As they were before the changes that the open incident is about."""
    revision: int = 0
    """How often they have changed in a way that changes the digests of rows."""

    def changes(self, contract: Contract) -> list[ColumnChange]:
        """List what has become of the columns that the contract reads."""
        before, after = (
            match_columns(contract, names, header=True) for names in (self.original, self.seen)
        )
        changes: list[ColumnChange] = []
        for field, names in before.items():
            if names and after[field]:
                old, new = self.original[names[0]], self.seen[after[field][0]]
                changes += _of_values(field, old, new, contract.fields[field].values or [])
            elif names:
                successor = _successor(self.original[names[0]], self.original, self.seen)
                fate: ColumnFate = "renamed" if successor else "dropped"
                changes.append(ColumnChange(field, fate, "", successor))
        return changes


def finding_of(table: str, changes: Sequence[ColumnChange], contract: Contract) -> Finding | None:
    """Report the changes together. They are critical if rows break the contract because of them."""
    if not changes:
        return None
    edits, breaks_rows = list[Edit](), False
    for field, fate, old, new in changes:
        spec = contract.fields[field]
        if fate == "relabelled":
            if spec.values is not None:
                edits.append(Approve(field=field, values=[new]))
                breaks_rows = True
        elif fate == "retyped":
            breaks_rows |= _family(old) != _family(new)
        else:
            breaks_rows |= not spec.allows_absent
            if fate == "renamed":
                edits.append(Alias(field=field, name=new))
    return catalogue.finding(
        catalogue.monitored.changed_columns(table, list(changes)),
        CHANGED_COLUMNS,
        "critical" if breaks_rows else "warn",
        fields=list(dict.fromkeys(change.field for change in changes)),
        fix=Fix(edits=edits) if edits else None,
    )


def without_symptoms(commit: Commit, contract: Contract, found: list[Finding]) -> list[Finding]:
    """Make notes of the findings that the source's open incident about its columns explains."""
    alarming = any(finding.alarming and finding.fields for finding in found)
    if not (alarming and incidents.without_batch(commit, CHANGED_COLUMNS)):
        return found
    changes = [change for known in _known(commit) for change in known.changes(contract)]

    def is_symptom(finding: Finding) -> bool:
        explaining = [change for change in changes if change.explains(finding)]
        labels = {label for change in explaining for label in (change.old, change.new)}
        return bool(explaining) and labels.issuperset(finding.subjects)

    return [finding.but(severity="info") if is_symptom(finding) else finding for finding in found]


def follow_contract(commit: Commit, contract: Contract) -> None:
    """Leave in the source's open incident only the changes that a new contract has not followed."""
    incident = incidents.without_batch(commit, CHANGED_COLUMNS)
    assert incident is not None
    for known in _known(commit):
        if finding := finding_of(known.table, known.changes(contract), contract):
            incidents.report(commit, incident, finding, incident.since)
            return
    incidents.resolve(commit, incident)


def _known(commit: Commit) -> list[KnownColumns]:
    stored = positions.read(commit.db, commit.source, INPUT).values()
    return [KnownColumns.model_validate_json(bookmark.value or "") for bookmark in stored]


def _successor(old: Column, before: Mapping[str, Column], now: Mapping[str, Column]) -> str:
    """Name the new column that has an old one's place and type, if there is one."""
    for name, column in now.items():
        if name not in before and (column.number, column.type) == (old.number, old.type):
            return name
    return ""


def _of_values(field: str, old: Column, new: Column, allowed: list[str]) -> Iterator[ColumnChange]:
    if new.type != old.type:
        yield ColumnChange(field, "retyped", old.type, new.type)
        return
    # Values can be added at any place meanwhile, so a place counts from the last that stayed.
    shift = 0
    for place, label in enumerate(old.labels):
        if label in new.labels:
            shift = new.labels.index(label) - place
            continue
        for successor in new.labels[place + shift :][:1]:
            if successor not in (*old.labels, *allowed):
                yield ColumnChange(field, "relabelled", label, successor)


def _family(kind: str) -> str:
    """Give the same name to the types that differ only in how much they can hold."""
    return next((family for family in _FAMILIES if re.match(family, kind, re.IGNORECASE)), kind)
