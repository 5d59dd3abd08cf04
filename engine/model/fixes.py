"""What an operator can do about a finding: edit the contract, or repair the rows."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from driftdesk.engine.model.values import Value
from driftdesk.engine.model.wording import quoted


class Approve(Value):
    op: Literal["approve"] = "approve"
    field: str
    values: list[str]

    def describe(self) -> str:
        return f"approve {quoted(self.values)} in {self.field}"


class MapValue(Value):
    op: Literal["map"] = "map"
    field: str
    value: str
    to: str

    def describe(self) -> str:
        return f"map {quoted([self.value])} to {quoted([self.to])} in {self.field}"


class Alias(Value):
    op: Literal["alias"] = "alias"
    field: str
    name: str

    def describe(self) -> str:
        return f"read {self.field} from {self.name} too"


class Adopt(Value):
    op: Literal["adopt"] = "adopt"
    field: str
    settings: dict[str, str | int | list[str]] = Field(default={"type": "string"})

    def describe(self) -> str:
        return f"adopt {self.field} as {self.settings.get('type')}"


class AllowFormat(Value):
    op: Literal["format"] = "format"
    field: str
    format: str

    def describe(self) -> str:
        return f"allow the format {self.format} in {self.field}"


class AllowNullToken(Value):
    op: Literal["null_token"] = "null_token"
    field: str
    token: str

    def describe(self) -> str:
        return f"read {quoted([self.token])} as null in {self.field}"


class SetKey(Value):
    op: Literal["key"] = "key"
    fields: list[str]

    def describe(self) -> str:
        return f"set the key to {', '.join(self.fields) or 'none'}"


class SetOption(Value):
    """Sets one setting of a field, or with no field a dotted one such as `csv.decimal`."""

    op: Literal["set"] = "set"
    field: str | None = None
    setting: str
    value: bool | int | float | str

    def describe(self) -> str:
        value = str(self.value).lower() if isinstance(self.value, bool) else self.value
        return f"set {self.setting} to {value}" + (f" on {self.field}" if self.field else "")


Edit: TypeAlias = Annotated[
    Approve | MapValue | Alias | Adopt | AllowFormat | AllowNullToken | SetKey | SetOption,
    Field(discriminator="op"),
]


class Repair(Value):
    """A change to one field's values before they are judged. The archive is never touched.

    `argument` is the factor, the hours, the zone, the value, the SQL expression or the other
    field, according to `op`. `where` is a SQL predicate over the row as it arrived.
    """

    op: Literal["scale", "shift", "zone", "set", "sql", "swap"]
    field: str
    argument: str
    where: str | None = None
    round: bool = False

    def describe(self) -> str:
        action = {
            "scale": "multiply {0} by {1}",
            "shift": "shift {0} by {1} hours",
            "zone": "read {0} as {1} time",
            "set": "set {0} to '{1}'",
            "sql": "set {0} to {1}",
            "swap": "swap {0} and {1}",
        }[self.op].format(self.field, self.argument)
        if self.op == "sql" and self.argument.strip('"') == self.field:
            action = f"read {self.field} by its spelling, quoted or not"
        rounded = ", rounded" if self.round else ""
        return action + rounded + (f" where {self.where}" if self.where else "")


class Fix(Value):
    edits: list[Edit] = Field(default=[])
    repairs: list[Repair] = Field(default=[])

    def describe(self) -> str:
        steps = [edit.describe() for edit in self.edits] + [r.describe() for r in self.repairs]
        return "; ".join(steps)
