"""The landed rows of monitored sources, for the checks that compare a batch with them.

Checks run in the warehouse's transaction, which must not wait for another database. So the columns
that they read are copied to a temporary file beforehand, once for each run, and never stored.
"""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.matching import match_columns
from driftdesk.engine.gate.run import Gate, Part, validate
from driftdesk.engine.inputs import periods
from driftdesk.engine.inputs.memory import write_rows
from driftdesk.engine.ledger import batches, monitors
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.settings import Monitor
from driftdesk.engine.system import sql
from driftdesk.engine.tables.monitored import as_stored

BATCH_VALUE = "_dd_batch_value"
"""A copy's column for the value that stands for each row's batch."""
_BATCHES = pa.schema(
    {
        BATCH_VALUE: pa.string(),
        "_batch": pa.string(),
        "arrived_at": pa.timestamp("us", "UTC"),
        "commit": pa.int64(),
    }
)
_AFTER_EVERY_COMMIT = 2**62


@dataclass(frozen=True)
class TableCopy:
    """Some columns of all the rows in a monitored table, typed as its contract says."""

    contract: Contract
    monitor: Monitor
    rows: str = ""
    """SQL for the rows, with `_row`, `_key_hash` and the `BATCH_VALUE`."""
    values: list[str | None] = field(default_factory=list)
    """The values of the batch expression, in order."""
    problem: str | None = None
    """Why the table could not be read."""

    def batches(self, db: sql.Connection, unread_by: datetime | None) -> str:
        """Make a relation that gives each `BATCH_VALUE` its `_batch`, `arrived_at` and `commit`.

        A batch that no poll has read yet arrived at the time that its value names, or else at
        `unread_by`. If that is None, such batches are left out.
        """
        source = self.contract.source
        names = {value: slice.batch for value, slice in monitors.slices(db, source).items()}
        if not self.monitor.batch_by:  # The table may have been replaced since its last poll.
            names = {}
        known = {name: rest for name, *rest in sql.rows(db, batches.arrivals_of(source))}
        rows = []
        for order, value in enumerate(self.values):
            if name := names.get(value):
                rows.append((_stand_in(value), name, *known[name]))
            elif unread_by:
                arrived = periods.start_of(value) or unread_by
                name = f"({value})" if value else "(its table)"
                rows.append((_stand_in(value), name, arrived, _AFTER_EVERY_COMMIT + order))
        records = [dict(zip(_BATCHES.names, row, strict=True)) for row in rows]
        return sql.register(db, pa.Table.from_pylist(records, _BATCHES))


def _stand_in(value: str | None) -> str:
    """Return a text for a batch's value that is never null or empty, so that it can be joined."""
    return "null" if value is None else f"={value}"


@dataclass
class TableCopies:
    """The copies that one run has made. Their files go when it does."""

    _by_contract: dict[str, dict[str, TableCopy]] = field(default_factory=dict)

    @cached_property
    def _folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="driftdesk-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def for_checks(self, store: Store, contract: Contract) -> dict[str, TableCopy]:
        """Return a copy of each monitored source that the contract's checks read."""
        if not (wanted := list(_fields_read(contract))):
            return {}
        if (key := contract.model_dump_json()) not in self._by_contract:
            self._by_contract[key] = self._copy_all(store, contract, wanted)
        return self._by_contract[key]

    def _copy_all(
        self, store: Store, contract: Contract, wanted: list[tuple[str, str]]
    ) -> dict[str, TableCopy]:
        from driftdesk.engine.tables.monitor_settings import settings_of

        with store.query() as db:
            recorded = monitors.every(db)
        copies = {}
        for source in dict.fromkeys(source for source, _ in wanted):
            if monitor := settings_of(store, source, recorded.get(source)):
                mentioned = " ".join(text for name, text in wanted if name == source)
                try:
                    own = source == contract.source
                    theirs = contract if own else store.contracts.load(source).contract
                    copies[source] = self._copy(store, theirs, monitor, mentioned)
                except DriftdeskError as error:
                    copies[source] = TableCopy(contract, monitor, problem=str(error))
        return copies

    def _copy(
        self, store: Store, contract: Contract, monitor: Monitor, mentioned: str
    ) -> TableCopy:
        from driftdesk.engine.inputs.table_inputs import TableLocation
        from driftdesk.engine.tables.monitor_settings import location_of

        narrow, path = _narrowed(contract, mentioned), self._folder / sql.unique_name("copy")
        where = TableLocation(
            location_of(store, monitor.database), monitor.table, store.warehouse.wait, monitor.zone
        )
        with store.session() as db:
            with where.opened(db) as table:
                table = replace(table, batch_by=monitor.batch_by or "")
                matched = match_columns(_with_holders(narrow), table.types, header=True)
                columns = [sql.ident(name) for names in matched.values() for name in names]
                value = f"coalesce('=' || CAST({table.batch} AS TEXT), 'null') AS {BATCH_VALUE}"
                selected = ", ".join([*dict.fromkeys(columns), value])
                copy = table.copy(f"SELECT {selected} FROM {table.relation}")
                values = list(table.checksums("0"))
            write_rows(copy.rows(copy.types), path)
            copy.drop()
            gate = Gate(narrow, limits=store.settings.limits)
            typed = validate(db, gate, [Part(path, monitor.table)], profiled=False).table
            named = (f"{c} AS {sql.ident(name)}" for name, c in value_columns(narrow).items())
            file = sql.literal(f"{path}.parquet")
            db.execute(f"COPY (SELECT {', '.join(named)}, _row, _key_hash FROM {typed}) TO {file}")
        path.unlink()
        return TableCopy(contract, monitor, f"read_parquet({file})", values)


def _with_holders(contract: Contract) -> Contract:
    """Add a field for the column that holds each nested one, such as `ship` for `ship.country`."""
    names = [name for field, spec in contract.fields.items() for name in (field, *spec.aliases)]
    holders = {paths.split(name)[0]: FieldSpec(type="json") for name in names if "." in name}
    return contract.model_copy(update={"fields": holders | contract.fields})


def _fields_read(contract: Contract) -> Iterator[tuple[str, str]]:
    """Yield each source whose landed rows a check reads, with a text that names those fields."""
    for reference in contract.references.values():
        yield reference.source, " ".join(reference.match.values())
    for agreement in contract.agreements.values():
        compared = agreement.compare.values() or contract.fields
        yield agreement.source, " ".join([*contract.pairing(agreement).values(), *compared])
    for total in contract.reconcile.values():
        if total.source:
            yield total.source, " ".join([total.against or total.total, *total.match.values()])
    for late in contract.late_arrivals.values():
        yield contract.source, f"{late.time} {late.count}"


def _narrowed(contract: Contract, mentioned: str) -> Contract:
    """Keep the key, the event time and the fields that are mentioned, and add the batch's value."""
    always = {*contract.key, contract.event_time}
    fields = {
        name: spec
        for name, spec in as_stored(contract).fields.items()
        if name in always or name.lower() in mentioned.lower()
    }
    fields[BATCH_VALUE] = FieldSpec(type="string", null_tokens=[])
    return contract.model_copy(update={"fields": fields, "rules": {}, "elements": {}})
