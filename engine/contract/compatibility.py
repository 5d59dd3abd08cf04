"""The verdict on a new version of a contract, in the terms of Confluent's Schema Registry."""

from collections.abc import Sequence
from datetime import date
from typing import Literal, TypeAlias

from driftdesk.engine.contract.changes import Change, changes
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.model.values import Value

Level: TypeAlias = Literal["full", "backward", "forward", "none"]


class Comparison(Value):
    """The new version against one earlier version."""

    version: int
    compatibility: Level
    changes: list[Change]


class ContractDiff(Value):
    source: str
    version: int
    compatibility: Level
    """Against every version compared. With several, this is Confluent's transitive verdict."""
    breaks_consumers: bool
    breaks_producers: bool
    consumers: list[str]
    """The declared consumers that would break."""
    against: list[Comparison]


def compare_contracts(earlier: Sequence[Contract], new: Contract, today: date) -> ContractDiff:
    """Compare a new contract with each earlier version, and say whom it breaks.

    `today` decides whether a removed field had passed its deprecation date.
    """
    by_version = [(old.version, changes(old, new, today)) for old in earlier]
    all_changes = [change for _, found in by_version for change in found]
    return ContractDiff(
        source=new.source,
        version=new.version,
        compatibility=_level(all_changes),
        breaks_consumers=any("consumers" in change.breaks for change in all_changes),
        breaks_producers=any("producers" in change.breaks for change in all_changes),
        consumers=sorted({name for change in all_changes for name in change.consumers}),
        against=[
            Comparison(version=version, compatibility=_level(found), changes=found)
            for version, found in by_version
        ],
    )


def _level(found: Sequence[Change]) -> Level:
    forward = all(change.forward for change in found)
    if all(change.backward for change in found):
        return "full" if forward else "backward"
    return "forward" if forward else "none"
