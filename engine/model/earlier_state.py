"""A pointer to what the ledger recorded of some rows before their table was changed."""

from driftdesk.engine.model.values import Value


class EarlierState(Value):
    batch: str
    profiled_in: int
    """The commit that has the profile and the report of that time."""
    rewritten: bool = False
    """Whether the rows have been written again since, and not only added to."""
