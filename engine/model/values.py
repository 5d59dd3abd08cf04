"""The base of the engine's immutable, serialisable values."""

import json
from collections.abc import Callable
from typing import Any, Self, TypeAlias

from pydantic import BaseModel, ConfigDict

STORED = {"stored": True}
"""The pydantic context for the ledger's JSON, in which sentences keep their typed parts."""


class Value(BaseModel):
    # Deferred, because building every validator would slow the start of each command.
    model_config = ConfigDict(frozen=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return self.model_copy(update=changes)

    def to_ledger(self) -> str:
        return self.model_dump_json(context=STORED)

    @classmethod
    def from_ledger(cls, row: dict[str, Any], *json_columns: str) -> Self:
        parsed = {name: json.loads(row[name]) for name in json_columns if row[name] is not None}
        return cls.model_validate(row | parsed, context=STORED)


Progress: TypeAlias = Callable[[float], None]
"""Is told what share of some work is done."""
