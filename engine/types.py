"""The values that `Workspace` returns, for the console and the commands to name.

These are plain data, and a few functions of it that never touch a workspace. Those that the whole
engine shares are in `model`.
"""

# mypy: implicit-reexport
# ruff: noqa: F401

from typing import TYPE_CHECKING

from driftdesk.engine.contract.load import Document
from driftdesk.engine.contract.model import Contract, Type
from driftdesk.engine.detect.expected import Range
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import LogEntry
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.outbox import Entry
from driftdesk.engine.ledger.repairs import RecordedRepair
from driftdesk.engine.views.browse import RowQuery
from driftdesk.engine.views.choices import Choices
from driftdesk.engine.views.compare import Compared, Mover
from driftdesk.engine.views.context import Context
from driftdesk.engine.views.contract_history import ContractHistory, Revision
from driftdesk.engine.views.distributions import Distribution
from driftdesk.engine.views.drift import Comparison, DriftReport, SchemaChange
from driftdesk.engine.views.fix import has_lasted, is_drift
from driftdesk.engine.views.history import (
    BatchLine,
    FieldHistory,
    MetricHistory,
    SourceHistory,
    Trend,
    last_good,
)
from driftdesk.engine.views.impact import Impact, only_in_quarantine
from driftdesk.engine.views.masking import mask_text
from driftdesk.engine.views.row_filter import FilterError
from driftdesk.engine.views.rows import Page, ReasonGroup, Record
from driftdesk.engine.views.status import HEALTHS, SourceStatus
from driftdesk.engine.views.timeline import Moment, News, Timeline
from driftdesk.engine.views.traits import Trait
from driftdesk.engine.views.values import Trace

if TYPE_CHECKING:  # Only annotations name these, and the console need not load their modules.
    from driftdesk.engine.contract.compatibility import ContractDiff
    from driftdesk.engine.ops.prune import Pruned
    from driftdesk.engine.ops.trial import Trial
