"""All the words of findings. Other code says what it found, and this package says it in English.

Each family of causes is a module, and is imported when it is first used. So write
`catalogue.files.cut_off(...)`, and a clean batch imports none of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from driftdesk.engine.model.catalogue import (
        checks,
        deliveries,
        fields,
        files,
        keys,
        levels,
        monitored,
        operations,
        parts,
        relations,
        remarks,
        rows,
        spelling,
        times,
        topics,
        unevaluated,
        units,
        values,
        verification,
        violations,
    )
    from driftdesk.engine.model.catalogue.causes import finding, with_advice
    from driftdesk.engine.model.catalogue.monitored import for_monitored_table
else:
    _MODULE_OF = {"finding": "causes", "for_monitored_table": "monitored", "with_advice": "causes"}

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(name)
        module = import_module(f"{__name__}.{_MODULE_OF.get(name, name)}")
        return getattr(module, name) if name in _MODULE_OF else module


__all__ = [
    "checks",
    "deliveries",
    "fields",
    "files",
    "finding",
    "for_monitored_table",
    "keys",
    "levels",
    "monitored",
    "operations",
    "parts",
    "relations",
    "remarks",
    "rows",
    "spelling",
    "times",
    "topics",
    "unevaluated",
    "units",
    "values",
    "verification",
    "violations",
    "with_advice",
]
