"""The recipes that rows landed with. Each is stored once, under a hash of itself."""

import hashlib
from collections.abc import Iterable

from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.system import sql


def stored_form(recipe: Recipe) -> tuple[int, str]:
    """Return the recipe's id and its JSON."""
    text = recipe.model_dump_json(exclude_defaults=True)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 1, text


def save(db: sql.Connection, id: int, text: str) -> None:
    db.execute(
        """INSERT INTO ledger.recipes SELECT $1, $2
        WHERE NOT EXISTS (FROM ledger.recipes WHERE id = $1)""",
        [id, text],
    )


def get(db: sql.Connection, ids: Iterable[int]) -> dict[int, Recipe]:
    if not (wanted := list(filter(None, ids))):
        return {}
    found = sql.rows(db, f"SELECT id, recipe FROM ledger.recipes WHERE {sql.among('id', wanted)}")
    return {id: Recipe.model_validate_json(text) for id, text in found}
