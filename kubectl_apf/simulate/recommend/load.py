"""How many seats the logged traffic needs on average around its 429s, whether or not it got them."""

from math import ceil
from typing import NamedTuple

import numpy as np

from kubectl_apf.simulate.columns import UNKNOWN, occupancy, positions_by
from kubectl_apf.simulate.figures import Group
from kubectl_apf.simulate.simulator import Simulator

# A load of less than this leaves a single seat idle enough to need no spare.
_FITS_ONE_SEAT = 0.25
# A longer silence is the time between two episodes.
_LONGEST_GAP_SECONDS = 60


class HeavyClient(NamedTuple):
    user: str
    seats: float
    """On each server, on average."""
    requests_per_second: float
    operation: str
    """The one that costs it the most."""


class Load:
    def __init__(self, simulator: Simulator, scale: float, most_percent: float) -> None:
        inference, nearby = simulator.inference, simulator.near_rejections
        trace, workload = inference.trace, inference.likeliest
        rows = inference.originals[nearby[inference.originals]]
        self._kinds, self._per_server = trace.kinds, scale / inference.servers
        self._scale, self._served = scale, 1 - most_percent / 100
        seats, kinds = inference.old.seats(workload.reading.prices), trace.kind[rows]
        means = np.array([pool.durations.mean() for pool in workload.durations.pools])
        durations = inference.own_durations(workload, rows)
        durations = np.where(durations == UNKNOWN, means[kinds], durations)
        self._count = trace.sum_by_kind(rows)
        self._seat_seconds = seats * np.bincount(kinds, durations, len(seats))
        self._kind, self._arrived = trace.kind[nearby], trace.arrived[nearby]
        self._looping = {loop.user for loop in inference.loops}
        self.peaks: dict[str, int] = {}
        """By level, the most seats that were in demand at once on one server."""
        places = inference.old.places(trace.kind, workload.reading.server, np.arange(len(trace)))
        for (_, level), own in places.items():
            peak = occupancy(trace.arrived[own], trace.ended[own], seats[trace.kind[own]])[1].max()
            self.peaks[level] = max(self.peaks.get(level, 0), int(peak))

    def seats(self, kinds: Group) -> float:
        return float(self._seat_seconds[kinds].sum()) * self._per_server / self._span(kinds)

    def least_seats(self, kinds: Group) -> int:
        """With headroom. Given fewer, a long queue merely puts the 429s off until the log has ended.

        Workers need none of their own, since they slow down as they wait.
        """
        steady = [kind for kind in kinds if self._kinds[kind].user not in self._looping]
        seats = self.seats(steady) * self._served
        return 1 if seats < _FITS_ONE_SEAT else ceil(seats) + 1

    def heaviest(self, kinds: Group) -> HeavyClient:
        by_user = positions_by(self._kinds[kind].user for kind in kinds)
        groups = ([kinds[place] for place in by_user[user]] for user in sorted(by_user))
        own = max(groups, key=lambda group: self._seat_seconds[group].sum())
        costliest = self._kinds[own[self._seat_seconds[own].argmax()]]
        rate = float(self._count[own].sum()) * self._scale / self._span(own)
        operation = f"{costliest.request.verb} {costliest.request.url or costliest.request.full_resource}"
        return HeavyClient(costliest.user, round(self.seats(own), 1), round(rate, 1), operation)

    def _span(self, kinds: Group) -> float:
        gaps = np.diff(self._arrived[np.isin(self._kind, kinds)])
        return max(float(np.minimum(gaps, _LONGEST_GAP_SECONDS).sum()), 1.0)
