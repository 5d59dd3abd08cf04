"""The public functions, which need a contract and no workspace."""

import os
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, TypeAlias

from pydantic_core import to_jsonable_python

from driftdesk.engine.api import Workspace
from driftdesk.engine.contract.compatibility import ContractDiff, compare_contracts
from driftdesk.engine.contract.load import load, parse
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.exchange.settings import yaml_of
from driftdesk.engine.inputs.protocol import Data
from driftdesk.engine.model.advice import with_python_actions
from driftdesk.engine.model.errors import ContractError
from driftdesk.engine.ops.trial import Trial, try_data
from driftdesk.engine.ops.validation import Validation, validate_alone

GivenContract: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]


def validate(
    data: Data,
    contract: GivenContract,
    *,
    at: date | str | None = None,
    control: Mapping[str, object] | None = None,
) -> Validation:
    """Sort rows into the good and the bad by a contract, just as `Workspace.ingest` would.

    `data` is a pandas, Polars or Arrow frame, a list of dicts, or a file. `contract` is the path of
    a YAML file, or its content as a dict. `at` is when the data arrived, and `control` has the
    producer's totals. Nothing is stored, and checks that need other data are noted as not run.
    """
    result = validate_alone(_contract(contract), data, at, control or {})
    return with_python_actions(result, Workspace)


def contract_test(
    contract: GivenContract, data: Data, *, control: Mapping[str, object] | None = None
) -> Trial:
    """Test a file or a frame as its producer would: it has `passed` only if nothing is wrong.

    The result has one of its `cases` for each field and check, and the `report`.
    """
    return with_python_actions(try_data(_contract(contract), data, control or {}), Workspace)


def contract_diff(old: GivenContract | Sequence[GivenContract], new: GivenContract) -> ContractDiff:
    """Say what a new contract changes against one earlier version or several, and whom it breaks.

    The result has `compatibility`, `breaks_consumers`, `breaks_producers` and the changes.
    """
    earlier = [old] if isinstance(old, str | os.PathLike | Mapping) else old
    today = datetime.now(UTC).date()
    return compare_contracts(list(map(_contract, earlier)), _contract(new), today)


def _contract(given: GivenContract) -> Contract:
    if isinstance(given, str | os.PathLike):
        return load(Path(given).expanduser()).contract
    if not isinstance(given, Mapping):
        raise ContractError(f"A contract is a path or a dict, and not a {type(given).__name__}.")
    # As YAML, so that a dict means just what the file would.
    settings = to_jsonable_python({"source": "data", **given}, fallback=str)
    try:
        return parse(yaml_of(settings), "contract").contract
    except ContractError as error:
        raise ContractError(re.sub(r"^contract:\d+", "contract", str(error))) from None
