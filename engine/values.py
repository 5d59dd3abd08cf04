"""The base of the engine's immutable, serialisable values."""

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    # Deferred, because building every validator would slow the start of each command.
    model_config = ConfigDict(frozen=True, defer_build=True)
