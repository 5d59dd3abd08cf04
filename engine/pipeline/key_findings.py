"""What repeated keys say about a feed, and what they must not do in silence."""

from collections.abc import Iterator

from driftdesk.engine.contract.model import TEMPORAL, Contract
from driftdesk.engine.contract.scope import KEY
from driftdesk.engine.ledger import batches
from driftdesk.engine.model.fixes import Fix, SetOption
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.wording import counted, listed, percent
from driftdesk.engine.pipeline.analyse import Validated
from driftdesk.engine.system import sql

# A snapshot repeats at least this share of the last one's keys, and they are as much of it.
_SNAPSHOT_OVERLAP = 0.8
_UPDATE_WORDS = ("updat", "modif", "chang")


def key_findings(db: sql.Connection, validated: Validated, table: str) -> Iterator[Finding]:
    """`table` has each row that shares a key, with its `place` among them and its `fate`."""
    contract, key = validated.contract, listed(validated.contract.key)

    def count(where: str) -> int:
        return int(sql.scalar(db, f"SELECT count(*) FROM {table} WHERE {where}"))

    landing = f"SELECT key FROM {table} WHERE fate IS NULL AND NOT stored AND NOT empty"
    if twice := count(f"place = 2 AND places = 2 AND key IN ({landing})"):
        yield Finding(
            kind="repeated_hour",
            severity="warn",
            check=KEY,
            fields=contract.key[:2],
            message=f"{counted(twice, 'key')} came twice in the hour that repeats when clocks go"
            " back. Both rows of each land with the same time, which is an hour out for one.",
            rows=twice,
            action="Ask the producer for times with an offset, or dismiss this.",
        )
    if contract.on_repeat != "latest":
        yield from _advice(
            db, validated, count("owner.stored AND fate IS NOT NULL"), count("fate = 'quarantined'")
        )
        return
    # Where an operator applies a new key to landed rows, the diff shows what goes.
    leaving = f"SELECT key FROM {table} WHERE fate = 'retracted'"
    if not validated.revision and (
        lost := count(
            f"fate = 'retracted' AND key IN ({leaving} GROUP BY key HAVING count(*) > max(places))"
        )
    ):
        yield Finding(
            kind="key_collision",
            severity="critical",
            check=KEY,
            fields=contract.key[:2],
            message=f"Landing this would retract {counted(lost, 'landed row')}, several for each"
            f" of its own, as {key} does not tell them apart.",
            rows=lost,
            action="Correct the key and replay. If those rows are to go, accept the batch.",
        )
    time = contract.event_time
    if (
        time
        and not contract.order_by
        and (older := count("fate IS NOT NULL AND ordinal > owner.ordinal AND NOT owner.stored"))
    ):
        yield Finding(
            kind="out_of_order",
            severity="warn",
            check=KEY,
            fields=[time],
            message=f"{counted(older, 'row')} gave way to a row with the same key and an earlier"
            f" {time}, because that one arrived later.",
            rows=older,
            action=f"If {time} says which is newer, set order_by. Otherwise dismiss this.",
            fix=Fix(edits=[SetOption(setting="order_by", value=time)]),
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
    edit = f"driftdesk edit {batch.source} --option"
    if last and repeating >= _SNAPSHOT_OVERLAP * max(read, last[0].rows.read, 1):
        action = (
            "If each batch is the whole table, it is a snapshot:"
            f" {edit} snapshot true --replay. If this one corrects {last[0].batch},"
            f" ingest it with --replaces {last[0].batch}."
        )
        settings: dict[str, bool | str] = {"snapshot": True}
    elif conflicts and contract.key_scope == "source" and (time := _update_time(contract)):
        action = (
            "If each row is a newer state of its key, it is a change feed:"
            f" {edit} on_repeat latest --option order_by {time} --replay."
            " Otherwise discard the rows, or change the key."
        )
        settings = {"on_repeat": "latest", "order_by": time}
    else:
        return
    rows = max(repeating, conflicts)
    yield Finding(
        kind="duplicates",
        severity="warn" if conflicts else "info",
        check=KEY,
        fields=contract.key[:2],
        message=f"{counted(rows, 'row')} ({percent(rows / read)}) repeat a key,"
        f" {conflicts:,} of them with other values.",
        rows=rows,
        action=action,
        fix=Fix(edits=[SetOption(setting=name, value=value) for name, value in settings.items()]),
    )


def _update_time(contract: Contract) -> str | None:
    times = [
        n for n, spec in contract.fields.items() if spec.type in TEMPORAL and n not in contract.key
    ]
    named = (name for name in times if any(word in name.lower() for word in _UPDATE_WORDS))
    return next(named, contract.event_time if contract.event_time in times else None)
