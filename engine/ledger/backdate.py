"""Giving a made-up history the times at which it would have happened. Only the demo does this."""

from driftdesk.engine.ledger.store import Store

# A load follows its file within seconds, and a person answers it some minutes later.
_BACKDATE = """
CREATE TEMP TABLE around AS SELECT commit, action,
    (SELECT max(arrived_at) FROM ledger.batches b WHERE b.commit = c.commit) AS own,
    (SELECT max(arrived_at) FROM ledger.batches b WHERE b.commit < c.commit) AS earlier,
    (SELECT min(arrived_at) FROM ledger.batches b WHERE b.commit > c.commit) AS later
FROM ledger.commits c;
UPDATE ledger.commits c SET made_at = least(made_at, CASE WHEN own IS NOT NULL
        THEN own + INTERVAL 4 SECOND
    WHEN a.action = 'contract' THEN later ELSE least(earlier + INTERVAL 25 MINUTE, later) END)
FROM around a WHERE a.commit = c.commit;
UPDATE ledger.batches SET received_at = arrived_at;
CREATE TEMP TABLE happened AS
    FROM ledger.incident_events JOIN ledger.commits USING (commit) SELECT incident, event, made_at;
UPDATE ledger.incidents i SET
    opened_at = (SELECT min(made_at) FROM happened h WHERE h.incident = i.incident),
    resolved_at = (SELECT max(made_at) FROM happened h
        WHERE h.incident = i.incident AND event = 'resolved');
"""


def backdate_to_arrivals(store: Store) -> None:
    with store.session() as db, store.writing(db):
        db.execute(_BACKDATE)
