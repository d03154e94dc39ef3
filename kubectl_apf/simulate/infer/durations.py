"""How long each request would run by itself, and what to draw from for those that never ran."""

from collections.abc import Sequence
from math import exp, inf, sqrt
from typing import Literal, NamedTuple

import numpy as np

from kubectl_apf.simulate.columns import UNKNOWN, Floats, numbered, split_by
from kubectl_apf.simulate.contention import near
from kubectl_apf.simulate.infer.congestion import Congestion
from kubectl_apf.simulate.infer.readings import InferredRequests
from kubectl_apf.simulate.infer.trading import blurred
from kubectl_apf.simulate.trace import RequestKind, Trace

# About what a plain request takes on an idle server.
_QUICK_SECONDS = 0.01
# With fewer served requests than this, a job's own spread says nothing, and its mean little.
_FEW = 5
# A rejected request would have run like those seated within so many seconds of a 429, if there are enough of them.
_NEARBY_SECONDS, _ENOUGH_NEARBY = 2, 20

Knee = Literal["knee", "lowest", "highest"]


class Pool(NamedTuple):
    """The durations to draw from for a request whose own is unknown."""

    durations: Floats
    shorter: float
    longer: float
    """The factors by which their mean may be off."""
    source: Literal["own", "few", "like", "none"]


class Durations(NamedTuple):
    alone: Floats
    """By request: how long it would have run with no congestion. UNKNOWN if it never ran."""
    pools: Sequence[Pool]
    knees: Floats
    """By kind."""


def find_durations(
    trace: Trace, reading: InferredRequests, congestion: Sequence[Congestion], knee: Knee
) -> Durations:
    served = reading.started != UNKNOWN
    alone = np.where(served, np.maximum(trace.ended - reading.started, 0), UNKNOWN)
    knees = np.full(len(trace.kinds), inf)
    for found in congestion:
        knees[list(found.kinds)] = getattr(found, knee)
        alone[found.rows] /= np.maximum(1, found.concurrency / getattr(found, knee))

    rows, unsure = np.flatnonzero(served), blurred(trace, reading)
    # Requests are often slower in an overload than in the calm that makes up most of a long log.
    nearby = near(np.sort(trace.ended[trace.rejected]), reading.started, reading.started, _NEARBY_SECONDS)
    own = {}
    for job, part in split_by(trace.job[trace.kind[rows]], rows):
        drawn = part[nearby[part]] if nearby[part].sum() >= _ENOUGH_NEARBY else part
        own[job] = _own_pool(alone[drawn], trace.latency[drawn], all_waited=bool(unsure[drawn].all()))
    operation = numbered(kind.operation for kind in trace.kinds)[0]
    like = {number: alone[part] for number, part in split_by(operation[trace.kind[rows]], rows)}
    pools = [
        own.get(trace.job[number]) or _like_pool(like.get(operation[number]), kind)
        for number, kind in enumerate(trace.kinds)
    ]
    return Durations(alone, pools, knees)


def _own_pool(durations: Floats, latencies: Floats, all_waited: bool) -> Pool:
    mean = max(float(durations.mean()), 1e-6)
    if len(durations) >= _FEW:
        error = exp(float(durations.std()) / mean / sqrt(len(durations)))
        return Pool(durations, 1 / error, error, "own")
    # Durations commonly vary by as much as their mean.
    error = exp(1 / sqrt(len(durations)))
    if all_waited:
        # Their latency was anything from all wait to all work.
        return Pool(durations, min(_QUICK_SECONDS / mean, 1 / error), float(latencies.mean()) / mean, "few")
    return Pool(durations, 1 / error, error, "few")


def _like_pool(durations: Floats | None, kind: RequestKind) -> Pool:
    """For a job that was never served. A client does not set a timeout that its requests cannot meet."""
    if durations is None:
        return Pool(np.array([_QUICK_SECONDS]), 1, 1, "none")
    within = durations[durations < (kind.timeout or inf)]
    if not len(within):
        within = np.array([(kind.timeout or 0) / 4])
    mean = max(float(within.mean()), 1e-6)
    return Pool(within, min(_QUICK_SECONDS / mean, 1), 2, "like")
