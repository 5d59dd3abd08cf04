"""A topic's URL, and the table [kafka] of driftdesk.toml."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeGuard
from urllib.parse import unquote

from pydantic import Field, model_validator

from driftdesk.engine.model.errors import DriftdeskError, refuse_unknown
from driftdesk.engine.model.routes import Variable
from driftdesk.engine.model.sections import Section, duration_of
from driftdesk.engine.model.urls import split_options
from driftdesk.engine.model.values import Value

READING = ["window", "max_messages", "partitions", "registry", "schema", "unknown_schemas"]
"""The options that the URL of a topic to read can have."""
FIXED = {
    "enable.auto.commit": "false",
    "enable.partition.eof": "true",
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "enable.idempotence": "true",
}
"""The client settings without which messages could be lost, repeated or put out of order."""
_SECRET = re.compile(r"password|secret|passphrase|key\.pem")
_MOST_WINDOW = timedelta(hours=1)


class Kafka(Section):
    registry: str | None = None
    registry_auth_env: Variable | None = None
    """The variable that holds `USER:PASSWORD` for the registry."""
    client: dict[str, str] = Field(default={})
    """All the other settings, which are librdkafka's."""
    client_env: dict[str, Variable] = Field(default={})
    """Those that end in `_env`, each with the variable that holds its value."""

    @model_validator(mode="before")
    @classmethod
    def _sort_settings(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        given: dict[str, Any] = {"client": {}, "client_env": {}}
        for name, value in _dotted(table):
            setting = name.removesuffix("_env")
            if name in ("registry", "registry_auth_env"):
                given[name] = value
            elif setting in (*FIXED, "bootstrap.servers"):
                raise ValueError(f"driftdesk sets {setting} itself. Take it out.")
            elif name == setting and _SECRET.search(name):
                raise ValueError(f"{name} is a secret. Name its variable in {name}_env instead.")
            else:
                given["client" if name == setting else "client_env"][setting] = value
        return given


def _dotted(table: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, str]]:
    """TOML makes nested tables of a name such as `sasl.username`, unless it is quoted."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{above}{name}.")
        else:
            yield above + name, str(value).lower() if isinstance(value, bool) else str(value)


class Lag(Value):
    """How far a source was behind a topic, when the topic was last looked at."""

    topic: str
    messages: int
    seen_at: datetime


def is_topic(location: object) -> TypeGuard[str]:
    return isinstance(location, str) and location.startswith("kafka://")


@dataclass(frozen=True)
class Topic:
    brokers: str
    name: str
    options: Mapping[str, str]

    @classmethod
    def at(cls, url: str, known_options: list[str]) -> "Topic":
        address, options = split_options(url)
        if not (found := re.fullmatch(r"kafka://([^/@\s]+)/([\w.-]{1,249})", address, re.ASCII)):
            raise DriftdeskError(
                f"{url} does not name a topic. Write it like kafka://broker:9092/orders, and put"
                " any credentials in the table [kafka] of driftdesk.toml."
            )
        refuse_unknown(options, known_options)
        return cls(found[1], found[2], {name: unquote(text) for name, text in options.items()})

    def __str__(self) -> str:
        return f"kafka://{self.brokers}/{self.name}"

    def window(self, cadence: str | None = None, freshness: str | None = None) -> timedelta:
        """Return the length of a batch. By default it is short enough for a contract's promises."""
        if self._option("window", r"[1-9]\d{0,3}[smhdw]", "15m, 6h or 1d"):
            return duration_of(self.options["window"])
        lengths = [_MOST_WINDOW]
        if cadence:
            lengths.append(duration_of(cadence))
        if freshness:
            lengths.append(duration_of(freshness) / 2)
        return max(min(lengths), timedelta(seconds=1))

    @property
    def max_messages(self) -> int:
        return int(self._option("max_messages", r"[1-9]\d{0,8}", "100000") or 250_000)

    @property
    def partitions(self) -> set[int] | None:
        """The partitions to read, or None for all that the topic has."""
        run = r"\d{1,5}(-\d{1,5})?"
        if not (text := self._option("partitions", f"{run}(,{run})*", "0-3,8")):
            return None
        runs = ([*map(int, part.split("-"))] for part in text.split(","))
        return {number for ends in runs for number in range(min(ends), max(ends) + 1)}

    @property
    def quarantines_unknown_schemas(self) -> bool:
        return bool(self._option("unknown_schemas", "quarantine", "quarantine"))

    def _option(self, name: str, pattern: str, example: str) -> str | None:
        text = self.options.get(name)
        if text is not None and not re.fullmatch(pattern, text):
            raise DriftdeskError(f"{self}: {name} cannot be {text!r}. Write it like {example}.")
        return text
