"""Finds clients that send their next request when the last is answered. Given more seats, they send more."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kubectl_apf.simulate.columns import UNKNOWN, Floats, Ints, split_by, thinned
from kubectl_apf.simulate.infer.retries import Retries
from kubectl_apf.simulate.trace import Trace

# Fewer answers than this show no pattern, and more than the sample show no clearer one.
_FEWEST_ANSWERS, _SAMPLE = 20, 300
# Pauses of up to two seconds are looked for, by the millisecond, and may vary by so many of those.
_LONGEST_PAUSE, _STEP, _PEAK_WIDTHS = 2.1, 0.001, (2, 10, 50)
# A client that spends less of its time on requests hardly speeds up when they get quicker.
_LEAST_BUSY = 0.25
# The pause after a 429, where the log has too few to show it. It is the first Retry-After.
_ASSUMED_BACKOFF = 1.0
# Where chance brings this many requests after each answer, a burst would pass for a peak.
_CROWDED = 3
# This part of the answers must be followed by a request, and that many standard errors more than by chance.
_LEAST_ECHO, _STANDARD_ERRORS = 0.6, 5
# Gaps that vary by less than this part are a timer's.
_STEADY = 0.1
# Pauses are tried 4% apart. At the true one, the headcount varies less than this part of what it does beside it.
_PAUSES_TRIED, _DIP = 100, 0.5
# A batch comes this soon after an answer. Windows after these delays show chance, which must be this much rarer.
_PROMPT, _CONTROLS, _LEAST_PROMPTED = 0.02, (0.05, 0.07, 0.11, 0.13, 0.17), 0.5
# "Nearly all", of a client's requests or of the best peak's height.
_NEARLY_ALL = 0.9


class Shift(NamedTuple):
    """A stretch of time in which a client's workers were active."""

    stop: float
    workers: int
    rows: Ints


class Loop(NamedTuple):
    user: str
    pause: float
    backoff: float | None
    """The pause after a 429. None for a client that heeds Retry-After."""
    may_heed: bool
    """Whether the log fits as well if it does."""
    shifts: Sequence[Shift]


def find_loops(trace: Trace, retries: Retries, started: Floats) -> list[Loop]:
    watches = np.array([kind.request.verb == "watch" for kind in trace.kinds])
    rows = np.flatnonzero(~watches[trace.kind] & (trace.latency != UNKNOWN))
    user_of, users = trace.users
    found = (
        _loop(trace, users[user], own, retries, started)
        for user, own in split_by(user_of[trace.kind[rows]], rows)
    )
    return [loop for loop in found if loop]


def _loop(trace: Trace, user: str, rows: Ints, retries: Retries, started: Floats) -> Loop | None:
    if np.count_nonzero(~trace.rejected[rows]) < _FEWEST_ANSWERS:
        return None
    arrivals, busy_until = trace.arrived[rows], np.maximum.accumulate(trace.ended[rows])
    silences = arrivals[1:] - busy_until[:-1]
    active = busy_until[-1] - arrivals[0] - silences[silences > _LONGEST_PAUSE].sum()
    if trace.latency[rows].sum() < _LEAST_BUSY * max(active, _LONGEST_PAUSE):
        return None
    retry = np.array([retries.repeat_of.get(row, -1) for row in rows.tolist()])
    own_pause = _pause(trace, rows, started)
    if own_pause is None and not _in_batches(trace, rows, retry):
        return None
    pause = own_pause or _STEP

    def freed(backoff: float) -> Floats:
        """When each request's worker sends again."""
        return trace.ended[rows] + np.where(trace.rejected[rows], backoff, pause)

    # Of the ways to go on after a 429, the true one keeps the number of workers steady.
    backoffs = _backoffs(trace, rows, pause)
    backoff = min(backoffs, key=lambda backoff: _unsteadiness(arrivals, freed(backoff)))
    pausing = freed(backoff)
    heeding = np.where(retry >= 0, trace.arrived[retry], freed(_ASSUMED_BACKOFF))
    if_pausing, if_heeding = _unsteadiness(arrivals, pausing), _unsteadiness(arrivals, heeding)
    # Batches have no steady number to go by.
    heeds = user in retries.limits and (own_pause is None or if_heeding < _DIP * if_pausing)
    may_heed = user in retries.limits and if_pausing >= _DIP * if_heeding

    shifts = []
    for own in np.split(np.arange(len(rows)), np.flatnonzero(silences > _LONGEST_PAUSE) + 1):
        start, stop = arrivals[own[0]], arrivals[own[-1]]
        busy = (np.minimum((heeding if heeds else pausing)[own], stop) - arrivals[own]).sum()
        shifts.append(Shift(float(stop), max(1, round(busy / max(stop - start, _STEP))), rows[own]))
    return Loop(user, pause, None if heeds else backoff, may_heed and not heeds, shifts)


def _pause(trace: Trace, rows: Ints, started: Floats) -> float | None:
    """From each answer to its worker's next request. None if the client has no such workers."""
    served, arrivals = rows[~trace.rejected[rows]], trace.arrived[rows]
    # Workers held up in a queue also come at a steady beat, but a timer at that very rate would be luck.
    queued = (started[served] > trace.arrived[served]).sum() > _NEARLY_ALL * len(rows)
    if _on_a_timer(arrivals) and not queued:
        return None
    return _echo(trace, served, arrivals) or _steady_headcount(arrivals, np.sort(trace.ended[rows]))


def _backoffs(trace: Trace, rows: Ints, pause: float) -> list[float]:
    """The pauses that a worker may make after a 429: those after which requests do come."""
    refused, arrivals = rows[trace.rejected[rows]], trace.arrived[rows]
    soonest, latest = (
        np.searchsorted(arrivals, trace.ended[refused] + pause * factor, "right")
        for factor in (1 - _STEADY, 1 + _STEADY)
    )
    same_pause = int(np.count_nonzero(latest > soonest)) > _LEAST_ECHO * len(refused)
    return list(filter(None, (_ASSUMED_BACKOFF, same_pause and pause, _echo(trace, refused, arrivals))))


def _unsteadiness(arrivals: Floats, freed: Floats) -> float:
    moments = np.linspace(min(arrivals[0] + _LONGEST_PAUSE, arrivals[-1]), arrivals[-1], _SAMPLE)
    return float(np.var(np.searchsorted(arrivals, moments) - np.searchsorted(np.sort(freed), moments)))


def _in_batches(trace: Trace, rows: Ints, retry: Ints) -> bool:
    """Whether most new calls come just after an answer, as those of a controller with a backlog do."""
    calls = trace.arrived[thinned(np.setdiff1d(rows, retry), _SAMPLE)]
    answers = np.sort(trace.ended[rows[~trace.rejected[rows]]])

    def following(delay: float) -> float:
        latest, earliest = (np.searchsorted(answers, calls - delay - reach) for reach in (0, _PROMPT))
        return float((latest > earliest).mean())

    return following(0) - max(map(following, _CONTROLS)) >= _LEAST_PROMPTED


def _on_a_timer(arrivals: Floats) -> bool:
    """Whether the requests, or the batches of them, are evenly spaced."""
    gaps = np.diff(arrivals)
    long = gaps[gaps > gaps.mean() / 2]
    if len(long) < 4:
        return False
    low, middle, high = np.quantile(long, (0.25, 0.5, 0.75))
    return bool(high - low < _STEADY * middle)


def _steady_headcount(arrivals: Floats, ends: Floats) -> float | None:
    """The pause of workers that are too many, or too unpunctual, to leave an echo.

    Requests in flight and workers in their pause add up to a constant, but only if the pause is the true one.
    """
    first, last = arrivals[0] + 2 * _LONGEST_PAUSE, arrivals[-1]
    if last - first < 2 * _LONGEST_PAUSE:
        return None
    moments = np.linspace(first, last, _SAMPLE)
    came = np.searchsorted(arrivals, moments)

    def variance(pause: float) -> float:
        return float(np.var(came - np.searchsorted(ends, moments - pause)))

    pause = min(np.geomspace(_PEAK_WIDTHS[-1] * _STEP, _LONGEST_PAUSE, _PAUSES_TRIED).tolist(), key=variance)
    steady = variance(pause) < _DIP * min(variance(pause / 2), variance(pause * 1.5))
    return float(pause) if steady else None


def _echo(trace: Trace, answered: Ints, arrivals: Floats) -> float | None:
    """The delay after which nearly every answer is followed by one more request than chance would bring."""
    sample = thinned(answered, _SAMPLE)
    if len(sample) < _FEWEST_ANSWERS // 2:
        return None
    lead = 2 * _PEAK_WIDTHS[-1]
    delays = np.arange(-lead, _LONGEST_PAUSE / _STEP + lead) * _STEP
    edges = trace.ended[sample, None] + delays
    # For each answer and delay: how many of the client's other requests had come by then.
    came = np.searchsorted(arrivals, edges) - (trace.arrived[sample, None] < edges)
    total = came.sum(0)
    for width in _PEAK_WIDTHS:
        runs = total[width:] - total[:-width]
        firsts = np.arange(lead, len(runs) - lead)
        usual = np.maximum(runs[firsts - 2 * width], runs[firsts + 2 * width])
        excess = np.maximum(_LEAST_ECHO * len(sample), _STANDARD_ERRORS * usual**0.5)
        peaks = firsts[(usual <= _CROWDED * len(sample)) & (runs[firsts] - usual >= excess)]
        followed = (came[:, peaks + width] > came[:, peaks]).mean(0)
        if len(peaks) and followed.max() >= _LEAST_ECHO:
            # Workers in step with each other leave lesser peaks, and a repeated pause leaves later ones.
            first = peaks[np.argmax(followed >= _NEARLY_ALL * followed.max())]
            return float(delays[first + np.argmax(np.diff(total[first : first + width + 1]))] + _STEP / 2)
    return None
