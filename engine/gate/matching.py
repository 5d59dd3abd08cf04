"""Which of a file's columns feed which of the contract's fields."""

from collections.abc import Callable, Iterable

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.read.records import Records


def match_columns(contract: Contract, columns: Iterable[str], header: bool) -> dict[str, list[str]]:
    """List, for each field, the columns that have its name or an alias, its own name first.

    `a.b` also finds a flat key with a dot in it. A `header` may differ in case and spacing too.
    """
    free = dict.fromkeys(columns)
    matched: dict[str, list[str]] = {field: [] for field in contract.fields}
    names = [(f, name) for f, spec in contract.fields.items() for name in (f, *spec.aliases)]
    spellings: list[Callable[[str], str]] = [str, paths.flat]
    if header:
        spellings.append(lambda name: paths.loose(paths.flat(name)))
    for spell in spellings:
        by_spelling = {spell(column): column for column in reversed(free)}
        # A field that has left the contract shares its name with the alias of its successor.
        taken: dict[str, str | None] = {}
        for field, name in names:
            if (column := taken.setdefault(name, by_spelling.pop(spell(name), None))) is not None:
                matched[field].append(column)
                free.pop(column, None)
    return matched


def columns_of(contract: Contract, records: Records) -> dict[str, list[str]]:
    """Match the columns of these records. The keys of JSON are no header, so they must be exact."""
    header = not records.layout().format.startswith("json")
    return match_columns(contract, records.cells, header)
