"""All that is inferred from a log, step by step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from kubectl_apf.errors import UsageError
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.simulate.columns import Floats, Ints
from kubectl_apf.simulate.infer.congestion import Congestion, find_congestion
from kubectl_apf.simulate.infer.departures import Departures, find_departures
from kubectl_apf.simulate.infer.durations import Durations, find_durations
from kubectl_apf.simulate.infer.loops import Loop, find_loops
from kubectl_apf.simulate.infer.readings import InferredRequests, find_readings
from kubectl_apf.simulate.infer.retries import Retries, find_orphans, find_retries, seldom_rejected
from kubectl_apf.simulate.infer.trading import can_trade, trade_slots
from kubectl_apf.simulate.routing import Routing, route
from kubectl_apf.simulate.trace import Trace

Doubt = Literal[
    "narrow-lists",
    "wide-lists",
    "balance",
    "cpu-bound",
    "not-cpu-bound",
    "work-runs-out",
    "orphans",
    "clients-retry",
    "servers-restart",
]


@dataclass(frozen=True, eq=False)
class Workload:
    """One whole account of the traffic: enough to replay it."""

    reading: InferredRequests
    durations: Durations
    doubt: Doubt | None = None
    """How it differs from the likeliest account."""

    def seats(self, routing: Routing) -> Ints:
        return routing.seats(self.reading.prices, restarted=self.doubt == "servers-restart")


@dataclass(frozen=True, eq=False, kw_only=True)
class Inference:
    trace: Trace
    old: Routing
    """Under the configuration that the log was recorded under."""
    servers: int
    departures: Departures
    retries: Retries
    orphans: Sequence[int]
    """Rows that may be retries of what was rejected before the log began."""
    untried: frozenset[str]
    """The users of whom the log does not show whether they heed Retry-After."""
    loops: Sequence[Loop]
    congestion: Sequence[Congestion]
    traded: bool
    """Whether there was time to tell each job's durations from those of its neighbours."""
    workloads: Sequence[Workload]
    """The likeliest first. The log does not rule the others out, so they widen the range."""

    @property
    def likeliest(self) -> Workload:
        return self.workloads[0]

    @cached_property
    def originals(self) -> Ints:
        """The rows that clients set out to send. Each replay makes its own retries."""
        return np.delete(np.arange(len(self.trace)), list(self.retries.repeat_of.values()))

    @cached_property
    def unprompted(self) -> Ints:
        """The originals that come when they came, whatever the server does."""
        looped = np.zeros(len(self.trace), bool)
        for loop in self.loops:
            for shift in loop.shifts:
                looped[shift.rows] = True
        return self.originals[~looped[self.originals]]

    @cached_property
    def last_attempt(self) -> Ints:
        """For each row, the row in which its call was served, or given up."""
        last = np.arange(len(self.trace))
        for row in sorted(self.retries.repeat_of, reverse=True):
            last[row] = last[self.retries.repeat_of[row]]
        return last

    def supposed_retriers(self, workload: Workload) -> frozenset[str]:
        """The users that retry as client-go does in this account, though the log does not show it."""
        return self.untried if workload.doubt == "clients-retry" else frozenset()

    def own_durations(self, workload: Workload, rows: Ints) -> Floats:
        return workload.durations.alone[self.last_attempt[rows]]


def infer(
    trace: Trace,
    configuration: Configuration,
    replicas: int | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Inference:
    """`advance` is told of each pass over the log."""
    if replicas and 1 < trace.servers != replicas:
        raise UsageError(
            f"--replicas is {replicas}, but the logs overlap in time as those of {trace.servers} servers do.",
            "Give every server's log without --replicas, or join the logs into one file.",
        )
    servers, old = replicas or trace.servers, route(trace.kinds, configuration)
    readings = find_readings(trace, old, servers, advance)
    traded = can_trade(trace, readings[0])
    if traded:
        readings = [trade_slots(trace, old, reading) for reading in readings]
    best = readings[0]
    retries = find_retries(trace, old, best.server)
    loops = find_loops(trace, retries, best.started)
    untried = (seldom_rejected(trace) - set(retries.limits)) | {loop.user for loop in loops if loop.may_heed}
    retries = retries.without({loop.user for loop in loops if loop.backoff is not None}, trace)
    congestion = find_congestion(trace, old, best)

    likeliest = Workload(best, find_durations(trace, best, congestion, "knee"))
    workloads = [likeliest]
    for other in readings[1:]:
        durations = find_durations(trace, other, find_congestion(trace, old, other), "knee")
        workloads.append(Workload(other, durations, _difference(other, best)))
    if any(found.lowest < found.knee for found in congestion):
        workloads.append(Workload(best, find_durations(trace, best, congestion, "lowest"), "cpu-bound"))
    if any(found.highest > found.knee for found in congestion):
        workloads.append(Workload(best, find_durations(trace, best, congestion, "highest"), "not-cpu-bound"))
    if loops:
        workloads.append(replace(likeliest, doubt="work-runs-out"))
    if orphans := find_orphans(trace, old, best.server, retries):
        workloads.append(replace(likeliest, doubt="orphans"))
    # Whether these two matter depends on the change.
    workloads += [replace(likeliest, doubt="clients-retry"), replace(likeliest, doubt="servers-restart")]
    return Inference(
        trace=trace,
        old=old,
        servers=servers,
        departures=find_departures(trace, configuration),
        retries=retries,
        orphans=orphans,
        untried=frozenset(untried),
        loops=loops,
        congestion=congestion,
        traded=traded,
        workloads=workloads,
    )


def _difference(other: InferredRequests, best: InferredRequests) -> Doubt:
    if other.assumptions.balance != best.assumptions.balance:
        return "balance"
    return "wide-lists" if other.prices.sum() > best.prices.sum() else "narrow-lists"
