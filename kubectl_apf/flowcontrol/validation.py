"""Everything that the server would refuse in an object, with all faults at once."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import ceil, log2
from typing import Any

from kubectl_apf.errors import did_you_mean
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.decoding import SUBJECT_MEMBERS, decode
from kubectl_apf.flowcontrol.names import is_dns_label, is_dns_subdomain
from kubectl_apf.flowcontrol.objects import (
    EXEMPT,
    MANDATORY,
    ApiObject,
    FieldPath,
    FlowSchema,
    Json,
    PriorityLevel,
    Queuing,
    ResourceRule,
    Rule,
    Subject,
)
from kubectl_apf.flowcontrol.requests import VERBS
from kubectl_apf.flowcontrol.structure import Fault, structure_faults
from kubectl_apf.flowcontrol.versions import (
    FIRST_WITH_ZERO_SHARES,
    GROUP,
    PRESERVE_ZERO,
    SERVED,
    served_versions,
    shares_field,
    version_of,
)

MAX_PRECEDENCE = 10_000
MAX_QUEUES = 10_000_000
MAX_HAND_BITS = 60
MAX_ANNOTATION_BYTES = 256 * 1024
_SUBDOMAIN = "must be a DNS subdomain: lower-case letters, digits, '-' and '.', 253 at most"
_LABEL = "must be a namespace's name: lower-case letters, digits and '-', 63 at most"
_KEY_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")

Faults = Iterator[Fault]


def validate(body: Json, configuration: Configuration) -> list[Fault]:
    """The faults of an object that is sent to the server that has this configuration."""
    release = configuration.release
    version = version_of(body)
    if body.get("apiVersion") != f"{GROUP}/{version}" or version not in SERVED:
        return [Fault(("apiVersion",), f"must be {GROUP}/{configuration.api_version}")]
    faults = structure_faults(body, release)
    item = decode(_without(body, [fault.path for fault in faults]))
    mistyped = [fault.path for fault in faults if fault.fatal]
    checks = _schema(item) if isinstance(item, FlowSchema) else _level(item, release)
    for fault in (*_metadata(item), *checks, *_mandatory(item, configuration)):
        # A field of the wrong type was read as absent, which is not a second fault.
        if not any(fault.path[: len(path)] == path for path in mistyped):
            faults.append(fault)
    if version != configuration.api_version and version not in served_versions(release):
        message = f"{version} is not served by {configuration.release_name}: use {GROUP}/{configuration.api_version}"
        faults.append(Fault(("apiVersion",), message, fatal=False))
    return faults


def _without(body: Json, paths: list[FieldPath]) -> Json:
    if not paths:
        return body
    # Through JSON, so that two YAML aliases of one node come apart.
    copy: Json = json.loads(json.dumps(body, default=str))
    for *parents, last in paths:
        parent: Any = copy
        for key in parents:
            parent = parent[key]
        parent[last] = None
    return copy


def _metadata(item: ApiObject) -> Faults:
    if not item.name:
        yield Fault(("metadata", "name"), "is required")
    elif not is_dns_subdomain(item.name):
        yield Fault(("metadata", "name"), _SUBDOMAIN)
    for key, value in (item.metadata.get("labels") or {}).items():
        if not _is_key(str(key)):
            yield Fault(("metadata", "labels", key), "is not a valid label key")
        if value and not _KEY_NAME.fullmatch(value):
            yield Fault(("metadata", "labels", key), "must be up to 63 letters, digits, '-', '_' and '.'")
    for key in item.annotations:
        if not _is_key(str(key).lower()):
            yield Fault(("metadata", "annotations", key), "is not a valid annotation key")
    if sum(len(f"{key}{value}".encode()) for key, value in item.annotations.items()) > MAX_ANNOTATION_BYTES:
        yield Fault(("metadata", "annotations"), "may hold 256 KiB at most")


def _is_key(key: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    return bool(_KEY_NAME.fullmatch(name)) and (not slash or is_dns_subdomain(prefix))


def _mandatory(item: ApiObject, configuration: Configuration) -> Faults:
    if item.name not in MANDATORY:
        return
    stock = configuration.stock[item.ref]
    if isinstance(item, PriorityLevel) and item.exempt:
        item = replace(item, shares=0, lendable_percent=0, ignored=False)
    if item != stock:
        yield Fault(("spec",), f"{item.ref} is mandatory: the server refuses any change to its spec")


def _schema(schema: FlowSchema) -> Faults:
    spec = schema.body.get("spec") or {}
    if not 1 <= schema.precedence <= MAX_PRECEDENCE:
        yield Fault(("spec", "matchingPrecedence"), f"must be 1 to {MAX_PRECEDENCE}")
    elif schema.precedence == 1 and schema.name != EXEMPT:
        yield Fault(("spec", "matchingPrecedence"), '1 is reserved for the schema named "exempt"')
    if spec.get("distinguisherMethod") is not None:
        path = ("spec", "distinguisherMethod", "type")
        yield from _one_of(schema.distinguisher, ("ByUser", "ByNamespace"), path)
    if not is_dns_subdomain(schema.level):
        yield Fault(
            ("spec", "priorityLevelConfiguration", "name"), _SUBDOMAIN if schema.level else "is required"
        )
    for index, rule in enumerate(schema.rules):
        yield from _rule(rule, spec["rules"][index] or {}, ("spec", "rules", index))


def _rule(rule: Rule, written: Json, path: FieldPath) -> Faults:
    if not rule.subjects:
        yield Fault((*path, "subjects"), "needs at least one subject")
    for index, subject in enumerate(rule.subjects):
        yield from _subject(subject, written["subjects"][index] or {}, (*path, "subjects", index))
    if not rule.resource_rules and not rule.non_resource_rules:
        yield Fault(path, "needs at least one of resourceRules and nonResourceRules")
    for index, entry in enumerate(rule.resource_rules):
        yield from _resource_rule(entry, (*path, "resourceRules", index))
    for index, (verbs, urls) in enumerate(rule.non_resource_rules):
        yield from _values(verbs, (*path, "nonResourceRules", index, "verbs"), _verb_fault)
        yield from _values(urls, (*path, "nonResourceRules", index, "nonResourceURLs"), _url_fault)


def _subject(subject: Subject, written: Json, path: FieldPath) -> Faults:
    member = SUBJECT_MEMBERS.get(subject.kind)
    if member is None:
        yield from _one_of(subject.kind, tuple(SUBJECT_MEMBERS), (*path, "kind"))
        return
    for other in SUBJECT_MEMBERS.values():
        if other != member and written.get(other) is not None:
            yield Fault((*path, other), f"is forbidden when kind is {subject.kind}")
    if not subject.name:
        yield Fault((*path, member, "name"), f"is required when kind is {subject.kind}")
    if subject.kind == "ServiceAccount":
        if subject.name not in ("", "*") and not is_dns_subdomain(subject.name):
            yield Fault((*path, member, "name"), f'{_SUBDOMAIN}; or "*" alone')
        if not is_dns_label(subject.namespace):
            yield Fault((*path, member, "namespace"), _LABEL if subject.namespace else "is required")


def _resource_rule(entry: ResourceRule, path: FieldPath) -> Faults:
    yield from _values(entry.verbs, (*path, "verbs"), _verb_fault)
    yield from _values(entry.api_groups, (*path, "apiGroups"))
    yield from _values(entry.resources, (*path, "resources"))
    if entry.namespaces:
        yield from _values(entry.namespaces, (*path, "namespaces"), _namespace_fault)
    elif not entry.cluster_scope:
        yield Fault((*path, "namespaces"), "may be empty only with clusterScope: true")


def _values(values: tuple[str, ...], path: FieldPath, check: Callable[[str], str] | None = None) -> Faults:
    if not values:
        yield Fault(path, "needs at least one value")
    elif "*" in values:
        if len(values) > 1:
            yield Fault(path, '"*" must stand alone')
    elif check:
        for index, value in enumerate(values):
            if problem := check(value):
                yield Fault((*path, index), f'"{value}" {problem}')


def _verb_fault(verb: str) -> str:
    return "" if verb in VERBS else f"is not one of {', '.join(VERBS)}.{did_you_mean(verb, VERBS)}"


def _namespace_fault(namespace: str) -> str:
    return "" if is_dns_label(namespace) else _LABEL


def _url_fault(url: str) -> str:
    if not url.startswith("/"):
        return 'must start with "/"'
    if " " in url or "//" in url:
        return 'may hold no space and no "//"'
    return 'may use "*" only as a final "/*"' if "*" in url.removesuffix("/*") else ""


def _one_of(value: str | None, allowed: tuple[str, ...], path: FieldPath) -> Faults:
    if value not in allowed:
        yield Fault(path, f"must be {' or '.join(allowed)}" + (f', not "{value}"' if value else ""))


def _level(level: PriorityLevel, release: int) -> Faults:
    spec = level.body.get("spec") or {}
    version = version_of(level.body)
    yield from _one_of(spec.get("type"), ("Limited", "Exempt"), ("spec", "type"))
    if level.exempt != (level.name == EXEMPT):
        yield Fault(("spec", "type"), 'must be Exempt for the level named "exempt", and for no other')
    if PRESERVE_ZERO in level.annotations and version != "v1beta3" and release in SERVED["v1"]:
        yield Fault(("metadata", "annotations", PRESERVE_ZERO), "is allowed only in v1beta3")
    own, other = ("exempt", "limited") if level.exempt else ("limited", "exempt")
    if spec.get(other) is not None:
        yield Fault(("spec", other), f"is forbidden when type is {own.capitalize()}")
    if spec.get(own) is None:
        if not level.exempt:
            yield Fault(("spec", own), "is required when type is Limited")
        return
    path = ("spec", own)
    if level.shares < 0:
        yield Fault((*path, shares_field(version)), "must not be negative")
    elif level.shares == 0 and not level.exempt and release < FIRST_WITH_ZERO_SHARES:
        yield Fault((*path, shares_field(version)), "must be positive before Kubernetes 1.30")
    if not 0 <= level.lendable_percent <= 100:
        yield Fault((*path, "lendablePercent"), "must be 0 to 100")
    if not level.exempt:
        if (level.borrowing_limit_percent or 0) < 0:
            yield Fault((*path, "borrowingLimitPercent"), "must not be negative")
        yield from _limit_response(spec[own].get("limitResponse") or {}, level, (*path, "limitResponse"))


def _limit_response(response: Json, level: PriorityLevel, path: FieldPath) -> Faults:
    yield from _one_of(response.get("type"), ("Queue", "Reject"), (*path, "type"))
    if response.get("queuing") is None:
        if level.queuing:
            yield Fault((*path, "queuing"), "is required when type is Queue; {} gives the defaults")
    elif level.queuing:
        yield from _queuing(level.queuing, (*path, "queuing"))
    elif response.get("type") == "Reject":
        yield Fault((*path, "queuing"), "is forbidden when type is Reject")


def _queuing(queuing: Queuing, path: FieldPath) -> Faults:
    queues, hand, length = queuing
    if length < 1:
        yield Fault((*path, "queueLengthLimit"), "must be positive")
    if not 1 <= queues <= MAX_QUEUES:
        yield Fault((*path, "queues"), f"must be 1 to {MAX_QUEUES}")
    if hand < 1:
        yield Fault((*path, "handSize"), "must be positive")
    elif hand > queues >= 1:
        yield Fault((*path, "handSize"), f"{hand} (8 when unset) must not exceed queues, which is {queues}")
    elif queues > 1 and ceil(hand * log2(queues)) > MAX_HAND_BITS:
        most = int(MAX_HAND_BITS / log2(queues))
        yield Fault(
            (*path, "handSize"), f"may be {most} at most with {queues} queues: a hand is dealt from 60 bits"
        )
