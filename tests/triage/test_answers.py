"""Acknowledging, snoozing and writing a note, and taking each of them back."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from driftdesk.engine.model.actions import Respond
from support import orders, write_contract


@pytest.mark.parametrize("seed", range(2))
def test_an_incident_stands_as_if_undone_answers_were_never_given(
    workspace, deliver, monkeypatch, seed
):
    deliver(orders(1, 20, currency={3: "CAD"}))
    write_contract(workspace, "fields: [broken")  # No answer needs the contract.
    random, now, given = Random(seed), datetime.now(UTC), {}

    def standing(response):
        return [value for kind, value in given.values() if kind == response]

    for step in range(1, 19):
        if given and random.random() < 0.45:
            commit = random.choice([*given, max(given)])
            workspace.undo(commit)
            del given[commit]
        else:
            response = random.choice(["acknowledged", "snoozed", "snoozed", "noted"])
            word, until = f"word{step}", now + timedelta(days=step)
            monkeypatch.setenv("DRIFTDESK_USER", word)
            action = Respond(incident="i-1", response=response, until=until)
            done = workspace.perform(action, word if response == "noted" else None)
            given[done.commit] = response, until if response == "snoozed" else word
        incident = workspace.incident("i-1")
        assert incident.acknowledged_by == [None, *standing("acknowledged")][-1]
        assert incident.snoozed_until == [None, *standing("snoozed")][-1]
        assert [note.why for note in workspace.views.notes_on(incident)] == standing("noted")
