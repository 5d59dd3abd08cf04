"""Rows as they stood in quarantine, kept after they leave it so that undo can put them back."""

from driftdesk.engine.ledger.commits import Commit


def keep(commit: Commit, rows: str) -> None:
    """`rows` is a query with the columns of a quarantine table."""
    commit.db.execute(f"INSERT INTO ledger.left_quarantine SELECT {commit.number}, * FROM ({rows})")


def released_by(commit: int) -> str:
    """A query for the rows that were in quarantine until that commit."""
    return f"""SELECT * EXCLUDE (left_in) FROM ledger.left_quarantine
        WHERE left_in = {commit:d} AND _commit < {commit:d}"""
