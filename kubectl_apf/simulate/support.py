"""Where a log cannot support a prediction. A wrong number is worse than none."""

from typing import Literal, NamedTuple

from kubectl_apf.simulate.columns import positions_by
from kubectl_apf.simulate.figures import Group, counts, figures
from kubectl_apf.simulate.replay.run import Scenario
from kubectl_apf.simulate.routing import price_bounds
from kubectl_apf.simulate.simulator import Simulator

# A fit that misses by less widens the range. One that misses by more shows that the model does not hold.
_WORST_FIT_POINTS = 10
# So few requests prove nothing.
_FEW_REQUESTS = 3
# Limits are known only roughly, so this part of a level's 429s may go unexplained.
_UNEXPLAINED_SHARE = 0.2
# A smaller part of a level's requests cannot move its figures by more than a few points.
_NOTABLE_SHARE = 0.05
# A busy server stamps its times late, so this part of a level's requests may seem to have had no room.
_UNSEATED_SHARE = 0.1


class Gap(NamedTuple):
    """Why a level of the old configuration has no figure."""

    level: str
    cause: Literal["had-room", "had-no-room", "untimed", "poor-fit", "assumed-seats"]
    amount: float
    """A number of requests, of points for a poor fit, or of seats."""
    unpriced: bool = False
    """Whether it has LISTs whose seats are not known."""


def find_gaps(simulator: Simulator, scenario: Scenario) -> dict[str, Gap]:
    old = simulator.old.configuration
    least, most = price_bounds(simulator.trace.kinds, old)
    unpriced = simulator.old.seats(least) < simulator.old.seats(most)
    gaps = {}
    for name, kinds in positions_by(simulator.old.level).items():
        gap = (
            _untimed(simulator, name, kinds)
            or _contradiction(simulator, name)
            or _poor_fit(simulator, name, kinds)
        )
        if gap:
            gaps[name] = gap._replace(unpriced=bool(unpriced[kinds].any()))
    if scenario != simulator.unchanged and not _total_is_known(simulator, scenario, gaps):
        limited = (name for name in simulator.old.level if not old.active_levels[name].exempt)
        return {name: Gap(name, "assumed-seats", old.server_seats) for name in limited} | gaps
    return gaps


def _total_is_known(simulator: Simulator, scenario: Scenario, gaps: dict[str, Gap]) -> bool:
    """A level that filled up as expected bears out an assumed total, though too roughly to weigh another by."""
    old = simulator.old.configuration
    if old.seats_source != "assumed":
        return True
    return scenario.routing.configuration.server_seats == old.server_seats and any(
        evidence.throttled > _FEW_REQUESTS and name not in gaps
        for (_, name), evidence in simulator.inference.likeliest.reading.evidence.items()
    )


def _contradiction(simulator: Simulator, level: str) -> Gap | None:
    evidence = simulator.inference.likeliest.reading.evidence
    seen = [found for (_, name), found in evidence.items() if name == level]
    throttled, unexplained = sum(one.throttled for one in seen), sum(one.unexplained for one in seen)
    served, unseated = sum(one.departures for one in seen), sum(one.unseated for one in seen)
    if unexplained > max(_FEW_REQUESTS, _UNEXPLAINED_SHARE * throttled):
        return Gap(level, "had-room", unexplained)
    if unseated > max(_FEW_REQUESTS, _UNSEATED_SHARE * (served + throttled)):
        return Gap(level, "had-no-room", unseated)
    return None


def _untimed(simulator: Simulator, level: str, kinds: Group) -> Gap | None:
    pools, all_kinds = simulator.inference.likeliest.durations.pools, simulator.trace.kinds
    # Many policies leave out the stage that times a watch, and most watches start at once.
    guessed = [
        kind for kind in kinds if pools[kind].source == "none" and all_kinds[kind].request.verb != "watch"
    ]
    unknown = counts(simulator.observed, guessed).requests
    if unknown > _NOTABLE_SHARE * counts(simulator.observed, kinds).requests:
        return Gap(level, "untimed", unknown)
    return None


def _poor_fit(simulator: Simulator, level: str, kinds: Group) -> Gap | None:
    observed = counts(simulator.observed, kinds)
    fit = figures(simulator.replays(simulator.unchanged, simulator.as_logged), (), kinds).rejected_percent
    part = simulator.troubled_part(kinds)
    miss = max(fit.low - observed.rejected_percent, observed.rejected_percent - fit.high) / part
    if miss > max(_WORST_FIT_POINTS, 100 * _FEW_REQUESTS / (part * observed.requests)):
        return Gap(level, "poor-fit", miss)
    return None
