"""A contract being put together from another format, with what had to be left behind.

JSON Schema and the Open Data Contract Standard name their constraints alike, so both importers
translate them here.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from pydantic import ValidationError

from driftdesk.engine.contract.coherence import Location, mistakes
from driftdesk.engine.contract.load import parse
from driftdesk.engine.contract.model import EACH, NUMERIC, TEMPORAL, Contract
from driftdesk.engine.exchange.patterns import from_ecma
from driftdesk.engine.exchange.settings import Settings, contract_text
from driftdesk.engine.model.errors import ContractError
from driftdesk.engine.model.values import Value
from driftdesk.engine.model.wording import shorten
from driftdesk.engine.system.sql import ident, literal

Node: TypeAlias = dict[str, Any]

_ANY_SCALE = 18
_UUID = "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_APPLIES_TO = {
    **dict.fromkeys(["minLength", "maxLength"], ("string",)),
    **dict.fromkeys(["minItems", "maxItems"], ("list",)),
    **dict.fromkeys(["exclusiveMinimum", "exclusiveMaximum"], NUMERIC + TEMPORAL),
    "multipleOf": NUMERIC,
}
_AS_RULES = {
    "exclusiveMinimum": ("above", "{field} > {limit}"),
    "exclusiveMaximum": ("below", "{field} < {limit}"),
    "multipleOf": (
        "step",
        "abs({field} / {limit} - round({field} / {limit})) < 1e-9 + abs({field} / {limit}) * 1e-15",
    ),
    "pattern": ("pattern", "regexp_full_match({field}, {limit})"),
    "minLength": ("min_length", "length({field}) >= {limit}"),
    "maxLength": ("max_length", "length({field}) <= {limit}"),
    "minItems": ("min_items", "json_array_length({field}) >= {limit}"),
    "maxItems": ("max_items", "json_array_length({field}) <= {limit}"),
}


class Imported(Value):
    text: str
    """The contract, as YAML."""
    not_carried: list[str]
    """Each rule of the original that the contract does not enforce, and why."""


@dataclass
class Draft:
    settings: Settings
    not_carried: list[str] = field(default_factory=list)

    def leave(self, where: str, keyword: str, value: Any, why: str = "has no equivalent") -> None:
        """Note that a rule of the original is not carried over, and why."""
        shown = shorten(json.dumps(value, default=str, ensure_ascii=False))
        self.not_carried.append(f"{where}: {keyword} {shown} {why}")

    def add_field(self, name: str, kind: str) -> Settings:
        spec: Settings = {"type": kind}
        self.settings.setdefault("fields", {})[name] = spec
        if EACH in name:
            spec["on_fail"] = "quarantine"  # In the original it binds like any other field.
        return spec

    def add_check(self, section: str, name: str, check: Settings) -> str:
        """Add a check under a name that is not yet taken, and return that name."""
        checks = self.settings.setdefault(section, {})
        while name in checks:
            name += "_"
        checks[name] = check
        return name

    def guess_scale(self, name: str) -> None:
        """Give a default scale to a decimal that may have any number of places, and note it."""
        self.settings["fields"][name]["scale"] = _ANY_SCALE
        self.leave(name, "type", "decimal", f"has no scale, so is given {_ANY_SCALE} places")

    def allow_only(self, name: str, values: list[Any]) -> None:
        """Limit a field to these values, and to any that it was limited to already."""
        texts = [v if isinstance(v, str) else json.dumps(v) for v in values if v is not None]
        spec = self.settings["fields"][name]
        spec["values"] = [text for text in spec.get("values", texts) if text in texts]

    def constrain(self, name: str, keyword: str, value: Any) -> None:
        """Carry over a JSON Schema constraint as a setting or a rule, or note that it is lost."""
        spec = self.settings["fields"][name]
        whole = spec["type"] == "integer" and isinstance(value, int)
        if (keyword, value, spec["type"]) == ("format", "uuid", "string"):
            keyword, value = "pattern", f"^{_UUID}$"
        if keyword == "pattern":
            value = from_ecma(value)
        if spec["type"] not in _APPLIES_TO.get(keyword, [spec["type"]]):
            self.leave(name, keyword, value, f"has no equivalent for the type {spec['type']}")
        elif keyword in ("minimum", "maximum"):
            _tighten(spec, keyword[:3], value)
        elif keyword == "exclusiveMinimum" and whole:
            _tighten(spec, "min", value + 1)
        elif keyword == "exclusiveMaximum" and whole:
            _tighten(spec, "max", value - 1)
        elif keyword in ("minLength", "minItems") and value in (0, 1):
            if value:
                spec["may_be_empty"] = False
        elif keyword == "pattern" and spec.get("pattern", value) == value:
            spec["pattern"] = value
        elif keyword in _AS_RULES and EACH in name:
            self.leave(name, keyword, value, "has no equivalent inside a list")
        elif keyword in _AS_RULES:
            suffix, template = _AS_RULES[keyword]
            column = ident(name)
            limit = literal(value) if isinstance(value, str) else value
            check = f"{column} IS NULL OR {template.format(field=column, limit=limit)}"
            self.add_check("rules", f"{name}_{suffix}", {"check": check, "on_fail": "quarantine"})
        elif (keyword, value) != ("uniqueItems", False):
            self.leave(name, keyword, value)

    def finish(self, file: str) -> Imported:
        """Write the contract, leaving out one by one whatever would keep it from loading."""
        while self.settings.get("fields") and (mistake := _first_mistake(self.settings)):
            location, message = mistake
            if location[:1] in ((), ("source",)):
                raise ContractError(f"{file}: {message} Pass a name with --source.")
            self._remove(location, message, file)
        if not self.settings.get("fields"):
            raise ContractError(f"{file} describes no fields. Import a schema that has properties.")
        notes = "".join(f"# Not carried over: {ascii(note)[1:-1]}\n" for note in self.not_carried)
        text = notes + contract_text(Contract.model_validate(self.settings))
        return Imported(text=parse(text, file).text, not_carried=self.not_carried)

    def _remove(self, location: Location, message: str, file: str) -> None:
        steps = ["fields" if location[0] == "elements" else location[0], *location[1:3]]
        if steps[0] != "fields" or steps[2:] == ["type"]:
            steps = steps[:2]  # A check with a part missing would test something else.
        holder: Any = None
        value: Any = self.settings
        taken: list[str] = []
        for step in map(str, steps):
            if isinstance(value, dict) and step in value:
                holder, value = value, value[step]
                taken.append(step)
        if not taken:
            raise ContractError(f"{file}: {message}")
        where = ".".join(taken[:-1]).removeprefix("fields.") or "contract"
        self.leave(where, taken[-1], holder.pop(taken[-1]), f"was refused: {message.rstrip('.')}")


def with_exclusive_limits(node: Node) -> Node:
    """Rewrite a limit with an exclusive flag, as in ODCS 3.0 and draft 4, in the newer form."""
    node = dict(node)
    for limit, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(node.get(flag), bool) and node.pop(flag) and limit in node:
            node[flag] = node.pop(limit)
    return node


def source_name(title: str) -> str:
    """Turn a title such as `OrderLine` into a valid source name such as `order_line`."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", title)
    return re.sub(r"[^a-z0-9_-]+", "_", words.lower()).strip("_-")[:100]


def _first_mistake(settings: Settings) -> tuple[Location, str] | None:
    try:
        return next(mistakes(Contract.model_validate(settings)), None)
    except ValidationError as error:
        return error.errors()[0]["loc"], error.errors()[0]["msg"]


def _tighten(spec: Settings, setting: str, limit: Any) -> None:
    stricter = max if setting == "min" else min
    spec[setting] = stricter(spec.get(setting, limit), limit)
