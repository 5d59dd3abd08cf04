"""A copy in an object store: Parquet files, and a Delta log that makes each commit atomic."""

import json
import re
import time
import uuid
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path

from driftdesk.engine.inputs.logs import DELTA_LOG
from driftdesk.engine.ledger.publications import LandedBatch
from driftdesk.engine.ops.publish import delta_log
from driftdesk.engine.ops.publish.parts import Manifest, Staged, write_parts
from driftdesk.engine.ops.publish.protocol import Change, Mark, not_ours
from driftdesk.engine.system import sql, stores

_CHECKPOINT_EVERY = 50
_NOTED_VERSION = f"{DELTA_LOG}/_driftdesk_version"
_OUR_PART = re.compile(r"part-\d+-[0-9a-f]{12}\.parquet")


class Bucket:
    def __init__(self, url: str, source: str, keep: timedelta, staging: Path) -> None:
        """Read the copy's state from its log, and refuse a location that another writer owns.

        `keep` is how long a file stays after it has left the table, for Delta readers alone.
        """
        self._url = f"{url.rstrip('/')}/{source}"
        self._keep = keep
        self._staging = staging
        # The log can be long, so it is listed only if there is no note of how far it goes.
        noted = stores.content(f"{self._url}/{_NOTED_VERSION}")
        listing = stores.listing(self._url, depth=1 if noted else None)
        self._sizes = {name: stored.size for name, stored in listing.items()}
        self._present = set(listing)
        self._version = int(noted or max(_log_versions(self._present).values(), default=-1))
        while stores.content(self._entry(self._version + 1, "json")):
            self._version += 1
        self._old: Manifest | None = None
        self._retired: dict[str, float] = {}
        # A reader that meets a known id goes on from its last version, even in a new table.
        self._id = str(uuid.uuid4())
        self._next: Staged
        if self._version >= 0:
            entry = stores.content(self._entry(self._version, "json")) or b""
            if not (own := delta_log.own_notes(entry)):
                raise not_ours(self._url)
            self._old = Manifest(**own["manifest"])
            self._retired = own["retired"]
            # Earlier releases noted no id, and made it of the URL.
            self._id = own.get("id") or str(uuid.uuid5(uuid.NAMESPACE_URL, self._url))
        elif not all(map(_OUR_PART.fullmatch, self._present)):
            raise not_ours(self._url)

    @property
    def mark(self) -> Mark | None:
        return self._old.mark if self._old else None

    def _entry(self, version: int, suffix: str) -> str:
        return f"{self._url}/{DELTA_LOG}/{version:020d}.{suffix}"

    def damage(self, batches: list[LandedBatch], *, count_rows: bool) -> list[str]:
        return self._old.damaged(self._sizes) if self._old else []

    def stage(self, db: sql.Connection, change: Change) -> int:
        self._next = write_parts(db, change, self._old, self._sizes, self._staging)
        return self._next.rows

    def commit(self, db: sql.Connection, change: Change) -> None:
        manifest, new = self._next.manifest, self._next.new
        now = time.time()
        for part in new:
            stores.upload(self._staging / part.name, f"{self._url}/{part.name}")
        left = dict.fromkeys(self._old.names - manifest.names if self._old else (), now)
        oldest = now - self._keep.total_seconds()
        retired = {name: at for name, at in (self._retired | left).items() if at > oldest}
        # This also takes what a killed run uploaded and never logged.
        to_remove = set(filter(_OUR_PART.fullmatch, self._present)) - manifest.names - set(retired)
        if manifest != self._old:
            version = self._version + 1
            notes = {
                "manifest": manifest.model_dump(mode="json"),
                "retired": retired,
                "id": self._id,
            }
            entry = delta_log.entry(self._id, self._old, self._next, notes)
            stores.put(self._entry(version, "json"), entry, only_new=True)
            stores.put(f"{self._url}/{_NOTED_VERSION}", str(version).encode())
            # A checkpoint is Parquet too, which a reader of plain files would take for rows.
            if self._keep and version and version % _CHECKPOINT_EVERY == 0:
                to_remove |= self._checkpoint(version, manifest)
        stores.remove(self._url, to_remove)

    def _checkpoint(self, version: int, manifest: Manifest) -> set[str]:
        """Write a checkpoint, and return the log files from before the previous checkpoint.

        No reader needs those any more.
        """
        content, size = delta_log.checkpoint(self._id, manifest)
        stores.put(self._entry(version, "checkpoint.parquet"), content)
        pointer = json.dumps({"version": version, "size": size}).encode()
        stores.put(f"{self._url}/{DELTA_LOG}/_last_checkpoint", pointer)
        log = _log_versions(stores.listing(self._url))
        older = [
            number for name, number in log.items() if "checkpoint" in name and number < version
        ]
        return {name for name, number in log.items() if number < max(older, default=0)}


def _log_versions(names: Iterable[str]) -> dict[str, int]:
    """Pick out the files of the Delta log, and map each to its version."""
    found = (re.fullmatch(rf"{DELTA_LOG}/(\d{{20}})\..*", name) for name in names)
    return {match[0]: int(match[1]) for match in found if match}
