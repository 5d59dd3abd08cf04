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
    """Asks for one or `many` of the `options`, which are values with a remark each.

    With `free`, any text will do, even none. With `by_remark`, what is typed is looked for in the
    remarks too.
    """

    TAB: ClassVar[str] = ""
    """What that key does, where it marks nothing."""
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
        by_remark: bool = False,
        text: str = "",
        hint: str = "",
    ) -> None:
        super().__init__(heading)
        self.options, self.free, self.many = dict(options or {}), free, many
        self.by_remark = by_remark
        if options and not hint:
            hint = "type to narrow, or type your own" if free else "type to narrow"
        self.input = Input(text if text.isprintable() else "", hint, compact=True)
        self.input.cursor_blink = False  # A blink is traffic on an idle link.
        self.listing = Listing[str]("options", key=str, classes=None)
        self.listing.can_focus = False
        self._narrowed_to: str | None = None

    def body(self) -> ComposeResult:
        yield self.input
        yield self.listing

    @property
    def height(self) -> int:
        """How many lines the list of options takes."""
        return min(len(self.options) + self.free, _MOST_SHOWN) if self.options else 0

    def on_mount(self) -> None:
        self.listing.display, self.listing.styles.height = bool(self.height), self.height
        hints = [("enter", "choose"), ("↑↓", "move")] if self.height else [("enter", "continue")]
        tab = "mark several" if self.many else self.TAB
        if tab:
            hints.append(("tab", tab))
        self.hints.show(hints, [("esc", "cancel")])
        self.narrow()

    def matching(self, typed: str) -> list[str]:
        words = typed.casefold().split()
        found = []
        for value, remark in self.options.items():
            searched = f"{value} {remark}" if self.by_remark else value
            if all(word in searched.casefold() for word in words):
                found.append(value)
        found.sort(
            key=lambda value: (value != typed, not value.casefold().startswith(typed.casefold()))
        )
        # What was typed comes second, so that `1` can still be given where `100` is on offer.
        if self.free and typed and typed not in self.options:
            found.insert(1, typed)
        return found

    def on_input_changed(self) -> None:
        self.narrow()

    def narrow(self) -> None:
        typed = self.input.value
        if typed == self._narrowed_to:
            return
        self._narrowed_to, found = typed, self.matching(typed)
        remarks = widest(self.options.values(), 8, 30)
        columns: list[Column[str]] = [
            Column("", lambda value, _: clipped(value) or "(empty)", 20, 200, main=True),
            Column("", lambda value, _: plain(self.options.get(value, "as typed"), DIM), remarks),
        ]
        self.listing.show(found, columns, "Nothing matches. Type less, or press esc.")
        self.listing.place(0)

    def on_input_submitted(self) -> None:
        self.narrow()
        self.choose()

    def choose(self) -> None:
        if not self.options:
            self.answer([self.input.value])
        elif self.listing.chosen:
            self.answer(self.listing.chosen)

    def action_move(self, steps: int) -> None:
        self.listing.action_move(steps)

    def action_mark(self) -> None:
        if self.many:
            self.listing.toggle_mark()
