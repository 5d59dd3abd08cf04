"""What the console keeps for one person and one workspace, so that a hang-up loses nothing."""

import hashlib
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from driftdesk.engine.model.actions import EditContract
from driftdesk.engine.model.errors import DriftdeskError


class Memory:
    """Keeps each thing in a file of its own, so that two consoles do not undo each other."""

    def __init__(self, workspace: Path, user: str) -> None:
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
        whose = hashlib.sha256(os.fsencode(f"{workspace.resolve()}\n{user}"))
        self._folder = Path(state, "driftdesk", whose.hexdigest()[:16])

    def last_looked(self) -> datetime | None:
        with suppress(OSError, ValueError):
            return datetime.fromisoformat((self._folder / "looked").read_text())
        return None

    def note_look(self) -> None:
        with suppress(DriftdeskError):  # The console is no less use without its greeting.
            self._write("looked", datetime.now(UTC).isoformat())

    def staged(self) -> dict[str, EditContract]:
        found = {}
        for path in self._folder.glob("*.staged"):
            with suppress(OSError, ValueError):
                found[path.stem] = EditContract.model_validate_json(path.read_bytes())
        return found

    def keep_staged(self, source: str, edits: EditContract | None) -> None:
        if edits:
            self._write(f"{source}.staged", edits.model_dump_json())
        else:
            (self._folder / f"{source}.staged").unlink(missing_ok=True)

    def drafts(self) -> dict[str, Path]:
        """Find, by source, the contract text that was open in the editor and never saved."""
        return {path.stem.rpartition("-")[0]: path for path in self._folder.glob("*-*.yaml")}

    def new_draft(self, source: str, based_on: str, text: str) -> Path:
        """Write a file to edit, named with the hash of the version that it starts from."""
        return self._write(f"{source}-{based_on}.yaml", text)

    def _write(self, name: str, text: str) -> Path:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder / name).write_bytes(text.encode())
        except OSError as error:
            raise DriftdeskError(
                f"Cannot keep your work in {self._folder}: {error.strerror}."
                " Set XDG_STATE_HOME to a folder that you can write to."
            ) from None
        return self._folder / name
