"""The engine's facade: all that the console and the command line may use of it."""

from driftdesk.engine.alerts.outbox import Entry as OutboxEntry
from driftdesk.engine.contract.compatibility import ContractDiff, compare_contracts
from driftdesk.engine.contract.edits import diff as text_diff
from driftdesk.engine.contract.load import Document
from driftdesk.engine.contract.load import load as load_contract
from driftdesk.engine.contract.model import Contract, duration_of
from driftdesk.engine.contract.model import Type as FieldType
from driftdesk.engine.desk import Desk
from driftdesk.engine.detect.conclude import fix_for_values
from driftdesk.engine.errors import (
    ContractError,
    DriftdeskError,
    InputError,
    StalePreview,
    WorkspaceBusy,
)
from driftdesk.engine.exchange.convert import export_odcs, import_contract
from driftdesk.engine.exchange.editor_schema import editor_schema
from driftdesk.engine.exchange.junit import junit_xml
from driftdesk.engine.exchange.page import page_of
from driftdesk.engine.exchange.trial import Trial, try_files
from driftdesk.engine.fixes import (
    Adopt,
    Alias,
    AllowFormat,
    AllowNullToken,
    Approve,
    Edit,
    Fix,
    MapValue,
    Repair,
    SetKey,
    SetOption,
)
from driftdesk.engine.report import Finding, Metric, Report, Rows, Violation
from driftdesk.engine.semantic.controls import SIDECAR
from driftdesk.engine.store.batches import Batch
from driftdesk.engine.store.commits import Author, LogEntry
from driftdesk.engine.store.contracts import Version
from driftdesk.engine.store.incidents import Incident
from driftdesk.engine.store.repairs import RecordedRepair
from driftdesk.engine.triage.actions import (
    Action,
    BatchChange,
    Discard,
    Outcome,
    Replay,
    Respond,
    Retract,
    Selection,
    StopRepair,
    Undo,
)
from driftdesk.engine.triage.delivery import Data, time_in_name
from driftdesk.engine.triage.ingest import Arrival, in_utc
from driftdesk.engine.triage.undo import UNDOABLE
from driftdesk.engine.unattended.export import Extract
from driftdesk.engine.unattended.prune import Pruned
from driftdesk.engine.version import VERSION
from driftdesk.engine.views.choices import Choices
from driftdesk.engine.views.distributions import Distribution
from driftdesk.engine.views.drift import Comparison, DriftReport
from driftdesk.engine.views.history import BatchLine, FieldHistory, SourceHistory, Trend
from driftdesk.engine.views.markdown import as_markdown
from driftdesk.engine.views.rows import Page, ReasonGroup, Record
from driftdesk.engine.views.status import SourceStatus
from driftdesk.engine.views.suggestions import new_normal_for
from driftdesk.engine.wording import counted, listed, percent, quoted, shorten, span
from driftdesk.engine.workspace import Workspace, lesson

__all__ = [
    "SIDECAR",
    "UNDOABLE",
    "VERSION",
    "Action",
    "Adopt",
    "Alias",
    "AllowFormat",
    "AllowNullToken",
    "Approve",
    "Arrival",
    "Author",
    "Batch",
    "BatchChange",
    "BatchLine",
    "Choices",
    "Comparison",
    "Contract",
    "ContractDiff",
    "ContractError",
    "Data",
    "Desk",
    "Discard",
    "Distribution",
    "Document",
    "DriftReport",
    "DriftdeskError",
    "Edit",
    "Extract",
    "FieldHistory",
    "FieldType",
    "Finding",
    "Fix",
    "Incident",
    "InputError",
    "LogEntry",
    "MapValue",
    "Metric",
    "OutboxEntry",
    "Outcome",
    "Page",
    "Pruned",
    "ReasonGroup",
    "Record",
    "RecordedRepair",
    "Repair",
    "Replay",
    "Report",
    "Respond",
    "Retract",
    "Rows",
    "Selection",
    "SetKey",
    "SetOption",
    "SourceHistory",
    "SourceStatus",
    "StalePreview",
    "StopRepair",
    "Trend",
    "Trial",
    "Undo",
    "Version",
    "Violation",
    "Workspace",
    "WorkspaceBusy",
    "as_markdown",
    "compare_contracts",
    "counted",
    "duration_of",
    "editor_schema",
    "export_odcs",
    "fix_for_values",
    "import_contract",
    "in_utc",
    "junit_xml",
    "lesson",
    "listed",
    "load_contract",
    "new_normal_for",
    "page_of",
    "percent",
    "quoted",
    "shorten",
    "span",
    "text_diff",
    "time_in_name",
    "try_files",
]
