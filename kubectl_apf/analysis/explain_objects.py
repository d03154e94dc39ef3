"""What a schema receives, what a level offers, and where a client's traffic goes."""

from typing import NamedTuple

from kubectl_apf.analysis.moves import Move, find_moves
from kubectl_apf.analysis.seats import LevelSeats, SeatReport
from kubectl_apf.analysis.sets.claims import Claims, claims_of, vocabulary_of
from kubectl_apf.analysis.sets.shadowing import in_order
from kubectl_apf.analysis.sets.space import intersect
from kubectl_apf.analysis.sets.traffic import Traffic, boxes_for, traffic_of, traffic_reaching
from kubectl_apf.analysis.sets.words import describe_rule
from kubectl_apf.flowcontrol.autoupdate import AutoUpdate, autoupdate_state
from kubectl_apf.flowcontrol.configuration import Configuration, SeatsSource
from kubectl_apf.flowcontrol.identity import Identity
from kubectl_apf.flowcontrol.matching import subjects_of
from kubectl_apf.flowcontrol.objects import UNPUBLISHED, FlowSchema, Queuing
from kubectl_apf.flowcontrol.sharding import crowd_out_odds
from kubectl_apf.flowcontrol.versions import FIRST_WITH_BORROWING

HEAVY_FLOWS = (1, 4, 16)


class Share(NamedTuple):
    """The traffic that goes to one schema."""

    flow_schema: str
    priority_level: str
    traffic: tuple[Traffic, ...]


class SchemaStory(NamedTuple):
    name: str
    priority_level: str
    missing_level: bool
    precedence: int
    distinguisher: str | None
    autoupdate: AutoUpdate
    rules: tuple[str, ...]
    unpublished: bool
    receives: tuple[Traffic, ...]
    taken_by: tuple[Share, ...]
    without_it: tuple[Move, ...]


class Feeder(NamedTuple):
    name: str
    precedence: int
    distinguisher: str | None


class LevelStory(NamedTuple):
    name: str
    autoupdate: AutoUpdate
    server_seats: int
    server_seats_source: SeatsSource
    total_shares: int
    seats: LevelSeats
    borrows: bool
    """False before 1.26, where the nominal limit is the limit."""
    lendable_percent: int
    borrowing_limit_percent: int | None
    unpublished: bool
    flow_schemas: tuple[Feeder, ...]
    queuing: Queuing | None
    queued_per_flow: int
    crowd_out_odds: dict[str, float]
    """By the number of heavy flows."""


class SubjectStory(NamedTuple):
    user: str
    groups: tuple[str, ...]
    flow_schemas: tuple[Share, ...]
    unpublished: tuple[str, ...]


def explain_schema(configuration: Configuration, name: str) -> SchemaStory:
    schema = configuration.schema(name)
    vocabulary = vocabulary_of(configuration)
    claims = Claims(configuration, vocabulary)
    own = claims.identities(schema.subjects)
    receives = (traffic_of(claims, name, identity) for identity in own)
    return SchemaStory(
        name,
        schema.level,
        configuration.dangles(schema),
        schema.precedence,
        schema.distinguisher,
        autoupdate_state(schema, configuration),
        tuple(map(describe_rule, schema.rules)),
        UNPUBLISHED in schema.annotations,
        tuple(filter(None, receives)),
        _taken(claims, schema, own),
        find_moves(claims, Claims(configuration.changed(delete=[schema.ref]), vocabulary)),
    )


def _taken(claims: Claims, schema: FlowSchema, own: list[Identity]) -> tuple[Share, ...]:
    """What the schema's rules match and other schemas get, from its subjects and from their members."""
    wanted = list(claims_of(schema, claims.space))
    rivals = claims.ahead_of(schema.name) if claims.of(schema.name) else claims.everything
    found: dict[str, tuple[FlowSchema, list[Traffic]]] = {}
    # A member is worth a line only under a schema that singles it out.
    for identity, selection in (
        {each: claims.matching(each) for each in own} | claims.members(schema.subjects)
    ).items():
        boxes = [claim.box for claim in wanted if subjects_of(identity) & set(claim.subjects)]
        for taker in in_order(each for box in boxes for each, _ in claims.meeting(box, rivals & selection)):
            theirs = boxes_for(claims, taker.name, identity)
            shared = (part for a in boxes for b in theirs if (part := intersect(a, b)))
            if traffic := traffic_reaching(identity, shared, [(claims, taker.name)]):
                found.setdefault(taker.name, (taker, []))[1].append(traffic)
    ordered = sorted(found.values(), key=lambda pair: pair[0].rank)
    return tuple(Share(taker.name, taker.level, tuple(parts)) for taker, parts in ordered)


def explain_level(configuration: Configuration, report: SeatReport, name: str) -> LevelStory:
    level = configuration.level(name)
    queuing = level.queuing
    return LevelStory(
        name,
        autoupdate_state(level, configuration),
        report.server_seats,
        report.server_seats_source,
        report.total_shares,
        report.level(name),
        configuration.release >= FIRST_WITH_BORROWING,
        level.lendable_percent,
        level.borrowing_limit_percent,
        UNPUBLISHED in level.annotations,
        tuple(Feeder(each.name, each.precedence, each.distinguisher) for each in configuration.feeders(name)),
        queuing,
        queuing.hand_size * queuing.queue_length_limit if queuing else 0,
        {str(heavy): crowd_out_odds(queuing, heavy) for heavy in HEAVY_FLOWS} if queuing else {},
    )


def explain_subject(configuration: Configuration, identity: Identity) -> SubjectStory:
    claims = Claims(configuration)
    schemas = {claim.schema.name: claim.schema for claim in claims.select(claims.matching(identity))}
    parts = ((schema, traffic_of(claims, name, identity)) for name, schema in schemas.items())
    return SubjectStory(
        *identity,
        tuple(Share(schema.name, schema.level, (traffic,)) for schema, traffic in parts if traffic),
        tuple(schema.name for schema in configuration.active_schemas if UNPUBLISHED in schema.annotations),
    )
