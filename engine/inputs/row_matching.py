"""Telling which of a table's rows are new, and what has become of those that were taken.

The contract's key tells an update from a delete. Without one, a changed row that is read by a batch
expression is an update if its batch and its first column are the same, and a move if only columns
of the expression changed. Behind a cursor it is one row that left and another that came.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from driftdesk.engine.inputs.row_digests import NAMES, Scheme
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.system import sql


@dataclass
class Matching:
    """The rows that were just read from some parts of a table, beside all that were taken.

    A taken row that is no longer there as it was is `outdated` by an update, has `moved` to another
    batch, or `has_left`.
    """

    db: sql.Connection
    scheme: Scheme
    taken: str
    """A temporary table of the digests that are `due` to be matched, or have a `fate`.

    After a change of columns, it and `read` have a digest of the unchanged ones in `kept`.
    """
    read: str
    """A temporary table of digests, with each row's `id` and its content in any `former` scheme."""
    add_the_rest: Callable[[], None]
    """Adds the other digests to `taken`. They are only needed if some row is not there any more."""
    _pairs: str = field(default_factory=lambda: sql.unique_name("pairs"))
    _judged: str = field(default_factory=lambda: sql.unique_name("judged"))

    def match(self, before: Scheme | None) -> None:
        """Pair each row with one that was taken. `before` is the scheme that those have."""
        scheme = self.scheme
        self.db.execute(f"CREATE TEMP TABLE {self._pairs} (taken BIGINT, id BIGINT, kind VARCHAR)")
        if scheme.cursor:  # An update back to an outdated version is news.
            self._pair("same", ["content"], "fate IS NULL", content="coalesce(former, content)")
        else:
            self._pair("same", ["part", "content"], each_batch=True)
        if sql.exists(
            self.db, f"{self.taken} WHERE rowid NOT IN (SELECT taken FROM {self._pairs})"
        ):
            self.add_the_rest()
            if scheme.cursor:
                self._pair_across_schemes(before)
            else:
                self._pair_with_updates(before)
        self._judge()

    def _pair_across_schemes(self, before: Scheme | None) -> None:
        """Once a column has gone or has another type, know a row by what is left of it.

        If its file has been pruned, that is only its cursor and its key.
        """
        if before and not before.changed_in(self.scheme):
            return
        by_key = [] if before and before.key != self.scheme.key else ["identity"]
        self._pair("same", ["lead", *by_key, "kept"], "fate IS NULL")
        self._pair("alike", ["lead", *by_key], "fate IS NULL AND kept IS NULL")
        if before:
            self._refuse_to_guess()

    def _pair_with_updates(self, before: Scheme | None) -> None:
        """Follow the rows that have no key, or whose digests are of another one."""
        scheme, unjudged = self.scheme, "fate IS NULL AND NOT has_left"
        if not scheme.key:
            self._pair("moved", ["identity"], f"{unjudged} AND {self._in_one_part()}")
        if not scheme.key or (before and before.key != scheme.key):
            same_lead = not before or [*before.types][:1] == [*scheme.types][:1]
            self._pair("outdated", ["part", "lead"] if same_lead else ["part"], unjudged)

    def _pair(
        self,
        kind: str,
        on: list[str],
        where: str = "true",
        *,
        content: str = "content",
        each_batch: bool = False,
    ) -> None:
        """Pair rows that agree `on` these digests and have no partner yet, one to one."""
        columns = ", ".join(on)
        group = f"{columns}, _batch" if each_batch else columns
        self.db.execute(
            f"""INSERT INTO {self._pairs} SELECT taken, id, '{kind}' FROM (
                SELECT rowid AS taken, {columns},
                    row_number() OVER (PARTITION BY {group} ORDER BY has_left, rowid) AS place
                FROM {self.taken}
                WHERE due AND {where} AND rowid NOT IN (SELECT taken FROM {self._pairs}))
            JOIN (
                SELECT id, {columns},
                    row_number() OVER (PARTITION BY {columns} ORDER BY id) AS place
                FROM (SELECT * REPLACE ({content} AS content) FROM {self.unpaired}))
            USING ({columns}, place)"""
        )

    @property
    def unpaired(self) -> str:
        """A relation of the rows that were read and match none that was taken."""
        return f"(FROM {self.read} WHERE id NOT IN (SELECT id FROM {self._pairs}))"

    def _in_one_part(self) -> str:
        """Values that recur from day to day, as a daily stock count's do, are not a row's own."""
        return " AND ".join(
            f"identity IN (SELECT identity FROM {rows} GROUP BY 1 HAVING min(part) = max(part))"
            for rows in (self.taken, self.read)
        )

    def _refuse_to_guess(self) -> None:
        guessed = f"""SELECT lead, identity, content FROM {self.read}
            SEMI JOIN (FROM {self._pairs} WHERE kind = 'alike') USING (id)"""
        both = f"{self.unpaired} new JOIN ({guessed}) old USING (lead, identity)"
        if sql.exists(self.db, f"{both} WHERE new.content <> old.content"):
            raise InputError(
                f"The table's columns have changed, so its new rows cannot be told from others with"
                f" the same {self.scheme.cursor}. Retract the last batch, and run this again."
            )

    def _judge(self) -> None:
        scheme, kind = self.scheme, "coalesce(p.kind, '')"
        stands = f"{kind} IN ('same', 'alike')"
        changed = "outdated" if scheme.cursor else "moved"
        if scheme.key:
            unread = f"SELECT identity FROM {self.taken} WHERE NOT due AND fate IS NULL"
            follows = f"t.identity IN (SELECT identity FROM {self.read} UNION ALL {unread})"
            fate = f"CASE WHEN {follows} THEN '{changed}' ELSE nullif(t.fate, 'moved') END"
            has_left = f"NOT {follows}"
        else:
            fate, has_left = "t.fate", "t.has_left OR t.fate IS NULL"
        digests = ", ".join(f"if({stands}, r.{n}, t.{n}) AS {n}" for n in ("part", *NAMES))
        self.db.execute(
            f"""CREATE TEMP TABLE {self._judged} AS SELECT t._batch, t._row, {digests},
                CASE WHEN {stands} THEN NULL ELSE coalesce(p.kind, {fate}) END AS fate,
                p.kind IS NULL AND ({has_left}) AS has_left
            FROM {self.taken} t LEFT JOIN {self._pairs} p ON p.taken = t.rowid
            LEFT JOIN {self.read} r ON r.id = p.id WHERE t.due OR t.fate IS NOT NULL"""
        )

    def revised(self, unsaved: Iterable[str]) -> pa.Table:
        """Return the digests that have changed, and all those of the `unsaved` batches."""
        stored = f"""SELECT * EXCLUDE (due, kept) FROM {self.taken}
            WHERE (due OR fate IS NOT NULL) AND NOT {sql.one_of("_batch", unsaved)}"""
        return self.db.sql(f"FROM {self._judged} EXCEPT {stored}").to_arrow_table()

    def parts_with_news(self, latest: Iterable[str]) -> set[str]:
        """Name the parts that have a row which their `latest` batch does not."""
        known = f"""SELECT id FROM {self._pairs} JOIN {self.taken} t ON t.rowid = taken
            WHERE kind = 'same' AND {sql.one_of("_batch", latest)}"""
        query = f"SELECT DISTINCT part FROM {self.read} WHERE id NOT IN ({known})"
        return set(sql.column(self.db, query))

    def repeats(self) -> str:
        """Return a relation of each taken row that has a new one at its cursor's value.

        It has how many such rows are `known`, and how many are `added`.
        """
        return f"""(SELECT count(p.id) AS known, count(*) - count(p.id) AS added
            FROM {self.read} LEFT JOIN {self._pairs} p USING (id)
            WHERE lead IN (SELECT lead FROM {self.unpaired}) GROUP BY content HAVING known > 0)"""

    def parts_in_doubt(self) -> set[str]:
        """Name the parts whose new rows could be other versions of rows that have just left."""
        left = f"""(FROM {self._judged} WHERE has_left AND _row > 0 AND (_batch, _row) NOT IN (
            SELECT _batch, _row FROM {self.taken} WHERE has_left))"""
        shared = [f"{name} IN (SELECT {name} FROM {left})" for name in ("part", "identity", "lead")]
        query = f"SELECT DISTINCT part FROM {self.unpaired} WHERE {' OR '.join(shared)}"
        return set(sql.column(self.db, query))
