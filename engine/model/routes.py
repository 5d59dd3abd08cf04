"""Routes: where alerts go, and which incidents each one takes."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AfterValidator, Field, model_validator

from driftdesk.engine.model.report import SEVERITIES, Severity
from driftdesk.engine.model.sections import Names, Section, duration_of


def _checked_variable(name: str) -> str:
    # The message leaves the value out, since it may be the secret itself, pasted here by mistake.
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or re.fullmatch(r"[^\W_]{32}", name):
        raise ValueError("must name an environment variable, such as PAGER_KEY, not hold a secret.")
    return name


def _checked_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise ValueError("cannot name a route. Use letters, digits, _ and -.")
    return name


def _checked_interval(text: str) -> str:
    if duration_of(text) < timedelta(seconds=1):
        raise ValueError(f"{text!r} would remind without pause. Write it like 1d, or 52w for none.")
    return text


Variable: TypeAlias = Annotated[str, AfterValidator(_checked_variable)]
RouteName: TypeAlias = Annotated[str, AfterValidator(_checked_name)]

# By type: the ways to give a route its destination.
_DESTINATIONS: dict[str, list[tuple[str, ...]]] = {
    "pagerduty": [("key_env",), ("key_env", "url")],
    "slack": [("url_env",)],
    "apprise": [("url_env",)],
    "webhook": [("url_env",), ("url",), ("url_env", "token_env"), ("url", "token_env")],
}


class Route(Section):
    type: Literal["pagerduty", "slack", "webhook", "apprise"]
    owners: Names = Field(default=[])
    """Teams. Empty for all."""
    sources: Names = Field(default=[])
    severity: Literal["warn", "critical"] = "critical"
    """The least that is sent."""
    remind: Annotated[str, AfterValidator(_checked_interval)] = "1d"
    key_env: Variable | None = None
    url_env: Variable | None = None
    token_env: Variable | None = None
    url: str | None = None

    @model_validator(mode="after")
    def _has_one_destination(self) -> Self:
        given = {name for name in ("key_env", "url_env", "token_env", "url") if getattr(self, name)}
        if given not in map(set, ways := _DESTINATIONS[self.type]):
            choices = ", or ".join(" with ".join(f"`{name}`" for name in way) for way in ways)
            raise ValueError(f"a {self.type} route takes {choices}.")
        return self

    @property
    def reminds_after(self) -> timedelta:
        return duration_of(self.remind)

    def takes(self, source: str, owner: str | None, severity: Severity) -> bool:
        return (
            (not self.owners or owner in self.owners)
            and (not self.sources or source in self.sources)
            and SEVERITIES.index(severity) >= SEVERITIES.index(self.severity)
        )
