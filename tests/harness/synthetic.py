"""Audit logs of traffic whose true durations are known, from a slow and plain model of a server's queues.

It shares no queueing code with the product, so each checks the other. Limits stay at their nominal values.
"""

import heapq
import itertools
import json
import random
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from kubectl_apf.flowcontrol.identity import impersonated
from kubectl_apf.flowcontrol.matching import Matcher, flow_distinguisher
from kubectl_apf.flowcontrol.rejection import RetryAfter
from kubectl_apf.flowcontrol.requests import parse_request
from kubectl_apf.flowcontrol.seats import seat_limits
from kubectl_apf.flowcontrol.sharding import deal_hand

EPOCH = 1_800_000_000


class Client(NamedTuple):
    user: str
    rate: float = 0
    workers: int = 0
    hold: float = 0.3
    varied: bool = True
    pause: float = 0.001
    retries: int = 0
    timer: bool = False
    """Evenly spaced arrivals, not random ones."""
    method: str = "POST"
    uri: str = "/api/v1/namespaces/default/configmaps"
    seats: int = 1
    wait_limit: float = 15
    groups: tuple[str, ...] = ()
    start: float = 0
    stop: float = 1e9


@dataclass(eq=False)
class Call:
    client: Client
    arrived: float
    hold: float
    attempt: int = 0
    schema: str = ""
    started: float | None = None
    ended: float | None = None
    virtual: float = 0


@dataclass(eq=False)
class _Queue:
    waiting: list = field(default_factory=list)
    executing: list = field(default_factory=list)
    start: float = 0

    def bound(self):
        if self.waiting:
            self.start = max(self.start, self.waiting[0].virtual)


def _seats(calls):
    return sum(call.client.seats for call in calls)


class _Level:
    def __init__(self, world, level, limit):
        self.world, self.queuing, self.limit = world, level.queuing, 10**9 if level.exempt else limit
        self.queues, self.executing = defaultdict(_Queue), []
        self.retry_after = RetryAfter(world.configuration.release)
        self.virtual = self.last = self.turn = 0

    def sync(self):
        for index in [index for index, queue in self.queues.items() if not queue.waiting + queue.executing]:
            del self.queues[index]
        wanted = sum(_seats(queue.waiting + queue.executing) for queue in self.queues.values())
        self.virtual += (self.world.now - self.last) * min(wanted, self.limit) / (len(self.queues) or 1)
        self.last = self.world.now

    def fits(self, call):
        return not self.executing or _seats([*self.executing, call]) <= self.limit

    def arrive(self, call, hand):
        if not self.queuing:
            return self.seat(call, _Queue()) if self.fits(call) else self.refuse(call)
        self.sync()
        offset, self.turn = self.turn % len(hand), self.turn + 1
        queue = min(
            (self.queues[at] for at in hand[offset:] + hand[:offset]), key=lambda q: _seats(q.waiting)
        )
        if _seats(self.executing) >= self.limit and len(queue.waiting) >= self.queuing.queue_length_limit:
            return self.refuse(call)
        if not queue.waiting + queue.executing:
            queue.start = self.virtual
        call.virtual = self.virtual
        queue.waiting.append(call)
        self.dispatch(queue)
        if call.started is None:
            self.world.later(call.client.wait_limit, self.expire, call, queue)
        return None

    def dispatch(self, changed):
        changed.bound()
        while _seats(self.executing) < self.limit:
            ready = [queue for queue in self.queues.values() if queue.waiting]
            queue = min(ready, key=lambda queue: queue.start, default=None)
            if queue is None or not self.fits(queue.waiting[0]):
                return
            self.seat(queue.waiting.pop(0), queue)

    def seat(self, call, queue):
        call.started = self.world.now
        self.executing.append(call)
        queue.executing.append(call)
        queue.start += 0.003 * call.client.seats
        queue.bound()
        self.world.later(call.hold, self.finish, call, queue)

    def finish(self, call, queue):
        self.sync()
        self.executing.remove(call)
        queue.executing.remove(call)
        queue.start += (call.hold - 0.003) * call.client.seats
        self.world.answer(call, None)
        self.dispatch(queue)

    def expire(self, call, queue):
        if call.started is None:
            self.sync()
            queue.waiting.remove(call)
            self.refuse(call)
            self.dispatch(queue)

    def refuse(self, call):
        self.world.answer(call, self.retry_after.reject(self.world.now))


class _World:
    def __init__(self, configuration, seconds, seed):
        self.configuration, self.seconds, self.draws = configuration, seconds, random.Random(seed)
        self.now, self.agenda, self.serial, self.calls, self.routes = 0, [], itertools.count(), [], {}
        limits = seat_limits(configuration)
        self.levels = {
            name: _Level(self, level, limits[name].nominal)
            for name, level in configuration.active_levels.items()
        }

    def later(self, delay, action, *arguments):
        heapq.heappush(self.agenda, (self.now + delay, next(self.serial), action, arguments))

    def add(self, client):
        request = parse_request(client.method, client.uri)
        schema = (
            Matcher(self.configuration).classify(impersonated(client.user, client.groups), request).schema
        )
        level = self.configuration.active_levels[schema.level]
        flow = flow_distinguisher(schema, level, client.user, request.namespace)
        self.routes[client] = schema, deal_hand(schema.name, flow, level.queuing) if level.queuing else ()
        for _ in range(client.workers or 1):
            self.later(client.start + self.draws.random() * client.hold, self.send, client)

    def send(self, client):
        if self.now < min(self.seconds, client.stop):
            self.arrive(client, self.draws.expovariate(1 / client.hold) if client.varied else client.hold, 0)
            if client.rate:
                gap = 1 / client.rate if client.timer else self.draws.expovariate(client.rate)
                self.later(gap, self.send, client)

    def arrive(self, client, hold, attempt):
        schema, hand = self.routes[client]
        self.calls.append(Call(client, self.now, hold, attempt, schema.name))
        self.levels[schema.level].arrive(self.calls[-1], hand)

    def answer(self, call, retry_after):
        call.ended, client = self.now, call.client
        if retry_after and call.attempt < client.retries:
            self.later(retry_after + 0.001, self.arrive, client, call.hold, call.attempt + 1)
        elif client.workers:
            self.later(1 if retry_after else client.pause, self.send, client)


def serve(configuration, clients, seconds, seed=1):
    """Every call, in order of arrival. Open-loop clients that share a seed make the same calls."""
    world = _World(configuration, seconds, seed)
    for client in clients:
        world.add(client)
    while world.agenda:
        world.now, _, action, arguments = heapq.heappop(world.agenda)
        action(*arguments)
    return world.calls


def rejected_percent(calls, user=None):
    own = [call for call in calls if user in (None, call.client.user)]
    return 100 * sum(call.started is None for call in own) / len(own)


def _stamp(seconds):
    return datetime.fromtimestamp(EPOCH + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def audit_lines(calls, *, annotated=False, shift=0):
    for number, call in enumerate(sorted(calls, key=lambda call: call.ended)):
        client, served = call.client, call.started is not None
        annotations = {"authorization.k8s.io/decision": "allow"} if served else {}
        if annotated and call.ended - call.arrived > 0.5:
            waited = (call.started if served else call.ended) - call.arrived
            annotations["apiserver.latency.k8s.io/apf-queue-wait"] = f"{waited:.6f}s"
        event = {
            "kind": "Event",
            "apiVersion": "audit.k8s.io/v1",
            "level": "Metadata",
            "auditID": f"{shift + call.arrived:.6f}-{number}",
            "stage": "ResponseComplete",
            "requestURI": client.uri,
            "verb": parse_request(client.method, client.uri).verb,
            "user": {"username": client.user, "groups": impersonated(client.user, client.groups).groups},
            "userAgent": "synthetic",
            "responseStatus": {"metadata": {}, "code": 200 if served else 429},
            "requestReceivedTimestamp": _stamp(shift + call.arrived),
            "stageTimestamp": _stamp(shift + call.ended),
            "annotations": annotations,
        }
        yield json.dumps(event, separators=(",", ":")) + "\n"


def write_log(path, calls, **options):
    path.write_text("".join(audit_lines(calls, **options)))
    return path
