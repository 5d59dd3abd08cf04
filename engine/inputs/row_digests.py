"""Numbers that stand for a table's row, and are the same in every version of DuckDB."""

import re
from collections.abc import Iterable, Mapping

from driftdesk.engine.model.values import Value
from driftdesk.engine.system import sql

NAMES = ("identity", "lead", "content")


class Scheme(Value):
    """The columns that a table's digests are made of. Only those made alike can be compared."""

    types: dict[str, str]
    key: list[str]
    cursor: str | None = None
    batch_by: str = ""
    key_in_batch: bool = False
    """Whether a key only tells apart the rows of one batch."""

    def digests(self, types: Mapping[str, str], part: str) -> str:
        """Return SQL for a row's digests, in a copy with these `types`. `part` is SQL too.

        Its `identity` follows a row through an update, or to another batch. Its `lead` is what is
        left to know it by when that fails: its cursor, or else its first column.
        """
        identity = digest(self.key or self._beside_batch(), types)
        if self.key_in_batch:
            identity = f"xor({identity}, md5_number_lower({part}))"
        lead = digest([self.cursor or next(iter(self.types))], types)
        content = digest(types, types)
        return f"{part} AS part, {identity} AS identity, {lead} AS lead, {content} AS content"

    def changed_in(self, later: "Scheme") -> list[str]:
        """Name the columns that a later scheme lacks, or has with another type."""
        return [name for name, kind in self.types.items() if later.types.get(name) != kind]

    def _beside_batch(self) -> list[str]:
        """Name the columns that stay the same in a row that has only moved to another batch."""
        if not self.batch_by:
            return []
        named = self.batch_by.lower()
        return [
            name
            for name in self.types
            if not re.search(rf"(?<!\w){re.escape(name.lower())}(?!\w)", named)
        ] or list(self.types)


def digest(columns: Iterable[str], types: Mapping[str, str]) -> str:
    """Return SQL for a digest of these columns, which a null or a missing one leaves as it is."""
    cells = [
        f"{sql.literal(name)} || to_json({_text(name, types, True)})"
        for name in sorted(columns)
        if name in types
    ]
    return f"md5_number_lower(concat({', '.join(cells)}))" if cells else "0::UBIGINT"


def version_digest(types: Mapping[str, str], from_postgres: bool) -> str:
    """Return SQL for the digest that batches' versions and the cursors of format 2 are made of."""
    texts = ", ".join(_text(name, types, from_postgres) for name in types)
    return f"md5_number_lower(to_json([{texts}]))"


def _text(name: str, types: Mapping[str, str], any_scale: bool) -> str:
    plain = f"{sql.ident(name)}::VARCHAR"
    # The scale that a Postgres numeric is given depends on the other rows.
    if any_scale and types[name].startswith(("DECIMAL", "JSON")):
        return rf"regexp_replace({plain}, '^(-?\d+)(?:(\.\d*[1-9])|\.)0*$', '\1\2')"
    return plain
