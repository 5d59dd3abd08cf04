"""Build the demo, walk through it, and save each screen here as SVG."""

import asyncio
import io
import os
import re
import tempfile
from pathlib import Path

import rich.console
from rich.terminal_theme import TerminalTheme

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
}
# The console draws in the terminal's own colours, so a picture has to choose some.
_COLOURS = "1b1e28 f0717d 8fd18b ecc479 6ea8f0 c796e8 5fcbd6 d5d9e3 4d5468"
_RGB = [(int(c[:2], 16), int(c[2:4], 16), int(c[4:], 16)) for c in _COLOURS.split()]
THEME = TerminalTheme(_RGB[0], _RGB[7], _RGB[:8], [_RGB[8], *_RGB[1:8]])


def as_svg(app: Console, theme: TerminalTheme = THEME) -> str:
    width, height = app.size
    recorder = rich.console.Console(
        width=width, height=height, file=io.StringIO(), force_terminal=True, record=True
    )
    recorder.print(
        app.screen._compositor.render_update(full=True, screen_stack=app._background_screens)
    )
    svg = recorder.export_svg(title="driftdesk", theme=theme, unique_id="t")
    # A README's pictures cannot load fonts, so any installed monospace face has to do.
    return re.sub(r"@font-face \{.*?\}\s*", "", svg, flags=re.DOTALL)


async def shoot(root: Path, size: tuple[int, int], source: str, keys: list[str]) -> str:
    app = Console(Backend(root))
    async with app.run_test(size=size) as pilot:

        async def settle() -> None:
            for _ in range(3):
                await pilot.pause(0.02)
                while app.working and not app.crash:
                    await pilot.pause(0.02)

        await settle()
        app.home.select(source)
        await settle()
        for key in keys:
            await pilot.press(key)
            await settle()
        return as_svg(app)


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


if __name__ == "__main__":
    main()
