"""The workspace's optional driftdesk.toml."""

import tomllib
from pathlib import Path

from pydantic import Field, ValidationError

from driftdesk.engine.contract.load import explain
from driftdesk.engine.contract.model import Section
from driftdesk.engine.errors import DriftdeskError
from driftdesk.engine.read.records import Limits

FILE = "driftdesk.toml"


class Settings(Section):
    contracts: str = "contracts"
    wait: float | None = Field(default=None, ge=0)
    """Seconds to wait for a busy warehouse."""
    limits: Limits = Field(default_factory=Limits)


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
        where = ".".join(map(str, first["loc"]))
        raise DriftdeskError(f"{path}: {where}: {explain(first, Settings)}") from None
