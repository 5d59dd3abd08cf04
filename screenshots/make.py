"""Build the demo, walk through it, and save each screen and a short film here as SVG."""

import asyncio
import io
import os
import re
import tempfile
from pathlib import Path

import rich.console
from rich.terminal_theme import TerminalTheme
from textual.pilot import Pilot

from driftdesk.fixtures.demo.build import build
from driftdesk.tui.app import Console
from driftdesk.tui.backend import Backend

WIDE, NARROW = (146, 34), (80, 24)
# By name: the terminal's size, the source to select, and the keys to press from there.
SHOTS: dict[str, tuple[tuple[int, int], str, list[str]]] = {
    "home": (WIDE, "payments", []),
    "home-80x24": (NARROW, "payments", []),
    "preview": (NARROW, "payments", ["f"]),
    "source": (WIDE, "payments", ["2"]),
    "field": (NARROW, "payments", ["2", "enter"]),
    "report": (WIDE, "web_events", ["3"]),
    "rows": (NARROW, "orders", ["4"]),
    "compare": (NARROW, "payments", ["C"]),
    "incidents": (NARROW, "orders", ["7", "G"]),
    "contract": (NARROW, "orders", ["5"]),
    "log": (NARROW, "orders", ["6"]),
    "handover": (NARROW, "orders", ["H"]),
}
# Each frame of the film: the key that leads to it, its caption, and its length in seconds.
FILM: list[tuple[str | None, str, int]] = [
    (None, "A batch is held, and the card says why", 5),
    ("enter", "enter shows the evidence", 4),
    ("f", "f tries the fix, and writes nothing", 5),
    ("y", "y commits it, and the rows land", 3),
    ("escape", "payments is well again, and u would undo it", 3),
]
# The console draws in the terminal's own colours, so a picture has to choose some.
_COLOURS = "1b1e28 f0717d 8fd18b ecc479 6ea8f0 c796e8 5fcbd6 d5d9e3 4d5468"
_RGB = [(int(c[:2], 16), int(c[2:4], 16), int(c[4:], 16)) for c in _COLOURS.split()]
THEME = TerminalTheme(_RGB[0], _RGB[7], _RGB[:8], [_RGB[8], *_RGB[1:8]])


def as_svg(
    app: Console, theme: TerminalTheme = THEME, title: str = "driftdesk", name: str = "t"
) -> str:
    """Draw the screen. `name` starts each id and class, so that several fit in one file."""
    width, height = app.size
    recorder = rich.console.Console(
        width=width, height=height, file=io.StringIO(), force_terminal=True, record=True
    )
    recorder.print(
        app.screen._compositor.render_update(full=True, screen_stack=app._background_screens)
    )
    svg = recorder.export_svg(title=title, theme=theme, unique_id=name)
    # A README's pictures cannot load fonts, so any installed monospace face has to do.
    return re.sub(r"@font-face \{.*?\}\s*", "", svg, flags=re.DOTALL)


async def settle(pilot: Pilot[None], app: Console) -> None:
    for _ in range(3):
        await pilot.pause(0.02)
        while app.working and not app.crash:
            await pilot.pause(0.02)
    if app.failures:
        raise app.failures[0]


async def shoot(root: Path, size: tuple[int, int], source: str, keys: list[str]) -> str:
    app = Console(Backend(root))
    async with app.run_test(size=size) as pilot:
        await settle(pilot, app)
        app.home.select(source)
        await settle(pilot, app)
        for key in keys:
            await pilot.press(key)
            await settle(pilot, app)
        return as_svg(app)


async def film(root: Path) -> str:
    """Fix the demo's worst incident, and return the screens on the way as one animated SVG."""
    app, frames = Console(Backend(root)), []
    async with app.run_test(size=NARROW) as pilot:
        await settle(pilot, app)
        for number, (key, caption, seconds) in enumerate(FILM):
            if key:
                await pilot.press(key)
                await settle(pilot, app)
            frames.append((as_svg(app, title=caption, name=f"f{number}"), seconds))
    return animated(frames)


def animated(frames: list[tuple[str, int]]) -> str:
    """Show each SVG for its seconds, in a loop. It takes only CSS, which GitHub lets a README run.

    A viewer that does not animate shows the first frame.
    """
    total, start = sum(seconds for _, seconds in frames), 0
    rules, layers = [], []
    for number, (svg, seconds) in enumerate(frames):
        begins, ends = (f"{100 * moment / total:g}%" for moment in (start, start + seconds))
        rules.append(
            f"@keyframes show{number} {{ 0% {{ opacity: 0 }} {begins} {{ opacity: 1 }}"
            f" {ends}, 100% {{ opacity: 0 }} }}"
            f" #frame{number} {{ animation: show{number} {total}s step-end infinite }}"
        )
        # A clip path for each line is a third of a frame's bytes, and no text overflows its line.
        slim = re.sub(r'<clipPath id="f\d+-line-\d+">.*?</clipPath>\s*', "", svg, flags=re.DOTALL)
        slim = re.sub(r' clip-path="url\(#f\d+-line-\d+\)"', "", slim)
        layers.append(f'<g id="frame{number}" opacity="{int(number == 0)}">{slim}</g>')
        start += seconds
    view_box = re.findall(r'viewBox="[^"]*"', frames[0][0])[0]
    opening = f'<svg {view_box} xmlns="http://www.w3.org/2000/svg">'
    return "\n".join([opening, "<style>", *rules, "</style>", *layers, "</svg>\n"])


def main() -> None:
    os.environ["DRIFTDESK_USER"] = "on-call"
    os.environ.pop("NO_COLOR", None)
    with tempfile.TemporaryDirectory() as folder:
        root, os.environ["XDG_STATE_HOME"] = Path(folder, "demo"), folder
        build(root)
        for name, shot in SHOTS.items():
            path = Path(__file__).with_name(f"{name}.svg")
            path.write_text(asyncio.run(shoot(root, *shot)), encoding="utf-8")
            print(path.name)
        # This comes last, as it changes the demo.
        path = Path(__file__).with_name("fix.svg")
        path.write_text(asyncio.run(film(root)), encoding="utf-8")
        print(path.name)


if __name__ == "__main__":
    main()
