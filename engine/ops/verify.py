"""Proving a workspace sound: the archive's hashes, the row accounting, a rebuild, and damage."""

from collections.abc import Iterator

from pydantic import Field

from driftdesk.engine.inputs.archive import hash_of
from driftdesk.engine.ledger import batches, commits, contracts, incidents, monitors, moves
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.report import STATES
from driftdesk.engine.model.values import Value
from driftdesk.engine.model.wording import counted, listed
from driftdesk.engine.ops.damage import damage, open_damage
from driftdesk.engine.ops.publish.check import copy_problems
from driftdesk.engine.ops.review import review_migrated_sources
from driftdesk.engine.pipeline.rebuild import make_rows, plan_rebuild, unchanged_values
from driftdesk.engine.pipeline.standing import keep_incident
from driftdesk.engine.system import sql
from driftdesk.engine.tables import parquet
from driftdesk.engine.tables.columns import OWN_COLUMNS, columns_after
from driftdesk.engine.tables.rows import landing, quarantine

KIND = "failed_verification"


class Verification(Value):
    source: str
    batches: int
    rows: int
    """Landed rows that were rebuilt and compared."""
    problems: list[str] = Field(default=[])
    notes: list[str] = Field(default=[])


def verify(store: Store, source: str | None) -> list[Verification]:
    """Verify one source, or all of them, and return the problems found in each."""
    review_migrated_sources(store)
    with store.query() as db:
        sources = [source] if source else list(contracts.heads(db))
        monitored = monitors.every(db)
    return [
        _verify_monitored(store, name) if name in monitored else _verify(store, name)
        for name in sources
    ]


def _verify_monitored(store: Store, source: str) -> Verification:
    """Compare the ledger with a monitored table, which has no archive to rebuild from."""
    with store.query() as db:
        all_batches = batches.find(db, source=source)
        unresolved = incidents.find(db, source)
    from driftdesk.engine.monitor.audit import differences

    problems, notes = differences(store, source)
    if unresolved:
        notes.append(f"Still open: {listed([incident.incident for incident in unresolved])}.")
    return Verification(
        source=source, batches=len(all_batches), rows=0, problems=problems, notes=notes
    )


def _verify(store: Store, source: str) -> Verification:
    """Check a source's row counts and archive, and compare its landed rows with a rebuild."""
    with store.session() as db:
        with store.reading(db):
            last = commits.last_commit(db)
            found, versions = plan_rebuild(store, db, source, last)
            unchanged = unchanged_values(db, versions, last)
            all_batches = batches.find(db, source=source)
            problems = [
                *_count_problems(db, source, all_batches),
                *damage(db, source, all_batches, found),
            ]
            problems += [
                f"{stray.batch}: {stray.folder} is missing, and another workspace's files are read."
                for stray in parquet.elsewhere(db, store.root)
                if stray.source == source and not stray.folder.is_dir()
            ]
            known = open_damage(db, source)
            # A copy, so that the slow part runs without the lock.
            db.execute(f"CREATE TEMP TABLE live AS FROM {landing(db, source)}")
        known += copy_problems(store, source)
        pruned = {batch.batch for batch in all_batches if store.is_pruned(batch)}
        damaged = dict(
            _archive_problems(store, [batch for batch in all_batches if batch.batch not in pruned])
        )
        problems += damaged.values()
        damaged |= dict.fromkeys(pruned, "")
        intact = [group for group in found if group.batch.batch not in damaged]
        try:
            rebuilt = make_rows(store, db, intact, versions, unchanged)
        except InputError as error:
            problems = [*_recorded(store, db, source, [*problems, str(error)]), *known]
            return Verification(source=source, batches=len(all_batches), rows=0, problems=problems)
        live = f"(FROM live WHERE _batch NOT IN ({sql.literals(['', *damaged])}))"
        names = [*columns_after(versions), *OWN_COLUMNS]
        ours, theirs = (
            f"SELECT {', '.join(map(sql.ident, names))} FROM {t}" for t in (rebuilt, live)
        )
        differing = f"""SELECT _batch, count(DISTINCT _row), min(_row)
            FROM (({ours} EXCEPT ALL {theirs}) UNION ALL ({theirs} EXCEPT ALL {ours}))
            GROUP BY 1 ORDER BY 1"""
        problems += [
            f"{batch}: landing differs from a rebuild in"
            f" {counted(rows, 'row')}, first at row {first}."
            f" To write them again: driftdesk replay {source} --whole --batch {batch}"
            for batch, rows, first in sql.rows(db, differing)
        ]
        problems = [*_recorded(store, db, source, problems), *known]
    compared = sum(len(group.rows) for group in intact)
    notes = [f"Pruned, so counted but not rebuilt: {listed(sorted(pruned))}."] if pruned else []
    return Verification(
        source=source, batches=len(all_batches), rows=compared, problems=problems, notes=notes
    )


def _recorded(store: Store, db: sql.Connection, source: str, problems: list[str]) -> list[str]:
    """Keep an incident open for as long as there are problems, so that `status` shows them."""
    with store.reading(db):
        was_open = any(incident.source == source for incident in incidents.of_kind(db, KIND))
    if (problems or was_open) and store.warehouse.writable:
        finding = None
        if problems:
            cause = catalogue.verification.failed_verification(
                source, problems[0], len(problems) - 1
            )
            finding = catalogue.finding(cause, KIND, "critical")
        with store.writing(db):
            keep_incident(db, source, KIND, finding, "verify")
    return problems


def _count_problems(db: sql.Connection, source: str, all_batches: list[Batch]) -> Iterator[str]:
    """Yield each disagreement between a batch's counts, the log of moves and the tables."""
    stored = {
        state: dict(sql.rows(db, f"SELECT _batch, count(*) FROM {table} GROUP BY 1"))
        for state, table in (
            ("landed", landing(db, source)),
            ("quarantined", quarantine(db, source)),
        )
    }
    for batch in all_batches:
        logged = moves.states(db, batch.batch)
        counts = batch.rows.model_dump()
        if len(logged.rows) != batch.rows.read:
            yield (
                f"{batch.batch}: {batch.rows.read:,} rows were read, and"
                f" the log has {len(logged.rows):,}."
            )
        for state in STATES:
            witnesses = {"the log": int(logged.being(state).sum())}
            if state in stored:
                witnesses["its table"] = stored[state].get(batch.batch, 0)
            for witness, rows in witnesses.items():
                if rows != counts[state]:
                    yield (
                        f"{batch.batch}: {counts[state]:,} rows count as"
                        f" {state}, and {witness} has {rows:,}."
                    )


def _archive_problems(store: Store, all_batches: list[Batch]) -> Iterator[tuple[str, str]]:
    for batch in all_batches:
        for file in batch.files:
            path = store.archive.path(file.hash)
            if not path.exists():
                yield batch.batch, f"{batch.batch}: {path} is missing from the archive."
            elif hash_of(path) != file.hash:
                yield batch.batch, f"{batch.batch}: {path} no longer matches its hash."
