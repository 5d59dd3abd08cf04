"""driftdesk: a data-contract gate with a terminal console for incident triage.

The names below are the whole public API. Everything in submodules is internal.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftdesk.engine.api import Workspace
    from driftdesk.engine.model.errors import (
        ContractError,
        DriftdeskError,
        InputError,
        WorkspaceBusy,
    )
    from driftdesk.engine.model.report import Finding, Report

__all__ = [
    "ContractError",
    "DriftdeskError",
    "Finding",
    "InputError",
    "Report",
    "Workspace",
    "WorkspaceBusy",
]


def __getattr__(name: str) -> Any:
    # The engine loads on first use, so that `driftdesk --help` does not wait for DuckDB.
    if name not in (*__all__, "__version__"):
        raise AttributeError(f"module 'driftdesk' has no attribute {name!r}")
    from driftdesk.engine import api
    from driftdesk.engine.model import errors, report, version

    return (vars(api) | vars(errors) | vars(report) | {"__version__": version.VERSION})[name]
