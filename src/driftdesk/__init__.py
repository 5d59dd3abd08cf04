"""driftdesk: a data-contract gate with a terminal console for incident triage.

The names below are the whole public API. Everything in submodules is internal.
"""

from importlib import import_module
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
_MODULES = {
    "ContractError": "model.errors",
    "DriftdeskError": "model.errors",
    "Finding": "model.report",
    "InputError": "model.errors",
    "Report": "model.report",
    "Workspace": "api",
    "WorkspaceBusy": "model.errors",
}


def __getattr__(name: str) -> Any:
    # The engine loads on first use, so that `driftdesk --help` does not wait for DuckDB.
    if name == "__version__":
        return import_module("driftdesk.engine.model.version").VERSION
    if name not in _MODULES:
        raise AttributeError(f"module 'driftdesk' has no attribute {name!r}")
    return getattr(import_module(f"driftdesk.engine.{_MODULES[name]}"), name)
