"""Where each kind of request goes under one configuration, and how many seats it takes there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.matching import Matcher, flow_distinguisher
from kubectl_apf.flowcontrol.seats import seat_limits
from kubectl_apf.flowcontrol.sharding import deal_hand
from kubectl_apf.flowcontrol.work import most_seats, price_under_cap, seat_cap
from kubectl_apf.simulate.columns import Ints, numbered, split_by
from kubectl_apf.simulate.trace import RequestKind

Place = tuple[int, str]
"""A server's number and a level: the requests of one place compete for the same seats."""


@dataclass(frozen=True, eq=False)
class Routing:
    """Each sequence has an entry for each kind."""

    configuration: Configuration
    schema: Sequence[str]
    level: Sequence[str]
    hand: Sequence[tuple[int, ...]]
    cap: Ints
    """It grows with the level, so more shares can make a LIST wider."""
    cap_after_restart: Ints
    """A level that is switched to Reject keeps the cap of its queues, but only while the server runs."""

    def seats(self, prices: Ints, *, restarted: bool = False) -> Ints:
        return np.minimum(prices, self.cap_after_restart if restarted else self.cap)

    def places(self, kind: Ints, server: Ints, rows: Ints) -> dict[Place, Ints]:
        """Sorts rows by the columns `kind` and `server`."""
        level, names = self._levels
        keys = server[rows] * len(names) + level[kind[rows]]
        return {(key // len(names), names[key % len(names)]): part for key, part in split_by(keys, rows)}

    @cached_property
    def _levels(self) -> tuple[Ints, list[str]]:
        return numbered(self.level)


def route(kinds: Sequence[RequestKind], configuration: Configuration) -> Routing:
    matcher, deal = Matcher(configuration), cache(deal_hand)
    schemas, levels, hands = [], [], []
    for kind in kinds:
        match = matcher.classify(kind.identity, kind.request)
        assert match, "a trace holds only requests that are classified"
        level = configuration.active_levels[match.schema.level]
        flow = flow_distinguisher(match.schema, level, kind.user, kind.request.namespace)
        schemas.append(match.schema.name)
        levels.append(level.name)
        hands.append(deal(match.schema.name, flow, level.queuing) if level.queuing else ())
    caps = _caps(kinds, levels, lambda _: configuration)
    return Routing(configuration, schemas, levels, hands, caps, caps)


def reroute(kinds: Sequence[RequestKind], old: Routing, configuration: Configuration) -> Routing:
    """Most changes move no request, and then nothing needs matching again."""
    before = old.configuration
    new = old if _layout(configuration) == _layout(before) else route(kinds, configuration)
    switched = {
        name
        for name, level in configuration.active_levels.items()
        if not level.queuing and name in before.active_levels and before.active_levels[name].queuing
    }
    return replace(
        new,
        configuration=configuration,
        cap=_caps(kinds, new.level, lambda level: before if level in switched else configuration),
        cap_after_restart=_caps(kinds, new.level, lambda _: configuration),
    )


def price_bounds(kinds: Sequence[RequestKind], configuration: Configuration) -> tuple[Ints, Ints]:
    """Each kind's fewest and most seats, before a level's cap. They differ where object counts are missing."""
    prices = [
        price_under_cap(
            kind.request,
            kind.options,
            most_seats(kind.request.verb, configuration),
            configuration,
            kind.watchers,
        )
        for kind in kinds
    ]
    return np.array([price.low for price in prices]), np.array([price.high for price in prices])


def _layout(configuration: Configuration) -> object:
    decks = {
        name: level.queuing and (level.queuing.queues, level.queuing.hand_size)
        for name, level in configuration.active_levels.items()
    }
    return configuration.active_schemas, decks


def _caps(
    kinds: Sequence[RequestKind], levels: Sequence[str], set_by: Callable[[str], Configuration]
) -> Ints:
    @cache
    def cap(verb: str, level: str) -> int:
        configuration = set_by(level)
        nominal = seat_limits(configuration)[level].nominal
        return seat_cap(verb, configuration.active_levels[level], nominal, configuration)

    return np.array([cap(kind.request.verb, level) for kind, level in zip(kinds, levels, strict=True)])
