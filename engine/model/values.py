"""The base of the engine's immutable, serialisable values."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict

STORED = {"stored": True}
"""The pydantic context for the ledger's JSON, in which sentences keep their typed parts."""


class Value(BaseModel):
    # Deferred, because building every validator would slow the start of each command.
    model_config = ConfigDict(frozen=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return self.model_copy(update=changes)
