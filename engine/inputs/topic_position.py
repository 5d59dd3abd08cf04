"""How far a source has read a topic, as its bookmark stores it."""

from collections.abc import Iterable, Mapping
from typing import Self

from pydantic import Field

from driftdesk.engine.model.values import Value

TOPIC = "topic"
LAG = "lag"
"""The kinds of a topic's two bookmarks."""


def key_of(topic: str, cluster: str) -> str:
    """Name a topic's position. That goes by the cluster's id, as a broker's address can change."""
    return f"{topic} {cluster}"


class Offset(Value):
    next: int
    last: int = -1
    """The offset of the last message that was read, if there is one."""
    fingerprint: int | None = None


class TopicPosition(Value):
    offsets: dict[int, Offset] = Field(default={})
    """By partition."""
    ends: dict[int, int] = Field(default={})
    """Where the partitions ended at the last look."""
    clock: int = 0
    """The time up to which the batches reach, in milliseconds. A late message goes after it."""
    carried: int = 0
    """How many messages the batches have had of a window that is not over."""
    lost: int = 0

    def behind(self, partitions: Iterable[int]) -> int:
        """Count the offsets of these partitions that were not yet read at the last look."""
        return sum(self.ends[n] - self.offsets[n].next for n in partitions if n in self.ends)

    def moved_to(self, offsets: Mapping[int, int]) -> Self:
        moved = {number: self.offsets[number].but(next=at) for number, at in offsets.items()}
        return self.but(offsets=self.offsets | moved)
