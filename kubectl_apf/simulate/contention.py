"""Which requests compete for seats, and when limits change. Inference and replay share both.

A level that wants no more than the seats that it never lends holds nobody up, and moves no other level's limit.
So the requests of such times need no model, and in most logs that is nearly all of them.
"""

from collections.abc import Mapping
from math import inf
from typing import Protocol

import numpy as np

from kubectl_apf.flowcontrol.borrowing import PERIOD, Borrowing, Demand
from kubectl_apf.simulate.columns import Flags, Floats, Ints, occupancy

# A backlog outlasts its cause by the longest wait (15 s), the longest Retry-After (32 s) and an adjustment.
_MARGIN_SECONDS = 60.0


def crowded_moments(arrived: Floats, ended: Floats, seats: Ints, room: float) -> Floats:
    """The moments, in order, at which these requests want more than `room` seats."""
    moments, wanted = occupancy(arrived, ended, seats)
    return moments[wanted > room]


def near(moments: Floats, arrived: Floats, ended: Floats, margin: float = _MARGIN_SECONDS) -> Flags:
    """Which requests are close enough to one of the sorted moments to bear on it, or to feel it."""
    before = np.searchsorted(moments, arrived - margin)
    return before < np.searchsorted(moments, ended + margin)


class LevelRun(Protocol):
    """One level on one server, as time passes."""

    def next_event(self) -> float:
        """When it next has something to do: `inf` once it is done, and `-inf` while it holds requests."""

    def run(self, limit: int, start: float, until: float) -> Demand:
        """Runs for one period."""


def drive(
    runs: Mapping[str, LevelRun], borrowing: Borrowing, tick: float, pinned: Mapping[str, Demand]
) -> None:
    """Runs a server's levels to their end. They meet only when it adjusts their limits.

    `tick` is the first adjustment, and `pinned` overrides the demand of some levels.
    """
    while (soonest := min((run.next_event() for run in runs.values()), default=inf)) < inf:
        if soonest > tick:
            idle = int((soonest - tick) / PERIOD)
            borrowing.rest(idle)
            borrowing.observe(pinned)
            tick += (idle + 1) * PERIOD
        limits = borrowing.current_limits()
        demands = {name: run.run(limits[name], tick - PERIOD, tick) for name, run in runs.items()}
        borrowing.observe({**demands, **pinned})
        tick += PERIOD
