"""Whether any request with a real credential can reach a schema."""

from collections.abc import Iterable

from kubectl_apf.analysis.sets.claims import Claim, Claims
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.objects import FlowSchema


def shadowed_schemas(configuration: Configuration) -> dict[str, list[str]]:
    """Each schema that nothing reaches, with those that take its traffic."""
    claims = Claims(configuration)
    found = ((schema.name, shadowed_by(claims, schema)) for schema in configuration.active_schemas)
    return {name: [taker.name for taker in takers] for name, takers in found if takers}


def is_shadowed(claims: Claims, schema: FlowSchema) -> bool:
    own = list(claims.select(claims.of(schema.name)))
    return bool(own) and not any(
        any(claims.received(schema.name, identity, claim.box))
        for claim in own
        for identity in claims.identities(claim.subjects)
    )


def shadowed_by(claims: Claims, schema: FlowSchema) -> list[FlowSchema]:
    """The schemas that take all of this one's traffic between them. Empty if any request reaches it."""
    if not is_shadowed(claims, schema):
        return []
    return in_order(
        taker
        for claim in claims.select(claims.of(schema.name))
        for identity in claims.identities(claim.subjects)
        for taker, _ in claims.takers(identity, claim.box, claims.ahead_of(schema.name))
    )


def in_order(claims: Iterable[Claim]) -> list[FlowSchema]:
    return sorted({claim.schema.name: claim.schema for claim in claims}.values(), key=lambda each: each.rank)
