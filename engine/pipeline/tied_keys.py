"""Keys that are tied together, because a repair changed one into the other.

A row that is delivered again under its old key gives way to the repaired one. So the rows of both
keys must be chosen among at once.
"""

import numpy as np

from driftdesk.engine.ledger import moves, repairs
from driftdesk.engine.pipeline.choice import candidates_in, chooser_of, repaired_keys
from driftdesk.engine.system import sql
from driftdesk.engine.tables import standby


def tied_keys(
    db: sql.Connection, source: str, hashes: moves.RowNumbers | None = None, new: str | None = None
) -> moves.RowNumbers:
    """Return the hashes of the tied keys that can be reached from these, or else of all.

    `new` is a query for candidates that are not stored yet.
    """
    if not (new or repairs.recorded(db, source)) or not standby.exists(db, source):
        return moves.NO_ROWS
    chooser = chooser_of(db, source)
    # Withdrawn rows count too, as the rows that gave way to them may now come back.
    stored = candidates_in(chooser, standby.table(source))
    query = " UNION ".join(repaired_keys(chooser, rows) for rows in filter(None, [stored, new]))
    ties = np.stack([column.to_numpy() for column in db.sql(query).to_arrow_table().columns], 1)
    if hashes is None:
        return np.unique(ties)
    found = moves.NO_ROWS
    while len(more := np.unique(ties[np.isin(ties, hashes).any(axis=1)])) > len(found):
        found = hashes = more
    return found
