"""What repeated keys say about a feed, and what they must not do in silence."""

from collections.abc import Iterator, Mapping
from functools import partial

from driftdesk.engine.contract.model import TEMPORAL, Contract
from driftdesk.engine.contract.scope import KEY
from driftdesk.engine.gate.changes import names_where
from driftdesk.engine.ledger import batches
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix, SetOption
from driftdesk.engine.model.report import Finding
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql

# A snapshot repeats at least this share of the last one's keys, and they are as much of it.
_SNAPSHOT_OVERLAP = 0.8
_UPDATE_WORDS = ("updat", "modif", "chang")
LEAVING = "stored AND landed AND fate <> 'landed'"
"""A condition for the landed rows that give way."""


def key_findings(
    db: sql.Connection, validated: Validated, values: Mapping[str, str], table: str
) -> Iterator[Finding]:
    """`table` has each row that shares a key, with its `place` among them and its `fate`.

    `values` has its column for the value that each field would land with.
    """
    contract = validated.contract
    finding = partial(catalogue.finding, check=KEY, fields=contract.key[:2])

    def count(where: str) -> int:
        return int(sql.scalar(db, f"SELECT count(*) FROM {table} WHERE {where}"))

    landing = f"SELECT key FROM {table} WHERE fate = 'landed' AND NOT stored AND NOT empty"
    if twice := count(f"place = 2 AND places = 2 AND key IN ({landing})"):
        yield finding(catalogue.keys.repeated_hour(twice), "repeated_hour", "warn", rows=twice)
    # Where an operator applies a new key to landed rows, the diff shows what goes.
    several = f"SELECT key FROM {table} WHERE {LEAVING} GROUP BY key HAVING count(*) > max(places)"
    if not validated.target.revision and (lost := count(f"{LEAVING} AND key IN ({several})")):
        cause = catalogue.keys.would_retract_several(contract.key, lost)
        yield finding(cause, "key_collision", "critical", rows=lost)
    if contract.on_repeat != "latest":
        repeating = count("owner.stored AND NOT stored AND fate <> 'landed'")
        yield from _advice(db, validated, repeating, count("NOT stored AND fate = 'quarantined'"))
        return
    yield from _erased(db, validated, values, table)
    time, gives_way = contract.event_time, "fate <> 'landed' AND (landed OR NOT stored)"
    if (
        time
        and not contract.order_by
        and (older := count(f"{gives_way} AND ordinal > owner.ordinal AND NOT owner.stored"))
    ):
        fix = Fix(edits=[SetOption(setting="order_by", value=time)])
        cause = catalogue.keys.out_of_order(time, older)
        yield finding(cause, "out_of_order", "warn", fields=[time], rows=older, fix=fix)


def _erased(
    db: sql.Connection, validated: Validated, values: Mapping[str, str], table: str
) -> Iterator[Finding]:
    """Ask what it means that an update leaves out a field in which its key has a value."""
    if validated.target.revision or not sql.exists(db, f"{table} WHERE absent IS NOT NULL"):
        return
    erases = {
        name: f"list_contains(new.absent, {sql.literal(name)}) AND old.{column} IS NOT NULL"
        for name, column in values.items()
    }
    query = f"""SELECT count(*), list_distinct(flatten(list(DISTINCT names)))
        FROM (SELECT {names_where(erases)} AS names FROM {table} new JOIN {table} old
            ON (old.scope, old.key, old.place) = (new.scope, new.key, new.place + 1)
            WHERE NOT (new.deletes OR old.deletes OR new.empty)) WHERE names IS NOT NULL"""
    [(rows, names)] = sql.rows(db, query)
    if rows:
        fields = [name for name in values if name in names]
        yield catalogue.finding(
            catalogue.keys.leaves_out_fields(validated.batch.source, fields, rows),
            "partial_update",
            "critical",
            fields=fields[:1],
            also=fields[1:],
            rows=rows,
            fix=Fix(edits=[SetOption(setting="on_absent", value="keep")]),
        )


def _advice(
    db: sql.Connection, validated: Validated, repeating: int, conflicts: int
) -> Iterator[Finding]:
    """Name the setting that the feed lacks."""
    assert validated.analysis is not None
    batch, contract = validated.batch, validated.contract
    read = validated.analysis.observed.profile.rows
    last = batches.find(
        db, source=batch.source, status="landed", arrived_by=batch.arrived_at, last=1
    )
    rows = max(repeating, conflicts)
    if last and repeating >= _SNAPSHOT_OVERLAP * max(read, last[0].rows.read, 1):
        cause = catalogue.keys.like_a_snapshot(batch.source, last[0].batch, rows, read, conflicts)
        settings: dict[str, bool | str] = {"snapshot": True}
    elif conflicts and contract.key_scope == "source" and (time := _update_time(contract)):
        cause = catalogue.keys.like_a_change_feed(batch.source, time, rows, read, conflicts)
        settings = {"on_repeat": "latest", "order_by": time}
    else:
        return
    yield catalogue.finding(
        cause,
        "duplicates",
        "warn" if conflicts else "info",
        check=KEY,
        fields=contract.key[:2],
        rows=rows,
        fix=Fix(edits=[SetOption(setting=name, value=value) for name, value in settings.items()]),
    )


def _update_time(contract: Contract) -> str | None:
    times = [
        n for n, spec in contract.fields.items() if spec.type in TEMPORAL and n not in contract.key
    ]
    named = (name for name in times if any(word in name.lower() for word in _UPDATE_WORDS))
    return next(named, contract.event_time if contract.event_time in times else None)
