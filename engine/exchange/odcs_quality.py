"""Importing the standard's quality rules and relationships."""

import re

from driftdesk.engine.exchange.draft import Draft, Node
from driftdesk.engine.exchange.odcs_terms import NULL_IS_UNKNOWN, SEVERITIES, our_settings
from driftdesk.engine.exchange.patterns import from_ecma
from driftdesk.engine.exchange.settings import Settings, apply_patch
from driftdesk.engine.system.sql import ident, literal, literals

_COUNT_WHERE = re.compile(
    r"(?is)\s*select\s+count\(\s*[*1]\s*\)\s+from\s+\$?\{(?:object|table|model)\}\s+where\s+(.+?)[\s;]*"
)
_ON_FAIL = {theirs: ours for ours, theirs in SEVERITIES.items()} | {"warn": "warn"}


def read(draft: Draft, field: str | None, node: Node) -> None:
    """Import the quality rules and relationships of a field, or of the table if it is None."""
    for rule in node.get("quality", ()):
        if "validValues" in rule and not any(key.startswith("must") for key in rule):
            rule = rule | {"mustBe": 0}
        if not (
            _allows_no_failures(rule)
            and (_metric(draft, field, rule) or _query(draft, field, rule))
        ):
            label = rule.get("name") or rule.get("id") or _metric_of(rule) or rule.get("type")
            details = {k: v for k, v in rule.items() if k.startswith(("must", "query", "engine"))}
            draft.leave(field or "table", f"quality rule {label}", details or rule)
    for relationship in node.get("relationships", ()):
        _reference(draft, field, relationship)


def is_unique(node: Node) -> bool:
    """Say whether a property has a binding rule against duplicate values."""
    rules = node.get("quality", ())
    binding = (rule for rule in rules if _allows_no_failures(rule) and not _advisory(rule))
    return any(_metric_of(rule) == "duplicateValues" for rule in binding)


def unique(draft: Draft, fields: list[str]) -> None:
    """Make unique fields the contract's key, or note why they cannot be."""
    key = draft.settings.get("key")
    specs = draft.settings["fields"]
    if key and set(key) != set(fields):
        draft.leave(", ".join(fields), "unique", True, "would be a second key")
    elif not key and not fields[1:] and not specs.get(fields[0], {}).get("required"):
        draft.leave(fields[0], "unique", True, "allows nulls, which a key would count as repeats")
    else:
        draft.settings.setdefault("key", fields)


def _metric_of(rule: Node) -> str | None:
    name = rule.get("metric") or rule.get("rule")
    return {"duplicateCount": "duplicateValues", "nullCount": "nullValues"}.get(name or "", name)


def _allows_no_failures(rule: Node) -> bool:
    under_one = rule.get("mustBeLessThan") == 1 and rule.get("unit") != "percent"
    return rule.get("mustBe") == 0 or rule.get("mustBeLessOrEqualTo") == 0 or under_one


def _on_fail(rule: Node) -> str | None:
    return _ON_FAIL.get(str(rule.get("severity")).lower())


def _advisory(rule: Node) -> bool:
    return _on_fail(rule) in ("info", "warn")


def _as_check(column: str, metric: str | None, arguments: Node) -> str | None:
    """Write a metric as a row rule, which unlike a field's own settings can just warn."""
    missing, valid = (
        [str(v).lower() if isinstance(v, bool) else str(v) for v in values if v is not None]
        for values in (arguments.get("missingValues", ()), arguments.get("validValues", ()))
    )
    if metric in ("nullValues", "missingValues"):
        tokens = f" AND {column}::VARCHAR NOT IN ({literals(missing)})" if missing else ""
        return f"{column} IS NOT NULL{tokens}"
    tests = [f"{column} IN ({literals(valid)})"] if valid else []
    if "pattern" in arguments:
        tests.append(f"regexp_full_match({column}, {literal(from_ecma(arguments['pattern']))})")
    if metric == "invalidValues" and 0 < len(tests) == len(arguments):
        return f"{column} IS NULL OR {' AND '.join(tests)}"
    return None


def _metric(draft: Draft, field: str | None, rule: Node) -> bool:
    """Import a rule that uses one of the standard's metrics, and say whether that worked."""
    metric, arguments = _metric_of(rule), rule.get("arguments", {})
    if "validValues" in rule:  # As 3.0 writes it.
        metric, arguments = "invalidValues", {"validValues": rule["validValues"]}
    if _advisory(rule):
        if not (check := field and _as_check(ident(field), metric, arguments)):
            return False
        name = rule.get("name") or rule.get("id") or f"{field}_{metric}"
        draft.add_check("rules", name, {"check": check, "on_fail": _on_fail(rule)})
    elif field is None:
        if metric != "duplicateValues" or not arguments.get("properties"):
            return False
        unique(draft, arguments["properties"])
    elif metric in ("nullValues", "missingValues"):
        spec = draft.settings["fields"][field]
        spec["required"] = True
        if tokens := [str(v) for v in arguments.get("missingValues", ()) if v is not None]:
            spec["null_tokens"] = tokens
    elif metric == "invalidValues" and arguments and arguments.keys() <= {"validValues", "pattern"}:
        if "validValues" in arguments:
            draft.allow_only(field, arguments["validValues"])
        if "pattern" in arguments:
            draft.constrain(field, "pattern", arguments["pattern"])
    else:
        return metric == "duplicateValues"  # Decided once the key is known.
    return True


def _query(draft: Draft, field: str | None, rule: Node) -> bool:
    """Import a query that counts offending rows as a row rule, and say whether it was one."""
    if not (match := _COUNT_WHERE.fullmatch(rule.get("query", ""))):
        return False
    offending = re.sub(r"\$?\{(?:property|column|field)\}", lambda _: ident(field or ""), match[1])
    negated = re.fullmatch(r"(?s)NOT \((.*)\)", offending)
    ours = dict(our_settings(rule))
    whole = ours.pop(NULL_IS_UNKNOWN, False) and negated and _balanced(negated[1])
    check: Settings = {"check": negated[1] if negated and whole else f"({offending}) IS NOT TRUE"}
    if (on_fail := _on_fail(rule) or "warn") != "warn":
        check["on_fail"] = on_fail
    if rule.get("description"):
        check["description"] = rule["description"]
    apply_patch(check, ours)
    draft.add_check("rules", rule.get("name") or rule.get("id") or f"{field or 'row'}_rule", check)
    return True


def _balanced(text: str) -> bool:
    depth = 0
    for character in re.sub(r"'[^']*'|\"[^\"]*\"", "", text):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            return False
    return True


def _reference(draft: Draft, field: str | None, relationship: Node) -> None:
    ours, theirs = (
        [end] if isinstance(end, str) else end
        for end in (relationship.get("from", f".{field}"), relationship["to"])
    )
    sources = {name.partition(".")[0] for name in theirs}
    if len(sources) > 1 or len(ours) != len(theirs) or any("/" in end for end in (*ours, *theirs)):
        draft.leave(field or "table", "relationship", theirs, "is not written as table.column")
        return
    pairs = zip(ours, theirs, strict=True)
    check: Settings = {
        "source": sources.pop(),
        "match": {own.partition(".")[2]: other.partition(".")[2] for own, other in pairs},
    }
    patch = dict(our_settings(relationship))
    name = patch.pop("name", None) or relationship.get("id") or f"in_{check['source']}"
    apply_patch(check, patch)
    draft.add_check("references", name, check)
