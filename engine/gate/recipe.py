"""A recipe: all that decides the values of a batch's rows, given its archived file."""

from collections.abc import Mapping
from typing import Self

from pydantic import Field

from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.gate.repairs import fields_changed, problem_with, same_change
from driftdesk.engine.gate.run import Gate
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.model.settings import Limits
from driftdesk.engine.model.values import Progress, Value


class Recipe(Value):
    contract: Contract
    """A version, or one that still reads some fields as an earlier version did."""
    repairs: dict[int, Repair] = Field(default={})
    """In order, by their numbers. Two that were merged are equal."""
    unread: list[str] = Field(default=[])
    """Fields that stay null, as the rows landed without them."""
    successors: dict[str, str] = Field(default={})
    """Fields that read the column of a repaired one, each with that field."""
    unusable: list[int] = Field(default=[])
    """The repairs that no longer fit the contract."""

    @classmethod
    def of(
        cls, contract: Contract, repairs: Mapping[int, Repair], columns: Mapping[str, FieldSpec]
    ) -> Self:
        """Build a recipe, and find which repairs still apply to the contract and to which fields.

        `columns` are the landing table's, which still has the fields that left the contract.
        """
        successors: dict[str, str] = {}
        unusable: list[int] = []
        for id, repair in repairs.items():
            changed = fields_changed(repair)
            heirs = {
                name: old
                for name, spec in contract.fields.items()
                for old in changed
                if old in spec.aliases and old in columns
            }
            unit_changed = any(
                len({contract.fields[name].unit, columns[old].unit} - {None}) > 1
                for name, old in heirs.items()
            )
            steps = _steps(repair, contract, heirs)
            if unit_changed or any(problem_with(step, contract) for step in steps):
                unusable.append(id)
            successors |= heirs
        return cls(
            contract=contract, repairs=dict(repairs), successors=successors, unusable=unusable
        )

    @property
    def steps(self) -> list[Repair]:
        """The repairs as they are applied, each once."""
        usable = [repair for id, repair in self.repairs.items() if id not in self.unusable]
        steps = (
            step for repair in usable for step in _steps(repair, self.contract, self.successors)
        )
        return [step for step in dict.fromkeys(steps) if step.field not in self.unread]

    def gate(self, limits: Limits, on_progress: Progress | None = None) -> Gate:
        """Return a gate that validates rows by this recipe."""
        return Gate(self.contract, self.steps, limits, on_progress, tuple(self.unread))


def _steps(repair: Repair, contract: Contract, successors: Mapping[str, str]) -> list[Repair]:
    """Return a copy of the repair for each field that reads the repaired column."""

    def readers(name: str) -> list[str]:
        own = [name] if name in contract.fields else []
        return own + [new for new, old in successors.items() if old == name]

    if repair.op != "swap":
        return [repair.but(field=name) for name in readers(repair.field)]
    pairs = zip(readers(repair.field), readers(repair.argument), strict=False)
    return [repair.but(field=one, argument=other) for one, other in pairs]


def with_repairs(own: Mapping[int, Repair], more: Mapping[int, Repair]) -> dict[int, Repair]:
    """Add `more` repairs to `own`, merging those with the same change so no row gets it twice."""
    merged = dict(own)
    for id, repair in more.items():
        if id in merged:
            continue
        twins = [other for other, known in merged.items() if same_change(known, repair)]
        if twins:
            first = merged[twins[0]]
            wheres = dict.fromkeys([first.where, repair.where])
            either = (
                " OR ".join(f"({where})" for where in wheres) if len(wheres) > 1 else first.where
            )
            repair = first.but(where=None if None in wheres else either)
        merged |= dict.fromkeys([*twins, id], repair)
    return merged
