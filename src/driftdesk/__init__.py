"""driftdesk: a data-contract gate with a terminal console for incident triage.

`validate` sorts a frame's rows by a contract, and `Workspace` does all that the commands do. The
names in `__all__` are the whole public API. Everything in submodules is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftdesk.engine.api import Workspace
    from driftdesk.engine.functions import contract_diff, contract_test, validate
    from driftdesk.engine.model.errors import (
        ContractError,
        DriftdeskError,
        InputError,
        WorkspaceBusy,
    )
    from driftdesk.engine.model.report import BatchHeld, Finding, Report
    from driftdesk.engine.ops.validation import Validation

__all__ = [
    "BatchHeld",
    "ContractError",
    "DriftdeskError",
    "Finding",
    "InputError",
    "Report",
    "Validation",
    "Workspace",
    "WorkspaceBusy",
    "contract_diff",
    "contract_test",
    "validate",
]
_MODULES = {
    "BatchHeld": "model.report",
    "ContractError": "model.errors",
    "DriftdeskError": "model.errors",
    "Finding": "model.report",
    "InputError": "model.errors",
    "Report": "model.report",
    "Validation": "ops.validation",
    "Workspace": "api",
    "WorkspaceBusy": "model.errors",
    "contract_diff": "functions",
    "contract_test": "functions",
    "validate": "functions",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    # The engine loads on first use, so that `driftdesk --help` does not wait for DuckDB.
    if name == "__version__":
        return import_module("driftdesk.engine.model.version").VERSION
    if name not in _MODULES:
        raise AttributeError(f"module 'driftdesk' has no attribute {name!r}")
    return getattr(import_module(f"driftdesk.engine.{_MODULES[name]}"), name)
