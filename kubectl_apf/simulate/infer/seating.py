"""When each logged request got its seat. The log gives only when it came and when it left.

The moments at which seats came free follow from the limit. Each goes to the waiting request that ends soonest,
which is the one order that never leaves a request without a seat if any order does. trading.py refines it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from math import inf, log

import numpy as np

from kubectl_apf.flowcontrol.borrowing import Demand, DemandMeter
from kubectl_apf.flowcontrol.objects import PriorityLevel
from kubectl_apf.simulate.columns import UNKNOWN, Floats, Ints, floats
from kubectl_apf.simulate.infer.departures import INSTANT
from kubectl_apf.simulate.routing import Routing
from kubectl_apf.simulate.trace import Trace

# The log stamps an end just after the seat has gone to the next request.
_HANDOVER = 0.002
# Borrowed limits are known only this well, since demand from before the log still counts.
_LIMIT_ERROR = 0.15
# What one request that contradicts the limits costs in log-likelihood.
_CONTRADICTION = 2


@dataclass
class Evidence:
    """How well the assumed limits explain what one level did."""

    throttled: int = 0
    """Requests that were rejected, or annotated with a wait."""
    unexplained: int = 0
    """Those of them for which the level seems to have had room."""
    unseated: int = 0
    """Requests that were taken in although the level seems to have had no room."""
    departures: int = 0
    log_executing: float = 0.0
    executing_seconds: float = 0.0

    @property
    def contradictions(self) -> int:
        return self.unexplained + self.unseated

    @property
    def score(self) -> float:
        """A log-likelihood: requests leave at a rate in proportion to how many are executing."""
        exposure = self.departures * log(self.executing_seconds) if self.executing_seconds > 0 else 0
        return self.log_executing - exposure - _CONTRADICTION * self.contradictions


class Seating:
    """A `LevelRun` that follows the log. A request is its position in `rows`."""

    def __init__(
        self, trace: Trace, rows: Ints, level: PriorityLevel, routing: Routing, seats: Ints, servers: int
    ) -> None:
        """Several `servers` are taken as one large one."""
        self.started: Floats = np.full(len(rows), UNKNOWN)
        self.evidence = Evidence()
        kinds = trace.kind[rows]
        self._started, self._kind, self._seats = floats(self.started), kinds.data, seats[kinds].data
        self._arrived = floats(np.append(trace.arrived[rows], inf))
        self._latency, self._waited = floats(trace.latency[rows]), floats(trace.waited[rows])
        self._rejected = trace.rejected[rows].data
        self._level, self._hands, self._servers = level, routing.hand, servers
        self._length = level.queuing.queue_length_limit if level.queuing else 0
        queues = {queue for kind in np.unique(kinds) for queue in routing.hand[kind]}
        self._queue_room = len(queues) * self._length * int(seats[kinds].max()) * servers

        self._demand = DemandMeter()
        self._events: list[tuple[float, int, int, Callable[[int, float], None]]] = [(inf, 0, 0, self._end)]
        """The time, starts before ends, the request, and what happens to it."""
        self._waiting: list[tuple[float, int]] = []
        self._full_queues: set[int] = set()
        """Those that rejections have shown to be full since a request last left."""
        self._next = self._in_use = self._executing = self._surely_room = 0
        self._limit = self._now = self._last_room = 0.0

    def next_event(self) -> float:
        return -inf if self._demand.seats else min(self._arrived[self._next], self._events[0][0])

    def run(self, limit: int, start: float, until: float) -> Demand:
        self._limit = inf if self._level.exempt else limit * self._servers
        self._surely_room = limit - int(limit * _LIMIT_ERROR)
        self._seat_waiting(start)
        events, arrived = self._events, self._arrived
        while True:
            request = self._next
            now = arrived[request]
            if now < events[0][0] and now < until:
                self._next += 1
                self._pass_time(now)
                self._arrive(request, now)
            elif events[0][0] < until:
                now, _, request, happen = heappop(events)
                self._pass_time(now)
                happen(request, now)
            else:
                break
            if self._waiting and self._in_use < self._limit:
                self._seat_waiting(now)
        self._pass_time(until)
        high, envelope = self._demand.end_period(until)
        return Demand(-(-high // self._servers), envelope / self._servers)

    def _pass_time(self, now: float) -> None:
        step, self._now = now - self._now, now
        self.evidence.executing_seconds += step * self._executing
        if step > _HANDOVER and self._in_use < self._surely_room:
            next_seats = self._seats[self._waiting[0][1]] if self._waiting else 1
            if self._in_use + next_seats <= self._surely_room:
                self._last_room = now

    def _arrive(self, request: int, now: float) -> None:
        latency, rejected = self._latency[request], self._rejected[request]
        if rejected and latency <= INSTANT:
            self._turn_away(request)
            return
        # A level turns requests away only once its last seat is taken, which wide ones may never do.
        if self._in_use >= self._limit:
            self.evidence.unseated += self._demand.seats > self._limit * (1 + _LIMIT_ERROR) + self._queue_room
        self._demand.add(self._seats[request], now)
        heappush(self._events, (now + latency, 1, request, self._time_out if rejected else self._end))
        if rejected:
            return
        if not self._length:
            self._start(request, now)
        elif self._waited[request] == UNKNOWN:
            heappush(self._waiting, (now + latency, request))
        else:
            wait = min(max(self._waited[request] - _HANDOVER, 0), latency)
            heappush(self._events, (now + wait, 0, request, self._start_as_logged))

    def _turn_away(self, request: int) -> None:
        seats = self._seats[request]
        if self._servers > 1:
            self._full_queues.clear()
        self._full_queues.update(self._hands[self._kind[request]])
        room = self._surely_room + len(self._full_queues) * self._length
        self.evidence.throttled += 1
        self.evidence.unexplained += self._level.exempt or self._demand.seats + seats <= room

    def _time_out(self, request: int, now: float) -> None:
        self._demand.add(-self._seats[request], now)
        self._full_queues.clear()
        self.evidence.throttled += 1
        # With no seat in use that the log shows, only a level that was too small for it explains the wait.
        had_room = self._last_room > now - self._latency[request] / 2
        fitted = self._in_use + self._seats[request] <= self._surely_room or self._seats[request] == 1
        self.evidence.unexplained += self._level.exempt or (had_room and fitted)

    def _start(self, request: int, now: float) -> None:
        self._started[request] = now
        self._in_use += self._seats[request]
        self._executing += 1

    def _start_as_logged(self, request: int, now: float) -> None:
        self._start(request, now)
        if self._waited[request] > INSTANT and self._seats[request] == 1:
            self.evidence.throttled += 1
            self.evidence.unexplained += self._last_room > (self._arrived[request] + now) / 2

    def _end(self, request: int, now: float) -> None:
        self._demand.add(-self._seats[request], now)
        self._full_queues.clear()
        if self._started[request] == UNKNOWN:
            heappop(self._waiting)
            self._start(request, now - min(_HANDOVER, self._latency[request]))
            self.evidence.unseated += self._latency[request] > INSTANT
        self.evidence.departures += 1
        self.evidence.log_executing += log(self._executing)
        self._in_use -= self._seats[request]
        self._executing -= 1

    def _seat_waiting(self, now: float) -> None:
        waiting: Sequence[tuple[float, int]] = self._waiting
        while waiting and self._in_use < self._limit:
            if self._in_use and self._in_use + self._seats[waiting[0][1]] > self._limit:
                return
            self._start(heappop(self._waiting)[1], now)
