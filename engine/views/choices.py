"""What to offer when an operator edits a contract: the names and values that are arriving."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.detect.inputs import HISTORY
from driftdesk.engine.draft.types import Values, guess_type
from driftdesk.engine.gate.profile import Profile
from driftdesk.engine.inputs import names
from driftdesk.engine.inputs.files import name_of
from driftdesk.engine.ledger import batches, contracts, profiles, totals
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.fixes import Edit
from driftdesk.engine.model.report import LIVE
from driftdesk.engine.read.records import Kind
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import quarantine
from driftdesk.engine.views.masking import is_sensitive, sensitive_fields

_VALUES_PER_FIELD = 200


@dataclass(frozen=True)
class Choices:
    """What the console can offer in the questions about an edit."""

    contract: Contract
    rejected: dict[str, dict[str, int]]
    """By field, the commonest values in quarantine with their rows. Never sensitive ones."""
    undeclared: dict[str, str]
    """The fields that recent batches have and the contract lacks, each with a likely type."""
    landed_without: set[str]
    """Those of them that came in a batch which has landed."""


def edit_choices(store: Store, source: str, staged: Sequence[Edit] = ()) -> Choices:
    """Gather what to offer for the contract, as the `staged` edits would leave it."""
    contract = editing.apply(store.contracts.load(source), staged, source).contract
    with store.query() as db:
        if not contracts.head_hash(db, source):
            return Choices(contract, {}, {}, set())
        rejected = _rejected(db, source, sensitive_fields(store, source, db))
        return Choices(contract, rejected, *_undeclared(db, contract))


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


def _undeclared(db: sql.Connection, contract: Contract) -> tuple[dict[str, str], set[str]]:
    recent = batches.find(db, source=contract.source, status=LIVE, last=HISTORY)
    known = {name for field, spec in contract.fields.items() for name in (field, *spec.aliases)}
    profiled = profiles.of(db, recent)
    seen: dict[str, set[str]] = {}
    landed = set()
    for batch in reversed(recent):
        for name, field in profiled.get(batch.batch, Profile()).undeclared.items():
            if name not in known:
                seen.setdefault(name, set()).update(field.top)
                if batch.status == "landed":
                    landed.add(name)
    return {name: _likely_type(db, name, texts) for name, texts in seen.items()}, landed


def _likely_type(db: sql.Connection, name: str, values: Set[str]) -> str:
    if not (texts := sorted(filter(None, values))):
        return "string"
    relation = f"""(SELECT {Kind.TEXT} AS kind, text, text AS number
        FROM (SELECT unnest([{sql.literals(texts)}]) AS text))"""
    settings = guess_type(name, Values(db, relation)).settings
    # A type that needs further settings would fail without them, and text never does.
    return str(settings["type"]) if len(settings) == 1 else "string"


def batch_with_same_name(store: Store, source: str, path: Path) -> Batch | None:
    """Find the latest landed or held batch that came from a file of this name."""
    name = name_of(path, store.root)
    with store.query() as db:
        live = batches.find(db, source=source, status=LIVE)
    alike = (batch for batch in reversed(live) if names.alike(names.shortened(batch.name), name))
    return next(alike, None)


def waiting_files(store: Store, source: str) -> list[Path]:
    """List the files not yet loaded in the workspace's folders named after the source."""
    with store.query() as db:
        loaded = {names.base(line["name"]) for line in totals.by_batch(db, source)}
    found = (path for depth in ("", "*/") for path in store.root.glob(f"{depth}{source}/*.*"))
    return sorted(path for path in found if path.name not in loaded)
