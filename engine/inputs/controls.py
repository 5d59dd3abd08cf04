"""Control totals: what the producer says a delivery adds up to."""

import json
import os
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.model.errors import InputError, suggest
from driftdesk.engine.model.urls import is_url
from driftdesk.engine.system import stores

SIDECAR = ".control.json"
CONTEXT = "control"
"""Where a batch's context keeps them, so that a replay sees the same totals."""


def control_totals(contract: Contract, data: object, given: Mapping[str, object]) -> dict[str, str]:
    """Return each check's control total: the one `given`, or else that in the file's sidecar."""
    wanted = [name for name, check in contract.reconcile.items() if not check.source]
    for name in given:
        if name not in wanted:
            raise InputError(
                f"{contract.source} has no control total {name!r} under `reconcile`."
                f" {suggest(name, wanted)}"
            )
    totals = {name: _number(name, value, "") for name, value in given.items()}
    if len(totals) < len(wanted) and isinstance(data, str | os.PathLike):
        sidecar = f"{data.rstrip('/') if is_url(data) else Path(data).absolute()}{SIDECAR}"
        for name, value in _read(sidecar).items():
            if name in wanted and name not in totals:
                totals[name] = _number(name, value, f"{sidecar}: ")
    return totals


def _read(sidecar: str) -> dict[str, object]:
    try:
        content = stores.content(sidecar) if is_url(sidecar) else Path(sidecar).read_bytes()
        totals = {} if content is None else json.loads(content, parse_float=str)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, RecursionError):
        totals = None
    if not isinstance(totals, dict):
        raise InputError(f'{sidecar} is not a JSON object. Write it like {{"rows": 240}}.')
    return totals


def _number(name: str, value: object, where: str) -> str:
    try:
        if abs(Decimal(str(value))) < Decimal("1e100"):
            return str(value).strip()
    except ArithmeticError:
        pass
    raise InputError(f"{where}the control total {name} is {value!r}. Write it like 1234.50.")
