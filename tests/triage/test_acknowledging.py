"""Who has an incident, as people take it over from each other and undo that."""

from random import Random

import pytest

from support import CONTRACT, orders, write_contract


@pytest.mark.parametrize("seed", range(2))
def test_an_incident_is_with_the_last_person_whose_acknowledgement_stands(
    workspace, deliver, monkeypatch, seed
):
    deliver(orders(1, 20, currency={3: "CAD"}))
    random, standing = Random(seed), {}
    for _ in range(14):
        monkeypatch.setenv("DRIFTDESK_USER", user := random.choice(["ana", "bo", "cy"]))
        if standing and random.random() < 0.5:
            del standing[commit := random.choice(list(standing))]
            workspace.undo(commit)
        elif commit := workspace.ack("i-1").commit:
            standing[commit] = user
        holder, incident = next(reversed(standing.values()), None), workspace.incident("i-1")
        assert incident.acknowledged_by == holder
        assert incident.state == ("acknowledged" if holder else "open")


def test_an_undo_reopens_the_incident_that_acknowledging_had_closed(workspace, deliver):
    deliver(orders(1, 20))
    workspace.approve("orders", "currency", ["CAD"])
    write_contract(workspace, CONTRACT)
    deliver(orders(21, 20))
    closing = workspace.ack("i-1")
    assert closing.resolved == ["i-000001"]
    workspace.undo(closing.commit)
    [incident] = workspace.incidents()
    assert (incident.state, incident.resolved_at) == ("open", None)
