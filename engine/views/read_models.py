"""The questions that the console and the commands can ask of a workspace."""

from collections.abc import Callable
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.views import (
    bands,
    browse,
    choices,
    compare,
    context,
    contract_history,
    drift,
    fix,
    history,
    impact,
    lookup,
    masking,
    patch,
    row_filter,
    rows,
    status,
    timeline,
    traits,
    values,
)
from driftdesk.engine.views.layout.incident import incident_blocks
from driftdesk.engine.views.layout.markdown import as_markdown

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


class ReadModels:
    """The functions of `views`, each bound to one workspace's store. None of them writes."""

    def __init__(self, store: Store) -> None:
        def bound(
            view: Callable[Concatenate[Store, Arguments], Answer],
        ) -> Callable[Arguments, Answer]:
            return partial(view, store)

        # Sources and their history
        self.marker = bound(lookup.marker)
        self.statuses = bound(status.statuses)
        self.batch_lines = bound(history.batch_lines)
        self.source_history = bound(history.source_history)
        self.expected_bands = bound(bands.expected_bands)
        self.landed_values = bound(values.landed_values)
        self.known_values = bound(values.known_values)
        self.trace = bound(values.trace)
        self.log = bound(lookup.log)
        # Batches
        self.drift_report = bound(drift.drift_report)
        self.compare_batches = bound(compare.compare_batches)
        self.compare_with_file = bound(compare.compare_with_file)
        # Rows
        self.quarantined = bound(rows.quarantined)
        self.reason_groups = bound(rows.reason_groups)
        self.page_of = bound(browse.page_of)
        self.narrowed = bound(browse.narrowed)
        self.fields_read = bound(browse.fields_read)
        self.filter_for = bound(row_filter.filter_for)
        self.shared_traits = bound(traits.shared_traits)
        # Incidents
        self.every_incident = bound(timeline.every_incident)
        self.news_since = bound(timeline.news_since)
        self.timeline = bound(timeline.timeline)
        self.incident_log = bound(lookup.incident_log)
        self.notes_on = bound(lookup.notes_on)
        self.impact_of = bound(impact.impact_of)
        self.incident_traits = bound(traits.incident_traits)
        # Contracts
        self.contract_versions = bound(lookup.contract_versions)
        self.contract_history = bound(contract_history.contract_history)
        self.local_patch = bound(patch.local_patch)
        self.sensitive_fields = bound(masking.sensitive_fields)
        # What an action could be, and what to know before confirming it
        self.fix_for = bound(fix.fix_for)
        self.suggested_fix = bound(fix.suggested_fix)
        self.edits_for_values = bound(fix.edits_for_values)
        self.edit_choices = bound(choices.edit_choices)
        self.batch_with_same_name = bound(choices.batch_with_same_name)
        self.waiting_files = bound(choices.waiting_files)
        self.context_of = bound(context.context_of)
        self.my_last_action = bound(context.my_last_action)

    def user(self) -> str:
        """Name the person whom the audit log would record."""
        return Author().name

    def write_up(self, incident: str) -> str:
        """Write an incident up as Markdown."""
        story = self.timeline(incident)
        return as_markdown(incident_blocks(story, self.incident_traits(story.incident)))
