"""Connections to Postgres, with clear errors and no password in any of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from driftdesk.engine.model.errors import DriftdeskError, needs_extra
from driftdesk.engine.model.urls import without_passwords

Connection: TypeAlias = Any

# The text of a value must not depend on the server's settings.
_SESSION = """SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET IntervalStyle = 'iso_8601';
    SET extra_float_digits = 3; SET bytea_output = 'hex'; SET standard_conforming_strings = on"""
_DEFAULTS = {"connect_timeout": "5", "application_name": "driftdesk", "tcp_user_timeout": "30000"}


def is_postgres(location: object) -> bool:
    return str(location).startswith(("postgresql://", "postgres://"))


@contextmanager
def connected(url: str, verb: str) -> Iterator[Connection]:
    """Yield a connection in one transaction, which is committed if the block ends well.

    `verb` completes the error message "Cannot <verb> <url>".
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
    try:
        options: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "utf8"}
        with psycopg.connect(**options) as connection:
            connection.execute(_SESSION)
            connection.commit()
            yield connection
    except psycopg.Error as error:
        reason = str(error).partition("\n")[0].rpartition("failed: ")[2].replace("FATAL:  ", "")
        advice = "Nothing is lost: check the connection, and try again."
        if "password" in reason or isinstance(error, psycopg.errors.InsufficientPrivilege):
            advice = "Check the user, its rights and its password (in the URL or $PGPASSWORD)."
        elif isinstance(error, psycopg.errors.LockNotAvailable):
            advice = "Another session holds a lock on the table. Try again when it ends."
        elif not isinstance(error, psycopg.OperationalError):
            advice = "Nothing was changed."
        raise DriftdeskError(f"Cannot {verb} {shown}: {reason.rstrip('.')}. {advice}") from None
