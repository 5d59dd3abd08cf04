"""Testing a diagnosis by undoing it: the sampled rows are read again, and measured again."""

from collections.abc import Sequence
from dataclasses import replace

from driftdesk.engine.detect.diagnose import diagnose
from driftdesk.engine.detect.inputs import Diagnosis, EarlierBatch, Observed
from driftdesk.engine.detect.violations import finding_for
from driftdesk.engine.gate import run
from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.gate.repairs import fields_changed, problem_with
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix, Repair
from driftdesk.engine.model.report import Finding
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql

_KINDS = {
    "scale": "unit_change",
    "shift": "time_shift",
    "zone": "time_shift",
    "swap": "swapped_fields",
}
_STILL_WRONG = {*_KINDS.values(), "distribution", "broken_relation", "constant", "precision_loss"}
"""What a wrong repair leaves. Another kind, such as more nulls, is a second fault."""


def rehearsed(
    db: sql.Connection,
    validated: Validated,
    batch: Observed,
    history: Sequence[EarlierBatch],
    diagnosis: Diagnosis,
    inherited: Sequence[int],
) -> list[Finding]:
    """Keep only the repairs that make the batch usual, where no rival's does as well.

    The first rivals are the `inherited` repairs, by number, which were made for an earlier batch.
    """
    recipe, output, found = validated.target.recipe, validated.output, diagnosis.findings
    assert output is not None

    def faults_with(steps: Sequence[Repair]) -> list[Finding]:
        gate = replace(output.gate, repairs=steps, on_progress=None)
        whole = len(batch.sample) == batch.profile.rows
        result = run.validate(db, gate, output.parts, only=None if whole else batch.sample.rows)
        assert result.measured is not None
        again = replace(
            batch,
            profile=result.measured.profile if whole else batch.profile,
            sample=result.measured.sample,
            violations=[
                rule.but(rows=rule.rows * batch.profile.rows // len(batch.sample))
                for rule in run.violations_of(db, result)
            ],
            repaired=frozenset(name for step in steps for name in fields_changed(step)),
            reported=(),
        )
        return _faults(again, diagnose(again, history).findings)

    for number in inherited:
        repair = recipe.repairs[number]
        suspect = _about(repair, _faults(batch, found))
        if suspect and not _about(repair, faults_with(_without(recipe, number))):
            return [_outlived(number, repair), *(f for f in found if f not in suspect)]

    def left_by(findings: Sequence[Finding]) -> list[Finding]:
        suggested = (repair for f in findings if f.alarming for repair in _repairs(f))
        usable = [r for r in dict.fromkeys(suggested) if not problem_with(r, recipe.contract)]
        faults = faults_with([*recipe.steps, *usable]) if usable else []
        return [finding for finding in faults if finding.kind in _STILL_WRONG]

    left = left_by(found)
    rivals = [r for r in diagnosis.rivals if _repairs(r) and _cures(r, left_by([r]))]
    return [_judged(finding, left, rivals) for finding in found]


def _judged(finding: Finding, left: list[Finding], working_rivals: list[Finding]) -> Finding:
    """Keep a finding's repair if it alone works, or else take the one rival's that does."""
    if not _repairs(finding):
        return finding
    rivals = [rival for rival in working_rivals if not set(rival.named).isdisjoint(finding.named)]
    candidates = [finding, *rivals] if _cures(finding, left) else rivals
    working = {tuple(_repairs(candidate)): candidate for candidate in candidates}
    if len(working) == 1:
        return candidates[0]
    unproven = finding.but(fix=None, factor=None, hours=None)
    if working:
        return catalogue.remarks.another_repair_does_as_well(unproven)
    return catalogue.remarks.repair_did_not_help(unproven)


def _repairs(finding: Finding) -> Sequence[Repair]:
    return finding.fix.repairs if finding.fix else ()


def _cures(finding: Finding, left: list[Finding]) -> bool:
    return not any(_about(repair, left) for repair in _repairs(finding))


def _faults(batch: Observed, found: list[Finding]) -> list[Finding]:
    """Return the findings that need a person, and one for each rule that would hold the batch."""
    most = batch.contract.halt_share * batch.profile.rows
    broken = [rule for rule in batch.violations if rule.rows > most]
    of_rules = [finding_for(rule, batch.contract, batch.profile.rows) for rule in broken]
    return [finding for finding in found if finding.alarming and not finding.check] + [
        finding.but(check=None) for finding in of_rules
    ]


def _about(repair: Repair, found: list[Finding]) -> list[Finding]:
    changed = set(fields_changed(repair))
    return [f for f in found if f.alarming and not f.check and not changed.isdisjoint(f.named)]


def _without(recipe: Recipe, number: int) -> list[Repair]:
    others = {n: step for n, step in recipe.repairs.items() if step != recipe.repairs[number]}
    return recipe.but(repairs=others).steps


def _outlived(number: int, repair: Repair) -> Finding:
    return catalogue.finding(
        catalogue.deliveries.outlived_repair(number, repair),
        _KINDS.get(repair.op, "format_change"),
        "critical",
        fields=list(fields_changed(repair)),
        fix=Fix(stops=[number]),
    )
