"""For each recent batch, the ranges that the detectors expect of it."""

from collections import defaultdict

import numpy as np

from driftdesk.engine.detect.expected import Range, expected_ranges
from driftdesk.engine.detect.inputs import HISTORY, EarlierBatch, Observed, trimmed
from driftdesk.engine.gate.sample import Sample
from driftdesk.engine.ledger import batches, contracts, profiles
from driftdesk.engine.ledger.history import History
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.read.records import Layout

_NO_SAMPLE = Sample(np.empty(0, np.int64), np.empty(0), {}, 0)


def expected_bands(store: Store, source: str, field: str) -> dict[str, dict[str, Range]]:
    """Work out the range that passes for each measure and batch, from today's history."""
    with store.query() as db:
        charted, contract = (
            batches.find(db, source=source, last=HISTORY),
            contracts.head(db, source),
        )
        if not (charted and contract):
            return {}
        profiled, evidence = profiles.of(db, charted), profiles.evidence_of(db, charted)
        history = History()
        ends = [past for batch in (charted[0], charted[-1]) for past in history.before(db, batch)]
    known: dict[object, EarlierBatch] = {}
    for past in sorted(ends, key=lambda past: bool(past.profile.fields)):
        known[past.batch or (past.at, past.profile.rows)] = past
    bands: dict[str, dict[str, Range]] = defaultdict(dict)
    for batch in (batch for batch in charted if batch.batch in profiled):
        at, own = batch.arrived_at, (batch.batch, batch.replaces or batch.batch)
        earlier = [
            past
            for past in known.values()
            if past.batch not in own and (past.at <= at or not past.batch)
        ]
        observed = Observed(
            contract,
            at,
            Layout(format="csv"),
            profiled[batch.batch],
            _NO_SAMPLE,
            [],
            timed=batch.timed,
            period=batch.period,
        )
        ranges = expected_ranges(
            observed, evidence.get(batch.batch, b""), trimmed(earlier, at, batch.period), field
        )
        for measure, found in ranges.items():
            if found:
                bands[measure][batch.batch] = found
    return bands
