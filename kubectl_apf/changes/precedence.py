"""Where a new schema must stand: ahead of all that now take its traffic, with no tie, and no further."""

from collections.abc import Iterable
from typing import NamedTuple

from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.identity import NODE_PREFIX, Identity
from kubectl_apf.flowcontrol.objects import (
    EXEMPT,
    FIRST_PRECEDENCE,
    LEADER_ELECTION,
    FlowSchema,
    Subject,
)
from kubectl_apf.protection.clients import node_identities
from kubectl_apf.protection.harm import reserved_schemas
from kubectl_apf.requestsets.index import RuleEntry, RuleIndex, entries_of, vocabulary_of
from kubectl_apf.requestsets.shadowing import in_order
from kubectl_apf.requestsets.words import with_precedence

# What `isolate` leaves of its client's traffic.
SPARED_LEVELS = (EXEMPT, LEADER_ELECTION)
# A schema for a spared level leaves room behind it, so that its client can still be isolated.
_ROOM = 10


class Placement(NamedTuple):
    precedence: int
    left: list[FlowSchema]
    """Schemas that keep their part of the subjects' own traffic."""
    earlier: list[FlowSchema]
    """Schemas that still come first for clients that they single out."""


def place(
    configuration: Configuration, draft: FlowSchema, given: int | None, spared: tuple[str, ...]
) -> Placement:
    """Traffic that now goes to the `spared` levels stays there."""
    index = RuleIndex(configuration, vocabulary_of(configuration, configuration.changed([draft])))
    wanted = list(entries_of(draft, index.space))
    if not wanted:
        raise ApfError("no request that APF classifies could match that rule")
    own = _takers(index, wanted, _own_identities(index, draft.subjects), index.everything)
    left = [
        schema
        for schema in own
        if schema.level in spared or (schema.level == EXEMPT and schema.precedence <= FIRST_PRECEDENCE)
    ]
    beaten = [schema for schema in own if schema not in left]
    if not beaten:
        raise ApfError(
            f"all of that traffic goes to {with_precedence(left)}, so a new schema would get none of it"
        )
    singled_out = index.members(draft.subjects).items()
    members = [taker for who, selection in singled_out for taker in _takers(index, wanted, [who], selection)]
    overlapping = _overlapping(index, wanted)
    tied = {schema.precedence: schema.name for schema in overlapping}
    custom = [schema for schema in overlapping if schema.ref not in configuration.stock]
    # A person's groups are not known, and a schema for one of them must not make this one useless.
    by_group = custom if any(map(_may_be_in_any_group, draft.subjects)) else []
    rivals = _overtaken([*members, *by_group], configuration)
    first = min([*beaten, *rivals], key=lambda schema: schema.rank)
    start = (
        max(first.precedence - _ROOM, FIRST_PRECEDENCE) if draft.level in SPARED_LEVELS else first.precedence
    )
    candidates = range(min(start, first.precedence - 1), FIRST_PRECEDENCE - 1, -1)
    best = next((precedence for precedence in candidates if precedence not in tied), None)
    if given is not None:
        ahead = [schema for schema in beaten if schema.precedence <= given]
        if ahead or given in tied:
            problem = f"is not ahead of {with_precedence(ahead)}" if ahead else f"ties with {tied[given]}"
            advice = f" Use {best}, or leave --precedence out." if best else ""
            raise ApfError(f"precedence {given} {problem}.{advice}")
        best = given
    if best is None:
        raise ApfError(
            f"there is no free precedence ahead of {with_precedence([first])}. Raise that schema's first."
        )
    if pulled := [schema for schema in left if schema.precedence > best]:
        raise ApfError(
            f"to get ahead of {with_precedence([first])}, it would also take traffic from {with_precedence(pulled)}.",
            f"Give that a matchingPrecedence below {best - 1} first, or narrow this with --verb or --resource.",
            "To take that traffic too, add --everything.",
        )
    earlier = {
        schema.name: schema
        for schema in (*members, *custom)
        if schema.precedence < best and schema not in left
    }
    return Placement(best, left, sorted(earlier.values(), key=lambda schema: schema.rank))


def prove(after: Configuration, schema: FlowSchema, left: list[FlowSchema]) -> None:
    """On the finished configuration, only the schemas that are meant to keep their part get any."""
    index = RuleIndex(after)
    wanted = list(index.select(index.of(schema.name)))
    takers = _takers(index, wanted, _own_identities(index, schema.subjects), index.ahead_of(schema.name))
    if others := [taker for taker in takers if taker not in left]:
        raise ApfError(f"{with_precedence(others)} would still take some of that traffic from {schema.name}")


def _own_identities(index: RuleIndex, subjects: tuple[Subject, ...]) -> list[Identity]:
    identities = index.identities(subjects)
    nodes = [identity.user for identity in identities if identity.user.startswith(NODE_PREFIX)]
    return identities + [node_identities(node)[0] for node in nodes]


def _may_be_in_any_group(subject: Subject) -> bool:
    return subject.kind == "User" and subject.name != "*" and not subject.name.startswith("system:")


def _takers(
    index: RuleIndex, wanted: list[RuleEntry], identities: Iterable[Identity], selection: int
) -> list[FlowSchema]:
    return in_order(
        taker
        for identity in identities
        for entry in wanted
        for taker, _ in index.takers(identity, entry.box, selection)
    )


def _overtaken(members: list[FlowSchema], configuration: Configuration) -> list[FlowSchema]:
    """Of the schemas that may take some of the same clients: those behind all that the cluster itself depends on."""
    if not members:
        return []
    reserved = reserved_schemas(configuration)
    vital = [schema.precedence for schema in members if schema.level == EXEMPT or schema.name in reserved]
    return [schema for schema in members if schema.precedence > max(vital, default=FIRST_PRECEDENCE) + _ROOM]


def _overlapping(index: RuleIndex, wanted: list[RuleEntry]) -> list[FlowSchema]:
    """The schemas that match some of the same requests, even if only for a client with two memberships."""
    return in_order(
        rival
        for entry in wanted
        for subject in entry.subjects
        for identity in index.clients.smallest(subject)
        for rival, _, _ in index.contests(subject, entry.box, index.matching_any_like(identity))
    )
