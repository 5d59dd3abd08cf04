from pathlib import Path

from released import stories
from released.surface import surface

RELEASES = sorted(Path(__file__).parent.glob("*.txt"))
PROMISED = {line for release in RELEASES for line in release.read_text().splitlines()}
VIOLATION = ".batches[].report.violations[]"


def test_all_that_a_release_offered_still_holds(monkeypatch):
    monkeypatch.delenv("DRIFTDESK_WORKSPACE", raising=False)
    assert RELEASES
    # This row keeps the violation that it was rejected for until the SQL has run. These two keys
    # were its data under the other one, and no names.
    keys = ("examples[].values.their reason", "values.unknown")
    data = {f"$ approve m currency CAD --replay --json prints {VIOLATION}.{key}" for key in keys}
    assert sorted(PROMISED - data - set(surface())) == []


def test_the_story_calls_every_released_method():
    methods = {fact.split()[0] for fact in PROMISED if fact.endswith(" is a method")}
    called = {f"Workspace.{call.partition('(')[0]}" for call in stories.CALLS.splitlines()}
    assert methods - called == {"Workspace.__init__", "Workspace.create"}
