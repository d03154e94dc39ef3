"""Rules on whether traffic gets as far as the schema that was written for it."""

from collections import defaultdict
from collections.abc import Iterator

from kubectl_apf.flowcontrol.identity import AUTHENTICATED, SERVICE_ACCOUNTS
from kubectl_apf.flowcontrol.matching import subjects_of
from kubectl_apf.flowcontrol.objects import (
    CATCH_ALL,
    EXEMPT,
    FIRST_PRECEDENCE,
    LEADER_ELECTION,
    FlowSchema,
    Subject,
)
from kubectl_apf.lint.registry import Context, Problem, Severity, about_entry, routing_rule
from kubectl_apf.requestsets.examples import Example, example_in
from kubectl_apf.requestsets.index import RuleEntry, RuleIndex
from kubectl_apf.requestsets.requests import request_set
from kubectl_apf.requestsets.shadowing import in_order, takers_of
from kubectl_apf.requestsets.space import contains
from kubectl_apf.requestsets.words import (
    describe_clients,
    describe_requests,
    describe_subject,
    with_precedence,
)
from kubectl_apf.text import phrase

_PRECEDENCE = ("spec", "matchingPrecedence")
_ACCOUNTS = Subject("Group", SERVICE_ACCOUNTS)


def _go_ahead(context: Context, schema: FlowSchema, takers: list[FlowSchema]) -> str:
    """The least move that works. It leaves leases, exempt traffic and narrower rules where they are, if it can."""
    index = context.index
    own = list(index.select(index.of(schema.name)))
    # Nothing gets ahead of exempt and probes, and their traffic is not limited anyway.
    beatable = [taker for taker in takers if taker.precedence > FIRST_PRECEDENCE]
    if not beatable:
        return "Narrow the earlier schema"
    to_beat = next((taker for taker in beatable if not _may_stay_ahead(index, taker, own)), beatable[-1])
    rivals = 0
    for entry in own:
        for identity in index.identities(entry.subjects):
            rivals |= index.table.near(entry.box, index.matching_any_like(identity, combined=False))
    for precedence in range(to_beat.precedence - 1, FIRST_PRECEDENCE - 1, -1):
        if not rivals & context.by_precedence.get(precedence, 0):
            return f"Set matchingPrecedence to {precedence}"
    return "Narrow the earlier schema"


def _may_stay_ahead(index: RuleIndex, taker: FlowSchema, own: list[RuleEntry]) -> bool:
    return taker.level in (EXEMPT, LEADER_ELECTION) or all(
        any(_carved_out(index, theirs, entry) for entry in own)
        for theirs in index.select(index.of(taker.name))
    )


def _cause(takers: list[FlowSchema]) -> FlowSchema | None:
    return next((taker for taker in takers if taker.origin), None)


@routing_rule
def shadowed(context: Context) -> Iterator[Problem]:
    """No request with a real credential can reach the schema. The answer is exact: it counts cover by
    several earlier schemas together, and by the groups that a credential implies. An error, or a warning when
    the schema is stock or its traffic ends in the same level anyway. `catch-all` is shadowed by design.
    """
    index = context.index
    for schema in context.configuration.active_schemas:
        if schema.name != CATCH_ALL and schema.name in context.shadowed:
            takers = takers_of(index, schema)
            entry = next(index.select(index.of(schema.name)))
            stock = context.is_stock(schema)
            harmless = stock or all(taker.level == schema.level for taker in takers)
            yield Problem(
                Severity.WARNING if harmless else Severity.ERROR,
                schema,
                phrase(
                    f"no request can reach it at {schema.precedence}: all go to ",
                    with_precedence(takers),
                    " first",
                ),
                "Narrow the earlier schema."
                if stock
                else f"{_go_ahead(context, schema, takers)}, or delete this schema.",
                _PRECEDENCE,
                example=example_in([entry.box], index.identities(entry.subjects)[0], index.space),
                cause=_cause(takers),
            )


@routing_rule
def partly_shadowed(context: Context) -> Iterator[Problem]:
    """Warning. The schema receives some traffic, but none for a subject, verb, resource, namespace or URL
    that it names, because a broader schema sends that to another level first. A narrow rule that is carved
    out ahead of a broad one is how APF is meant to be used, and is not reported.
    """
    index = context.index
    for schema in context.custom_schemas:
        if schema.name in context.shadowed:
            continue
        for entry in index.select(index.of(schema.name)):
            yield from _lost_parts(context, entry)


def _lost_parts(context: Context, entry: RuleEntry) -> list[Problem]:
    problems = [problem for subject in entry.subjects if (problem := _lost_part(context, entry, subject))]
    if not problems and _may_lose_accounts(context.index, entry):
        problem = _lost_part(context, entry, _ACCOUNTS)
        return [problem] if problem else []
    return problems


def _may_lose_accounts(index: RuleIndex, entry: RuleEntry) -> bool:
    """Whoever routes one resource for "all users" means service accounts too, and often loses just those."""

    def in_the_way(subject: Subject) -> int:
        return index.in_the_way(entry.schema.name, index.clients.smallest(subject)[0])

    return entry.box not in (index.space.every_resource, index.space.every_url) and any(
        subject.name in ("*", AUTHENTICATED)
        and not subject.namespace
        and in_the_way(subject) != in_the_way(_ACCOUNTS)
        for subject in entry.subjects
    )


def _lost_part(context: Context, entry: RuleEntry, subject: Subject) -> Problem | None:
    index, schema = context.index, entry.schema
    identity = index.clients.smallest(subject)[0]
    ahead = index.in_the_way(schema.name, identity)
    for part in index.table.covered_slices(entry.box, ahead):
        unintended = [
            (taker, shared)
            for taker, shared in index.takers(identity, part, ahead)
            if taker.schema.level != schema.level and not _carved_out(index, taker, entry)
        ]
        if unintended:
            takers = in_order(taker for taker, _ in unintended)
            first, shared = unintended[0]
            return Problem(
                Severity.WARNING,
                schema,
                phrase(
                    f"for {describe_subject(subject)}, it never receives ",
                    describe_requests(request_set(part, index.space)),
                    ": that goes to ",
                    with_precedence(takers),
                    " first",
                ),
                f"{_go_ahead(context, schema, takers)}, or take that part out of the rule.",
                entry.path,
                about_entry(entry, subject),
                index.example_past(index.in_the_way(first.schema.name, identity), identity, shared),
            )
    return None


def _carved_out(index: RuleIndex, taker: RuleEntry, entry: RuleEntry) -> bool:
    """Whether the earlier rule is strictly the narrower one, or nothing could get ahead of it."""

    def within(inner: RuleEntry, outer: RuleEntry) -> bool:
        clients = index.identities(inner.subjects)
        return contains(outer.box, inner.box) and all(
            subjects_of(client) & set(outer.subjects) for client in clients
        )

    return taker.schema.precedence <= FIRST_PRECEDENCE or (within(taker, entry) and not within(entry, taker))


@routing_rule
def precedence_tie(context: Context) -> Iterator[Problem]:
    """Two schemas with the same precedence and different levels match the same request, so the order of
    their names decides, and a rename would move traffic. A warning, or information when it takes a client
    with two memberships at once, such as a member of two groups.
    """
    index = context.index
    by_level: dict[str, int] = defaultdict(int)
    stock = 0
    for schema in context.configuration.active_schemas:
        by_level[schema.level] |= index.of(schema.name)
        stock |= index.of(schema.name) if context.is_stock(schema) else 0
    for schema in context.custom_schemas:
        if index.of(schema.name):
            # A tie is reported once: on the loser, unless that is a stock schema.
            rivals = context.by_precedence[schema.precedence] & ~by_level[schema.level]
            rivals &= index.ahead_of(schema.name) | stock
            ties = [
                _tie_problem(index, schema, *tie)
                for entry in index.select(index.of(schema.name) if rivals else 0)
                for subject in entry.subjects
                if (tie := _tie(index, entry, subject, rivals))
            ]
            # One new precedence ends them all, so ties that need two memberships add nothing to a plain one.
            yield from [tie for tie in ties if tie.severity is Severity.WARNING] or ties[:1]


def _tie(
    index: RuleIndex, entry: RuleEntry, subject: Subject, rivals: int
) -> tuple[FlowSchema, Example] | None:
    """One tie, for a client with a single membership if there is one. All of them would be quadratic."""
    for combined in (False, True):
        for own in index.clients.smallest(subject):
            selection = rivals & index.matching_any_like(own, combined=combined)
            for rival, example in _contested(index, entry, subject, selection):
                if index.clients.is_combined(example.identity) == combined:
                    return rival, example
    return None


def _contested(
    index: RuleIndex, entry: RuleEntry, subject: Subject, rivals: int
) -> Iterator[tuple[FlowSchema, Example]]:
    for rival, shared, identity in index.contests(subject, entry.box, rivals):
        winner = min(entry.schema, rival.schema, key=lambda schema: schema.rank)
        if example := index.example_past(index.in_the_way(winner.name, identity), identity, shared):
            yield rival.schema, example


def _tie_problem(index: RuleIndex, schema: FlowSchema, rival: FlowSchema, example: Example) -> Problem:
    outcome = "wins" if schema.rank < rival.rank else "loses"
    return Problem(
        Severity.INFO if index.clients.is_combined(example.identity) else Severity.WARNING,
        schema,
        f"it ties with {rival.name} (level {rival.level}) at {schema.precedence} for "
        f"{describe_clients(index.clients.represented_by(example.identity))}, and {outcome} by name alone",
        f"Set matchingPrecedence below {schema.precedence} to win, or above it to yield.",
        _PRECEDENCE,
        rival.name,
        example,
        rival,
    )
