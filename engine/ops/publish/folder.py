"""A copy in a folder. `<source>/` links to a generation: a folder of exactly the current files.

A commit that only adds a file renames it into place. Any other makes a new generation, with hard
links to the files that stay. The catalog reads hard links of its own, which are kept a while for
the queries that are running. They have another suffix, so that no search for Parquet finds them.
"""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from driftdesk.engine.ledger.publications import LandedBatch
from driftdesk.engine.ops.publish import catalog
from driftdesk.engine.ops.publish.parts import Manifest, Staged, write_parts
from driftdesk.engine.ops.publish.protocol import Change, Mark, not_ours
from driftdesk.engine.system import files, sql

_MANIFEST = "_manifest.json"
_FILES = "files-"
_GRACE = 15 * 60
# Generations count down, since DuckDB takes a glob's columns from its first file.
_FIRST_GENERATION = 10**9 - 1


class Folder:
    def __init__(self, root: Path, source: str) -> None:
        self._root = root
        self._link = root / source
        self._own = root / ".driftdesk" / source
        self._staging = self._own / "staging"
        ours = self._link.is_symlink() and self._link.resolve().parent == self._own.resolve()
        if not ours and (self._link.exists() or self._link.is_symlink()):
            raise not_ours(self._link)
        self._old: Manifest | None = None
        with suppress(FileNotFoundError, ValueError):  # Without it, all is written again.
            self._old = Manifest.model_validate_json((self._link / _MANIFEST).read_bytes())
        self._sizes = {path.name: _size(path) for path in self._link.glob("*.parquet")}
        self._present = set(self._sizes)
        self._view_is_lost = False
        self._next: Staged

    @property
    def mark(self) -> Mark | None:
        return self._old.mark if self._old else None

    def damage(self, batches: list[LandedBatch], *, count_rows: bool) -> list[str]:
        if not self._old:
            return []
        links = self._catalog_folder()
        linked = {name: _size(links / f"{name}{catalog.SUFFIX}") for name in self._old.names}
        if lost := self._old.damaged(self._sizes):
            return lost
        readable = _size(self._root / catalog.NAME) and _size(self._own / catalog.HEAD)
        # Opening the catalog keeps its writers out for a moment, which `status` must not do.
        self._view_is_lost = count_rows and catalog.lacks_view(self._root, self._link.name)
        readable = readable and not self._view_is_lost
        return [] if readable and not self._old.damaged(linked) else [catalog.NAME]

    def stage(self, db: sql.Connection, change: Change) -> int:
        shutil.rmtree(self._staging, ignore_errors=True)
        self._staging.mkdir(parents=True)
        self._next = write_parts(db, change, self._old, self._sizes, self._staging)
        return self._next.rows

    def commit(self, db: sql.Connection, change: Change) -> None:
        manifest, new = self._next.manifest, self._next.new
        (self._staging / _MANIFEST).write_text(manifest.model_dump_json())
        for path in self._staging.iterdir():
            files.sync(path)
        if self._old and len(new) <= 1 and self._present | self._old.names <= manifest.names:
            # After a crash between the two, the file is not in the manifest, and is replaced.
            for name in (*(part.name for part in new), _MANIFEST):
                files.publish(self._staging / name, self._link / name)
            self._staging.rmdir()
        else:
            self._begin_generation(manifest.names & self._present)
        generation = self._link_for_catalog(manifest)
        catalog.point_at(db, self._own, generation.name, change.mark.latest)
        self._remove_old_generations(generation)
        catalog.define(db, self._root, self._own, change, again=self._view_is_lost)

    def _begin_generation(self, staying: set[str]) -> None:
        """Make a generation of the staged files and those `staying`, and point the link at it."""
        for name in staying:
            os.link(self._link / name, self._staging / name)
        files.sync(self._staging)
        # The catalog's folders count too: one may have outlived the files that it was made for.
        numbers = [
            int(folder.name.removeprefix(prefix)) - 1
            for prefix in (_FILES, f"{catalog.GENERATION}=")
            for folder in self._own.glob(f"{prefix}*")
        ]
        generation = self._own / f"{_FILES}{min([_FIRST_GENERATION, *numbers])}"
        files.publish(self._staging, generation)
        link = self._own / "link"
        link.unlink(missing_ok=True)
        link.symlink_to(generation.relative_to(self._root))
        files.publish(link, self._link)

    def _catalog_folder(self) -> Path:
        number = self._link.resolve().name.removeprefix(_FILES)
        return self._own / f"{catalog.GENERATION}={number}"

    def _link_for_catalog(self, manifest: Manifest) -> Path:
        """Hard-link the current files into the folder that the catalog reads, and return it."""
        generation = self._catalog_folder()
        generation.mkdir(exist_ok=True)
        for part in manifest.parts:
            with suppress(FileExistsError):
                os.link(self._link / part.name, generation / f"{part.name}{catalog.SUFFIX}")
        with suppress(FileExistsError):
            (generation / "_begun").touch(exist_ok=False)
        files.sync(generation)
        return generation

    def _remove_old_generations(self, current: Path) -> None:
        """Remove earlier generations, but keep the catalog's while a query may be reading them."""
        for folder in set(self._own.glob(f"{_FILES}*")) - {self._own / self._link.resolve().name}:
            shutil.rmtree(folder)
        generations = sorted(self._own.glob(f"{catalog.GENERATION}=*"))  # Newest first.
        for position, newer in enumerate(generations, 1):
            begun = newer / "_begun"
            if begun.exists() and time.time() - begun.stat().st_mtime > _GRACE:
                for folder in set(generations[position:]) - {current}:
                    shutil.rmtree(folder)
                return


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
