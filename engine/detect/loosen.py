"""The smallest edit of a contract that would let a violation's rows in."""

import re
from collections.abc import Iterable
from decimal import Decimal

from driftdesk.engine.contract.model import NUMERIC, Contract, FieldSpec
from driftdesk.engine.gate.casts import NUMBER
from driftdesk.engine.model.fixes import AllowNullToken, Edit, Fix, SetKey, SetOption
from driftdesk.engine.model.report import Violation

_MOST_TOKENS = 3
_Settings = dict[str, bool | int | float | str]


def loosening(violation: Violation, contract: Contract) -> Fix | None:
    """Return the edit that lets a violation's rows in, or None if none is safe to guess."""
    name = violation.field or ""
    if violation.rule == "key":
        return Fix(edits=[SetKey(fields=[])]) if violation.drafted else None
    if violation.check or not (spec := contract.fields_and_elements.get(name)):
        return None
    shown = name not in contract.sensitive_fields
    settings = _settings(violation, spec, shown, name in contract.key)
    edits: list[Edit] = [SetOption(field=name, setting=k, value=v) for k, v in settings.items()]
    if not edits and shown and violation.rule == "type" and _placeholders(violation):
        edits = null_tokens(contract, name, violation.values)
    return Fix(edits=edits) if edits else None


def null_tokens(contract: Contract, name: str, texts: Iterable[str]) -> list[Edit]:
    """Return the edits that read these texts as null, or none where a null would fail as well."""
    spec = contract.fields_and_elements.get(name)
    if not spec or not spec.allows_null:
        return []
    return [AllowNullToken(field=name, token=text) for text in texts]


def _settings(violation: Violation, spec: FieldSpec, shown: bool, in_key: bool) -> _Settings:
    texts = list(violation.values)
    match violation.rule:
        case "null" | "absent" if not in_key:
            own = "nullable" if violation.rule == "null" else "may_be_absent"
            optional: _Settings = {"required": False} if spec.required else {}
            return optional | ({own: True} if getattr(spec, own) is False else {})
        case "empty":
            return {"may_be_empty": True}
        case "min" | "max" if shown and texts and (limit := _limit(violation, spec)) is not None:
            return {violation.rule: limit}
        case "type" if texts:
            return _wider_type(spec, texts, violation.drafted and not _placeholders(violation))
    return {}


def _limit(violation: Violation, spec: FieldSpec) -> int | float | str | None:
    furthest, texts = min if violation.rule == "min" else max, list(violation.values)
    if spec.type not in NUMERIC:
        iso = all(re.match(r"\d{4}-\d\d-\d\d", text) for text in texts)
        return furthest(texts) if iso and len(texts) == violation.distinct else None
    if not all(re.fullmatch(NUMBER, text) for text in texts):
        return None
    limit = furthest(Decimal(text) for text in texts)
    return int(limit) if limit == int(limit) else float(limit)


def _wider_type(spec: FieldSpec, texts: list[str], may_be_text: bool) -> _Settings:
    numbers = all(re.fullmatch(r"[+-]?\d*\.\d+", text) for text in texts)
    if numbers and spec.type == "integer":
        return {"type": "number"}
    if numbers and spec.type == "decimal":
        more = max(len(text.partition(".")[2]) for text in texts) - (spec.scale or 0)
        wider = {
            "precision": min((spec.precision or 38) + more, 38),
            "scale": (spec.scale or 0) + more,
        }
        return dict(wider) if 0 < more <= 9 else {}
    # Whole numbers in the samples can have been codes all along, such as 536365 beside C536379.
    codes = all(re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[\w-]+", text) for text in texts)
    bounded = spec.min is not None or spec.max is not None
    return (
        {"type": "string"}
        if may_be_text and codes and spec.type == "integer" and not bounded
        else {}
    )


def _placeholders(violation: Violation) -> bool:
    """Tell whether a word or two stand where there is no value, such as `pending`."""
    words = all(re.fullmatch(r"[A-Za-z ./?#-]{1,20}", text) for text in violation.values)
    return words and 0 < violation.distinct <= _MOST_TOKENS
