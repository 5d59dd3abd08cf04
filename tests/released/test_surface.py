from pathlib import Path

from released import stories
from released.surface import surface

RELEASES = sorted(Path(__file__).parent.glob("*.txt"))
PROMISED = {line for release in RELEASES for line in release.read_text().splitlines()}


def test_all_that_a_release_offered_still_holds(monkeypatch):
    monkeypatch.delenv("DRIFTDESK_WORKSPACE", raising=False)
    assert RELEASES
    assert sorted(PROMISED - set(surface())) == []


def test_the_story_calls_every_released_method():
    methods = {fact.split()[0] for fact in PROMISED if fact.endswith(" is a method")}
    called = {f"Workspace.{call.partition('(')[0]}" for call in stories.CALLS.splitlines()}
    assert methods - called == {"Workspace.__init__", "Workspace.create"}
