"""What an operator can do about a finding: edit the contract, or repair the rows."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Annotated, Any, Literal, TypeAlias, get_args

from pydantic import Field

from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.sentence import Datum, join, sentence
from driftdesk.engine.model.values import Value


class Approve(Value):
    op: Literal["approve"] = "approve"
    field: str
    values: list[str]

    def describe(self) -> str:
        return sentence(
            "approve ", Datum(field=self.field, value=self.values, most=5), f" in {self.field}"
        )


class MapValue(Value):
    op: Literal["map"] = "map"
    field: str
    value: str
    to: str

    def describe(self) -> str:
        old, new = (Datum(field=self.field, value=value) for value in (self.value, self.to))
        return sentence("map ", old, " to ", new, f" in {self.field}")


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
        token = Datum(field=self.field, value=self.token)
        return sentence("read ", token, f" as null in {self.field}")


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
        if not self.field:
            return f"set {self.setting} to {value}"
        if self.setting == "required" and self.value is False:
            return f"make {self.field} optional"
        is_data = self.setting in ("min", "max", "values", "null_tokens")
        shown = Datum(field=self.field, value=str(value), style="bare") if is_data else str(value)
        return sentence(f"set {self.setting} to ", shown, f" on {self.field}")


Edit: TypeAlias = Annotated[
    Approve | MapValue | Alias | Adopt | AllowFormat | AllowNullToken | SetKey | SetOption,
    Field(discriminator="op"),
]


class Repair(Value):
    """A change to one field's values before they are validated. The archive is never touched.

    `argument` is the factor, the hours, the zone, the value, the SQL expression or the other
    field, according to `op`. `where` is a SQL predicate over the row as it arrived.
    """

    op: Literal["scale", "shift", "zone", "set", "sql", "swap"]
    field: str
    argument: str
    where: str | None = None
    round: bool = False

    def describe(self) -> str:
        field, argument = self.field, self.argument
        action = {
            "scale": f"multiply {field} by {argument}",
            "shift": f"shift {field} by {argument} hours",
            "zone": f"read {field} as {argument} time",
            "set": sentence(
                f"set {field} to '", Datum(field=field, value=argument, style="bare"), "'"
            ),
            "sql": sentence(f"set {field} to ", Datum(field=field, value=argument, style="sql")),
            "swap": f"swap {field} and {argument}",
        }[self.op]
        if self.op == "sql" and argument.strip('"') == field:
            action = f"read {field} by its spelling, quoted or not"
        where = self.where and sentence(" where ", Datum(field="", value=self.where, style="sql"))
        return sentence(action, ", rounded" if self.round else "", where or "")


class Fix(Value):
    edits: list[Edit] = Field(default=[])
    repairs: list[Repair] = Field(default=[])
    stops: list[int] = Field(default=[])
    """The numbers of onward repairs that are to end."""

    def describe(self) -> str:
        steps = [edit.describe() for edit in self.edits] + [r.describe() for r in self.repairs]
        return join("; ", [*steps, *(f"stop repair {number}" for number in self.stops)])


def as_text(value: object) -> str:
    """Spell a value as a contract does."""
    if value is None:
        raise DriftdeskError("Null is not a value to approve. Make the field optional instead.")
    return str(value).lower() if isinstance(value, bool) else str(value)


_EDITS: dict[str, Callable[..., Edit]] = {
    "adopt": lambda field, kind: Adopt(field=field, settings={"type": kind}),
    "approve": lambda field, value: Approve(field=field, values=[as_text(value)]),
    "map": lambda field, value, to: MapValue(field=field, value=as_text(value), to=as_text(to)),
    "alias": lambda field, name: Alias(field=field, name=name),
    "format": lambda field, format: AllowFormat(field=field, format=format),
    "null_token": lambda field, token: AllowNullToken(field=field, token=token),
    "set": lambda field, setting, value: SetOption(field=field, setting=setting, value=value),
    "option": lambda setting, value: SetOption(setting=setting, value=value),
}


def edits_from(options: Mapping[str, Any]) -> list[Edit]:
    """Make edits from the options of `edit`: tuples of arguments, or lists of them."""
    edits = []
    for name, make in _EDITS.items():
        given = options.get(name) or []
        try:
            edits += [
                make(*arguments)
                for arguments in ([given] if given and isinstance(given[0], str) else given)
            ]
        except (KeyError, TypeError):
            wanted = ", ".join(signature(make).parameters)
            raise DriftdeskError(f"Give {name} as ({wanted}), or as a list of those.") from None
    if isinstance(key := options.get("key"), str):
        key = [name.strip() for name in key.split(",") if name.strip()]
    return edits if key is None else [*edits, SetKey(fields=key)]


def repair_from(field: str, options: Mapping[str, Any]) -> Repair:
    """Make a repair from the options of `repair`."""
    known = get_args(Repair.model_fields["op"].annotation)
    if len(ops := [op for op in known if options.get(op) is not None]) != 1:
        raise DriftdeskError("Give one of --scale, --shift, --zone, --set, --sql and --swap.")
    more = {"where": options.get("where"), "round": bool(options.get("round"))}
    return Repair.model_validate(
        {"op": ops[0], "field": field, "argument": as_text(options[ops[0]])} | more
    )
