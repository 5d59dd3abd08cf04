"""The workspace's optional driftdesk.toml."""

import tomllib
from pathlib import Path

from pydantic import ConfigDict, Field, ValidationError

from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.explain import explain
from driftdesk.engine.model.kafka import Kafka
from driftdesk.engine.model.routes import Route, RouteName
from driftdesk.engine.model.sections import Duration, Names, Section
from driftdesk.engine.model.values import Value

FILE = "driftdesk.toml"


class Limits(Value):
    model_config = ConfigDict(extra="forbid")

    record_bytes: int = 32 * 2**20
    depth: int = 200
    fields: int = 2000
    decompressed_bytes: int = 200 * 2**30
    compression_ratio: int = 500


class Watching(Section):
    poll: Duration = "1s"
    settle: Duration = "2s"
    """How long a file must stay unchanged to count as complete."""


class Retention(Section):
    """Without a period, everything is kept."""

    archive: Duration | None = None
    quarantine: Duration | None = None


class Monitor(Section):
    """Where a monitored source's rows are."""

    model_config = ConfigDict(populate_by_name=True)

    database: str = Field(validation_alias="from", serialization_alias="from")
    """A DuckDB file or a postgresql:// URL."""
    table: str
    batch_by: str | None = None
    """Found by looking, unless it is given. Empty where the whole table is one batch."""
    quarantine_table: str | None = None
    write: bool = False
    """Whether fixes are run there, and not only given as SQL."""
    every: Duration = "1m"
    """How often `watch` looks."""
    zone: str | None = None
    """The database's time zone at the first look. It is kept, so that no row changes its day."""


class Settings(Section):
    contracts: str = "contracts"
    wait: float | None = Field(default=None, ge=0)
    """Seconds to wait for a busy warehouse."""
    limits: Limits = Field(default_factory=Limits)
    inboxes: dict[str, Names] = Field(default={})
    """Globs and topics, by source."""
    kafka: Kafka = Field(default_factory=Kafka)
    monitors: dict[str, Monitor] = Field(default={})
    """By source."""
    publish: dict[str, Names] = Field(default={})
    """Folders and URLs, by source. `*` stands for every source."""
    watch: Watching = Field(default_factory=Watching)
    routes: dict[RouteName, Route] = Field(default={})
    retention: Retention = Field(default_factory=Retention)
    dbt_manifest: str | None = None

    def destinations_of(self, source: str) -> list[str]:
        return [*self.publish.get(source, []), *self.publish.get("*", [])]


def load_settings(root: Path) -> Settings:
    path = root / FILE
    try:
        return Settings.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except FileNotFoundError:
        return Settings()
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise DriftdeskError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])).removesuffix(".[key]")
        raise DriftdeskError(f"{path}: {where}: {explain(first, Settings)}") from None
