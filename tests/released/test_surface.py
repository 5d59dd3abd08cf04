from pathlib import Path

from released.surface import surface


def test_all_that_a_release_offered_still_holds(monkeypatch):
    monkeypatch.delenv("DRIFTDESK_WORKSPACE", raising=False)
    releases = list(Path(__file__).parent.glob("*.txt"))
    promised = {line for release in releases for line in release.read_text().splitlines()}
    assert releases
    assert sorted(promised - set(surface())) == []
