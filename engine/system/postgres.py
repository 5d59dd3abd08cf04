"""Connections to Postgres, with clear errors and no password in any of them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from driftdesk.engine.model.errors import DriftdeskError, WorkspaceBusy, needs_extra
from driftdesk.engine.model.urls import without_passwords

Connection: TypeAlias = Any

# The text of a value must not depend on the server's settings. The time zone is left alone, as it
# decides which day a time is on. Behind a pooler, a setting that is not local would reach others.
_SETTINGS = """SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'iso_8601';
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = 'hex';
    SET LOCAL standard_conforming_strings = on"""
_DEFAULTS = {
    "fallback_application_name": "driftdesk",
    "tcp_user_timeout": "30000",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
}
_OLDEST_VERSION = 13
_WAIT = 15.0


def lock_timeout(wait: float | None) -> int:
    """Return the wait in milliseconds, and never 0, which Postgres would take for no limit."""
    return max(round(1000 * (_WAIT if wait is None else wait)), 1)


def begin(connection: Connection, wait: float | None = None) -> None:
    """Start a transaction with our settings. It takes no snapshot until its first query."""
    connection.execute(f"{_SETTINGS}; SET LOCAL lock_timeout = {lock_timeout(wait)}")


def is_postgres(location: object) -> bool:
    return str(location).startswith(("postgresql://", "postgres://"))


@contextmanager
def connected(
    url: str, verb: str, wait: float | None = None, failure: type[DriftdeskError] = DriftdeskError
) -> Iterator[Connection]:
    """Yield a connection in one transaction, which is committed if the block ends well.

    `verb` completes the error message "Cannot <verb> <url>". A lock is waited for up to `wait`
    seconds, and then raises WorkspaceBusy. Any other error of Postgres is raised as a `failure`.
    After a commit or a rollback of its own, the block must call `begin` again.
    """
    try:
        import psycopg
        from psycopg.conninfo import conninfo_to_dict
    except ImportError:
        raise needs_extra("postgresql://", "postgres") from None
    shown = without_passwords(url)
    try:
        given = conninfo_to_dict(url)
    except psycopg.Error:
        given = {}
    # libpq takes the rest of a password that has a / or an @ for the host, and quotes it.
    if not given or any("@" in str(given.get(part, "")) for part in ("host", "port", "dbname")):
        raise DriftdeskError(
            f"{shown} is not a Postgres URL. Write it like postgresql://user@host:5432/database,"
            " with any password percent-encoded or in $PGPASSWORD."
        )
    options: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "utf8"}
    if "PGCONNECT_TIMEOUT" not in os.environ:
        options.setdefault("connect_timeout", "5")
    try:
        # A prepared statement outlasts its transaction, which a pooler does not allow for.
        with psycopg.connect(**options, prepare_threshold=None) as connection:
            if (version := connection.info.server_version // 10_000) < _OLDEST_VERSION:
                raise failure(
                    f"{shown} runs Postgres {version}. Upgrade it to {_OLDEST_VERSION} or later."
                )
            begin(connection, wait)
            yield connection
    except psycopg.Error as error:
        reason = str(error).partition("\n")[0].rpartition("failed: ")[2].replace("FATAL:  ", "")
        advice = "Nothing is lost: check the connection, and try again."
        if "row-level security" in reason:
            advice = "Use a role with BYPASSRLS, or give this one a policy with USING (true)."
        elif "password" in reason or isinstance(error, psycopg.errors.InsufficientPrivilege):
            advice = "Check the user, its rights and its password (in the URL or $PGPASSWORD)."
        elif isinstance(error, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected):
            advice = "Another session holds a lock on the table. Try again when it ends."
            failure = WorkspaceBusy
        elif not isinstance(error, psycopg.OperationalError):
            advice = "Nothing was changed."
        raise failure(f"Cannot {verb} {shown}: {reason.rstrip('.')}. {advice}") from None
