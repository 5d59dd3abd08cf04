"""What can be done with a contract file, without a workspace.

Each function is imported on first use, as no command needs more than two of them.
"""

# mypy: implicit-reexport
# ruff: noqa: F401

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from driftdesk.engine.contract.compatibility import compare_contracts
    from driftdesk.engine.contract.load import load
    from driftdesk.engine.exchange.convert import (
        contract_from_schema,
        export_odcs,
        import_contract,
        import_subject,
    )
    from driftdesk.engine.exchange.dbt_export import sources_yaml
    from driftdesk.engine.exchange.editor_schema import editor_schema
    from driftdesk.engine.exchange.page import page_of
    from driftdesk.engine.ops.junit import junit_xml
    from driftdesk.engine.ops.trial import try_files
else:
    _MODULES = {
        "compare_contracts": "contract.compatibility",
        "load": "contract.load",
        "export_odcs": "exchange.convert",
        "import_contract": "exchange.convert",
        "import_subject": "exchange.convert",
        "contract_from_schema": "exchange.convert",
        "sources_yaml": "exchange.dbt_export",
        "editor_schema": "exchange.editor_schema",
        "page_of": "exchange.page",
        "junit_xml": "ops.junit",
        "try_files": "ops.trial",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"driftdesk.engine.{_MODULES[name]}"), name)
