"""Finds the requests that repeat a rejected one. They carry no mark, but they come when Retry-After said."""

from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress
from math import inf
from typing import NamedTuple

from kubectl_apf.analysis.simulation.queueset import Sequel
from kubectl_apf.analysis.simulation.routing import Routing
from kubectl_apf.analysis.simulation.trace import Trace
from kubectl_apf.flowcontrol.rejection import RetryAfter

CLIENT_GO_RETRIES = 10
_WINDOWS = (0.003, 0.006, 0.012, 0.025, 0.05, 0.1, 0.25)
# Whole seconds, so that a client on a timer matches here as often as it does after Retry-After.
_CONTROLS = (1, 2, 3)
_LEAST_EXCESS = 0.25
_FEWEST_TO_JUDGE = 5


class Retries(NamedTuple):
    limits: Mapping[str, int]
    """How often each user that retries does so."""
    repeat_of: Mapping[int, int]
    """For a rejected request, its retry."""


class Retrier(NamedTuple):
    left: int
    horizon: float
    """The log's end. Later retries would find the server unnaturally idle."""

    def follow(self, now: float, duration: float, retry_after: int) -> Sequel | None:
        if not retry_after or not self.left or now + retry_after > self.horizon:
            return None
        return Sequel(now + retry_after, duration, Retrier(self.left - 1, self.horizon))


def find_retries(trace: Trace, routing: Routing, server: Sequence[int]) -> Retries:
    arrived, latency = trace.arrived, trace.latency
    refused = sorted(compress(range(len(trace)), trace.rejected), key=lambda at: arrived[at] + latency[at])
    headers: dict[tuple[int, str], RetryAfter] = defaultdict(
        lambda: RetryAfter(routing.configuration.release)
    )
    due = array("d", [inf]) * len(trace)
    by_user: dict[str, array[int]] = defaultdict(lambda: array("i"))
    for index in refused:
        kind, ended = trace.kind[index], arrived[index] + latency[index]
        due[index] = ended + headers[server[index], routing.level[kind]].reject(ended)
        if due[index] <= arrived[-1]:
            by_user[trace.kinds[kind].identity.user].append(index)
    calls = {trace.call[index]: array("i") for index in refused}
    for index, call in enumerate(trace.call):
        if call in calls:
            calls[call].append(index)

    search = _Search(trace, calls, due)
    limits, repeat_of = {}, {}
    for user, rejections in by_user.items():
        if found := search.window(rejections):
            limits[user] = search.limit(rejections, *found)
            repeat_of.update(search.match(rejections, found[0], limits[user])[0])
    return Retries(limits, repeat_of)


class _Search(NamedTuple):
    trace: Trace
    calls: Mapping[int, Sequence[int]]
    due: Sequence[float]

    def _after(self, index: int, moment: float) -> tuple[Sequence[int], int]:
        same = self.calls[self.trace.call[index]]
        return same, bisect_left(same, moment, key=self.trace.arrived.__getitem__)

    def _lag(self, index: int, moment: float) -> float:
        same, place = self._after(index, moment)
        return self.trace.arrived[same[place]] - moment if place < len(same) else inf

    def window(self, rejections: Sequence[int]) -> tuple[float, float] | None:
        """How late this user's retries come, and how often chance puts a request there. None if it makes none."""
        trace, sample = self.trace, rejections[:: len(rejections) // 1000 + 1]
        lags = [self._lag(index, self.due[index]) for index in sample]
        earlier = [(at, trace.arrived[at] + trace.latency[at] - back) for at in sample for back in _CONTROLS]
        controls = [self._lag(index, moment) for index, moment in earlier if moment > trace.arrived[0]]
        found = []
        for window in _WINDOWS if controls else _WINDOWS[:1]:
            hit = sum(lag <= window for lag in lags) / len(lags)
            chance = sum(lag <= window for lag in controls) / max(len(controls), 1)
            if hit - chance > max(_LEAST_EXCESS, 4 * (chance * (1 - chance) / len(lags)) ** 0.5):
                found.append(((hit - chance) / (1 - chance), window, chance))
        enough = 0.97 * max(found, default=(0,))[0]
        return next(((window, chance) for share, window, chance in found if share >= enough), None)

    def match(
        self, rejections: Sequence[int], window: float, limit: float
    ) -> tuple[dict[int, int], dict[int, int]]:
        """Each rejection's retry, and each retry's number."""
        repeat_of: dict[int, int] = {}
        attempts: dict[int, int] = {}
        for index in rejections:
            attempt = attempts.get(index, 0)
            same, place = self._after(index, self.due[index])
            while place < len(same) and same[place] in attempts:
                place += 1
            if (
                attempt < limit
                and place < len(same)
                and self.trace.arrived[same[place]] <= self.due[index] + window
            ):
                repeat_of[index], attempts[same[place]] = same[place], attempt + 1
        return repeat_of, attempts

    def limit(self, rejections: Sequence[int], window: float, chance: float) -> int:
        repeat_of, attempts = self.match(rejections, window, inf)
        failed = Counter(attempts.get(index, 0) for index in rejections)
        repeated = Counter(attempts.get(index, 0) for index in repeat_of)
        for attempt in range(1, len(failed)):
            if failed[attempt] >= _FEWEST_TO_JUDGE and repeated[attempt] < failed[attempt] * (1 + chance) / 2:
                return attempt
        return max(CLIENT_GO_RETRIES, max(attempts.values(), default=0))
