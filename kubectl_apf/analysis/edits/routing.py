"""Plans that send a client's traffic to a level, through a schema that is proved to receive it."""

import re
from dataclasses import replace
from typing import NamedTuple

from kubectl_apf.analysis.edits.levels import LevelSettings, create_level
from kubectl_apf.analysis.edits.plan import Plan, addition
from kubectl_apf.analysis.sets.claims import Claim, Claims, claims_of, vocabulary_of
from kubectl_apf.analysis.sets.clients import is_broad
from kubectl_apf.analysis.sets.words import listed
from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.decoding import SUBJECT_MEMBERS
from kubectl_apf.flowcontrol.identity import SERVICE_ACCOUNT_PREFIX
from kubectl_apf.flowcontrol.objects import (
    CRITICAL_LEVELS,
    EXEMPT,
    FLOW_SCHEMA,
    LEADER_ELECTION,
    UNPUBLISHED,
    FlowSchema,
    Json,
    NonResourceRule,
    Ref,
    ResourceRule,
    Rule,
    Subject,
)
from kubectl_apf.flowcontrol.seats import reachable_seats, seat_limits
from kubectl_apf.flowcontrol.versions import FIRST_WITH_BORROWING

ANY = ("*",)
EVERY_RESOURCE = ResourceRule(ANY, ANY, ANY, ANY, cluster_scope=True)
EVERY_URL = NonResourceRule(ANY, ANY)
INSPECTION = NonResourceRule(("get",), ("/metrics", "/debug/api_priority_and_fairness/*"))
LEASES = ResourceRule(("get", "create", "update"), ("coordination.k8s.io",), ("leases",), ANY)
# 1 is reserved for exempt, so nothing gets ahead of 2 without a tie.
_LOWEST = 2


class Route(NamedTuple):
    rule: Rule
    level: str
    distinguisher: str | None = "ByUser"
    precedence: int | None = None
    spared_levels: tuple[str, ...] = ()
    """Traffic that goes to these levels now stays there."""


def every_request(*subjects: Subject) -> Rule:
    return Rule(subjects, (EVERY_RESOURCE,), (EVERY_URL,))


def name_for(subject: Subject) -> str:
    """An object name made from a client's. It is short enough for the server's logs, which cut at 64."""
    words = re.findall(
        "[a-z0-9]+", f"{subject.namespace} {subject.name.removeprefix(SERVICE_ACCOUNT_PREFIX)}".lower()
    )
    return "-".join(words)[:63].rstrip("-") or "isolated"


def create_schema(configuration: Configuration, name: str, route: Route) -> Plan:
    configuration.level(route.level)
    ref = Ref(FLOW_SCHEMA, name)
    draft = addition(ref, _spec(route, route.precedence or _LOWEST), configuration).after
    assert isinstance(draft, FlowSchema)
    claims = Claims(configuration, vocabulary_of(configuration, configuration.changed([draft])))
    wanted = list(claims_of(draft, claims.space))
    if not wanted:
        raise ApfError("no request that APF classifies could match that rule")
    precedence, left = _choose_precedence(claims, wanted, route)
    plan = Plan(configuration, (addition(ref, _spec(route, precedence), configuration),))
    _prove(plan.after, name, left)
    notes = (
        [f"What {listed([each.name for each in left])} now take{'s' * (len(left) == 1)} stays there."]
        if left
        else []
    )
    earlier = [
        each.name
        for each in _overlapping(claims, wanted).values()
        if each.precedence < precedence and each not in left and each.ref not in configuration.stock
    ]
    if earlier:
        notes.append(f"A client that is also a subject of {listed(earlier)} still goes there first.")
    if unknown := [each.name for each in configuration.active_schemas if UNPUBLISHED in each.annotations]:
        notes.append(f"On a real cluster {listed(unknown)} may match first: their rules are not published.")
    inspects = route.rule == Rule(route.rule.subjects, (), (INSPECTION,))
    return replace(
        plan, notes=tuple(notes), narrow_exemption=inspects and not any(map(is_broad, route.rule.subjects))
    )


def isolate(
    configuration: Configuration,
    name: str,
    rule: Rule,
    shares: int,
    *,
    cap: bool = False,
    everything: bool = False,
) -> Plan:
    """With `everything`, the client's exempt and leader-election traffic moves too."""
    borrows = configuration.release >= FIRST_WITH_BORROWING
    free, capped = (
        create_level(
            configuration, name, shares, LevelSettings(borrowing_limit_percent=limit if borrows else None)
        )
        for limit in (None, 0)
    )
    level = capped if cap else free
    schema = create_schema(
        level.after, name, Route(rule, name, spared_levels=() if everything else (EXEMPT, LEADER_ELECTION))
    )
    seats, most = seat_limits(level.after)[name].nominal, reachable_seats(free.after)[name]
    reach = f"With --cap the client can reach {seats} seats; without it, up to {most} by borrowing."
    note = (
        f"{reach} This is {'with' if cap else 'without'} --cap."
        if borrows
        else f"The client can reach {seats} seats."
    )
    return Plan(configuration, level.changes + schema.changes, (note, *schema.notes))


def _choose_precedence(claims: Claims, wanted: list[Claim], route: Route) -> tuple[int, list[FlowSchema]]:
    """The precedence, and the schemas that keep their part of the traffic."""
    own, members = _takers(claims, wanted)

    def stays(schema: FlowSchema) -> bool:
        return schema.level in route.spared_levels or (
            schema.level == EXEMPT and schema.precedence <= _LOWEST
        )

    left = [schema for schema in own if stays(schema)]
    beaten = [schema for schema in own if not stays(schema)]
    if not beaten:
        raise ApfError(f"all of that traffic goes to {_named(left)}, and a new schema would get none of it")
    # A group's members may have schemas of their own. The control plane's and the nodes' are not overtaken.
    overtaken = [
        each for each in members if each.level not in (EXEMPT, *CRITICAL_LEVELS) and each.precedence > _LOWEST
    ]
    tied = {schema.precedence: schema.name for schema in _overlapping(claims, wanted).values()}
    ceiling = min(schema.precedence for schema in beaten + overtaken)
    best = next((each for each in range(ceiling - 1, _LOWEST - 1, -1) if each not in tied), None)
    if (given := route.precedence) is not None:
        ahead = [schema for schema in beaten if schema.precedence <= given]
        if ahead or given in tied:
            problem = f"is not ahead of {_named(ahead)}" if ahead else f"ties with {tied[given]}"
            raise ApfError(
                f"precedence {given} {problem}."
                + (f" Use {best}, or leave --precedence out." if best else "")
            )
        best = given
    if best is None:
        first = min(beaten + overtaken, key=lambda schema: schema.rank)
        raise ApfError(f"there is no free precedence ahead of {_named([first])}. Raise that schema's first.")
    if pulled := [schema for schema in left if schema.precedence > best]:
        raise ApfError(
            f"to get ahead of {_named(beaten)}, the schema would also take traffic from {_named(pulled)}.",
            "Narrow it with --verb or --resource, or allow that with --everything.",
        )
    return best, left


def _named(schemas: list[FlowSchema]) -> str:
    return listed([f"{schema.name} ({schema.precedence}, level {schema.level})" for schema in schemas])


def _takers(claims: Claims, wanted: list[Claim]) -> tuple[list[FlowSchema], list[FlowSchema]]:
    """Who takes this traffic now: from the subjects as such, and from members that other schemas single out."""
    subjects = wanted[0].subjects
    first, second = (
        {
            taker.schema.name: taker.schema
            for identity in identities
            for claim in wanted
            for taker, _ in claims.takers(identity, claim.box, claims.everything)
        }
        for identities in (claims.identities(subjects), claims.members(subjects))
    )
    return list(first.values()), list(second.values())


def _overlapping(claims: Claims, wanted: list[Claim]) -> dict[str, FlowSchema]:
    """The schemas that match some of the same requests, even if only for a client with two memberships."""
    return {
        rival.schema.name: rival.schema
        for claim in wanted
        for subject in claim.subjects
        for identity in claims.clients.smallest(subject)
        for rival, _ in claims.meeting(claim.box, claims.matching_any_like(identity))
        if any(claims.clients.joint(subject, other) for other in rival.subjects)
    }


def _prove(after: Configuration, name: str, left: list[FlowSchema]) -> None:
    """On the finished configuration: only the schemas meant to keep their part get anything that was asked for."""
    claims = Claims(after)
    allowed = {schema.name for schema in left}
    for claim in claims.select(claims.of(name)):
        for identity in claims.identities(claim.subjects):
            for taker, _ in claims.takers(identity, claim.box, claims.ahead_of(name)):
                if taker.schema.name not in allowed:
                    raise ApfError(f"{taker.schema.name} would still take some of that traffic from {name}")


def _spec(route: Route, precedence: int) -> Json:
    subjects, resource_rules, url_rules = route.rule
    rule = {
        "subjects": [
            {"kind": kind, SUBJECT_MEMBERS[kind]: _filled({"namespace": namespace, "name": name})}
            for kind, name, namespace in subjects
        ],
        "resourceRules": [
            _filled(
                {
                    "verbs": list(entry.verbs),
                    "apiGroups": list(entry.api_groups),
                    "resources": list(entry.resources),
                    "namespaces": list(entry.namespaces),
                    "clusterScope": entry.cluster_scope,
                }
            )
            for entry in resource_rules
        ],
        "nonResourceRules": [
            {"verbs": list(verbs), "nonResourceURLs": list(urls)} for verbs, urls in url_rules
        ],
    }
    return _filled(
        {
            "priorityLevelConfiguration": {"name": route.level},
            "matchingPrecedence": precedence,
            "distinguisherMethod": route.distinguisher and {"type": route.distinguisher},
            "rules": [_filled(rule)],
        }
    )


def _filled(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}
