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
# A server that answers half of so many GETs this quickly has CPU to spare. At its limit they take 15 ms or more.
_FEWEST_GETS, _IDLE_GET_SECONDS = 20, 0.005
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
            suspect = verb == "list" and _may_be_cpu_bound(trace, reading, rows)
            if _slowed_from_outside(trace, reading, kinds):
                knees = (inf, 1.0, inf) if suspect else None
            else:
                knees = _knees(concurrency, durations[rows], trace.job[trace.kind[rows]], suspect)
            if knees:
                per_second = knees[0] / (durations[rows] / np.maximum(1, concurrency / knees[0])).mean()
                found.append(Congestion(tuple(kinds), *knees, rows, concurrency, float(per_second)))
    return found


def _may_be_cpu_bound(trace: Trace, reading: InferredRequests, lists: Ints) -> bool:
    """Not if these LISTs were quick or all took equally long, nor if GETs beside them were answered at once."""
    durations = trace.ended - reading.started
    mean = durations[lists].mean()
    if mean <= _QUICK_SECONDS or durations[lists].std() <= _STEADY * mean:
        return False
    is_get = np.array([kind.request.verb == "get" for kind in trace.kinds])
    gets = np.flatnonzero(is_get[trace.kind] & (reading.started != UNKNOWN))
    beside = []
    for server in np.unique(reading.server[lists]):
        own, others = (rows[reading.server[rows] == server] for rows in (lists, gets))
        moments, running = occupancy(reading.started[own], trace.ended[own], np.ones(len(own), int))
        # Before the first moment this gives the last count, which is 0 too.
        at_start = running[np.searchsorted(moments, reading.started[others]) - 1]
        beside += durations[others[2 * at_start >= running.max()]].tolist()
    return len(beside) < _FEWEST_GETS or bool(np.median(beside) > _IDLE_GET_SECONDS)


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
    if suspect and not _quicker_when_lonely(concurrency, relative):
        plausible.append(inf)
    convincing = misfits[inf] > misfits[best] + _CONVINCING and _seen_in_calm(concurrency, relative)
    if min(plausible) == inf or not (suspect or convincing):
        return None
    likeliest = inf if inf in plausible else best
    return likeliest, min(plausible), max(plausible)


def _quicker_when_lonely(concurrency: Floats, durations: Floats) -> bool:
    """A few short requests halfway up can suggest a knee that the loneliest ones deny."""
    lonely = concurrency < np.average(concurrency, weights=durations) / _LONELY
    return bool(lonely.any() and _BAND * durations[lonely].mean() < durations[~lonely].mean())


def _seen_in_calm(concurrency: Floats, durations: Floats) -> bool:
    """Whether more requests ran in little company than the starts of overloads explain.

    Where durations vary widely, the short ones end before a crowd has gathered, and so only seem to gain by it.
    """
    crowd = np.average(concurrency, weights=durations)
    lonely, crowded = concurrency < crowd / _LONELY, concurrency >= crowd
    starts = int(np.count_nonzero(np.diff(crowded[lonely | crowded].astype(int)) == 1))
    return bool(lonely.sum() > max(starts, 1) * crowd)
