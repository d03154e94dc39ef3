"""One level on one server: the clock that feeds its queue set, and the count of what became of each request."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import Any

from kubectl_apf.flowcontrol.borrowing import Demand
from kubectl_apf.flowcontrol.objects import Queuing
from kubectl_apf.flowcontrol.queueset import Queue, QueueSet, Ticket
from kubectl_apf.flowcontrol.rejection import RetryAfter
from kubectl_apf.simulate.replay.clients import Sender, Sequel
from kubectl_apf.simulate.replay.quota import Allowance

Arrival = tuple[float, float, int]
"""A request's time, duration and kind."""
_NO_MORE: Arrival = (inf, 0.0, 0)


@dataclass(slots=True)
class Stream:
    """One kind of request in one level: how it behaves, and what has become of it so far."""

    hand: tuple[int, ...]
    seats: int
    wait_limit: float
    knee: float = inf
    """Past this many at once, such requests slow each other down."""
    slowness: float = 1.0
    """For those with a knee: how much slower the server is than in the log."""
    exits: Sequence[float] = ()
    sender: Sender | None = None
    allowance: Allowance | None = None

    served: int = 0
    rejected: int = 0
    waited: float = 0.0
    queues: list[Queue] = field(default_factory=list)
    queued: deque["_Request"] = field(default_factory=deque)
    """They run out of time in the order that they came, so only the first needs an event."""

    def deadline(self, arrived: float) -> float:
        if self.exits and arrived < self.exits[-1]:
            return min(arrived + self.wait_limit, self.exits[bisect_right(self.exits, arrived)])
        return arrived + self.wait_limit


class _Request(Ticket):
    __slots__ = ("arrived", "duration", "sender", "started", "stream")
    arrived: float
    started: float

    def __init__(self, stream: Stream, duration: float, sender: Sender | None) -> None:
        self.stream, self.duration, self.sender = stream, duration, sender
        self.seats = stream.seats


class LevelReplay:
    """A `LevelRun`."""

    def __init__(
        self,
        arrivals: Iterator[Arrival],
        streams: Mapping[int, Stream],
        queuing: Queuing | None,
        retry_after: RetryAfter,
        limit_for: Callable[[int], float],
    ) -> None:
        """`limit_for` gives the seats to use, from those that the server allots."""
        self.streams = streams
        self._arrivals, self._upcoming = arrivals, next(arrivals, _NO_MORE)
        self._retry_after, self._limit_for = retry_after, limit_for
        self._level: QueueSet[_Request] = QueueSet(queuing)
        for stream in streams.values():
            stream.queues = self._level.queues_of(stream.hand)
        self._events: list[tuple[float, int, Callable[[Any, float], None], Any]] = [
            (inf, 0, self._arrive, None)
        ]
        self._serial = count(1)
        """Keeps events of the same moment in order."""
        self._congesting = 0

    def send(self, stream: Stream, sequel: Sequel) -> None:
        request = _Request(stream, sequel.duration, sequel.sender)
        heappush(self._events, (sequel.at, next(self._serial), self._arrive, request))

    def next_event(self) -> float:
        return -inf if self._level.demand.seats else min(self._upcoming[0], self._events[0][0])

    def run(self, limit: int, start: float, until: float) -> Demand:
        events, streams, arrivals, arrive = self._events, self.streams, self._arrivals, self._arrive
        self._level.limit = self._limit_for(limit)
        self._seat_waiting(start)
        at, duration, kind = self._upcoming
        while True:
            soonest = events[0][0]
            if soonest <= at and soonest < until:
                now, _, happen, subject = heappop(events)
                happen(subject, now)
            elif at < until:
                stream = streams[kind]
                arrive(_Request(stream, duration, stream.sender), at)
                at, duration, kind = next(arrivals, _NO_MORE)
            else:
                self._upcoming = at, duration, kind
                return self._level.end_period(until)

    def _arrive(self, request: _Request, now: float) -> None:
        request.arrived, level, stream = now, self._level, request.stream
        if not level.arrive(request, stream.queues, now):
            self._reject(request, now)
        elif not request.waiting:
            self._start(request, now)
        else:
            if not stream.queued:
                heappush(self._events, (stream.deadline(now), next(self._serial), self._time_out, stream))
            stream.queued.append(request)
            if level.in_use < level.limit:
                self._seat_waiting(now)

    def _start(self, request: _Request, now: float) -> None:
        stream, duration = request.stream, request.duration
        stream.served += 1
        stream.waited += now - request.arrived
        request.started = now
        if stream.knee < inf:
            self._congesting += 1
            duration *= stream.slowness * max(1, self._congesting / stream.knee)
        heappush(self._events, (now + duration, next(self._serial), self._finish, request))

    def _finish(self, request: _Request, now: float) -> None:
        level = self._level
        level.finish(request, now - request.started, now)
        if request.stream.knee < inf:
            self._congesting -= 1
        if request.sender and (sequel := request.sender.follow(now, request.duration, 0)):
            self.send(request.stream, sequel)
        if level.backlogged:
            self._seat_waiting(now)

    def _time_out(self, stream: Stream, now: float) -> None:
        queued = stream.queued
        while queued:
            request = queued[0]
            if request.waiting:
                if (deadline := stream.deadline(request.arrived)) > now:
                    heappush(self._events, (deadline, next(self._serial), self._time_out, stream))
                    return
                self._level.cancel(request, now)
                self._reject(request, now)
                self._seat_waiting(now)
            queued.popleft()

    def _reject(self, request: _Request, now: float) -> None:
        stream = request.stream
        stream.rejected += 1
        if stream.allowance:
            stream.allowance.spend()
        delay = self._retry_after.reject(now)
        if request.sender and (sequel := request.sender.follow(now, request.duration, delay)):
            self.send(stream, sequel)

    def _seat_waiting(self, now: float) -> None:
        level = self._level
        while level.in_use < level.limit and (request := level.dispatch()):
            self._start(request, now)
