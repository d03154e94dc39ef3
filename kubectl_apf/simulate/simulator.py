"""The trials that cover what a log leaves open, and the replays of them."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from kubectl_apf.flowcontrol.borrowing import PERIOD
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.simulate.columns import UNKNOWN, Flags, Floats, positions_by
from kubectl_apf.simulate.contention import near
from kubectl_apf.simulate.figures import Group
from kubectl_apf.simulate.infer.inference import Inference, Workload
from kubectl_apf.simulate.infer.trading import blurred
from kubectl_apf.simulate.replay.run import Scenario, Tally, Trial
from kubectl_apf.simulate.routing import Routing, reroute
from kubectl_apf.simulate.trace import MOST_REQUESTS, too_many
from kubectl_apf.simulate.workers import Job, Workers

# Chance evens out in a long overload, so it gets fewer replays. They come in threes: usual, short and long.
# Where not even three fit the budget, the usual one alone gives the mean and the fit.
_REPLAY_BUDGET, _FEWEST_REPLAYS, _MOST_REPLAYS = 150_000, 3, 18
# Two real runs of one load differ as much as if durations were this far apart.
_DRIFT = 0.03
# How far a job's durations may be off if they had to be told from its neighbours': with trading, and without.
_BLUR, _UNTRADED_BLUR = 0.2, 0.7
# A level in which a smaller part of the requests waited unlogged has nothing to blur.
_NOTABLE_SHARE = 0.05


class Trials(NamedTuple):
    central: Sequence[Trial]
    """They give the mean."""
    doubtful: Sequence[Trial]
    """They only widen the range."""

    @property
    def all(self) -> list[Trial]:
        return [*self.central, *self.doubtful]


class Simulator:
    """A context manager, since it may start worker processes."""

    def __init__(self, inference: Inference, advance: Callable[[], None] = lambda: None) -> None:
        """`advance` is told of each replay."""
        self.inference, self.trace, self.old = inference, inference.trace, inference.old
        self.unchanged = Scenario(inference.old)
        self._advance, self._workers = advance, Workers(inference)
        self._done: dict[Job, Tally] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.close()

    def scenario(self, configuration: Configuration, scale: float = 1.0) -> Scenario:
        if len(self.trace) * scale > MOST_REQUESTS:
            raise too_many(f"--scale {scale:g} makes", self.trace.episodes)
        if configuration is self.old.configuration:
            return Scenario(self.old, scale)
        return Scenario(reroute(self.trace.kinds, self.old, configuration), scale)

    def run(self, jobs: Sequence[Job]) -> list[Tally]:
        """Those that are asked for together run side by side. None runs twice."""
        new = [job for job in dict.fromkeys(jobs) if job not in self._done]
        for job, tally in zip(new, self._workers.replay(new), strict=True):
            self._done[job] = tally
            self._advance()
        return [self._done[job] for job in jobs]

    def replays(self, scenario: Scenario, trials: Sequence[Trial]) -> list[Tally]:
        return self.run([(scenario, trial) for trial in trials])

    @cached_property
    def observed(self) -> Tally:
        trace, started = self.trace, self.inference.likeliest.reading.started
        waited = trace.sum_by_kind(started != UNKNOWN, started - trace.arrived)
        return Tally(trace.sum_by_kind(~trace.rejected), trace.sum_by_kind(trace.rejected), waited)

    @cached_property
    def near_rejections(self) -> Flags:
        """Which requests came near the 429s of their level, or of any if that has none. With no 429s, all do."""
        trace, flags = self.trace, np.ones(len(self.trace), bool)
        anywhere = trace.arrived[trace.rejected]
        if not len(anywhere):
            return flags
        for kinds in positions_by(self.old.level).values():
            in_level = np.isin(trace.kind, kinds)
            arrived, own = trace.arrived[in_level], trace.arrived[in_level & trace.rejected]
            flags[in_level] = near(own if len(own) else anywhere, arrived, arrived)
        return flags

    def troubled_part(self, kinds: Group) -> float:
        """The part of these requests that came near 429s, or 1 if none did. A long log dilutes shares by this."""
        return float(self._near_by_kind[kinds].sum() / self.trace.counts[kinds].sum()) or 1.0

    @cached_property
    def _near_by_kind(self) -> Floats:
        return self.trace.sum_by_kind(self.near_rejections)

    @cached_property
    def chance(self) -> Trials:
        """What no log can fix. The next overload may meet the adjustments of limits at any moment."""
        reading = self.inference.likeliest.reading
        affordable = _REPLAY_BUDGET // max(reading.contended_count, 1) // 3 * 3
        count = max(_FEWEST_REPLAYS, min(_MOST_REPLAYS, affordable))
        trials = []
        for seed in range(count):
            shift, lean = PERIOD * (seed + 0.5) / count, (0, -1, 1)[seed % 3]
            phases = tuple((phase + shift) % PERIOD for phase in reading.assumptions.phases)
            trials.append(Trial(0, seed, phases, 1 + lean * _DRIFT, lean))
        return Trials(trials, []) if affordable else Trials(trials[:1], trials[1:])

    @property
    def central(self) -> Sequence[Trial]:
        """The usual one is the first."""
        return self.chance.central

    @cached_property
    def as_logged(self) -> Sequence[Trial]:
        """For the fit: with the adjustments at the moments that the log shows, if it does."""
        reading = self.inference.likeliest.reading
        if not reading.timed:
            return self.central
        return [trial._replace(phases=reading.assumptions.phases) for trial in self.central]

    def trials(self, scenario: Scenario, unsupported: Iterable[str] = ()) -> Trials:
        usual, workloads = self.central[0], self.inference.workloads
        doubtful = list(self.chance.doubtful)
        for number, workload in enumerate(workloads[1:], 1):
            if self._matters(workload, scenario):
                doubtful.append(usual._replace(workload=number))
        if self.splits(scenario.routing):
            blur = _BLUR if self.inference.traded else _UNTRADED_BLUR
            doubtful += [usual._replace(stretch=1 + blur), usual._replace(stretch=1 - blur)]
        if greedy := frozenset(unsupported):
            doubtful.append(usual._replace(greedy=greedy))
        return Trials(self.central, doubtful)

    def _matters(self, workload: Workload, scenario: Scenario) -> bool:
        if workload.doubt == "servers-restart":
            usual = self.inference.likeliest
            return bool((workload.seats(scenario.routing) != usual.seats(scenario.routing)).any())
        if workload.doubt == "clients-retry":
            untried = [kind.user in self.inference.untried for kind in self.trace.kinds]
            return any(tally.rejected[untried].any() for tally in self.replays(scenario, self.chance.all))
        return True

    def splits(self, new: Routing) -> list[str]:
        """The old levels in which jobs waited together, for times that were not logged, and are now parted."""
        old_levels, new_levels = np.array(self.old.level), np.array(new.level)
        found = []
        for level in sorted(set(old_levels[old_levels != new_levels].tolist())):
            waited = self._blurred * (old_levels == level)
            notable = waited.sum() > _NOTABLE_SHARE * self.observed.served[old_levels == level].sum()
            if notable and len(set(new_levels[waited > 0])) > 1:
                found.append(level)
        return found

    @cached_property
    def _blurred(self) -> Floats:
        annotated = (self.trace.waited != UNKNOWN).any()
        return self.trace.sum_by_kind(blurred(self.trace, self.inference.likeliest.reading) & ~annotated)
