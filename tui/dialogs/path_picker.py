"""A line to type a path on, which completes as a shell does."""

# A half-typed path is text, which a Path would tidy up.
# ruff: noqa: PTH111, PTH118, PTH119, RUF071

import os
from collections.abc import Mapping
from itertools import islice

from driftdesk.tui.dialogs.picker import Picker

_MOST_ENTRIES = 3000


class PathPicker(Picker):
    """Asks for a path. The `suggested` ones, with their remarks, show until one types."""

    TAB = "complete"

    def __init__(self, heading: str, suggested: Mapping[str, str], text: str = "") -> None:
        super().__init__(
            heading, suggested, free=True, text=text, hint="a file, or a folder of parts"
        )
        self._suggested = suggested
        self.input.select_on_focus = False

    @property
    def height(self) -> int:
        return 10

    def matching(self, typed: str) -> list[str]:
        folder, start = os.path.split(typed)
        try:
            with os.scandir(os.path.expanduser(folder) or ".") as entries:
                fitting = (entry for entry in entries if entry.name.startswith(start))
                found = sorted(
                    os.path.join(folder, entry.name) + ("/" if entry.is_dir() else "")
                    for entry in islice(fitting, _MOST_ENTRIES)
                    if start or not entry.name.startswith(".")
                )
        except (OSError, ValueError):
            found = []
        # The one that is suggested leads, wherever it lies.
        names = {os.path.basename(path): remark for path, remark in self._suggested.items()}
        self.options = {path: names.get(os.path.basename(path), "") for path in found}
        found.sort(key=lambda path: (path != typed, not self.options[path]))
        if not typed:
            self.options = {**self.options, **self._suggested}
            return [*dict.fromkeys([*filter(os.path.dirname, self._suggested), *found])]
        if start and found:
            return found
        self.options[typed] = "all of it, as one batch" if found else "as typed"
        return [*found, typed]

    def action_mark(self) -> None:
        """Complete the path as far as all matches agree, or else to the one under the cursor."""
        typed, paths = self.input.value, self.listing.rows
        shared = os.path.commonprefix([*paths])
        moved_on = len(shared) > len(typed) and not self.listing.cursor
        self._enter(shared if moved_on else self.listing.current or typed)

    def choose(self) -> None:
        if (path := self.listing.current) and path.endswith("/") and path != self.input.value:
            self._enter(path)
        elif path:
            self.answer([path])

    def _enter(self, path: str) -> None:
        self.input.value, self.input.cursor_position = path, len(path)
        self.narrow()
