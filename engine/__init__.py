"""The engine's facade: all that the console and the command line may use of it."""

from driftdesk.engine.contract.compatibility import ContractDiff, compare_contracts
from driftdesk.engine.contract.edits import diff as text_diff
from driftdesk.engine.contract.load import Document
from driftdesk.engine.contract.load import load as load_contract
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.contract.model import Type as FieldType
from driftdesk.engine.desk import Desk
from driftdesk.engine.detect.violations import fix_for_values
from driftdesk.engine.exchange.convert import export_odcs, import_contract
from driftdesk.engine.exchange.editor_schema import editor_schema
from driftdesk.engine.exchange.page import page_of
from driftdesk.engine.inputs.controls import SIDECAR
from driftdesk.engine.inputs.delivery import Data, time_in_name
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Author, LogEntry
from driftdesk.engine.ledger.contracts import Version
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.outbox import Entry as OutboxEntry
from driftdesk.engine.ledger.repairs import RecordedRepair
from driftdesk.engine.model.actions import (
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
from driftdesk.engine.model.errors import (
    ContractError,
    DriftdeskError,
    InputError,
    StalePreview,
    WorkspaceBusy,
)
from driftdesk.engine.model.fixes import (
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
from driftdesk.engine.model.report import Finding, Metric, Report, Rows, Violation
from driftdesk.engine.model.sections import duration_of
from driftdesk.engine.model.version import VERSION
from driftdesk.engine.model.wording import counted, listed, percent, quoted, shorten, span
from driftdesk.engine.ops.export import Extract
from driftdesk.engine.ops.junit import junit_xml
from driftdesk.engine.ops.prune import Pruned
from driftdesk.engine.ops.trial import Trial, try_files
from driftdesk.engine.pipeline.ingest import Arrival, in_utc
from driftdesk.engine.triage.undo import UNDOABLE
from driftdesk.engine.views.choices import Choices
from driftdesk.engine.views.distributions import Distribution
from driftdesk.engine.views.drift import Comparison, DriftReport
from driftdesk.engine.views.history import BatchLine, FieldHistory, SourceHistory, Trend
from driftdesk.engine.views.markdown import as_markdown
from driftdesk.engine.views.rows import Page, ReasonGroup, Record
from driftdesk.engine.views.status import SourceStatus
from driftdesk.engine.views.suggestions import new_normal_for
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
