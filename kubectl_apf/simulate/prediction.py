"""The last stage: observed, fitted and predicted, for each schema and level."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from kubectl_apf.diff.hazards import Hazard
from kubectl_apf.flowcontrol.configuration import SeatsSource
from kubectl_apf.simulate import wording
from kubectl_apf.simulate.columns import positions_by
from kubectl_apf.simulate.figures import Counts, Figures, Group, Range, counts, figures
from kubectl_apf.simulate.infer.inference import Doubt
from kubectl_apf.simulate.replay.run import Scenario
from kubectl_apf.simulate.simulator import Simulator, Trials
from kubectl_apf.simulate.support import find_gaps
from kubectl_apf.text import Text
from kubectl_apf.traffic.records import timestamp

Effect = Literal["gains", "pays", "same", "unknown"]

# Smaller differences in the share of 429s, and in the wait, are within what chance does.
_EFFECT_POINTS, _WAIT_SECONDS, _WAIT_SHARE = 0.5, 0.05, 0.25
# No effect is smaller than both of these.
_FEW_POINTS, _FEW_REJECTIONS = 0.01, 3
# Another account of the log is named if it takes the share this far beyond what chance does.
_NOTABLE_POINTS = 3.0


class Alternative(NamedTuple):
    """What the share of 429s would be under another account that the log allows."""

    condition: Doubt
    rejected_percent: float


class Throttling(NamedTuple):
    """An episode of the log."""

    priority_level: str
    start: str
    end: str
    seconds: float
    rejected: int


@dataclass(frozen=True)
class Row:
    """The requests that the new configuration sends to one schema or level, wherever they went before."""

    name: str
    priority_level: str
    requests: float
    rejected: float | None
    observed: Counts
    fit: Figures
    predicted: Figures | None
    effect: Effect
    moved_from: tuple[str, ...]
    reason: Text | None
    """Why a figure is missing."""
    alternatives: tuple[Alternative, ...]


@dataclass(frozen=True)
class Prediction:
    requests: int
    since: str
    seconds: float
    server_seats: int
    server_seats_source: SeatsSource
    new_server_seats: int
    replicas: int
    scale: float
    replays: int
    changed: bool
    flow_schemas: tuple[Row, ...]
    levels: tuple[Row, ...]
    episodes: tuple[Throttling, ...]
    hazards: tuple[Hazard, ...]
    """The guards that would refuse the change."""
    notes: tuple[Text, ...]


def predict(simulator: Simulator, scenario: Scenario, hazards: Sequence[Hazard] = ()) -> Prediction:
    comparison = _Comparison(simulator, scenario)
    trace, old, new = simulator.trace, simulator.old, scenario.routing
    return Prediction(
        requests=len(trace),
        since=timestamp(trace.origin),
        seconds=round(float(trace.arrived[-1] - trace.arrived[0]), 3),
        server_seats=old.configuration.server_seats,
        server_seats_source=old.configuration.seats_source,
        new_server_seats=new.configuration.server_seats,
        replicas=simulator.inference.servers,
        scale=scenario.scale,
        replays=len(comparison.trials.all),
        changed=comparison.changed,
        flow_schemas=comparison.rows(old.schema, new.schema),
        levels=comparison.rows(old.level, new.level),
        episodes=tuple(
            Throttling(level, timestamp(start), timestamp(end + 1), round(end - start, 3), rejected)
            for level, start, end, rejected, _ in trace.episodes
        ),
        hazards=tuple(hazards),
        notes=tuple(wording.notes(simulator.inference, simulator.splits(new))),
    )


class _Comparison:
    def __init__(self, simulator: Simulator, scenario: Scenario) -> None:
        self._simulator, self._new = simulator, scenario.routing
        self.changed = scenario != simulator.unchanged
        # Asked for together, these keep every core busy.
        simulator.run(
            [(simulator.unchanged, trial) for trial in simulator.as_logged]
            + [(scenario, trial) for trial in simulator.chance.all if self.changed]
        )
        gaps = find_gaps(simulator, scenario)
        moves = sorted(set(zip(simulator.old.level, self._new.level, strict=True)))
        self._gaps = {new: gaps[old] for old, new in moves if old in gaps}
        self.trials = Trials(simulator.as_logged, ())
        if self.changed:
            self.trials = simulator.trials(scenario, self._gaps.keys() | gaps.keys())
        self._fit = simulator.replays(simulator.unchanged, simulator.as_logged)
        # The effect is judged on the very trials of the prediction, so that chance cancels out.
        self._before = simulator.replays(simulator.unchanged, self.trials.central)
        self._central, self._doubtful = (simulator.replays(scenario, trials) for trials in self.trials)

    def rows(self, before: Sequence[str], after: Sequence[str]) -> tuple[Row, ...]:
        rows = [
            self._row(name, kinds, tuple(sorted({before[kind] for kind in kinds} - {name})))
            for name, kinds in positions_by(after).items()
        ]
        rows.sort(
            key=lambda row: (-max(row.observed.rejected, row.rejected or 0), -row.observed.requests, row.name)
        )
        return tuple(rows)

    def _row(self, name: str, kinds: Group, moved_from: tuple[str, ...]) -> Row:
        level, observed = self._new.level[kinds[0]], counts(self._simulator.observed, kinds)
        fit = figures(self._fit, (), kinds)
        if level in self._gaps:
            reason = wording.describe_gap(self._gaps[level])
            return Row(
                name, level, observed.requests, None, observed, fit, None, "unknown", moved_from, reason, ()
            )
        predicted, alternatives = figures(self._central, self._doubtful, kinds), self._alternatives(kinds)
        if self.changed:
            predicted = predicted._replace(rejected_percent=_with_misfit(predicted, fit, observed))
        undecided = any(not found.certain for found in self._simulator.inference.congestion) and any(
            alternative.condition == "cpu-bound" for alternative in alternatives
        )
        if undecided:
            predicted = predicted.without_means()
        return Row(
            name=name,
            priority_level=level,
            requests=predicted.requests,
            rejected=predicted.rejected,
            observed=observed,
            fit=fit,
            predicted=predicted,
            effect=_effect(figures(self._before, (), kinds), predicted, self._simulator.troubled_part(kinds)),
            moved_from=moved_from,
            reason=wording.UNDECIDED if undecided else None,
            alternatives=alternatives,
        )

    def _alternatives(self, kinds: Group) -> tuple[Alternative, ...]:
        usual, found = figures(self._central, (), kinds).rejected_percent, []
        notable = _NOTABLE_POINTS * self._simulator.troubled_part(kinds)
        for trial, tally in zip(self.trials.doubtful, self._doubtful, strict=True):
            doubt, percent = (
                self._simulator.inference.workloads[trial.workload].doubt,
                counts(tally, kinds).rejected_percent,
            )
            if doubt and not usual.low - notable <= percent <= usual.high + notable:
                found.append(Alternative(doubt, percent))
        return tuple(found)


def _with_misfit(predicted: Figures, fit: Figures, observed: Counts) -> Range:
    """What the replays miss of the log, they may miss again wherever requests are still rejected."""
    share = predicted.rejected_percent
    under = min(max(observed.rejected_percent - fit.rejected_percent.high, 0), share.high)
    over = max(fit.rejected_percent.low - observed.rejected_percent, 0)
    return Range(share.mean, round(max(share.low - over, 0), 4), round(min(share.high + under, 100), 4))


def _effect(before: Figures, predicted: Figures, troubled_part: float) -> Effect:
    # Where there were few 429s, even a fraction of a point is news.
    few = min(_FEW_POINTS, 100 * _FEW_REJECTIONS / max(before.requests, 1))
    points = min(_EFFECT_POINTS * troubled_part, (before.rejected_percent.mean or 0) / 2 + few)
    seconds = max(_WAIT_SECONDS * troubled_part, _WAIT_SHARE * (before.mean_wait_seconds.mean or 0))
    by_rejections = _direction(before.rejected_percent, predicted.rejected_percent, points)
    if predicted.rejected is None:
        return by_rejections or "unknown"
    return (
        by_rejections or _direction(before.mean_wait_seconds, predicted.mean_wait_seconds, seconds) or "same"
    )


def _direction(old: Range, new: Range, least: float) -> Effect | None:
    low, high = (new.low, new.high) if new.mean is None else (new.mean, new.mean)
    if low - (old.mean or 0) > least:
        return "pays"
    return "gains" if (old.mean or 0) - high > least else None
