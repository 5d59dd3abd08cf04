"""What some rows have in common that the others lack: where to start looking for the cause."""

import math
import re
from collections import Counter
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from driftdesk.engine.detect.stats.significance import surprise
from driftdesk.engine.gate.matching import match_columns
from driftdesk.engine.gate.run import raw_records
from driftdesk.engine.ledger import batches, contracts, moves
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Selection
from driftdesk.engine.model.errors import DriftdeskError, WorkspaceBusy
from driftdesk.engine.model.report import CHECK_RULE
from driftdesk.engine.model.sentence import MASK
from driftdesk.engine.model.wording import percent, shorten
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import quarantine
from driftdesk.engine.tables.selection import condition
from driftdesk.engine.views.browse import RowQuery, batch_to_read_again, fields_read, landed_rows
from driftdesk.engine.views.masking import sensitive_fields
from driftdesk.engine.views.row_filter import filter_for, gate_of
from driftdesk.engine.views.rows import Record, chosen_rows, record_of, searched

_SAMPLE = 1500
"""Rows on either side."""
_MOST_BATCHES = 8
_MOST_TRAITS = 3
_LEAST_SHARE = 0.6
_LEAST_GAP = 0.3
_DEVIATIONS = 4
"""Every value of every field is tried, so a trait must be far beyond chance."""
_ANY_ORDER = f"ORDER BY hash(_batch, _row) LIMIT {_SAMPLE}"
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Trait:
    """Something that most of the chosen rows have, and few of the others."""

    words: str
    """Such as `have net = tx`."""
    rows: int
    of: int
    rest: float
    """The share of the other rows that have it."""
    kind: Literal["value", "place", "range"] = "value"
    sampled: bool = False

    def describe(self) -> str:
        some = f"all {self.of:,}" if self.rows == self.of else f"{self.rows:,} of {self.of:,}"
        rest = percent(self.rest) if self.rest else "none"
        if self.sampled:
            some += " sampled"
        return f"{some} {self.words}, against {rest} of the rest"


@dataclass(frozen=True)
class _Sides:
    total: int = 0
    these: Sequence[Record] = ()
    rest: Sequence[Record] = ()


def shared_traits(store: Store, query: RowQuery) -> list[Trait]:
    """Find what the chosen rows have in common, other than what chose them.

    Quarantined rows are compared with the good rows of their batches, and other rows with those
    that the filter leaves out.
    """
    if query.state == "quarantined":
        sides = _quarantined(store, query)
    else:
        batch = batch_to_read_again(store, query)
        sides = _from_file(store, query, batch) if batch else _landed(store, query)
    if len(sides.these) < 2 or not sides.rest:
        return []
    known = {*fields_read(store, query.source, query.where), query.selection.field or ""}
    known |= {name for record in sides.these for name in record.checked}
    with store.query() as db:
        contract = contracts.head(db, query.source)
    assert contract
    columns = match_columns(
        contract, {n for record in sides.these for n in record.cells}, header=True
    )
    known |= {column for name in known for column in columns.get(name.partition("[]")[0], [])}
    return traits_of(sides.these, sides.rest, known, sampled=sides.total > len(sides.these))


def incident_traits(store: Store, incident: Incident) -> list[Trait]:
    """Find what an open incident's rows have in common, if their files can still be read."""
    finding, source = incident.finding, incident.source
    if not incident.batch or incident.resolved_at:
        return []
    chosen = Selection(batch=incident.batch)
    if incident.quarantined:
        rule = (
            CHECK_RULE + finding.check if finding.kind == "broken_rule" and finding.check else None
        )
        field = None if rule else next(iter(finding.fields), None)
        query = RowQuery(source, "quarantined", chosen.but(field=field, rule=rule))
    elif where := filter_for(store, source, finding):
        query = RowQuery(
            source, "held" if incident.batch in incident.held else "landed", chosen, where
        )
    else:
        return []
    try:
        return shared_traits(store, query)
    except WorkspaceBusy:
        raise
    except DriftdeskError:
        return []


def _landed(store: Store, query: RowQuery) -> _Sides:
    with store.query() as db:
        landed = landed_rows(store, db, query)
        if not landed or landed.condition == "true":
            return _Sides()
        these = landed.condition
        return _Sides(
            landed.count(db, these),
            landed.records(db, these, _ANY_ORDER),
            landed.records(db, f"NOT ({these})", _ANY_ORDER),
        )


def _from_file(store: Store, query: RowQuery, name: str) -> _Sides:
    search = query.selection.search
    with (
        store.session() as db,
        chosen_rows(store, db, name, query.state, search, query.where) as found,
    ):
        these = found.rows if search or query.where else moves.union(found.broken.values())
        rest = np.setdiff1d(found.every, these)
        if not (len(these) and len(rest)):
            return _Sides()
        return _Sides(len(these), *(found.records(db, _some(r, _SAMPLE)) for r in (these, rest)))


def _quarantined(store: Store, query: RowQuery) -> _Sides:
    source = query.source
    with store.session() as db:
        with store.reading(db):
            if not (contract := contracts.head(db, source)):
                return _Sides()
            sensitive, table = sensitive_fields(store, source, db), quarantine(db, source)
            where = condition(db, source, searched(store, db, source, query.selection))
            chosen = f"FROM {table} WHERE {where}"
            total = sql.scalar(db, f"SELECT count(*) {chosen}")
            # The sample is drawn first, so that only its own payloads are read.
            drawn = Selection(rows=sql.rows(db, f"SELECT _batch, _row {chosen} {_ANY_ORDER}"))
            found = sql.rows(
                db,
                f"SELECT _batch, _row, payload, reasons FROM {table}"
                f" WHERE {condition(db, source, drawn)}",
            )
            commonest = [name for name, _ in Counter(row[0] for row in found).most_common()]
            good = {}
            for batch in batches.find(db, batch=commonest[:_MOST_BATCHES]):
                archived = not (batch.observed or store.is_pruned(batch))
                if archived and batch.rows.read > batch.rows.quarantined:
                    rows = moves.states(db, batch.batch).rows_in("landed", "held")
                    good[batch.batch] = gate_of(store, db, batch), rows
        rest = []
        for name, (reading, rows) in good.items():
            read = raw_records(db, *reading, _some(rows, _SAMPLE // len(good)))
            payloads = sql.rows(db, f"SELECT _row, _payload FROM {read}")
            rest += [record_of(contract, sensitive, name, n, text, []) for n, text in payloads]
    return _Sides(total, [record_of(contract, sensitive, *row) for row in found], rest)


def _some(rows: moves.RowNumbers, most: int) -> moves.RowNumbers:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def traits_of(
    these: Sequence[Record], rest: Sequence[Record], known: Set[str], *, sampled: bool = False
) -> list[Trait]:
    """Find at most one trait for each field not `known` to differ, most telling first."""
    names = dict.fromkeys(
        name for side in (these, rest) for record in side for name in record.cells
    )
    found = []
    for name in (name for name in names if name not in known):
        own, other = ([_text(record.cells.get(name)) for record in side] for side in (these, rest))
        if MASK not in own and MASK not in other:
            found.append(
                _by_value(name, own, other) or _by_range("range", f"have {name}", own, other)
            )
    if len({record.batch for record in these}) == 1:
        same = [record for record in rest if record.batch == these[0].batch]
        numbers = ([str(record.row) for record in side] for side in (these, same))
        found.append(_by_range("place", "are in the rows", *numbers) if same else None)
    traits = [replace(trait, sampled=sampled) for trait in found if trait]
    # Where the rows lie together, so does whatever the file is sorted by, which is no news.
    if any(trait.kind == "place" for trait in traits):
        traits = [trait for trait in traits if trait.kind != "range"]
    traits.sort(key=lambda trait: (trait.kind != "value", trait.rest - trait.rows / trait.of))
    return traits[:_MOST_TRAITS]


def _text(cell: str | None) -> str:
    return "" if cell in (None, "null") else cell or ""


def _by_value(name: str, own: list[str], other: list[str]) -> Trait | None:
    (value, rows), *_ = Counter(own).most_common(1)
    share, rest = rows / len(own), other.count(value) / len(other)
    by_chance = max(rest, 0.5 / len(other))
    if share < max(_LEAST_SHARE, rest + _LEAST_GAP):
        return None
    if surprise(share, by_chance, min(len(own), len(other))) < _DEVIATIONS:
        return None
    words = f"have {name} = {shorten(value, 40)}" if value else f"have no {name}"
    return Trait(words, rows, len(own), rest)


def _by_range(
    kind: Literal["place", "range"], words: str, own: list[str], other: list[str]
) -> Trait | None:
    """Find a narrow range that holds all these values: numbers, or times that sort as text."""
    inside = None
    if all(_ISO_TIME.match(text) for text in own):
        low, high = min(own), max(own)
        inside = sum(low <= text <= high for text in other)
    else:
        with suppress(ValueError):
            low, high = min(own, key=float), max(own, key=float)
            least, most = float(low), float(high)
            inside = sum(least <= float(text) <= most for text in other if text)
    if inside is None:
        return None
    rest, rows = inside / len(other), min(len(own), len(other))
    # The chance that so many rows fall into a stretch this narrow, wherever it lies.
    log_chance = math.log(rows) + (rows - 1) * math.log(max(rest, 1 / (len(other) + 1)))
    if rest > _LEAST_GAP or log_chance > -(_DEVIATIONS**2) / 2 - 1:
        return None
    words += f" from {shorten(low, 30)} to {shorten(high, 30)}"
    return Trait(words, len(own), len(own), rest, kind)
