"""The batch under test, and the other sources that it is held against."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from driftdesk.engine.checks import counterparts
from driftdesk.engine.checks.findings import Coverage, Unevaluable
from driftdesk.engine.contract.model import NUMERIC, Contract
from driftdesk.engine.detect.baseline import Baseline
from driftdesk.engine.gate.changes import speaks_of
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.inputs import periods
from driftdesk.engine.ledger import batches, contracts
from driftdesk.engine.ledger.batches import Batch, Timing
from driftdesk.engine.model import catalogue
from driftdesk.engine.system import sql
from driftdesk.engine.tables.copies import BATCH_VALUE, TableCopy
from driftdesk.engine.tables.warehouse import relation_of


class NothingLanded(Unevaluable):
    def __init__(self, source: str) -> None:
        super().__init__(catalogue.unevaluated.nothing_landed(source))


@dataclass(frozen=True)
class Subject:
    db: sql.Connection
    contract: Contract
    batch: Batch
    table: str
    """The gate's result."""
    whole: bool
    """False where only some quarantined rows of a landed batch are validated again."""
    copies: Mapping[str, TableCopy] = field(default_factory=dict)
    """The rows of the monitored sources that its checks read."""
    baseline: Baseline | None = None

    @property
    def columns(self) -> dict[str, str]:
        return value_columns(self.contract)

    def landed(self, source: str) -> str:
        """Return SQL for a source's landed rows, without those that this batch will replace."""
        if source in self.copies:
            named = f"(SELECT {BATCH_VALUE}, _batch FROM {self._batches_in_copy(source)})"
            rows = f"{self._copy(source).rows} JOIN {named} USING ({BATCH_VALUE})"
        else:
            rows = relation_of("landing", source)
        return f"(FROM {rows} WHERE _batch NOT IN ({sql.literals(self._leaving())}))"

    def _leaving(self) -> list[str]:
        replaced = [old.batch for old in batches.replaced_by(self.db, self.batch)]
        return [*replaced, self.batch.batch if self.whole else ""]

    def current(self, other: Contract) -> str:
        """Return SQL for the landed rows that count: of snapshots, the one for this period."""
        landed = self.landed(other.source)
        if not (other.snapshot and self.timeline(other.source)):
            return landed
        return f"(FROM {landed} WHERE _batch = {sql.literal(self.snapshot_of(other).batch)})"

    def snapshot_of(self, other: Contract) -> Timing:
        """Return the snapshot that was current for the batch, or the first if all are later."""
        known = self.known_batches(other)
        return known[-1] if known else min(self.timeline(other.source), key=counterparts.order)

    def known_batches(self, other: Contract) -> list[Timing]:
        """List the other source's batches that are not from this one's future, oldest first."""
        return counterparts.known_by(self.batch, self._as_of(other), self.timeline(other.source))

    def _as_of(self, other: Contract) -> datetime:
        """Return the time that the batch is for, on the local clock that names use.

        Its name gives that, unless its events run on for days, as those of a month do.
        """
        batch, name, named = self.batch, self.contract.event_time, self.batch.period
        if not name:
            return named or batch.arrived_at
        time = self.columns[name]
        if self.contract.fields[name].type == "timestamp":
            time = f"timezone({self.zone(other)}, {time})"
        query = f"SELECT median(epoch({time})), max(epoch({time})) FROM {self.table}"
        middle, newest = sql.rows(self.db, query)[0]
        if newest is None or (named and middle < (named + counterparts.ON_TIME).timestamp()):
            return named or batch.arrived_at
        latest = batch.arrived_at if batch.timed else batch.received_at
        return datetime.fromtimestamp(max(min(newest, latest.timestamp()), 0), UTC)

    def timeline(self, source: str) -> list[Timing]:
        """List the batches that a source's landed rows come from."""
        if source in self.copies:
            columns = f"_batch, {BATCH_VALUE}[2:], arrived_at, commit"
            found = sql.rows(self.db, f"SELECT {columns} FROM {self._batches_in_copy(source)}")
            every = [Timing(name, periods.start_of(value), *rest) for name, value, *rest in found]
        else:
            every = batches.timeline(self.db, source)
        leaving = self._leaving()
        return [timing for timing in every if timing.batch not in leaving]

    def other(self, source: str) -> Contract:
        """Return the contract that another source's landed rows follow."""
        if source in self.copies:
            return self._copy(source).contract
        if contract := contracts.head(self.db, source):
            return contract
        raise NothingLanded(source)

    def _copy(self, source: str) -> TableCopy:
        if problem := self.copies[source].problem:
            raise Unevaluable(catalogue.unevaluated.unreadable_source(source, problem))
        return self.copies[source]

    def _batches_in_copy(self, source: str) -> str:
        # A source's own batches are checked in order, so the later ones have not arrived yet.
        unread_by = None if source == self.batch.source else self.batch.arrived_at
        return self._copy(source).batches(self.db, unread_by)

    def comparable(self, other: Contract, pairs: Mapping[str, str]) -> list[tuple[str, str]]:
        """SQL for each of our fields and the other's, in one type."""
        columns = []
        for own, theirs in pairs.items():
            if theirs not in other.fields:
                cause = catalogue.unevaluated.unknown_field(other.source, theirs, [*other.fields])
                raise Unevaluable(cause)
            a, b = self.contract.fields[own], other.fields[theirs]
            common = "DOUBLE" if a.type in NUMERIC and b.type in NUMERIC else "VARCHAR"
            cast = "" if a.sql_type == b.sql_type else f"::{common}"
            columns.append((self.columns[own] + cast, sql.ident(theirs) + cast))
        return columns

    def zone(self, other: Contract) -> str:
        """Return SQL for the zone of the feed's days. The other source's stands in for none."""
        zones = (
            each.zone_of(each.event_time) for each in (self.contract, other) if each.event_time
        )
        return sql.literal(next(filter(None, zones), "UTC"))

    def event_times(self, other: Contract) -> tuple[str, str] | None:
        """Return SQL for our event time and the other's: both as local days, if one is a date."""
        own, theirs = self.contract.event_time, other.event_time
        if not (own and theirs):
            return None
        ours, their = self.columns[own], sql.ident(theirs)
        types = self.contract.fields[own].type, other.fields[theirs].type
        if types == ("timestamp", "date"):
            ours = f"timezone({self.zone(other)}, {ours})::DATE"
        if types == ("date", "timestamp"):
            their = f"timezone({self.zone(other)}, {their})::DATE"
        return ours, their

    def coverage(self, check: str, fields: list[str], visible: str) -> Coverage:
        """Count the rows that meet the SQL in `visible`. The others lack one of the fields."""
        query = f"""SELECT count(*) FILTER ({visible}), count(*) FROM {self.table}
            WHERE _parsed AND {speaks_of(self.contract, fields)}"""
        seen, rows = sql.rows(self.db, query)[0]
        why = catalogue.unevaluated.no_values(check, fields, rows - seen, rows)
        return Coverage(seen, rows, why, fields)

    def sensitive_first(self, names: Iterable[str]) -> list[str]:
        """Masking goes by the fields that a finding or a reason names, and those are few."""
        return sorted(names, key=lambda name: not self.contract.fields[name].sensitive)


def as_key(columns: list[str]) -> str:
    """One value to join on, which is null if any part is."""
    if len(columns) == 1:
        return columns[0]
    whole = " AND ".join(f"{column} IS NOT NULL" for column in columns)
    parts = ", ".join(f"part{index}: {column}" for index, column in enumerate(columns))
    return f"CASE WHEN {whole} THEN {{{parts}}} END"


def key_as_text(subject: Subject, names: Mapping[str, str]) -> str:
    return f"concat_ws(', ', {', '.join(subject.columns[name] for name in names)})"
