"""The batch under test, and the other sources that it is held against."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from driftdesk.engine.checks.findings import Unevaluable
from driftdesk.engine.contract.model import NUMERIC, Contract
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.ledger import batches, contracts
from driftdesk.engine.ledger.batches import Batch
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
        leaving = [old.batch for old in batches.replaced_by(self.db, self.batch)]
        leaving.append(self.batch.batch if self.whole else "")
        return f"(FROM {rows} WHERE _batch NOT IN ({sql.literals(leaving)}))"

    def arrivals(self, source: str) -> str:
        """Return SQL for the `arrived_at` and the `commit` of each `_batch` of those rows."""
        if source in self.copies:
            return f"(SELECT _batch, arrived_at, commit FROM {self._batches_in_copy(source)})"
        return batches.ARRIVALS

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
