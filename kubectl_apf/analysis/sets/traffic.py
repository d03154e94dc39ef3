"""One client's part of some traffic, described exactly."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from kubectl_apf.analysis.sets.claims import Claims
from kubectl_apf.analysis.sets.examples import Example, example_in
from kubectl_apf.analysis.sets.space import Box
from kubectl_apf.analysis.sets.words import describe_boxes
from kubectl_apf.analysis.wording import listed
from kubectl_apf.flowcontrol.identity import Identity

# Naming every tenant ahead of every tenant would be quadratic, and of no use to a reader.
_CLAIMS_NAMED = 8
OTHERS = "other earlier schemas"


class Traffic(NamedTuple):
    clients: str
    requests: tuple[str, ...]
    unless_taken_by: tuple[str, ...]
    """Earlier schemas, whose share of these requests does not count."""
    combined: bool
    """Only for a client with two memberships at once, such as a named user who is also in a group."""
    example: Example

    @property
    def what(self) -> str:
        takers = self.unless_taken_by
        exception = f", except what {listed(takers)} take{'s' * (len(takers) == 1)}" if takers else ""
        return "; ".join(self.requests) + exception


def traffic_reaching(
    identity: Identity, boxes: Iterable[Box], gates: Sequence[tuple[Claims, str]]
) -> Traffic | None:
    """A client's requests in these boxes that get as far as the named schema, in each configuration."""
    space, clients = gates[0][0].space, gates[0][0].clients
    shown: list[Box] = []
    samples: list[Box] = []
    takers: dict[str, None] = {}
    more = False
    for box in boxes:
        pieces = list(islice(_passing(identity, box, gates), 2))
        samples += pieces
        # The pieces of "everything but one rule" are hard to read, so several are told as an exception.
        shown += [box] if len(pieces) > 1 else pieces
        if len(pieces) > 1:
            for claims, schema in gates:
                ahead = claims.ahead_of(schema) & claims.matching(identity)
                names = (claim.schema.name for claim, _ in claims.meeting(box, ahead))
                takers |= dict.fromkeys(islice(names, _CLAIMS_NAMED))
                more = more or next(names, None) is not None
    if (example := example_in(samples, identity, space)) is None:
        return None
    words = describe_boxes(shown, space)
    exceptions = (
        (*list(takers)[:_CLAIMS_NAMED], OTHERS) if more or len(takers) > _CLAIMS_NAMED else tuple(takers)
    )
    return Traffic(clients.describe(identity), words, exceptions, clients.is_combined(identity), example)


def _passing(identity: Identity, box: Box, gates: Sequence[tuple[Claims, str]]) -> Iterator[Box]:
    if not gates:
        yield box
        return
    claims, schema = gates[0]
    for piece in claims.received(schema, identity, box):
        yield from _passing(identity, piece, gates[1:])


def boxes_for(claims: Claims, schema: str, identity: Identity) -> list[Box]:
    return [claim.box for claim in claims.select(claims.of(schema) & claims.matching(identity))]


def traffic_of(claims: Claims, schema: str, identity: Identity) -> Traffic | None:
    """What a schema really receives from a client."""
    return traffic_reaching(identity, boxes_for(claims, schema, identity), [(claims, schema)])
