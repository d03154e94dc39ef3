"""Whether a change meets the target, and what it costs the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kubectl_apf.changes.preview import preview
from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.borrowing import PERIOD
from kubectl_apf.protection.clients import role_of
from kubectl_apf.protection.harm import vital_levels
from kubectl_apf.simulate.columns import positions_by
from kubectl_apf.simulate.figures import Group, counts, figures
from kubectl_apf.simulate.recommend.proposals import Proposal, Size
from kubectl_apf.simulate.recommend.remedies import Remedy
from kubectl_apf.simulate.replay.quota import Quota
from kubectl_apf.simulate.replay.run import Scenario, Tally
from kubectl_apf.simulate.simulator import Simulator
from kubectl_apf.simulate.support import find_gaps

# One replay each with short, usual and long durations.
_HARM_REPLAYS = 3
# A schema is harmed if its share of 429s doubles, or grows by this many points.
_HARM_POINTS = 1.0
# A level that the log would just fill overflows in the next busier minute, so a change must bear slower requests.
_HEADROOM = 1.15


@dataclass(eq=False)
class Bisection:
    """The search for a remedy's smallest size. It lies from `low` to `high`, which may be past the last."""

    remedy: Remedy
    low: int
    high: int
    proposal: Proposal | None = None
    """The one at `high`, if that can be built."""
    least: Size | None = None
    """Of the one at `low`, and so no more than that of the answer. None if there is no answer."""

    def __post_init__(self) -> None:
        self.rule_out(self.low - 1)

    @property
    def settled(self) -> bool:
        return self.low == self.high

    def build(self, position: int) -> Proposal | None:
        try:
            return self.remedy.build(self.remedy.sizes[position])
        except ApfError:
            return None

    def rule_out(self, position: int) -> None:
        """This size and all below it."""
        self.low = position + 1
        if self.low > self.high:
            self.high, self.proposal = len(self.remedy.sizes), None
        lowest = self.proposal if self.settled else self.build(self.low)
        self.least = lowest.size if lowest else None

    def rule_in(self, position: int, proposal: Proposal | None) -> None:
        """No larger size is needed, or with None, no larger one can be built."""
        self.high, self.proposal = position, proposal
        if self.settled and not proposal:
            self.least = None


class _Probe(NamedTuple):
    bisection: Bisection
    position: int
    proposal: Proposal
    scenario: Scenario


class TargetTest:
    def __init__(self, simulator: Simulator, scale: float, most_percent: float) -> None:
        self._simulator, self._scale, self._most = simulator, scale, most_percent
        scenario = simulator.scenario(simulator.old.configuration, scale)
        self.gaps = find_gaps(simulator, scenario)
        # Borrowed seats can take a whole period to come, so a change must not count on having them at once.
        slowest = max(simulator.chance.all, key=lambda trial: trial.stretch)
        self._late = slowest._replace(
            late=True, stretch=_HEADROOM, phases=(PERIOD,) * simulator.inference.servers
        )
        # The trials that have failed a change, and so are likely to fail the next.
        self._hard = [self._late]
        self._baseline = simulator.replays(scenario, simulator.central[:_HARM_REPLAYS])
        self._protected = _protected_groups(simulator)
        self._as_it_is = [simulator.observed]
        if scale != 1:
            self._as_it_is = simulator.replays(scenario, simulator.trials(scenario, self.gaps).all)

    def troubled(self, level: str, goal: Sequence[Group]) -> bool:
        """Whether any group of the level misses the target with no change, or may for all that the log shows."""
        if level in self.gaps:
            return self._scale > 1 or self._misses(self._simulator.observed, goal)
        return any(self._misses(tally, goal) for tally in self._as_it_is)

    def halve(self, bisections: Sequence[Bisection], goal: Sequence[Group]) -> None:
        """Tries the middle size of each on the hard trials. They go in step, so that several cores work."""
        probes = []
        for bisection in bisections:
            middle = (bisection.low + bisection.high) // 2
            if proposal := bisection.build(middle):
                probes.append(_Probe(bisection, middle, proposal, self._one_seat_short(proposal, goal)))
            else:
                bisection.rule_in(middle, None)
        for trial in self._hard:
            tallies = self._simulator.run([(probe.scenario, trial) for probe in probes])
            for probe, tally in zip(list(probes), tallies, strict=True):
                if self._misses(tally, goal):
                    probe.bisection.rule_out(probe.position)
                    probes = [other for other in probes if other is not probe]
        for probe in probes:
            probe.bisection.rule_in(probe.position, probe.proposal)

    def meets(self, proposal: Proposal, goal: Sequence[Group]) -> bool:
        """In every trial."""
        scenario = self._one_seat_short(proposal, goal)
        if self._misses(self._simulator.replays(scenario, [self._late])[0], goal):
            return False
        trials = self._simulator.trials(scenario, self.gaps).all
        tallies = zip(trials, self._simulator.replays(scenario, trials), strict=True)
        failed = {trial: self._worst(tally, goal) for trial, tally in tallies if self._misses(tally, goal)}
        if failed and (hardest := max(failed, key=failed.__getitem__)) not in self._hard:
            self._hard.insert(0, hardest)
        return not failed

    def harm(self, proposal: Proposal, spared: Sequence[Group]) -> float | None:
        """How many more requests are rejected elsewhere. None if protected traffic or a `spared` group suffers."""
        simulator = self._simulator
        scenario = simulator.scenario(proposal.after, self._scale)
        after = simulator.replays(scenario, simulator.central[:_HARM_REPLAYS])

        def extra(kinds: Group) -> float:
            was, now = (figures(tallies, (), kinds) for tallies in (self._baseline, after))
            before, percent = was.rejected_percent.mean or 0, now.rejected_percent.mean or 0
            growth = min(before, _HARM_POINTS * simulator.troubled_part(kinds))
            if percent <= max(self._allowed_percent(kinds), before + growth):
                return 0
            return (percent - before) * now.requests / 100

        if any(map(extra, (*self._protected, *spared))):
            return None
        return sum(map(extra, positions_by(simulator.old.schema).values()))

    def _one_seat_short(self, proposal: Proposal, goal: Sequence[Group]) -> Scenario:
        """Near zero the model is optimistic, so the levels that serve the goal must have a seat to spare."""
        scenario = self._simulator.scenario(proposal.after, self._scale)
        levels = frozenset(scenario.routing.level[kind] for kinds in goal for kind in kinds)
        percent = max(map(self._allowed_percent, goal), default=self._most)
        return scenario._replace(short=levels, quota=Quota(tuple(map(tuple, goal)), percent))

    def _worst(self, tally: Tally, goal: Sequence[Group]) -> float:
        return max(counts(tally, kinds).rejected_percent for kinds in goal)

    def _misses(self, tally: Tally, goal: Sequence[Group]) -> bool:
        runs = ((counts(tally, kinds), self._allowed_percent(kinds)) for kinds in goal)
        return tally.over_quota or any(100 * run.rejected > most * run.requests for run, most in runs)

    def _allowed_percent(self, kinds: Group) -> float:
        """The target is for the requests near the 429s, or any incident would meet it in a long enough log."""
        return self._most * self._simulator.troubled_part(kinds)


def trips_a_guard(proposal: Proposal) -> bool:
    """As a whole, or as any of its commands would when run in turn."""
    plans, configuration = [proposal.plan], proposal.before
    for edit in proposal.edits if len(proposal.edits) > 1 else ():
        plans.append(edit.plan(configuration))
        configuration = plans[-1].after
    return any(preview(plan, live=False).guards for plan in plans)


def _protected_groups(simulator: Simulator) -> list[Group]:
    """The kinds of request that must keep flowing: all of a vital level, and the control plane's in any other."""
    configuration, kinds = simulator.old.configuration, simulator.trace.kinds
    vital = vital_levels(configuration)
    groups = (
        [kind for kind in members if level in vital or role_of(kinds[kind].user, configuration)]
        for level, members in positions_by(simulator.old.level).items()
    )
    return [group for group in groups if group]
