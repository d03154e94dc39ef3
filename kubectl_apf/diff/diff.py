"""What a change does: the same questions asked of two configurations. Every preview is this result."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from kubectl_apf.config.releases import LeftOut
from kubectl_apf.diff.hazards import Hazard, find_hazards, guarded_levels, is_same_fault
from kubectl_apf.diff.moves import Move, find_moves
from kubectl_apf.flowcontrol.configuration import Configuration, SeatsSource
from kubectl_apf.flowcontrol.decoding import QUEUING_FIELDS
from kubectl_apf.flowcontrol.objects import (
    AUTOUPDATE,
    FLOW_SCHEMA,
    ApiObject,
    FlowSchema,
    PriorityLevel,
    Ref,
    Rule,
)
from kubectl_apf.flowcontrol.seats import reachable_seats, seat_limits
from kubectl_apf.lint import (
    NO_FACTS,
    Facts,
    LintFinding,
    caused_by,
    gravest_first,
    lint,
    rules_that_may_differ,
)
from kubectl_apf.requestsets.index import RuleIndex, vocabulary_of
from kubectl_apf.requestsets.words import describe_rule


class FieldChange(NamedTuple):
    """A rule that changes is two of these: the old `Rule` goes, and the new one comes."""

    field: str
    before: Any
    after: Any

    def __str__(self) -> str:
        if self.field != "rule":
            return f"{self.field}: {value_text(self.before)} -> {value_text(self.after)}"
        return f"+ rule: {value_text(self.after)}" if self.after else f"- rule: {value_text(self.before)}"


def value_text(value: object) -> str:
    if value is None:
        return "<none>"
    return str(describe_rule(value) if isinstance(value, Rule) else value)


class ObjectChange(NamedTuple):
    kind: str
    name: str
    action: str
    """added, changed or deleted."""
    fields: tuple[FieldChange, ...]

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.name)


class SeatChange(NamedTuple):
    """Nominal, guaranteed and reachable seats. None on the side where the level does not exist."""

    name: str
    before: int | None
    after: int | None
    shares_before: int | None
    shares_after: int | None
    guaranteed_before: int | None
    guaranteed_after: int | None
    max_before: int | None
    max_after: int | None
    exempt: bool


class StockChange(NamedTuple):
    kind: str
    name: str
    action: str
    """added, changed or retired."""
    kept: bool
    """The cluster's own object stays as it is, since auto-update is off for it."""
    fields: tuple[FieldChange, ...]


class Diff(NamedTuple):
    server_seats: int
    server_seats_source: SeatsSource
    objects: tuple[ObjectChange, ...]
    seats: tuple[SeatChange, ...]
    moves: tuple[Move, ...]
    findings: tuple[LintFinding, ...]
    """Those that the change adds."""
    resolved_findings: tuple[LintFinding, ...]
    hazards: tuple[Hazard, ...]
    server_seats_before: int
    not_in_manifests: tuple[LeftOut, ...] = ()
    stock_changes: tuple[StockChange, ...] = ()

    @property
    def differs(self) -> bool:
        return bool(self.objects or self.findings) or self.server_seats != self.server_seats_before


def compare(before: Configuration, after: Configuration, facts: Facts = NO_FACTS) -> Diff:
    vocabulary = vocabulary_of(before, after)
    old, new = RuleIndex(before, vocabulary), RuleIndex(after, vocabulary)
    rules = rules_that_may_differ(before, after)
    old_findings, new_findings = lint(old, facts._replace(flaws=()), rules), lint(new, facts, rules)
    moves, added = find_moves(old, new), tuple(caused_by((), new_findings, old_findings))
    # What is stock in the release that results is no hazard, though it may be less than the old one gave.
    judged = (
        before
        if before.release == after.release
        else replace(before, stock=after.stock, release=after.release)
    )
    return Diff(
        after.server_seats,
        after.seats_source,
        tuple(_object_changes(before, after)),
        seat_changes(before, after),
        moves,
        added,
        tuple(caused_by((), old_findings, new_findings)),
        find_hazards(judged, after, moves, added, facts),
        before.server_seats,
    )


def lint_change(
    before: Configuration, after: Configuration, refs: Collection[Ref], facts: Facts
) -> list[LintFinding]:
    """The findings on these objects, those on others that are new, and the hazards that neither tell."""
    vocabulary = vocabulary_of(before, after)
    old, new = RuleIndex(before, vocabulary), RuleIndex(after, vocabulary)
    findings = caused_by(refs, lint(new, facts), lint(old, facts._replace(flaws=(), enabled=True)))
    moves = find_moves(old, new, guarded_levels(before, after))
    hazards = [
        hazard
        for hazard in find_hazards(before, after, moves, (), facts)
        if not any(is_same_fault(hazard, finding) for finding in findings)
    ]
    return gravest_first([*findings, *lint(new, facts._replace(hazards=hazards), ["hazard"])])


def seat_changes(before: Configuration, after: Configuration) -> tuple[SeatChange, ...]:
    def figures(configuration: Configuration) -> dict[str, tuple[int | None, ...]]:
        limits, most = seat_limits(configuration), reachable_seats(configuration)
        return {
            name: (
                limits[name].nominal,
                level.shares,
                limits[name].lower,
                None if level.exempt else most[name],
            )
            for name, level in configuration.active_levels.items()
        }

    old, new, absent = figures(before), figures(after), (None,) * 4
    changes = []
    for name, level in sorted({**before.active_levels, **after.active_levels}.items()):
        nominal, shares, lower, most = zip(old.get(name, absent), new.get(name, absent), strict=True)
        changes.append(SeatChange(name, *nominal, *shares, *lower, *most, level.exempt))
    return tuple(changes)


def _object_changes(before: Configuration, after: Configuration) -> Iterator[ObjectChange]:
    for ref in sorted(
        before.objects.keys() | after.objects.keys(), key=lambda ref: (ref.kind == FLOW_SCHEMA, ref)
    ):
        old, new = before.objects.get(ref), after.objects.get(ref)
        if old is not new and (fields := field_changes(old, new)):
            yield ObjectChange(
                *ref, "added" if old is None else "deleted" if new is None else "changed", fields
            )


def field_changes(before: ApiObject | None, after: ApiObject | None) -> tuple[FieldChange, ...]:
    old, new = _fields(before), _fields(after)
    changes = [
        FieldChange(key, old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)
    ]
    old_rules, new_rules = (getattr(item, "rules", ()) for item in (before, after))
    changes += [FieldChange("rule", rule, None) for rule in old_rules if rule not in new_rules]
    changes += [FieldChange("rule", None, rule) for rule in new_rules if rule not in old_rules]
    return tuple(changes)


def _fields(item: ApiObject | None) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if isinstance(item, FlowSchema):
        fields = {
            "priorityLevel": item.level,
            "matchingPrecedence": item.precedence,
            "distinguisher": item.distinguisher,
        }
    elif isinstance(item, PriorityLevel):
        fields = {
            "shares": item.shares,
            "lendablePercent": item.lendable_percent,
            "borrowingLimitPercent": item.borrowing_limit_percent,
            "limitResponse": None if item.exempt else "Queue" if item.queuing else "Reject",
            **dict(zip(QUEUING_FIELDS, item.queuing or (), strict=False)),
            "spec.exempt": "missing" if item.ignored else None,
        }
    return fields | {"autoupdate-spec": item.annotations.get(AUTOUPDATE)} if item else {}
