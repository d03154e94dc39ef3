"""From a well-typed API object of any version to a FlowSchema or level, applying the server's defaults."""

from kubectl_apf.flowcontrol.objects import (
    FLOW_SCHEMA,
    FlowSchema,
    Json,
    NonResourceRule,
    Origin,
    PriorityLevel,
    Queuing,
    ResourceRule,
    Rule,
    Subject,
)
from kubectl_apf.flowcontrol.versions import PRESERVE_ZERO, shares_field, version_of

DEFAULT_SHARES = 30
DEFAULT_PRECEDENCE = 1000
SUBJECT_MEMBERS = {"User": "user", "Group": "group", "ServiceAccount": "serviceAccount"}
QUEUING_FIELDS = ("queues", "handSize", "queueLengthLimit")


def decode(body: Json, origin: Origin | None = None) -> FlowSchema | PriorityLevel:
    return decode_schema(body, origin) if body["kind"] == FLOW_SCHEMA else decode_level(body, origin)


def decode_schema(body: Json, origin: Origin | None = None) -> FlowSchema:
    spec = _child(body, "spec")
    return FlowSchema(
        name=_child(body, "metadata").get("name") or "",
        body=body,
        origin=origin,
        level=_child(spec, "priorityLevelConfiguration").get("name") or "",
        precedence=spec.get("matchingPrecedence") or DEFAULT_PRECEDENCE,
        distinguisher=_child(spec, "distinguisherMethod").get("type"),
        rules=tuple(map(_rule, _children(spec, "rules"))),
    )


def decode_level(body: Json, origin: Origin | None = None) -> PriorityLevel:
    spec = _child(body, "spec")
    exempt = spec.get("type") == "Exempt"
    settings = _child(spec, "exempt" if exempt else "limited")
    response = _child(settings, "limitResponse")
    return PriorityLevel(
        name=_child(body, "metadata").get("name") or "",
        body=body,
        origin=origin,
        exempt=exempt,
        shares=settings.get("nominalConcurrencyShares") or 0 if exempt else _shares(body, settings),
        lendable_percent=settings.get("lendablePercent") or 0,
        borrowing_limit_percent=settings.get("borrowingLimitPercent"),
        queuing=_queuing(_child(response, "queuing")) if response.get("type") == "Queue" else None,
        ignored=exempt and spec.get("exempt") is None and version_of(body) == "v1",
    )


def _shares(body: Json, limited: Json) -> int:
    version = version_of(body)
    shares: int | None = limited.get(shares_field(version))
    if version == "v1":
        return DEFAULT_SHARES if shares is None else shares
    keeps_zero = version == "v1beta3" and PRESERVE_ZERO in _child(_child(body, "metadata"), "annotations")
    return shares or (0 if keeps_zero else DEFAULT_SHARES)


def _queuing(queuing: Json) -> Queuing:
    return Queuing(*(queuing.get(key) or usual for key, usual in zip(QUEUING_FIELDS, Queuing(), strict=True)))


def _rule(rule: Json) -> Rule:
    return Rule(
        tuple(map(_subject, _children(rule, "subjects"))),
        tuple(
            ResourceRule(
                _strings(entry, "verbs"),
                _strings(entry, "apiGroups"),
                _strings(entry, "resources"),
                _strings(entry, "namespaces"),
                bool(entry.get("clusterScope")),
            )
            for entry in _children(rule, "resourceRules")
        ),
        tuple(
            NonResourceRule(_strings(entry, "verbs"), _strings(entry, "nonResourceURLs"))
            for entry in _children(rule, "nonResourceRules")
        ),
    )


def _subject(subject: Json) -> Subject:
    kind = subject.get("kind") or ""
    member = _child(subject, SUBJECT_MEMBERS.get(kind, ""))
    namespace = member.get("namespace") if kind == "ServiceAccount" else ""
    return Subject(kind, member.get("name") or "", namespace or "")


# Go decodes null as the zero value, in lists too.
def _child(parent: Json, key: str) -> Json:
    return parent.get(key) or {}


def _children(parent: Json, key: str) -> list[Json]:
    return [item or {} for item in parent.get(key) or ()]


def _strings(parent: Json, key: str) -> tuple[str, ...]:
    return tuple(item or "" for item in parent.get(key) or ())
