"""One replay: a scenario and a trial go in, and a tally comes out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import repeat
from math import inf
from random import Random
from typing import NamedTuple

import numpy as np

from kubectl_apf.flowcontrol.borrowing import Borrowing, Demand
from kubectl_apf.flowcontrol.rejection import RetryAfter
from kubectl_apf.flowcontrol.seats import seat_limits
from kubectl_apf.simulate.columns import UNKNOWN, Floats, Ints, floats, split_by
from kubectl_apf.simulate.contention import crowded_moments, drive, near
from kubectl_apf.simulate.infer.durations import Pool
from kubectl_apf.simulate.infer.inference import Inference
from kubectl_apf.simulate.infer.loops import Loop, Shift
from kubectl_apf.simulate.infer.retries import CLIENT_GO_RETRIES
from kubectl_apf.simulate.replay.clients import Retrier, Sequel, Worker
from kubectl_apf.simulate.replay.level import LevelReplay, Stream
from kubectl_apf.simulate.replay.quota import Allowance, Quota, QuotaSpent
from kubectl_apf.simulate.routing import Place, Routing

# With --scale, a copy comes within this many seconds of its original.
_COPY_SPREAD = 1.0
# Freed from its waits, a loop of quick requests could send without end.
_MOST_GROWTH = 30
# What a server at its limit gets through differs by this factor between two real runs of one load.
_CAPACITY_DRIFT = 1.3


class Scenario(NamedTuple):
    """What is asked about."""

    routing: Routing
    scale: float = 1.0
    short: frozenset[str] = frozenset()
    """Levels that get one seat less than the server would give them, unless that is their only one."""
    quota: Quota = Quota()

    def seats(self, level: str, allotted: int) -> int:
        return allotted - 1 if level in self.short and allotted > 1 else allotted


class Trial(NamedTuple):
    """Everything in a replay that the log does not fix."""

    workload: int
    """Its position in the inference."""
    seed: int
    phases: tuple[float, ...]
    stretch: float = 1.0
    """Durations are multiplied by this."""
    luck: int = 0
    """-1 or 1 makes drawn durations as short or as long as their pools allow, and a congested server quick or slow."""
    late: bool = False
    """Whether no level has borrowed anything until the first adjustment."""
    greedy: frozenset[str] = frozenset()
    """Levels that are taken to want every seat that they can borrow."""


class Tally(NamedTuple):
    """Sums by kind."""

    served: Floats
    rejected: Floats
    waited: Floats
    over_quota: bool = False
    """The replay was ended early, so the sums are of a part."""


class _Requests(NamedTuple):
    arrived: Floats
    duration: Floats
    kind: Ints
    server: Ints


def replay(inference: Inference, scenario: Scenario, trial: Trial) -> Tally:
    trace = inference.trace
    requests, workers = _draw_requests(inference, scenario.scale, trial), _workers(inference, scenario, trial)
    allowances = scenario.quota.allowances(trace.counts * scenario.scale)
    calm = np.ones(len(requests.kind), bool)
    runs: dict[Place, LevelReplay] = {}
    for place, rows in _contended(inference, scenario, trial, requests, workers).items():
        calm[rows] = False
        own, firsts = _Requests._make(column[rows] for column in requests), workers.get(place, [])
        runs[place] = _level_replay(inference, scenario, trial, place, own, firsts, allowances)

    over_quota = False
    try:
        for server in sorted({server for server, _ in runs}):
            levels = {name: run for (on, name), run in runs.items() if on == server}
            _run_server(inference, scenario, trial, server, levels)
    except QuotaSpent:
        over_quota = True
    served, rejected, waited = np.zeros((3, len(trace.kinds)))
    served += np.bincount(requests.kind[calm], minlength=len(trace.kinds))
    for run in runs.values():
        for kind, stream in run.streams.items():
            served[kind] += stream.served
            rejected[kind] += stream.rejected
            waited[kind] += stream.waited
    return Tally(served, rejected, waited, over_quota)


def _run_server(
    inference: Inference, scenario: Scenario, trial: Trial, server: int, levels: Mapping[str, LevelReplay]
) -> None:
    configuration, reading = scenario.routing.configuration, inference.workloads[trial.workload].reading
    limits = seat_limits(configuration)
    pinned = {name: Demand(limits[name].upper, limits[name].upper) for name in trial.greedy & limits.keys()}
    opening = {name: demand for (on, name), demand in reading.opening.items() if on == server}
    if trial.late:
        opening = {name: Demand(limit.nominal) for name, limit in limits.items()}
    borrowing = Borrowing(configuration)
    borrowing.observe(opening | pinned)
    drive(levels, borrowing, float(inference.trace.arrived[0]) + trial.phases[server], pinned)


def _draw_requests(inference: Inference, scale: float, trial: Trial) -> _Requests:
    """Those that come whatever the server does, in order. One that never ran gets a duration from its pool."""
    trace, workload = inference.trace, inference.workloads[trial.workload]
    draws, rows = np.random.default_rng(trial.seed), inference.unprompted
    if workload.doubt == "orphans":
        rows = np.setdiff1d(rows, inference.orphans)
    arrived, duration = trace.arrived[rows], inference.own_durations(workload, rows)
    if scale != 1:
        chosen = np.repeat(np.arange(len(rows)), (scale + draws.random(len(rows))).astype(int))
        copy = np.diff(chosen, prepend=-1) == 0
        arrived = np.abs(arrived[chosen] + copy * draws.uniform(-_COPY_SPREAD, _COPY_SPREAD, len(chosen)))
        order = np.argsort(arrived, kind="stable")
        rows, arrived = rows[chosen][order], arrived[order]
        duration = np.where(copy, UNKNOWN, duration[chosen])[order]
    kinds, unknown = trace.kind[rows], np.flatnonzero(duration == UNKNOWN)
    for kind, own in split_by(kinds[unknown], unknown):
        pool = workload.durations.pools[kind]
        duration[own] = draws.choice(pool.durations, len(own)) * _lean(pool, trial)
    return _Requests(arrived, duration * trial.stretch, kinds, workload.reading.server[rows])


def _lean(pool: Pool, trial: Trial) -> float:
    return {-1: pool.shorter, 0: 1.0, 1: pool.longer}[trial.luck]


def _workers(inference: Inference, scenario: Scenario, trial: Trial) -> dict[Place, list[tuple[int, Sequel]]]:
    """The kind and the first request of each closed loop's workers."""
    trace, workload = inference.trace, inference.workloads[trial.workload]
    draws, firsts = Random(trial.seed), defaultdict(list)
    for loop in inference.loops:
        if loop.user in inference.supposed_retriers(workload):
            loop = loop._replace(backoff=None)
        for shift in loop.shifts:
            # A worker keeps to one kind of request, so kinds get workers by the time spent on them.
            spent = np.cumsum(trace.latency[shift.rows] + loop.pause)
            count, offset = int(shift.workers * scenario.scale + draws.random()), draws.random()
            chosen = shift.rows[
                np.searchsorted(spent, (np.arange(count) + offset) / max(count, 1) * spent[-1])
            ]
            tasks = _tasks(inference, loop, shift, scenario.scale, workload.doubt == "work-runs-out")
            for number, row in enumerate(chosen.tolist()):
                kind = int(trace.kind[row])
                pool = workload.durations.pools[kind]
                stretch = trial.stretch * _lean(pool, trial)
                worker = Worker(loop, shift.stop, floats(pool.durations), stretch, draws, tasks)
                start = float(trace.arrived[shift.rows[int(number / scenario.scale) % len(shift.rows)]])
                if first := worker.next_task(start):
                    firsts[int(workload.reading.server[row]), scenario.routing.level[kind]].append(
                        (kind, first)
                    )
    return firsts


def _tasks(inference: Inference, loop: Loop, shift: Shift, scale: float, finite: bool) -> Iterator[float]:
    """Workers either always have more to do, or have only the work that the log shows."""
    if not finite:
        return repeat(0.0, int(_MOST_GROWTH * max(scale, 1) * len(shift.rows)))
    rows = shift.rows if loop.backoff is not None else np.intersect1d(shift.rows, inference.originals)
    scaled = rows[np.arange(0, len(rows) - 0.5, 1 / scale).astype(int)]
    return iter(floats(inference.trace.arrived[scaled]))


def _contended(
    inference: Inference,
    scenario: Scenario,
    trial: Trial,
    requests: _Requests,
    workers: Mapping[Place, object],
) -> dict[Place, Ints]:
    """The positions in `requests` that need a replay. The others are served at once."""
    routing, workload = scenario.routing, inference.workloads[trial.workload]
    limits, levels = seat_limits(routing.configuration), routing.configuration.active_levels
    seats, knees = workload.seats(routing), workload.durations.knees
    ended = requests.arrived + requests.duration
    places = routing.places(requests.kind, requests.server, np.arange(len(ended)))
    found: dict[Place, Ints] = {place: np.arange(0) for place in workers}
    for place, rows in places.items():
        name, kinds = place[1], requests.kind[rows]
        if place in workers or (knees[kinds] < inf).any():
            found[place] = rows
        elif not levels[name].exempt:
            room = scenario.seats(name, limits[name].lower)
            crowded = crowded_moments(requests.arrived[rows], ended[rows], seats[kinds], room)
            if len(crowded):
                found[place] = rows[near(crowded, requests.arrived[rows], ended[rows])]
    # Exempt requests never wait. They matter only while they take seats that another level wants.
    busy = np.sort(requests.arrived[np.concatenate([np.arange(0), *found.values()])])
    for place, rows in places.items():
        if levels[place[1]].exempt and place not in found:
            found[place] = rows if workers else rows[near(busy, requests.arrived[rows], ended[rows])]
    return found


def _level_replay(
    inference: Inference,
    scenario: Scenario,
    trial: Trial,
    place: Place,
    requests: _Requests,
    workers: list[tuple[int, Sequel]],
    allowances: Mapping[int, Allowance],
) -> LevelReplay:
    trace, routing, workload = inference.trace, scenario.routing, inference.workloads[trial.workload]
    seats, departures = workload.seats(routing), inference.departures
    streams = {}
    for kind in {*np.unique(requests.kind).tolist(), *(kind for kind, _ in workers)}:
        user = trace.kinds[kind].user
        supposed = CLIENT_GO_RETRIES if user in inference.supposed_retriers(workload) else 0
        retries = inference.retries.limits.get(user, supposed)
        streams[kind] = Stream(
            hand=routing.hand[kind],
            seats=int(seats[kind]),
            wait_limit=float(departures.wait_limits[kind]),
            knee=float(workload.durations.knees[kind]),
            slowness=_CAPACITY_DRIFT**trial.luck,
            exits=departures.exits.get(user, ()),
            sender=Retrier(retries, float(trace.arrived[-1])) if retries else None,
            allowance=allowances.get(kind),
        )
    level = routing.configuration.active_levels[place[1]]
    run = LevelReplay(
        zip(requests.arrived.data, requests.duration.data, requests.kind.data, strict=True),
        streams,
        level.queuing,
        RetryAfter(routing.configuration.release, inference.retries.openings.get(place, 1)),
        (lambda _: inf) if level.exempt else partial(scenario.seats, level.name),
    )
    for kind, first in workers:
        run.send(streams[kind], first)
    return run
