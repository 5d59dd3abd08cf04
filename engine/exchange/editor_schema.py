"""The JSON Schema of the contract format, for editors to complete and check it with."""

import json
from typing import Any

from driftdesk.engine.contract.model import Contract

_SCALAR = {"type": ["string", "number", "boolean", "null"]}

# Kept here, not on the models: reading docstrings would slow the start of every command.
# `Section.setting` says it for one section, and a bare `setting` for all the others.
DESCRIPTIONS = {
    "format": "The version of the contract format.",
    "Contract.source": "The feed's name, the same as the file's.",
    "version": "Goes up with every edit.",
    "description": "What this is, for people.",
    "Contract.owner": "The team that answers for the feed.",
    "key": "The fields that identify a row.",
    "key_scope": "Whether keys are unique across the source, or only within a batch.",
    "on_repeat": "Whether a repeated key is quarantined, or supersedes the landed row.",
    "redelivery": "Whether a known file name with new bytes is a new batch, or a correction.",
    "order_by": "With on_repeat: latest, the field whose highest value marks the row to keep.",
    "delete_when": "In a change feed, a SQL condition for the rows that remove their key.",
    "on_absent": "In a change feed, whether a field that an update leaves out keeps its value.",
    "on_delete": "Whether a landed row is kept or retracted once its source table has lost it.",
    "snapshot": "Each batch is the whole table, and current.<source> shows the latest.",
    "event_time": "The field that says when a row happened.",
    "cadence": "How often a batch is due, such as 1d.",
    "freshness": "How old the newest event may be, by the clock, such as 6h.",
    "halt_above": "A batch is held above this share of bad rows.",
    "null_tokens": "Texts that mean null.",
    "csv": "How CSV files and worksheets are laid out.",
    "sheet": "The worksheet to read. Default: the one that names the most fields.",
    "records": "Where the records are in a JSON document, such as data.items, or users.* by id.",
    "schemas": "By id, the text of each schema that a topic's messages were archived without.",
    "fields": "By path, such as ship_to.country, or lines[].sku for the elements of a list.",
    "rules": "SQL that must be true of each row, by name.",
    "references": "Keys that must have landed in another source, by name.",
    "reconcile": "Totals that must match the producer's or another source's, by name.",
    "agreements": "Sources that must hold the same values for the same key, by name.",
    "late_arrivals": "Periods that must fill as fast as earlier ones did, by name.",
    "metrics": "SQL aggregates of each batch that must stay in their limits or their usual range.",
    "value": "An SQL aggregate over the batch, such as sum(amount).",
    "by": "A field for each of whose values the metric is worked out and checked.",
    "min_coverage": "The share of rows that it must see. Default: 10%, and half the usual share.",
    "drift": "How batches are compared with the source's own history.",
    "sensitivity": "How unusual a batch must be to give a finding.",
    "holidays": "The country whose public holidays the feed keeps, such as US or DE-BY.",
    "Drift.timezone": "The zone of the feed's days and hours. Default: UTC.",
    "mute": "The kinds of learned finding to leave out. A band or a limit is never muted.",
    "rows": "A fixed band for a batch's row count, in place of the learned one.",
    "Drift.fields": "Mutes and fixed bands, by field.",
    "null_rate": "A fixed band for the share of nulls, in place of the learned one.",
    "median": "A fixed band for the median, in place of the learned one.",
    "consumers": "The fields that each consumer reads.",
    "type": "Checked on the value as it arrived, before any cast.",
    "required": "Present and not null.",
    "nullable": "Whether the value may be null.",
    "may_be_absent": "Whether the field may be left out.",
    "may_be_empty": "Whether an empty string or list is allowed.",
    "values": "The only values allowed.",
    "map": "Spellings to read as other values.",
    "aliases": "Other names that the field arrives under.",
    "min": "The lowest value allowed.",
    "max": "The highest value allowed.",
    "pattern": "An RE2 pattern that the whole value must match.",
    "unit": "What the number counts, such as cents.",
    "precision": "A decimal's digits in all.",
    "scale": "A decimal's digits after the point.",
    "timezone": "The zone of times that carry no offset, such as Europe/Paris.",
    "formats": "Other spellings of a time: strptime formats, epoch_s, _ms or _us, iso_ns, rfc3339.",
    "year_pivot": "The first of the hundred years that a two-digit year can mean.",
    "month_names": "The twelve names that %b and %B stand for, where they are not English.",
    "number_format": "How the numbers are written, where that is more than digits and a point.",
    "symbol": "A currency sign or unit beside the number, such as $, EUR or %.",
    "negatives": "Other ways to write a minus: (5), 5- or the Unicode minus sign.",
    "sensitive": "Mask the values wherever they are shown.",
    "deprecated": "The date from which the field may be removed.",
    "team": "The team's name.",
    "contact": "How to reach the team.",
    "runbook": "Where to read what to do.",
    "delimiter": "The character between cells.",
    "quote": "The character around cells, or an empty string for none.",
    "escape": "A backslash, where it escapes quotes and delimiters.",
    "skip_lines": "RE2 patterns for whole lines that are not records, such as units or notes.",
    "total_row": "How the closing total row starts, or false if no row is ever a total.",
    "allow_short_rows": "Whether a row may leave out its last cells.",
    "formula_text": 'Whether a cell written ="01001" is read as the text in its quotes.',
    "encoding": "Such as utf-8, utf-16 or cp1252.",
    "header_row": "The line that names the columns, or 0 for none.",
    "columns": "The names of the columns, for a file with no header.",
    "decimal": "The decimal mark.",
    "thousands": "The mark between groups of digits.",
    "on_fail": "What a failure does: log, warn, quarantine the rows or hold the batch.",
    "owner": "Who answers for this check.",
    "tolerance": "The share of rows that may fail before the finding is more than info.",
    "check": "One SQL expression over the row's fields.",
    "source": "The other source.",
    "match": "The fields to join on: a list, or each field with its name in the other source.",
    "Agreement.match": "The fields that pair rows. Default: the key. [] tests only max_skew.",
    "cardinality": "Whether a row may match one row of the other source, or many.",
    "compare": "The fields that must agree. Default: those both have, except the event time.",
    "within": "How far two numbers may be apart: an amount, or a share such as 0.1%.",
    "max_skew": "The distance allowed between the two distributions, such as 10%.",
    "total": "An SQL aggregate over the batch.",
    "against": "The aggregate over the other source. Default: the same as total.",
    "Reconciliation.source": "The other source. Default: the delivery's control total.",
    "Reconciliation.period": "Count the other source's rows in the batch's periods, such as 1d.",
    "Reconciliation.tolerance": "The gap allowed: an amount, or a share such as 0.1%.",
    "time": "The field that puts a row in a period. Default: event_time.",
    "count": "Count only the rows in which this field is set, such as a label.",
    "period": "The length of a period.",
    "every": "How far apart comparable periods are, such as 1w. Default: learned.",
    "open_periods": "How many recent periods to look at, besides those of the usual lag.",
    "LateArrivals.tolerance": "How far short of the usual count a period may be.",
}


def editor_schema() -> str:
    schema = Contract.model_json_schema()
    del schema["properties"]["elements"]
    schema["properties"]["fields"]["patternProperties"] = {r"\[\]": {"$ref": "#/$defs/Element"}}
    for section, definition in {"Contract": schema, **schema["$defs"]}.items():
        for name, setting in definition["properties"].items():
            setting.pop("title", None)
            if text := DESCRIPTIONS.get(f"{section}.{name}") or DESCRIPTIONS.get(name):
                setting["description"] = text
            if name in ("values", "map", "null_tokens"):
                _allow_any_scalar(setting)
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(head | schema | {"title": "driftdesk contract"}, indent=2) + "\n"


def _allow_any_scalar(setting: dict[str, Any]) -> None:
    """Let a setting hold any scalar, since it is read as the text that was written."""
    for option in setting.get("anyOf", [setting]):
        for part in option.keys() & {"items", "additionalProperties"}:
            option[part] = _SCALAR
