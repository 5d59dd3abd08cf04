from dataclasses import dataclass

import pytest

from driftdesk.engine.contract.load import parse
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.draft.draft import draft_contract
from driftdesk.engine.draft.layout import Hints
from driftdesk.engine.draft.trial import trial_notes
from driftdesk.engine.gate.run import Gate, Part, validate
from driftdesk.engine.model.settings import Limits
from driftdesk.engine.system import sql


@dataclass
class Tried:
    contract: Contract
    columns: dict[str, list[str | None]]
    """The values that would land, as text."""
    said: str


@pytest.fixture
def tried(tmp_path):
    """Draft a contract from these bytes and run them through it, with no warehouse."""

    def tried(content, name="a.csv", **hints):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        parts = [Part(tmp_path / name, name)]
        with sql.scratch() as db:
            draft = draft_contract(db, "t", parts, Limits(), Hints(**hints))
            contract = parse(draft.text).contract
            result = validate(db, Gate(contract), parts, profiled=False)
            lists = (f"list(f{i}::VARCHAR ORDER BY _row)" for i in range(len(contract.fields)))
            query = f"SELECT {', '.join(lists)} FROM {result.table} WHERE _reasons IS NULL"
            columns = dict(zip(contract.fields, sql.rows(db, query)[0], strict=True))
            said = [*draft.notes, *trial_notes(db, contract, parts, result)]
        return Tried(contract, columns, "\n".join(said))

    return tried
