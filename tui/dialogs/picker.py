"""A line to type on, with suggestions that narrow as one types."""

from collections.abc import Mapping
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from driftdesk.text import plain
from driftdesk.tui.dialogs.dialog import Dialog
from driftdesk.tui.drawing.words import DIM, clipped, widest
from driftdesk.tui.widgets.listing import Column, Listing

_MOST_SHOWN = 12


class Picker(Dialog[list[str]]):
    """`options` are values, each with a remark. With `free`, any text will do, even none."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,ctrl+n", "move(1)"),
        Binding("up,ctrl+p", "move(-1)"),
        Binding("pagedown", f"move({_MOST_SHOWN})"),
        Binding("pageup", f"move(-{_MOST_SHOWN})"),
        Binding("tab", "mark"),
    ]

    def __init__(
        self,
        heading: str,
        options: Mapping[str, str] | None = None,
        *,
        free: bool = False,
        many: bool = False,
        text: str = "",
        hint: str = "",
    ) -> None:
        super().__init__(heading)
        self.options, self.free, self.many = options or {}, free, many
        hint = hint or ("type to narrow" + ", or type your own" * free) * bool(options)
        self.input = Input(text if text.isprintable() else "", hint, compact=True)
        self.input.cursor_blink = False  # A blink is traffic on an idle link.
        self.listing = Listing[str]("options", key=str, classes=None)
        self.listing.can_focus = False
        self._narrowed_to: str | None = None

    def body(self) -> ComposeResult:
        yield self.input
        yield self.listing

    def on_mount(self) -> None:
        self.listing.display = bool(self.options)
        self.listing.styles.height = min(len(self.options) + self.free, _MOST_SHOWN)
        hints = [("enter", "choose"), ("↑↓", "move")] if self.options else [("enter", "continue")]
        self.hints.show(hints + [("tab", "mark several")] * self.many, [("esc", "cancel")])
        self._narrow()

    def on_input_changed(self) -> None:
        self._narrow()

    def _narrow(self) -> None:
        typed = self.input.value
        if typed == self._narrowed_to:
            return
        self._narrowed_to, words = typed, typed.casefold().split()
        found = [each for each in self.options if all(w in each.casefold() for w in words)]
        found.sort(
            key=lambda each: (each != typed, not each.casefold().startswith(typed.casefold()))
        )
        # What was typed comes first, or `1` could never be given where `100` is on offer.
        if self.free and typed and typed not in self.options:
            found.insert(0, typed)
        remarks = widest(self.options.values(), 8, 30)
        columns: list[Column[str]] = [
            Column("", lambda value, _: clipped(value) or "(empty)", 20, 200, main=True),
            Column("", lambda value, _: plain(self.options.get(value, "as typed"), DIM), remarks),
        ]
        self.listing.show(found, columns, "Nothing matches. Type less, or press esc.")
        self.listing.place(0)

    def on_input_submitted(self) -> None:
        self._narrow()
        if not self.options:
            self.answer([self.input.value])
        elif self.listing.chosen:
            self.answer(self.listing.chosen)

    def action_move(self, steps: int) -> None:
        self.listing.action_move(steps)

    def action_mark(self) -> None:
        if self.many:
            self.listing.toggle_mark()
