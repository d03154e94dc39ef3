"""The ways in which a change could harm a cluster. Writes are refused for them; diff and lint report them."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from kubectl_apf.diff.moves import Move
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.identity import NODES
from kubectl_apf.flowcontrol.matching import covers_url
from kubectl_apf.flowcontrol.objects import (
    EXEMPT,
    FLOW_SCHEMA,
    PRIORITY_LEVEL,
    FlowSchema,
    NonResourceRule,
    Ref,
    ResourceRule,
)
from kubectl_apf.flowcontrol.requests import DUMPS, HEALTH_URLS
from kubectl_apf.flowcontrol.seats import never_gets_a_seat
from kubectl_apf.lint import Facts, LintFinding, Severity
from kubectl_apf.lint.starvation import starved_levels
from kubectl_apf.protection.harm import find_harms, lease_levels, vital_levels
from kubectl_apf.protection.owners import is_openshifts_own, reverter_of
from kubectl_apf.protection.wording import describe_harms, describe_reverter
from kubectl_apf.requestsets.clients import is_broad
from kubectl_apf.requestsets.words import describe_clients
from kubectl_apf.text import Text

INSPECTION = NonResourceRule(("get",), ("/metrics", f"{DUMPS}/*"))
# The server scans every queue of a level for each request. That is plain at 10,000 queues.
MOST_QUEUES = 1024


class Guard(StrEnum):
    STARVED = "starved"
    CROWDED = "crowded"
    EXEMPT = "exempt"
    ZERO_SHARES = "zero-shares"
    FEWER_QUEUES = "fewer-queues"
    TOO_MANY_QUEUES = "too-many-queues"
    NO_WAY_BACK = "no-way-back"
    NEVER_MATCHES = "never-matches"
    REVERTED = "reverted"


class Hazard(NamedTuple):
    name: Guard
    message: Text
    object: Ref


# The lint rule that reports the same fault, where there is one.
_RULES = {
    Guard.STARVED: "critical-level-starved",
    Guard.EXEMPT: "broad-exemption",
    Guard.ZERO_SHARES: "zero-shares",
    Guard.NEVER_MATCHES: "never-matches",
}


def is_same_fault(hazard: Hazard, finding: LintFinding) -> bool:
    if finding.rule != _RULES.get(hazard.name):
        return False
    if hazard.name is Guard.STARVED:
        return hazard.object.name in starved_levels(finding)
    return Ref(finding.kind, finding.name) == hazard.object


def guarded_levels(before: Configuration, after: Configuration) -> frozenset[str]:
    """Only a move into or out of one of these can be a hazard."""
    return vital_levels(before) | vital_levels(after) | {EXEMPT}


def find_hazards(
    before: Configuration,
    after: Configuration,
    moves: Sequence[Move],
    findings: Sequence[LintFinding],
    facts: Facts,
) -> tuple[Hazard, ...]:
    """`moves` and `findings` are those that the change brings."""
    hazards = [
        *_starved(before, after, facts),
        *_crowded(before, after, moves),
        *_exempted(after, moves),
        *_zero_shares(before, after),
        *_queues(before, after, facts),
        *_dead_rules(findings),
        *_reverted_by_platform(before, after),
    ]
    return tuple(dict.fromkeys(hazards))


def _starved(before: Configuration, after: Configuration, facts: Facts) -> Iterator[Hazard]:
    for level, message in describe_harms(find_harms(before, after, facts.caller)).items():
        yield Hazard(Guard.STARVED, message, Ref(PRIORITY_LEVEL, level))


def _crowded(before: Configuration, after: Configuration, moves: Sequence[Move]) -> Iterator[Hazard]:
    """Fair queuing shields leases and nodes from one more client in their level, but not from a class of them."""
    moves = [move for move in moves if move.from_level != move.to_level and not move.combined]
    if not moves:
        return
    was_vital, vital = vital_levels(before), vital_levels(after)
    with_leases = lease_levels(after)
    for move in moves:
        if move.to_level not in vital:
            continue
        feeders = after.feeders(move.to_level)
        crowds = [schema.name for schema in feeders if _lets_in_a_crowd(schema, move.to_level in with_leases)]
        moving = f"traffic of {describe_clients(move.traffic[0].clients)} would move"
        if move.to_level in was_vital and move.from_level not in was_vital and move.to in crowds:
            message = f"{moving} into {move.to_level}, and could crowd out the leases or nodes there"
        elif move.to_level not in was_vital and move.from_level in was_vital and crowds:
            message = (
                f"{moving} out of {move.from_level} into {move.to_level}, among all clients of {crowds[0]}"
            )
        else:
            continue
        yield Hazard(Guard.CROWDED, message, Ref(FLOW_SCHEMA, move.to))


def _lets_in_a_crowd(schema: FlowSchema, among_leases: bool) -> bool:
    """Among leases, any group is too many: nothing says how many members it has."""
    entries = (entry for rule in schema.rules for _, entry in rule.entries())
    only_leases = all(isinstance(entry, ResourceRule) and entry.resources == ("leases",) for entry in entries)
    groups = any(subject.kind == "Group" and subject.name != NODES for subject in schema.subjects)
    return not only_leases and (any(map(is_broad, schema.subjects)) or (among_leases and groups))


def _exempted(after: Configuration, moves: Sequence[Move]) -> Iterator[Hazard]:
    for move in moves:
        # What a removed schema gives back only returns to where it was.
        new = move.to_level == EXEMPT != move.from_level and move.from_ in after.schemas
        if new and not move.combined and not _may_exempt(after.schemas.get(move.to)):
            message = (
                f"traffic of {describe_clients(move.traffic[0].clients)} would move from {move.from_} to exempt, "
                "where nothing limits it"
            )
            yield Hazard(Guard.EXEMPT, message, Ref(FLOW_SCHEMA, move.to))


def _may_exempt(schema: FlowSchema | None) -> bool:
    """Health checks are cheap for anyone. The inspector preset's reads are, for clients that somebody chose."""
    if schema is None:
        return False
    if is_openshifts_own(schema):
        return True
    cheap = HEALTH_URLS if any(map(is_broad, schema.subjects)) else (*HEALTH_URLS, *INSPECTION.urls)
    entries = (entry for rule in schema.rules for _, entry in rule.entries())
    return all(
        isinstance(entry, NonResourceRule) and all(covers_url(cheap, url) for url in entry.urls)
        for entry in entries
    )


def _zero_shares(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    for name, level in after.levels.items():
        if level.shares or level.exempt:
            continue
        old = before.levels.get(name)
        if never_gets_a_seat(name, after) and not (old and never_gets_a_seat(name, before)):
            message = f"{name} could never get a seat: every request would queue until it times out"
            yield Hazard(Guard.ZERO_SHARES, message, level.ref)
        elif old is None or old.shares:
            yield Hazard(
                Guard.ZERO_SHARES, f"{name} would have zero shares, and no seats of its own", level.ref
            )


def _queues(before: Configuration, after: Configuration, facts: Facts) -> Iterator[Hazard]:
    for name, level in after.levels.items():
        old = before.levels.get(name)
        had = old.queuing.queues if old and old.queuing else 0
        queues = level.queuing.queues if level.queuing else 0
        # A switch to Reject drains the queues in the same way, which needs requests in flight to do harm.
        if queues < had and (queues or name not in facts.idle_levels):
            message = (
                f"lowering the queues of {name} from {had} to {queues} can "
                "crash the API server (kubernetes/kubernetes#140884)"
            )
            yield Hazard(Guard.FEWER_QUEUES, message, level.ref)
        elif queues > max(had, MOST_QUEUES):
            message = (
                f"{queues} queues would slow every request of {name}, since the server scans them all "
                f"for each. Keep to {MOST_QUEUES} or fewer"
            )
            yield Hazard(Guard.TOO_MANY_QUEUES, message, level.ref)


def _dead_rules(findings: Sequence[LintFinding]) -> Iterator[Hazard]:
    for finding in findings:
        if finding.rule == "never-matches" and finding.severity is Severity.WARNING:
            yield Hazard(Guard.NEVER_MATCHES, finding.message, Ref(finding.kind, finding.name))


def _reverted_by_platform(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    """What a tool such as Helm manages is rightly changed through manifests, so only a live write guards that."""
    for ref, old in before.objects.items():
        new = after.objects.get(ref)
        if new and new != old and (owner := reverter_of(old, new)) and not owner.takes_manifests:
            yield Hazard(Guard.REVERTED, describe_reverter(owner, old), ref)
