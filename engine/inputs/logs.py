"""Tables whose log says which of their files count. Read loose, they would give deleted rows."""

import re
from collections.abc import Iterable

from driftdesk.engine.model.errors import InputError

DELTA_LOG = "_delta_log"
_OTHER_LOGS = {"Iceberg": r"metadata/[^/]*\.metadata\.json", "Hudi": r"\.hoodie/.*"}


def loose_delta(where: str, table: str) -> InputError:
    """Return the error for an attempt to read a Delta table's files without its log."""
    return InputError(
        f"{table} is a Delta table, whose files also hold rows that were deleted. Name the table"
        f" itself, not {where}."
    )


def refuse_logged(where: str, inside: Iterable[str]) -> None:
    """Refuse a folder that holds a Delta, Iceberg or Hudi table. `inside` lists its paths."""
    for name in inside:
        if found := re.fullmatch(rf"(.*/)?{DELTA_LOG}/.*", name):
            raise loose_delta(where, f"{where.rstrip('/')}/{found[1] or ''}".rstrip("/"))
        for kind, log in _OTHER_LOGS.items():
            if re.fullmatch(rf"(.*/)?{log}", name):
                raise InputError(
                    f"{where} holds a table in the {kind} format, whose files also hold rows that"
                    " were deleted. Export its rows to Parquet, and ingest that."
                )
