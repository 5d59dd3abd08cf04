"""Contract files, and their versions in the ledger.

An edit must reach both or neither. Its text is first written beside the contract as a pending
file, then committed to the ledger, then renamed into place. Whoever next takes the lock finishes
the rename if the ledger has the version, and otherwise drops the pending file.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import Field

from driftdesk.engine.contract.load import Document, load_in_use, read_text, recorded, text_hash
from driftdesk.engine.contract.model import SOURCE_NAME, Contract
from driftdesk.engine.ledger.commits import UNDONE, Commit
from driftdesk.engine.model.errors import ContractError, suggest
from driftdesk.engine.model.fixes import Edit
from driftdesk.engine.model.values import Value
from driftdesk.engine.system import files, sql


class Version(Value):
    commit: int
    version: int
    hash: str
    text: str
    edits: list[Edit] | None = Field(default=None)
    """None where the file was changed by hand."""
    at: datetime
    actor: str
    why: str | None
    undone: bool

    @property
    def document(self) -> Document:
        return recorded(self.text)


@dataclass(frozen=True)
class ContractFiles:
    folder: Path

    def path(self, source: str) -> Path:
        if not SOURCE_NAME.fullmatch(source):
            raise ContractError(
                f"{source!r} cannot name a source. Use letters, digits, _ and -, as in `orders`."
            )
        usual, short = self.folder / f"{source}.yaml", self.folder / f"{source}.yml"
        return short if short.exists() and not usual.exists() else usual

    def sources(self) -> list[str]:
        found = {path.stem for pattern in ("*.yaml", "*.yml") for path in self.folder.glob(pattern)}
        return sorted(filter(SOURCE_NAME.fullmatch, found))

    def load(self, source: str) -> Document:
        path = self.path(source)
        if not path.exists():
            hint = suggest(source, self.sources())
            raise ContractError(
                f"There is no contract {path}. {hint if '?' in hint else ''}".strip()
                + f" To draft one: driftdesk infer {source} FILE"
            )
        document = load_in_use(path)
        self.refuse_other_source(source, document)
        return document

    def refuse_other_source(self, source: str, document: Document) -> None:
        if document.contract.source != source:
            raise ContractError(
                f"{self.path(source)} says `source: {document.contract.source}`."
                " Make that the same as the file's name."
            )

    def stage(self, source: str, text: str) -> None:
        """Write a contract's new text as a pending file, for `finish_pending_edits` to rename."""
        files.make_folder(self.folder)
        path = self.path(source)
        mode = path.stat().st_mode & 0o777 if path.exists() else files.FILE_MODE
        pending = self.folder / f".{source}.{self._file_hash(source)}.pending"
        files.write_durably(pending, text.encode(), mode)

    def pending(self) -> list[Path]:
        return list(self.folder.glob(".*.pending"))

    def finish_pending_edits(self, db: sql.Connection) -> None:
        """Finish or drop the pending edits. The lock must be held, with no transaction open."""
        for pending in self.pending():
            _, source, replaced, _ = pending.name.split(".")
            committed = head_hash(db, source) == text_hash(
                pending.read_bytes().decode(errors="replace")
            )
            if committed and replaced == self._file_hash(source):
                target = self.path(source).resolve()
                if target.parent != self.folder.resolve():
                    # The contract is a link into a checkout, perhaps on another disk.
                    draft = target.with_name(pending.name + ".draft")
                    files.write_durably(draft, pending.read_bytes(), target.stat().st_mode & 0o777)
                    files.publish(draft, target)
                else:
                    files.publish(pending, target)
            pending.unlink(missing_ok=True)

    def _file_hash(self, source: str) -> str:
        path = self.path(source)
        return text_hash(read_text(path)) if path.exists() else "new"


def head_hash(db: sql.Connection, source: str) -> str | None:
    """Return the hash of the source's latest recorded contract, or None if it has none."""
    query = "SELECT arg_max(hash, commit) FROM ledger.contracts WHERE source = ?"
    return sql.scalar(db, query, [source]) or None


def head(db: sql.Connection, source: str) -> Contract | None:
    """Return the latest recorded version, which the source's tables follow, or None."""
    digest = head_hash(db, source)
    return by_hash(db, digest) if digest else None


def drafted(db: sql.Connection, source: str) -> Contract | None:
    """Return the latest version that `infer` wrote, or None."""
    query = """SELECT arg_max(model, commit) FROM ledger.contracts WHERE source = $1
        AND commit IN (SELECT commit FROM ledger.samples WHERE source = $1)"""
    model = sql.scalar(db, query, [source])
    return Contract.model_validate_json(model) if model else None


def heads(db: sql.Connection) -> dict[str, tuple[str, str]]:
    """Map every source to the hash and the JSON of its latest version."""
    query = """SELECT source, arg_max(hash, commit), arg_max(model, commit) FROM ledger.contracts
        GROUP BY source ORDER BY source"""
    return {source: (digest, model) for source, digest, model in sql.rows(db, query)}


def first_commits(db: sql.Connection) -> set[int]:
    """Return the commit that recorded each source's first version."""
    return set(sql.column(db, "SELECT min(commit) FROM ledger.contracts GROUP BY source"))


def versions(db: sql.Connection, source: str) -> list[Version]:
    """List the recorded versions of the source's contract, oldest first."""
    found = sql.records(
        db,
        f"""SELECT c.*, made_at AS "at", actor, why, {UNDONE} AS undone
        FROM ledger.contracts c JOIN ledger.commits USING (commit)
        WHERE c.source = ? ORDER BY commit""",
        [source],
    )
    return [Version.from_ledger(row, "edits") for row in found]


def models(db: sql.Connection, source: str, as_of: int | None = None) -> dict[int, Contract]:
    """Return each version by its commit, oldest first, without the cost of parsing YAML."""
    found = sql.rows(
        db,
        "SELECT commit, model FROM ledger.contracts WHERE source = ?"
        " AND commit <= ? ORDER BY commit",
        [source, 2**62 if as_of is None else as_of],
    )
    return {commit: Contract.model_validate_json(model) for commit, model in found}


def with_sensitive_fields(db: sql.Connection, source: str) -> list[Contract]:
    """List every version, oldest first, or none if no version has marked a field sensitive."""
    marked = f"""ledger.contracts WHERE source = {sql.literal(source)}
        AND contains(model, '"sensitive":true')"""
    return list(models(db, source).values()) if sql.exists(db, marked) else []


def by_hash(db: sql.Connection, digest: str) -> Contract:
    query = "SELECT model FROM ledger.contracts WHERE hash = ? LIMIT 1"
    return Contract.model_validate_json(sql.scalar(db, query, [digest]))


def record(commit: Commit, document: Document, edits: Sequence[Edit] | None) -> None:
    """Record a new version. `edits` is None if the file was changed by hand."""
    db = commit.db
    contract = document.contract
    twin = "SELECT source FROM ledger.contracts WHERE lower(source) = lower($1) AND source <> $1"
    if other := sql.scalar(db, twin, [contract.source]):
        raise ContractError(f"{contract.source} differs from {other} only in case. Rename it.")
    db.execute(
        "INSERT INTO ledger.contracts VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            commit.number,
            contract.source,
            contract.version,
            document.hash,
            document.text,
            contract.model_dump_json(exclude_defaults=True),
            None if edits is None else json.dumps([edit.model_dump() for edit in edits]),
        ],
    )
