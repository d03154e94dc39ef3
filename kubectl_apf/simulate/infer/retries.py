"""Finds the requests that repeat a rejected one. They carry no mark, but they come when Retry-After said."""

from collections import Counter
from collections.abc import Mapping, Set
from math import inf
from typing import NamedTuple

import numpy as np

from kubectl_apf.flowcontrol.rejection import LONGEST_RETRY_AFTER, RetryAfter
from kubectl_apf.simulate.columns import Floats, Ints, split_by, thinned
from kubectl_apf.simulate.routing import Place, Routing
from kubectl_apf.simulate.trace import Trace

CLIENT_GO_RETRIES = 10
# How long after Retry-After has passed a retry may come.
_WINDOWS = (0.003, 0.006, 0.012, 0.025, 0.05, 0.1, 0.25)
# Whole seconds back, so that a client on a timer matches there as often as it does after Retry-After.
_CONTROLS = (1, 2, 3)
# Retry-After doubles, so these are what it may have been when the log began.
_OPENINGS = (1, 2, 4, 8, 16, 32)
# Enough rejections to tell a share to within a few points.
_SAMPLE = 1000
# A client retries if this part of its 429s, and this many standard errors, more than chance are followed up.
_LEAST_EXCESS, _STANDARD_ERRORS = 0.25, 4
# The narrowest window is taken that catches this part of what any does.
_NEARLY_ALL = 0.97
# It takes this many 429s to show whether a client retries, or where it gives up.
_FEWEST_TO_JUDGE = 5


class Retries(NamedTuple):
    limits: Mapping[str, int]
    """How often each user that retries does so."""
    repeat_of: Mapping[int, int]
    """For a rejected request, its retry."""
    openings: Mapping[Place, int]
    """Retry-After when the log began."""

    def without(self, users: Set[str], trace: Trace) -> "Retries":
        if users.isdisjoint(self.limits):
            return self
        limits = {user: limit for user, limit in self.limits.items() if user not in users}
        kept = {
            row: retry for row, retry in self.repeat_of.items() if trace.kinds[trace.kind[row]].user in limits
        }
        return Retries(limits, kept, self.openings)


def find_retries(trace: Trace, routing: Routing, server: Ints) -> Retries:
    refused = np.flatnonzero(trace.rejected)
    if not len(refused):
        return Retries({}, {}, {})
    search = _RetrySearch(trace, routing.configuration.release)
    in_order = refused[np.argsort(trace.ended[refused], kind="stable")]
    places = routing.places(trace.kind, server, in_order)
    openings = {place: search.set_due(rows) for place, rows in places.items()}
    refused = refused[search.due[refused] <= trace.arrived[-1]]
    user_of, users = trace.users
    limits, repeat_of = {}, {}
    for user, rows in split_by(user_of[trace.kind[refused]], refused):
        if found := search.window(rows):
            window, chance = found
            limit = limits[users[user]] = search.limit(rows, window, chance)
            repeat_of.update(search.match(rows, window, limit)[0])
    return Retries(limits, repeat_of, openings)


def seldom_rejected(trace: Trace) -> set[str]:
    """The users with too few 429s to show what they do after one."""
    user_of, users = trace.users
    rejections = np.bincount(user_of, trace.sum_by_kind(trace.rejected))
    return {user for user, count in zip(users, rejections, strict=True) if count < _FEWEST_TO_JUDGE}


def find_orphans(trace: Trace, routing: Routing, server: Ints, retries: Retries) -> list[int]:
    """A log that opens in an overload opens with retries, taken to be as common as just afterwards."""
    age, draws = trace.arrived - trace.arrived[0], np.random.default_rng(0)
    rows = np.flatnonzero(age < 2 * LONGEST_RETRY_AFTER)
    rows = rows[np.array([kind.user in retries.limits for kind in trace.kinds])[trace.kind[rows]]]
    orphans: list[int] = []
    for place, own in routing.places(trace.kind, server, rows).items():
        opening = retries.openings.get(place, 1)
        early, later = own[age[own] < opening], own[(age[own] >= opening) & (age[own] < 2 * opening)]
        if opening > 1 and len(later):
            share = np.isin(later, list(retries.repeat_of.values())).mean()
            orphans += early[draws.random(len(early)) < share].tolist()
    return orphans


class _RetrySearch:
    def __init__(self, trace: Trace, release: int) -> None:
        self._trace, self._release = trace, release
        self.due = np.full(len(trace), inf)
        # Each call that was ever rejected gets a stretch of one time line, so that one search serves them all.
        calls = np.unique(trace.call[trace.rejected])
        number = np.minimum(np.searchsorted(calls, trace.call), len(calls) - 1)
        self._offset = number * (trace.ended.max() + 4 * LONGEST_RETRY_AFTER)
        rows = np.flatnonzero(calls[number] == trace.call)
        self._rows = rows[np.argsort(number[rows], kind="stable")]
        self._line = (trace.arrived + self._offset)[self._rows]

    def set_due(self, rejections: Ints) -> int:
        """Work out one level's Retry-After headers. Returns the opening value that the retries bear out."""
        ended = self._trace.ended
        early = rejections[ended[rejections] < self._trace.arrived[0] + LONGEST_RETRY_AFTER]
        sample = thinned(early, _SAMPLE)

        def settle(rows: Ints, opening: int) -> None:
            header = RetryAfter(self._release, opening)
            self.due[rows] = [moment + header.reject(moment) for moment in ended[rows].tolist()]

        def support(opening: int) -> float:
            settle(early, opening)
            found = int(self._following(sample, self.due[sample], _WINDOWS[1]).sum())
            margin = _STANDARD_ERRORS * found**0.5 + _LEAST_EXCESS * len(sample)
            return float(found if opening > 1 else found + margin)

        opening = max(_OPENINGS, key=support)
        settle(rejections, opening)
        return opening

    def window(self, rejections: Ints) -> tuple[float, float] | None:
        """How late this user's retries come, and how often chance puts a request there. None if it makes none."""
        sample = thinned(rejections, _SAMPLE)
        controls = np.tile(sample, len(_CONTROLS))
        moments = self._trace.ended[controls] - np.repeat(_CONTROLS, len(sample))
        inside = moments > self._trace.arrived[0]
        found: list[tuple[float, float, float]] = []
        for window in _WINDOWS if inside.any() else _WINDOWS[:1]:
            due = self._following(sample, self.due[sample], window)
            usual = self._following(controls[inside], moments[inside], window) if inside.any() else 0 * due
            hit, chance = float((due > 0).mean()), float((usual > 0).mean())
            error = (chance * (1 - chance) / len(sample)) ** 0.5
            if hit - chance > max(_LEAST_EXCESS, _STANDARD_ERRORS * error):
                found.append(((hit - chance) / (1 - chance), window, chance))
        enough = _NEARLY_ALL * max((share for share, _, _ in found), default=0)
        return next(((window, chance) for share, window, chance in found if share >= enough), None)

    def match(self, rejections: Ints, window: float, limit: float) -> tuple[dict[int, int], dict[int, int]]:
        """Each rejection's retry, and each retry's number."""
        repeat_of: dict[int, int] = {}
        attempts: dict[int, int] = {}
        firsts, lasts = self._span(rejections, self.due[rejections], window)
        rows = self._rows.data
        for row, first, last in zip(rejections.tolist(), firsts.tolist(), lasts.tolist(), strict=True):
            attempt = attempts.get(row, 0)
            retry = next((other for other in rows[first:last] if other not in attempts), None)
            if retry is not None and attempt < limit:
                repeat_of[row], attempts[retry] = retry, attempt + 1
        return repeat_of, attempts

    def limit(self, rejections: Ints, window: float, chance: float) -> int:
        """The attempt after which most 429s are not followed up."""
        repeat_of, attempts = self.match(rejections, window, inf)
        failed = Counter(attempts.get(row, 0) for row in rejections.tolist())
        repeated = Counter(attempts.get(row, 0) for row in repeat_of)
        for attempt in range(1, len(failed)):
            if failed[attempt] >= _FEWEST_TO_JUDGE and repeated[attempt] < failed[attempt] * (1 + chance) / 2:
                return attempt
        return max(CLIENT_GO_RETRIES, *attempts.values(), 0)

    def _span(self, rows: Ints, moments: Floats, window: float) -> tuple[Ints, Ints]:
        start = moments + self._offset[rows]
        return np.searchsorted(self._line, start), np.searchsorted(self._line, start + window, "right")

    def _following(self, rows: Ints, moments: Floats, window: float) -> Ints:
        """For each row, how many requests of the same call arrive in the window after its moment."""
        first, last = self._span(rows, moments, window)
        return last - first
