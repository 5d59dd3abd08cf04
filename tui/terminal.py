"""What the console needs of a terminal: its colours, plain ASCII, a clipboard and an editor."""

import os
import shlex
import shutil
import subprocess
import unicodedata
from functools import cache
from pathlib import Path

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

from driftdesk.engine.model.errors import DriftdeskError

_ASCII = {
    glyph: plain
    for glyphs, plains in (
        ("▁▂▃▄▅▆▇█", "_.-=+###"),
        ("▖░", ".:"),
        ("─│╭╮╰╯└┤━┃┏┓┗┛", "-|++++++=|++++"),
        ("■◆▲●○▶✓·…←→↑↓", "X*^o->x.~<>^v"),
    )
    for glyph, plain in zip(glyphs, plains, strict=True)
}


class AsciiOnly(LineFilter):
    """Replaces each character outside ASCII, cell for cell, on its way to the terminal."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            segment
            if segment.text.isascii()
            else segment._replace(text="".join(map(_plain, segment.text)))
            for segment in segments
        ]


@cache
def _plain(character: str) -> str:
    base, cells = unicodedata.normalize("NFD", character)[0], cell_len(character)
    return _ASCII.get(character) or (base if base.isascii() else "?") * cells


def copy_through_tmux(text: str) -> bool:
    """Copy to tmux's buffer, since by default it drops the escape sequence for copying."""
    if not (os.environ.get("TMUX") and shutil.which("tmux")):
        return False
    data = text.encode(errors="backslashreplace")
    # -w also sets the outer terminal's clipboard, from tmux 3.2 on.
    return any(
        subprocess.run(
            ["tmux", "load-buffer", *flags, "-"], input=data, capture_output=True
        ).returncode
        == 0
        for flags in (["-w"], [])
    )


def run_editor(path: Path) -> str:
    """Open a file in the person's editor, and return its text once that has closed."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        code = subprocess.run([*shlex.split(editor), str(path)]).returncode
        if code:
            raise DriftdeskError(f"{editor} ended with status {code}. Your text is in {path}.")
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise DriftdeskError(f"{path} is not UTF-8. Save it as that, and try again.") from None
    except (OSError, ValueError):
        raise DriftdeskError(f"Cannot run {editor}. Set $EDITOR to your editor.") from None


def save_export(name: str, text: str) -> Path:
    """Save a text in the current folder, never over another file."""
    path, number = Path(name).absolute(), 1
    while path.exists():
        number += 1
        path = path.with_stem(f"{Path(name).stem}-{number}")
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise DriftdeskError(f"Cannot write {path}: {error.strerror}. Copy it instead.") from None
    return path
