"""The workspace's optional driftdesk.toml."""

import tomllib
from pathlib import Path

from pydantic import Field, ValidationError

from driftdesk.engine.alerts.routes import Route, RouteName
from driftdesk.engine.contract.load import explain
from driftdesk.engine.contract.model import Duration, Names, Section
from driftdesk.engine.errors import DriftdeskError
from driftdesk.engine.read.records import Limits

FILE = "driftdesk.toml"


class Watching(Section):
    poll: Duration = "1s"
    settle: Duration = "2s"
    """How long a file must stay unchanged to count as complete."""


class Retention(Section):
    """Without a period, everything is kept."""

    archive: Duration | None = None
    quarantine: Duration | None = None


class Settings(Section):
    contracts: str = "contracts"
    wait: float | None = Field(default=None, ge=0)
    """Seconds to wait for a busy warehouse."""
    limits: Limits = Field(default_factory=Limits)
    inboxes: dict[str, Names] = Field(default={})
    """Globs, by source."""
    watch: Watching = Field(default_factory=Watching)
    routes: dict[RouteName, Route] = Field(default={})
    retention: Retention = Field(default_factory=Retention)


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
