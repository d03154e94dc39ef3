"""The rule on values that pass validation and match no real request."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from kubectl_apf.command import kubectl
from kubectl_apf.flowcontrol.identity import (
    ANONYMOUS,
    AUTHENTICATED,
    MASTERS,
    NODES,
    SERVICE_ACCOUNT_PREFIX,
    SERVICE_ACCOUNTS,
    UNAUTHENTICATED,
    split_service_account,
)
from kubectl_apf.flowcontrol.matching import covers, url_prefix
from kubectl_apf.flowcontrol.objects import (
    UNPUBLISHED,
    FieldPath,
    NonResourceRule,
    ResourceRule,
    Rule,
    Subject,
)
from kubectl_apf.flowcontrol.requests import BYPASSING_SUBRESOURCES
from kubectl_apf.flowcontrol.resources import Resource
from kubectl_apf.lint.registry import Context, Facts, Problem, Severity, routing_rule
from kubectl_apf.requestsets.space import URL_VERBS, resource_occurs, url_occurs
from kubectl_apf.text import Text, phrase

_VERSION = re.compile(r"v\d+((alpha|beta)\d+)?")
_COLLECTION_VERBS = {"*", "list", "watch", "deletecollection"}
_RBAC_RESOURCES = {
    "": ("users", "groups"),
    "authentication.k8s.io": ("userextras", "uids"),
    "certificates.k8s.io": ("signers",),
}
_GROUP_NAMES = (AUTHENTICATED, UNAUTHENTICATED, MASTERS, NODES)


class Mismatch(NamedTuple):
    why: str
    fix: Text
    severity: Severity = Severity.WARNING


class Catalog:
    def __init__(self, facts: Facts) -> None:
        self.discovered = facts.discovered
        self.groups = {resource.api_group for resource in facts.resources}
        self.by_name: dict[str, list[Resource]] = defaultdict(list)
        self.by_alias: dict[str, list[Resource]] = defaultdict(list)
        for resource in facts.resources:
            self.by_name[resource.name].append(resource)
            for alias in resource.aliases:
                self.by_alias[alias].append(resource)


@routing_rule
def never_matches(context: Context) -> Iterator[Problem]:
    """Warning. A value passes validation and matches no real request: `pods/*`, `*/status`, the group `core`
    or `apps/v1`, a singular or capitalised resource, a subresource that bypasses APF, a verb that no URL has,
    a name that only RBAC knows, such as `widgets/finalizers`, a glob in a name, or the wrong scope for a
    resource. On a live cluster names are checked against discovery; an unknown group is only information, since
    its CRD may not be installed yet.
    """
    catalog = Catalog(context.facts)
    for schema in context.custom_schemas:
        if not schema.rules and UNPUBLISHED not in schema.annotations:
            yield Problem(
                Severity.WARNING, schema, "it has no rules, so it matches nothing", "Add a rule.", ("spec",)
            )
        seen: Counter[str] = Counter()
        for index, written in enumerate(schema.rules):
            for path, value, mismatch in _dead_values(written, catalog, context.configuration.release):
                if mismatch:
                    message = f'"{value}" never matches: {mismatch.why}'
                    # Positions are left out, so that a fault stays the same when its rule moves.
                    field = ".".join(step for step in path if isinstance(step, str))
                    about = f"{field}={value}"
                    seen[about] += 1
                    if seen[about] > 1:
                        about += f"#{seen[about]}"
                    yield Problem(
                        mismatch.severity,
                        schema,
                        message,
                        mismatch.fix,
                        ("spec", "rules", index, *path),
                        about,
                    )


def matches_nothing(entry: ResourceRule | NonResourceRule, catalog: Catalog) -> bool:
    """Whether `never-matches` warns of all its groups or all its resources, so that its gaps mean nothing yet."""

    def all_warn(mismatches: Iterable[Mismatch | None]) -> bool:
        return all(mismatch and mismatch.severity is Severity.WARNING for mismatch in mismatches)

    return isinstance(entry, ResourceRule) and (
        all_warn(_group(group, catalog) for group in entry.api_groups)
        or all_warn(_resource(resource, entry, catalog) for resource in entry.resources)
    )


def _dead_values(
    written: Rule, catalog: Catalog, release: int
) -> Iterator[tuple[FieldPath, str, Mismatch | None]]:
    for index, subject in enumerate(written.subjects):
        yield ("subjects", index), subject.name, _subject(subject)
    for index, entry in enumerate(written.resource_rules):
        path = ("resourceRules", index)
        if "proxy" in entry.verbs:
            yield (*path, "verbs"), "proxy", Mismatch("that verb bypasses APF", "Remove it.")
        for position, group in enumerate(entry.api_groups):
            yield (*path, "apiGroups", position), group, _group(group, catalog)
        for position, resource in enumerate(entry.resources):
            yield (*path, "resources", position), resource, _resource(resource, entry, catalog)
    for index, urls in enumerate(written.non_resource_rules):
        yield from _urls(urls, ("nonResourceRules", index), release)


def _subject(subject: Subject) -> Mismatch | None:
    kind, name, _ = subject
    as_account = 'Use kind ServiceAccount, with the name "*" for all of a namespace.'
    if "*" in name and name != "*":
        fix = as_account if name.startswith("system:serviceaccount") else "List each name, or use a group."
        return Mismatch('names are compared exactly, and only "*" alone is a wildcard', fix)
    if name != name.strip():
        return Mismatch("it has a space at one end", "Remove the space.")
    if kind == "User" and (name in _GROUP_NAMES or name.startswith(SERVICE_ACCOUNTS)):
        return Mismatch("that is a group's name, not a user's", "Use kind Group.")
    if kind == "Group" and name == ANONYMOUS:
        return Mismatch("that is a user's name, not a group's", f"Use the group {UNAUTHENTICATED}.")
    if name.startswith(SERVICE_ACCOUNT_PREFIX) and (kind == "Group" or not split_service_account(name)):
        return Mismatch(f"no service account has that {kind.lower()} name", as_account)
    return None


def _group(group: str, catalog: Catalog) -> Mismatch | None:
    if group == "*" or group in catalog.groups:
        return None
    name, slash, _ = group.partition("/")
    if name == "core" or _VERSION.fullmatch(name):
        return Mismatch("the core API group is the empty string", 'Write "".')
    if slash:
        return Mismatch("an API group has no version", f'Write "{name}".')
    if "*" in group:
        return Mismatch('only "*" alone is a wildcard', "List each group.")
    if group != group.lower():
        return Mismatch("API groups are lower-case", f'Write "{group.lower()}".')
    # A CRD's group must have a dot, so "rbac" cannot be one that is yet to come.
    if longer := [
        known for known in sorted(catalog.groups) if known.startswith(f"{group}.") and "." not in group
    ]:
        return Mismatch("an API group goes by its full name", f'Write "{longer[0]}".')
    if "." not in group and (similar := get_close_matches(group, catalog.groups, 1, 0.8)):
        return Mismatch("there is no such API group", f'Write "{similar[0]}".')
    if catalog.discovered:
        fix = "Check the spelling, unless its CRD is yet to be installed."
        return Mismatch("this cluster does not serve that API group now", fix, Severity.INFO)
    return None


def _resource(resource: str, entry: ResourceRule, catalog: Catalog) -> Mismatch | None:
    return (
        _pattern(resource)
        or _only_in_rbac(resource, entry, catalog)
        or _name(resource, entry, catalog)
        or _use(resource, entry, catalog)
    )


def _only_in_rbac(resource: str, entry: ResourceRule, catalog: Catalog) -> Mismatch | None:
    """Rules are often copied from a Role, which also names what only admission and impersonation ask about."""
    name, _, subresource = resource.partition("/")
    served = any(subresource in found.subresources for found in _found(name, entry, catalog))
    invented = all(name in _RBAC_RESOURCES.get(group, ()) for group in entry.api_groups)
    if invented or (subresource == "finalizers" and not served):
        return Mismatch("it exists only in RBAC, and no request has it", "Remove it.")
    return None


def _pattern(resource: str) -> Mismatch | None:
    if resource == "*":
        return None
    if "*" in resource:
        return Mismatch(
            'resources are compared exactly, and only "*" alone is a wildcard', "List each subresource."
        )
    if resource.partition("/")[2] in BYPASSING_SUBRESOURCES:
        return Mismatch("that subresource is long-running, and bypasses APF", "Remove it.")
    if not resource_occurs(resource):
        return Mismatch("no request has that resource", "Write RESOURCE or RESOURCE/SUBRESOURCE.")
    return None


def _name(resource: str, entry: ResourceRule, catalog: Catalog) -> Mismatch | None:
    name, slash, subresource = resource.partition("/")
    if name == "*" or not catalog.groups or _found(name, entry, catalog):
        return None
    lower = name.lower()
    meant = [
        served for served in catalog.by_alias.get(lower, ()) if covers(entry.api_groups, served.api_group)
    ]
    if meant or lower != name:
        plural = f"{meant[0].name if meant else lower}{slash}{subresource}"
        return Mismatch("a resource goes by its lower-case plural", f'Write "{plural}".')
    if "." in name:
        return Mismatch("the API group is not part of the resource", "Put the group under apiGroups.")
    if not set(entry.api_groups) <= catalog.groups:
        fix = "Check the spelling, unless its CRD is yet to be installed."
        unknown = catalog.discovered and "*" in entry.api_groups
        return (
            Mismatch("this cluster does not serve that resource now", fix, Severity.INFO) if unknown else None
        )
    if elsewhere := catalog.by_name.get(name):
        group = elsewhere[0].api_group
        return Mismatch(
            f'it is in the API group "{group}", which the rule lacks', f'Add "{group}" to apiGroups.'
        )
    siblings = [known for known in catalog.by_name if _found(known, entry, catalog)]
    if similar := get_close_matches(name, siblings, 1, 0.85):
        return Mismatch("its API group has no such resource", f'Write "{similar[0]}".')
    if catalog.discovered:
        # One CRD of a group can be installed before another. The groups without a dot have no CRDs.
        severity = Severity.INFO if any("." in group for group in entry.api_groups) else Severity.WARNING
        return Mismatch(
            "this cluster does not serve it in that API group",
            phrase("See: ", kubectl("api-resources")),
            severity,
        )
    return None


def _found(name: str, entry: ResourceRule, catalog: Catalog) -> list[Resource]:
    return [served for served in catalog.by_name.get(name, ()) if covers(entry.api_groups, served.api_group)]


def _use(resource: str, entry: ResourceRule, catalog: Catalog) -> Mismatch | None:
    """A real resource, with a subresource, verbs or a scope that its requests never have."""
    name, _, subresource = resource.partition("/")
    verbs = set(entry.verbs)
    if subresource and verbs <= {"list", "deletecollection"}:
        return Mismatch(
            "a subresource has no collection to list or delete", "Use get, update, patch or create."
        )
    if name == "namespaces":
        if not entry.namespaces and (subresource or not verbs & {*_COLLECTION_VERBS, "create"}):
            return Mismatch("a request for one Namespace counts as inside it", 'Add namespaces: ["*"].')
        if not entry.cluster_scope and verbs <= {"list", "watch", "create"}:
            return Mismatch("listing and creating Namespaces is cluster-scoped", "Add clusterScope: true.")
        return None
    found = _found(name, entry, catalog)
    if found and subresource and not any(subresource in served.subresources for served in found):
        known = ", ".join(part for part in found[0].subresources if part not in BYPASSING_SUBRESOURCES)
        return Mismatch(
            f"{name} has no such subresource, and objects' names play no part", f"It has: {known or 'none'}."
        )
    if found and not entry.cluster_scope and not any(served.namespaced for served in found):
        return Mismatch(
            "it is cluster-scoped, and the rule covers only namespaces", "Add clusterScope: true."
        )
    collection = not subresource and verbs & {"*", "list", "watch"}
    if found and not entry.namespaces and not collection and all(served.namespaced for served in found):
        return Mismatch(
            "those requests always have a namespace, and the rule covers none", 'Add namespaces: ["*"].'
        )
    return None


def _urls(
    entry: NonResourceRule, path: FieldPath, release: int
) -> Iterator[tuple[FieldPath, str, Mismatch | None]]:
    for position, verb in enumerate(entry.verbs):
        if verb not in ("*", *URL_VERBS):
            mismatch = Mismatch(
                "on a URL the verb is the HTTP method",
                'Use get, patch or delete; only "*" covers POST and PUT.',
            )
            yield (*path, "verbs", position), verb, mismatch
    for position, url in enumerate(entry.urls):
        where = (*path, "nonResourceURLs", position)
        if "?" in url:
            yield where, url, Mismatch("the query string plays no part", "Remove it.")
        elif url.startswith("/debug/pprof/"):
            yield where, url, Mismatch("profiling requests bypass APF", "Remove it.")
        elif (
            url != "*"
            and "%" not in url
            and not url_occurs(url_prefix(url), release)
            and url != "/debug/pprof"
        ):
            yield where, url, Mismatch("that path is a resource request", "Use resourceRules.")
