"""Expected failures. Each message is one line that names the cause and the next step."""

from collections.abc import Iterable
from difflib import get_close_matches

from driftdesk.engine.model.urls import redact


class DriftdeskError(Exception):
    """A request that cannot be carried out. Nothing was changed."""

    exit_code = 2

    def __str__(self) -> str:
        return redact(super().__str__())


class ContractError(DriftdeskError):
    """A contract is missing or wrong, or cannot be changed that way."""


class InputError(DriftdeskError):
    """A file cannot be read as a batch."""


class NotCopied(DriftdeskError):
    """What was asked for needs a copy of rows that are only monitored."""

    def __init__(self, source: str) -> None:
        super().__init__(
            f"{source} is monitored, so its rows are only in its own database. Read them there, or"
            " keep a copy under another source with `driftdesk ingest --from`."
        )


class WorkspaceBusy(DriftdeskError):
    """Another process kept the warehouse for longer than the wait allows."""

    exit_code = 75


class WarehouseHeldOpen(WorkspaceBusy):
    """The process in the way is not driftdesk's, and may never let go."""

    def __init__(self, holder: str) -> None:
        super().__init__(holder)
        self.holder = holder

    def __str__(self) -> str:
        return (
            f"{self.holder} has the warehouse open. Close that connection and try again. To read"
            " without blocking loads, use a copy made by `driftdesk publish`."
        )


class StalePreview(DriftdeskError):
    """The source changed between a preview and its confirmation."""

    exit_code = 75


class ConcurrentChange(Exception):
    """What was worked out before taking the lock no longer holds, so the work starts again."""


def describe_error(error: Exception) -> str:
    """Say what went wrong. An unexpected error's own message is left out, as it may quote data."""
    if isinstance(error, DriftdeskError):
        return str(error)
    return f"internal error ({type(error).__name__})."


def needs_extra(
    what: str, extra: str, kind: type[DriftdeskError] = DriftdeskError
) -> DriftdeskError:
    return kind(
        f"{what} needs the {extra} extra: in driftdesk's folder, run pip install '.[{extra}]'."
    )


def suggest(word: str, known: Iterable[str]) -> str:
    """Point from a mistyped name to the nearest known one, or list them, in a sentence."""
    names = {name.lower(): name for name in known}
    if close := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    if not names:
        return "There are none yet."
    listed = list(names.values())
    return f"Choose from: {', '.join(listed[:20])}{', ...' if len(listed) > 20 else ''}."


def refuse_unknown(options: Iterable[str], known: list[str]) -> None:
    for name in options:
        if name not in known:
            raise DriftdeskError(f"There is no option {name!r}. {suggest(name, known)}")


def refuse_connection_string(path: str) -> None:
    """Keep a mistyped URL from becoming a file or a folder that has a password in its name."""
    if redact(path) != path:
        raise DriftdeskError(
            f"{path} has a password, so it is not taken for a path. Write it as a URL, such as"
            " postgresql://user@host:5432/database or s3://bucket/folder."
        )
