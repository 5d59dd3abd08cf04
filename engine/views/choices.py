"""What to offer when an operator edits a contract: the names and values that are arriving."""

from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.draft.types import Values, guess_type
from driftdesk.engine.gate.profile import FieldProfile
from driftdesk.engine.ledger import batches, contracts, profiles, totals
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.read.records import Kind
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import quarantine
from driftdesk.engine.views.masking import is_sensitive, sensitive_fields

_RECENT = 5
_VALUES_PER_FIELD = 200


@dataclass(frozen=True)
class Choices:
    contract: Contract
    rejected: dict[str, dict[str, int]]
    """By field, the commonest values in quarantine with their rows. Never sensitive ones."""
    undeclared: dict[str, str]
    """The fields that recent batches have and the contract lacks, each with a likely type."""


def edit_choices(store: Store, source: str) -> Choices:
    contract = store.contracts.load(source).contract
    with store.query() as db:
        if not contracts.head_hash(db, source):
            return Choices(contract, {}, {})
        rejected = _rejected(db, source, sensitive_fields(store, source, db))
        return Choices(contract, rejected, _undeclared(db, contract))


def _rejected(db: sql.Connection, source: str, sensitive: Set[str]) -> dict[str, dict[str, int]]:
    rejected: dict[str, dict[str, int]] = {}
    for field, value, rows in sql.rows(
        db,
        f"""SELECT r.field, r.value, count(*) AS n
        FROM (SELECT unnest(reasons) AS r FROM {quarantine(db, source)})
        WHERE r.value IS NOT NULL AND r.rule IN ('values', 'type', 'pattern', 'min', 'max')
        GROUP BY 1, 2
        QUALIFY row_number() OVER (PARTITION BY r.field ORDER BY n DESC) <= {_VALUES_PER_FIELD}
        ORDER BY n DESC, 2""",
    ):
        if not is_sensitive(field, sensitive):
            rejected.setdefault(field, {})[value] = rows
    return rejected


def _undeclared(db: sql.Connection, contract: Contract) -> dict[str, str]:
    recent = batches.find(db, source=contract.source, status="held", last=_RECENT)
    recent += batches.find(db, source=contract.source, last=_RECENT)
    known = {name for field, spec in contract.fields.items() for name in (field, *spec.aliases)}
    arriving = {
        name: field
        for profile in profiles.of(db, recent).values()
        for name, field in profile.undeclared.items()
        if name not in known
    }
    return {name: _likely_type(db, name, field) for name, field in arriving.items()}


def _likely_type(db: sql.Connection, name: str, field: FieldProfile) -> str:
    if not (texts := [text for text in field.top if text]):
        return "string"
    relation = f"""(SELECT {Kind.TEXT} AS kind, text, text AS number
        FROM (SELECT unnest([{sql.literals(texts)}]) AS text))"""
    settings = guess_type(name, Values(db, relation)).settings
    # A type that needs further settings would fail without them, and text never does.
    return str(settings["type"]) if len(settings) == 1 else "string"


def waiting_files(store: Store, source: str) -> list[Path]:
    """Files in a folder of the workspace that is named after the source, and not yet loaded."""
    with store.query() as db:
        loaded = {line["name"] for line in totals.by_batch(db, source)}
    found = (path for depth in ("", "*/") for path in store.root.glob(f"{depth}{source}/*.*"))
    return sorted(path for path in found if path.name not in loaded)
