"""Rules on schemas that work, but probably catch less, or more, than was meant."""

from collections.abc import Iterator

from kubectl_apf.command import apf
from kubectl_apf.flowcontrol.identity import MASTERS
from kubectl_apf.flowcontrol.matching import covers_url
from kubectl_apf.flowcontrol.objects import EXEMPT, LEADER_ELECTION, NonResourceRule, ResourceRule, Subject
from kubectl_apf.flowcontrol.requests import HEALTH_URLS
from kubectl_apf.lint.dead_values import Catalog, matches_nothing
from kubectl_apf.lint.registry import Context, Problem, Severity, about_entry, routing_rule, rule
from kubectl_apf.requestsets.clients import is_broad
from kubectl_apf.requestsets.examples import Example
from kubectl_apf.requestsets.index import RuleEntry
from kubectl_apf.requestsets.space import Box
from kubectl_apf.requestsets.words import describe_entry, describe_subject
from kubectl_apf.text import phrase


def _working_entries(context: Context) -> Iterator[RuleEntry]:
    catalog = Catalog(context.facts)
    return (entry for entry in context.custom_entries if not matches_nothing(entry.written, catalog))


def _received(context: Context, entry: RuleEntry, subject: Subject) -> Example | None:
    """A request that the entry really takes from a client of the subject."""
    index, name = context.index, entry.schema.name
    for identity in index.clients.smallest(subject) if index.of(name) else ():
        if example := index.example_past(index.in_the_way(name, identity), identity, entry.box):
            return example
    return None


def _missed(context: Context, entry: RuleEntry, box: Box) -> Example | None:
    """A request in the box that neither this schema nor an earlier one takes."""
    index, name = context.index, entry.schema.name
    if not index.of(name):
        return None
    for identity in index.identities(entry.subjects):
        covering = (index.ahead_of(name) | index.of(name)) & index.matching(identity)
        if example := index.example_past(covering, identity, box):
            landing = context.landing(example)
            if landing and landing.level != entry.schema.level:
                return example
    return None


@routing_rule
def missing_cluster_scope(context: Context) -> Iterator[Problem]:
    """Warning. A rule lists or watches in `namespaces: ["*"]` without `clusterScope: true`. It misses requests
    across all namespaces, which are the expensive ones, and the kind that controllers send.
    """
    space = context.index.space
    for entry in _working_entries(context):
        if entry.box.scopes == space.namespaced:
            across = entry.box._replace(
                scopes=space.cluster, verbs=entry.box.verbs & space.verbs.of(["list", "watch"])
            )
            if example := _missed(context, entry, across):
                message = phrase(
                    'namespaces: ["*"] does not cover requests across all namespaces, or cluster-scoped ones, in: ',
                    describe_entry(entry.written),
                )
                yield Problem(
                    Severity.WARNING,
                    entry.schema,
                    message,
                    "Add clusterScope: true.",
                    entry.path,
                    about_entry(entry),
                    example,
                )


@routing_rule
def list_without_watch(context: Context) -> Iterator[Problem]:
    """Information. A rule covers `list` and not `watch`, so the watch that follows each list lands elsewhere.
    That is right for fencing in lists, and a gap when the schema is meant to protect a controller.
    """
    watch = context.index.space.verbs.of(["watch"])
    for entry in _working_entries(context):
        lists = isinstance(entry.written, ResourceRule) and "list" in entry.written.verbs
        if lists and (example := _missed(context, entry, entry.box._replace(verbs=watch))):
            message = phrase(
                "it covers list but not watch, so the watch that follows a list lands elsewhere: ",
                describe_entry(entry.written),
            )
            fix = "Add watch to verbs, unless only lists are meant."
            yield Problem(
                Severity.INFO, entry.schema, message, fix, (*entry.path, "verbs"), about_entry(entry), example
            )


@rule
def no_distinguisher(context: Context) -> Iterator[Problem]:
    """A schema for several clients has no `distinguisherMethod`, though its level has queues. All of them
    are one flow, so one can crowd out the rest. A warning for a whole class of clients, else information.
    """
    for schema in context.custom_schemas:
        level = context.configuration.levels.get(schema.level)
        subjects = schema.subjects
        several = len(subjects) > 1 or any(
            subject.kind == "Group" or subject.name == "*" for subject in subjects
        )
        if several and not schema.distinguisher and level and level.queuing and level.queuing.queues > 1:
            yield Problem(
                Severity.WARNING if any(map(is_broad, subjects)) else Severity.INFO,
                schema,
                f"all its clients are one flow in the queues of {level.name}, so one can crowd out the rest",
                "Add distinguisherMethod: {type: ByUser}.",
                ("spec",),
            )


@routing_rule
def broad_exemption(context: Context) -> Iterator[Problem]:
    """A schema sends much traffic to `exempt`, where nothing limits it and it squeezes every other level. An
    error for a whole class of clients on resources. A warning for such a class on URLs other than the health
    checks, and for one client on every resource.
    """
    exempted = [entry for entry in context.custom_entries if entry.schema.level == EXEMPT]
    exempted.sort(key=lambda entry: isinstance(entry.written, NonResourceRule))
    # Who is exempt for resources is not reported again for URLs.
    on_resources = set()
    for entry in exempted:
        written, schema = entry.written, entry.schema
        for subject in entry.subjects:
            is_url = isinstance(written, NonResourceRule)
            if not _is_much(subject, written) or (is_url and (schema.name, subject) in on_resources):
                continue
            if example := _received(context, entry, subject):
                if not is_url:
                    on_resources.add((schema.name, subject))
                yield Problem(
                    Severity.ERROR if is_broad(subject) and not is_url else Severity.WARNING,
                    schema,
                    phrase(
                        f"it exempts {describe_subject(subject)} for ",
                        describe_entry(written),
                        ": nothing would stop that traffic from overloading the server",
                    ),
                    phrase("Give it a level of its own (", apf("isolate"), "), or narrow the rule."),
                    entry.path,
                    about_entry(entry, subject),
                    example,
                )


def _is_much(subject: Subject, written: ResourceRule | NonResourceRule) -> bool:
    if subject.name == MASTERS:
        return False
    if isinstance(written, NonResourceRule):
        return is_broad(subject) and not all(covers_url(HEALTH_URLS, url) for url in written.urls)
    return is_broad(subject) or ("*" in written.resources and "*" in written.api_groups)


@routing_rule
def leader_election_misuse(context: Context) -> Iterator[Problem]:
    """Warning. Traffic other than leases goes to `leader-election`. That level is small, and controllers lose
    their leases when it is busy. Gets and updates of the old ConfigMap and Endpoints locks are only information.
    """
    for entry in context.custom_entries:
        written = entry.written
        resources = set(written.resources) if isinstance(written, ResourceRule) else {"*"}
        if entry.schema.level != LEADER_ELECTION or resources == {"leases"}:
            continue
        if any(_received(context, entry, subject) for subject in entry.subjects):
            lists = not {"*", "list", "watch"}.isdisjoint(written.verbs)
            old_locks = resources <= {"leases", "configmaps", "endpoints"} and not lists
            yield Problem(
                Severity.INFO if old_locks else Severity.WARNING,
                entry.schema,
                phrase(
                    "it sends ",
                    describe_entry(written),
                    " to leader-election, where it can delay lease renewals",
                ),
                phrase(
                    "Send only leases there: ",
                    apf("create", "flowschema", "NAME", "--preset", "leader-election"),
                ),
                entry.path,
                about_entry(entry),
            )
