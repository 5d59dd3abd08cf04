"""Notes of the loads that a client blocked, kept in files because the ledger was closed to them."""

from pathlib import Path

from pydantic import Field

from driftdesk.engine.model.alert import Alert
from driftdesk.engine.model.values import Value
from driftdesk.engine.system import files


class Blockage(Value):
    alert: Alert
    holder: str = "A client"
    """Who had the warehouse open. Format 2 did not store it."""
    told: list[str] = Field(default=[])
    """The routes that have it."""
    recorded: bool = False
    """Whether the ledger has its incident."""


def find(root: Path) -> dict[str, Blockage]:
    """Return the blockage of each source that has one."""
    notes = root.glob("warehouse.*.blocked")
    found = [Blockage.model_validate_json(path.read_bytes()) for path in notes]
    return {blockage.alert.source: blockage for blockage in found}


def keep(root: Path, source: str, blockage: Blockage | None) -> None:
    """Save a source's blockage, or delete it if `blockage` is None."""
    path = root / f"warehouse.{source}.blocked"
    if not blockage:
        path.unlink(missing_ok=True)
        return
    with files.replacing(path) as draft:
        draft.write_text(blockage.model_dump_json())
        files.share(draft)
