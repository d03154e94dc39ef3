"""Whether requests run slower when more of them run at once, as they do on a server at its CPU's limit.

Up to a *knee*, requests do not hinder each other. Past it they share a fixed capacity, so twice as many each take
twice as long, and more seats serve no more of them. The start and the end of an overload show lower concurrency.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from kubectl_apf.simulate.columns import UNKNOWN, Floats, Ints, occupancy
from kubectl_apf.simulate.infer.readings import InferredRequests
from kubectl_apf.simulate.routing import Routing
from kubectl_apf.simulate.trace import Trace

# Concurrency is compared in bands of this ratio, and knees are tried as far apart.
_BAND = 1.3
# However many requests a band has, its mean is no surer than this: the server's other work varies too.
_LEAST_ERROR = 0.15
# Knees whose misfit (a chi-square) is within this of the best are not ruled out: two standard errors.
_PLAUSIBLE = 4
# Only a LIST costs enough CPU to be suspected without evidence. Others need this much: four standard errors.
_CONVINCING = 16
# One odd request, such as one that was seated wrongly, adds no more than this to a misfit.
_MOST_PER_REQUEST = 6
# A job with less of its level's busy time than this hardly decides what the level can serve.
_LEAST_SHARE = 0.2
# A quicker LIST is mostly the round trip.
_QUICK_SECONDS = 0.01
# Work varies with garbage collection and with its neighbours. A duration that varies less is a fixed wait.
_STEADY = 0.05
# Only requests that ran with fewer than this at once show how long one takes by itself.
_NEARLY_ALONE = 2.2
# A request in little company has this many times less of it than usual.
_LONELY = 3
# Calm and slow times are compared in stretches of this many seconds. Calm ones are over twice as quick.
_STRETCH_SECONDS, _QUICKER = 5, 2


class Congestion(NamedTuple):
    """The knee of one operation in one level. `inf` means that its requests never hinder each other."""

    kinds: tuple[int, ...]
    knee: float
    lowest: float
    highest: float
    rows: Ints
    concurrency: Floats
    """For each of `rows`, how many ran at once during it."""
    per_second: float
    """How many the server gets through past the knee."""

    @property
    def certain(self) -> bool:
        return self.highest < inf


def find_congestion(trace: Trace, routing: Routing, reading: InferredRequests) -> list[Congestion]:
    """For the operations that are bound by the server's capacity, or may be."""
    served = reading.started != UNKNOWN
    durations = trace.ended - reading.started
    busy = trace.sum_by_kind(served, durations) * routing.seats(reading.prices)
    operations: dict[str, dict[tuple[str, str], list[int]]] = {}
    for number, (kind, level) in enumerate(zip(trace.kinds, routing.level, strict=True)):
        operations.setdefault(level, {}).setdefault(kind.operation, []).append(number)
    found = []
    for level in sorted({name for _, name in reading.contended}):
        total = sum(busy[kinds].sum() for kinds in operations[level].values())
        for (verb, _), kinds in operations[level].items():
            if routing.configuration.active_levels[level].exempt or busy[kinds].sum() <= _LEAST_SHARE * total:
                continue
            rows = np.flatnonzero(served & np.isin(trace.kind, kinds) & (durations > 0))
            concurrency = _concurrency(reading.started[rows], trace.ended[rows], reading.server[rows])
            mean, deviation = durations[rows].mean(), durations[rows].std()
            suspect = verb == "list" and mean > _QUICK_SECONDS and deviation > _STEADY * mean
            if _slowed_from_outside(trace, reading, kinds):
                knees = (inf, 1.0, inf) if suspect else None
            else:
                knees = _knees(concurrency, durations[rows], trace.job[trace.kind[rows]], suspect)
            if knees:
                per_second = knees[0] / (durations[rows] / np.maximum(1, concurrency / knees[0])).mean()
                found.append(Congestion(tuple(kinds), *knees, rows, concurrency, float(per_second)))
    return found


def _slowed_from_outside(trace: Trace, reading: InferredRequests, kinds: list[int]) -> bool:
    """Whether the server also got through as many of these with ease.

    Then their number is not what slowed them. A webhook or etcd did, and more ran at once only as a result.
    """
    rows = np.flatnonzero(np.isin(trace.kind, kinds) & (trace.latency != UNKNOWN))
    stretch = np.unique(trace.ended[rows] // _STRETCH_SECONDS, return_inverse=True)[1]
    served = ~trace.rejected[rows]
    counts = np.bincount(stretch, served)
    busy = np.bincount(stretch, served * (trace.ended[rows] - reading.started[rows]))
    latency = np.bincount(stretch, trace.latency[rows])
    busiest = np.flatnonzero(_QUICKER * busy >= busy.max())
    slow = busiest[np.argsort(counts[busiest])[len(busiest) // 2]]
    calm = (np.bincount(stretch, ~served) == 0) & (_QUICKER * latency * counts[slow] < busy[slow] * counts)
    return bool((counts[calm] >= counts[slow]).any())


def _concurrency(started: Floats, ended: Floats, server: Ints) -> Floats:
    mean = np.ones(len(started))
    for number in np.unique(server):
        own = server == number
        moments, running = occupancy(started[own], ended[own], np.ones(own.sum(), int))
        area = np.concatenate(([0], np.cumsum(running[:-1] * np.diff(moments))))
        during = np.interp(ended[own], moments, area) - np.interp(started[own], moments, area)
        mean[own] = np.maximum(during / (ended[own] - started[own]), 1)
    return mean


def _knees(
    concurrency: Floats, durations: Floats, jobs: Ints, suspect: bool
) -> tuple[float, float, float] | None:
    """The likeliest knee, and the lowest and highest that the log allows. None if there is no sign of one."""
    # Slow and quick jobs that run at different times must not pass for congestion.
    relative = durations / (np.bincount(jobs, durations)[jobs] / np.bincount(jobs)[jobs])
    band = np.unique((np.log(concurrency) / np.log(_BAND)).astype(int), return_inverse=True)[1]
    counts = np.bincount(band)
    levels, means = np.bincount(band, concurrency) / counts, np.bincount(band, relative) / counts
    weights = 1 / (np.var(relative / means[band]) / counts + _LEAST_ERROR**2)

    def misfit(knee: float) -> float:
        """With the curve drawn through the band that suits the others best."""
        residuals = np.log(means / np.maximum(1, levels / knee))
        squares = weights * (residuals - residuals[:, None]) ** 2
        return float(np.minimum(squares, _MOST_PER_REQUEST * counts).sum(1).min())

    # A knee within a band or two of the highest concurrency cannot be told from none.
    steps = max(1, int(np.log(levels.max()) / np.log(_BAND)) - 1)
    misfits = {knee: misfit(knee) for knee in (inf, *(_BAND**step for step in range(steps)))}
    best = min(misfits, key=misfits.__getitem__)
    plausible = [knee for knee in misfits if misfits[knee] <= misfits[best] + _PLAUSIBLE]
    if suspect and levels.min() > _NEARLY_ALONE:
        # A storm's first requests compete with its handshakes too, so they can hide a low knee.
        plausible.append(1.0)
    convincing = misfits[inf] > misfits[best] + _CONVINCING and _seen_in_calm(concurrency, relative)
    if plausible == [inf] or not (suspect or convincing):
        return None
    likeliest = inf if inf in plausible else best
    return likeliest, min(plausible), max(plausible)


def _seen_in_calm(concurrency: Floats, durations: Floats) -> bool:
    """Whether more requests ran in little company than the starts of overloads explain.

    Where durations vary widely, the short ones end before a crowd has gathered, and so only seem to gain by it.
    """
    crowd = np.average(concurrency, weights=durations)
    lonely, crowded = concurrency < crowd / _LONELY, concurrency >= crowd
    starts = int(np.count_nonzero(np.diff(crowded[lonely | crowded].astype(int)) == 1))
    return bool(lonely.sum() > max(starts, 1) * crowd)
