"""A reading seats the whole log under one set of assumptions. The one that contradicts the log least is taken."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from kubectl_apf.flowcontrol.borrowing import PERIOD, Borrowing, Demand
from kubectl_apf.flowcontrol.seats import seat_limits
from kubectl_apf.simulate.columns import UNKNOWN, Floats, Ints
from kubectl_apf.simulate.contention import crowded_moments, drive, near
from kubectl_apf.simulate.infer.departures import INSTANT
from kubectl_apf.simulate.infer.seating import Evidence, Seating
from kubectl_apf.simulate.routing import Place, Routing, price_bounds
from kubectl_apf.simulate.trace import Trace

# How many requests the search for the moment of adjustment may pass over. In a long overload it matters little.
_SEARCH_BUDGET = 100_000
# Half a second apart.
_MOST_PHASES = 20
# Readings whose contradictions differ by this many, and this part of the throttled requests, are as good.
_NOISE, _NOISE_SHARE = 2, 0.05

Balance = Literal["logs", "clients", "requests"]
Pricing = Literal["least", "middle", "most"]
# Where each lies between a kind's least and greatest price, on a logarithmic scale.
_PRICINGS: dict[Pricing, float] = {"least": 0, "middle": 0.5, "most": 1}


class Assumptions(NamedTuple):
    balance: Balance
    """What tells the servers apart: their own logs, or a guess that clients or requests were spread out."""
    phases: tuple[float, ...]
    """For each server, the time from the first request to the first adjustment of limits."""
    warm: bool = False
    """Whether the traffic of the first seconds had been going on before the log began."""
    pricing: Pricing = "least"


@dataclass(frozen=True, eq=False)
class InferredRequests:
    assumptions: Assumptions
    server: Ints
    prices: Ints
    """By kind, before a level's cap."""
    opening: Mapping[Place, Demand]
    """The demand before the log began."""
    started: Floats
    """UNKNOWN for a request that was rejected, or whose end was not logged."""
    contended: Mapping[Place, Ints]
    """The rows that were seated. All others started as they arrived."""
    evidence: Mapping[Place, Evidence]
    timed: bool = False
    """Whether the log told the phases."""

    @property
    def contended_count(self) -> int:
        return sum(map(len, self.contended.values()))

    @property
    def contradictions(self) -> int:
        return sum(evidence.contradictions for evidence in self.evidence.values())

    def score(self, server: int | None = None) -> float:
        return sum(evidence.score for (on, _), evidence in self.evidence.items() if server in (None, on))

    def rivals(self, best: "InferredRequests") -> bool:
        throttled = sum(evidence.throttled for evidence in best.evidence.values())
        return self.contradictions <= best.contradictions + _NOISE + _NOISE_SHARE * throttled


def find_readings(
    trace: Trace, routing: Routing, servers: int, advance: Callable[[], None]
) -> list[InferredRequests]:
    """The likeliest reading, then the others that the log does not rule out."""
    reader = _TraceReader(trace, routing, servers, advance)
    balances: list[Balance] = ["logs"] if servers == trace.servers else ["requests", "clients"]
    middle = (PERIOD / 2,) * servers
    found = [
        reader.read(Assumptions(balance, middle, pricing=pricing))
        for pricing in reader.pricings()
        for balance in balances
    ]
    fewest = min(found, key=lambda reading: reading.contradictions)
    # Most LISTs are cheap, so the narrowest that explain the log are the likeliest.
    alike = (reading for reading in found if reading.assumptions.balance == fewest.assumptions.balance)
    first = next(reading for reading in alike if reading.rivals(fewest))
    best = _settle_borrowing(reader, first)
    others = [reading for reading in found if reading is not first]
    if best is not first:
        phases, warm = best.assumptions.phases, best.assumptions.warm
        others = [reader.read(other.assumptions._replace(phases=phases, warm=warm)) for other in others]
    return [best, *(other for other in others if other.rivals(best))]


def _settle_borrowing(reader: "_TraceReader", first: InferredRequests) -> InferredRequests:
    """Finds when limits were adjusted, and whether the log opens on a server that had already lent its seats."""
    configuration = reader.routing.configuration
    limits, levels = seat_limits(configuration), configuration.active_levels
    if all(levels[name].exempt or limits[name].lower == limits[name].upper for _, name in first.contended):
        return first
    count = max(1, min(_MOST_PHASES, _SEARCH_BUDGET // first.contended_count))
    servers = range(len(first.assumptions.phases))
    found = [first]
    for warm in (False, True):
        scores = {}
        for phase in ((step + 0.5) * PERIOD / count for step in range(count)):
            assumed = first.assumptions._replace(phases=(phase,) * len(servers), warm=warm)
            tried = first if assumed == first.assumptions else reader.read(assumed)
            scores[phase] = [tried.score(server) for server in servers]
        phases = tuple(
            max((score[server], phase) for phase, score in scores.items())[1] for server in servers
        )
        found.append(tried if phases == assumed.phases else reader.read(assumed._replace(phases=phases)))
    return replace(max(found, key=InferredRequests.score), timed=count > 1)


class _TraceReader:
    def __init__(self, trace: Trace, routing: Routing, servers: int, advance: Callable[[], None]) -> None:
        self.routing = routing
        self._trace, self._servers, self._advance = trace, servers, advance
        self._least, self._most = price_bounds(trace.kinds, routing.configuration)
        self._contended: dict[tuple[Balance, Pricing], Mapping[Place, Ints]] = {}

    def pricings(self) -> Iterable[Pricing]:
        """Those that differ. With object counts there is one."""
        distinct: dict[bytes, Pricing] = {}
        for pricing in _PRICINGS:
            distinct.setdefault(self._prices(pricing).tobytes(), pricing)
        return distinct.values()

    def read(self, assumptions: Assumptions) -> InferredRequests:
        trace, routing = self._trace, self.routing
        self._advance()
        prices, server = self._prices(assumptions.pricing), _spread(trace, self._servers, assumptions.balance)
        seats = routing.seats(prices)
        # Which request went where is unknowable, so servers that share every client are read as one.
        pooled = self._servers if assumptions.balance == "requests" else 1
        key = assumptions.balance, assumptions.pricing
        if key not in self._contended:
            self._contended[key] = _contended(trace, routing, server // pooled, seats)
        contended = self._contended[key]

        started = np.where(trace.rejected | (trace.latency == UNKNOWN), UNKNOWN, trace.arrived)
        evidence: dict[Place, Evidence] = {}
        opening: dict[Place, Demand] = {}
        for number, phase in enumerate(assumptions.phases[::pooled]):
            own = {name: rows for (on, name), rows in contended.items() if on == number}
            levels = routing.configuration.active_levels
            runs = {name: Seating(trace, own[name], levels[name], routing, seats, pooled) for name in own}
            before = {name: _opening(trace, own[name], seats, pooled) for name in own if assumptions.warm}
            borrowing = Borrowing(routing.configuration)
            borrowing.observe(before)
            drive(runs, borrowing, float(trace.arrived[0]) + phase, {})
            for name, run in runs.items():
                started[own[name]], evidence[number, name] = run.started, run.evidence
            opening |= {(number + twin, name): before[name] for name in before for twin in range(pooled)}
        return InferredRequests(assumptions, server, prices, opening, started, contended, evidence)

    def _prices(self, pricing: Pricing) -> Ints:
        prices: Ints = np.rint(self._least * (self._most / self._least) ** _PRICINGS[pricing]).astype(int)
        return prices


def _contended(trace: Trace, routing: Routing, server: Ints, seats: Ints) -> dict[Place, Ints]:
    limits = seat_limits(routing.configuration)
    found = {}
    for place, rows in routing.places(trace.kind, server, np.flatnonzero(trace.latency != UNKNOWN)).items():
        arrived, ended = trace.arrived[rows], trace.ended[rows]
        crowded = crowded_moments(arrived, ended, seats[trace.kind[rows]], limits[place[1]].lower)
        throttled = arrived[trace.rejected[rows] | (trace.waited[rows] > INSTANT)]
        if len(chosen := rows[near(np.sort(np.concatenate((crowded, throttled))), arrived, ended)]):
            found[place] = chosen
    return found


def _opening(trace: Trace, rows: Ints, seats: Ints, servers: int) -> Demand:
    """The demand of the first period, with the peak and the deviation that random arrivals would give it."""
    first = rows[trace.arrived[rows] <= trace.arrived[0] + PERIOD]
    mean = float(trace.latency[first] @ seats[trace.kind[first]]) / PERIOD / servers
    return Demand(round(mean + 2 * mean**0.5), mean + mean**0.5)


def _spread(trace: Trace, servers: int, balance: Balance) -> Ints:
    if balance == "logs":
        return trace.server
    if balance == "requests":
        return np.random.default_rng(0).integers(servers, size=len(trace))
    # A client keeps one connection, so all its requests go to one server.
    user_of, users = trace.users
    loads, homes = [0] * servers, np.zeros(len(users), int)
    for user, count in Counter(dict(enumerate(np.bincount(user_of[trace.kind])))).most_common():
        homes[user] = loads.index(min(loads))
        loads[homes[user]] += count
    return homes[user_of[trace.kind]]
