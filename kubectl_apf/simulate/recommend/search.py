"""The smallest change that meets a target, level by level from the worst."""

from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple

from kubectl_apf.command import Command, apf
from kubectl_apf.config.export import clean_manifest
from kubectl_apf.diff.diff import Diff, compare
from kubectl_apf.errors import ApfError, did_you_mean
from kubectl_apf.flowcontrol.objects import CATCH_ALL, Json
from kubectl_apf.flowcontrol.seats import seat_limits
from kubectl_apf.protection.owners import AKS_GUARD, reverter_of
from kubectl_apf.simulate.columns import positions_by
from kubectl_apf.simulate.figures import Group, counts
from kubectl_apf.simulate.prediction import Prediction, predict
from kubectl_apf.simulate.recommend.causes import Bottleneck, endangered_lease_holders, find_bottlenecks
from kubectl_apf.simulate.recommend.load import HeavyClient, Load
from kubectl_apf.simulate.recommend.proposals import Proposal
from kubectl_apf.simulate.recommend.remedies import Remedies
from kubectl_apf.simulate.recommend.target import Bisection, TargetTest, trips_a_guard
from kubectl_apf.simulate.simulator import Simulator
from kubectl_apf.simulate.wording import describe_gap
from kubectl_apf.text import Text, phrase

Outcome = Literal["already-met", "found", "partial", "impossible", "unsupported"]
Groups = dict[str, list[Group]]
"""By level, the sets of kinds that must each meet the target: one for each schema."""

# A client that needs this many times the seats of a whole level is the cause of that level's trouble too.
_DWARFS = 2
# More clients than this that lose leases need a schema for their group, which is for a person to choose.
_MOST_LEASE_HOLDERS = 3
# How many remedies are searched at once. It is not the number of cores, which must not change the answer.
_SIDE_BY_SIDE = 2


class Target(NamedTuple):
    max_rejected_percent: float
    flow_schema: str | None = None
    user: str | None = None


class Obstacle(NamedTuple):
    priority_level: str
    reason: Text
    client: HeavyClient | None
    """The one to fix. None where the log is at fault."""


@dataclass(frozen=True)
class Recommendation:
    outcome: Outcome
    target: Target
    commands: tuple[Command, ...]
    manifests: tuple[Json, ...]
    managed: tuple[str, ...]
    """Why the manifests must go through git. There are no commands then."""
    cautions: tuple[str, ...]
    """What the change risks that no replay of these logs can show."""
    lease_holders: tuple[str, ...]
    """The users whose leases the change protects."""
    bottlenecks: tuple[Bottleneck, ...]
    obstacles: tuple[Obstacle, ...]
    diff: Diff | None
    prediction: Prediction


def recommend(simulator: Simulator, target: Target, scale: float = 1.0) -> Recommendation:
    most, inference, groups = target.max_rejected_percent, simulator.inference, _groups(simulator, target)
    search = _Search(simulator, groups, TargetTest(simulator, scale, most), Load(simulator, scale, most))
    base, holders = _protect_leases(simulator, groups)
    proposal, obstacles = search.run(base)
    plan = proposal.plan
    diff = compare(plan.before, proposal.after) if plan.changes else None
    managed = tuple(
        f"{owner} manages {ref} and would revert this"
        for ref, before, _ in plan.changes
        if before and (owner := reverter_of(before))
    )
    commands = (edit.command for edit in proposal.edits if not managed)
    return Recommendation(
        _outcome(bool(plan.changes), obstacles),
        target,
        tuple(commands),
        tuple(clean_manifest(change.after, change.before) for change in plan.changes if change.after),
        managed,
        tuple(_cautions(proposal, diff)) if diff else (),
        tuple(holders),
        tuple(found for level in search.troubled for found in find_bottlenecks(inference, level)),
        tuple(obstacles),
        diff,
        predict(simulator, simulator.scenario(proposal.after, scale)),
    )


def _cautions(proposal: Proposal, diff: Diff) -> Iterator[str]:
    senders = {move.from_ for move in diff.moves if move.from_level == CATCH_ALL} - {CATCH_ALL}
    fences = [f"lifts the borrowing limit of {name}" for name in proposal.unfenced]
    fences += [f"overrides {name}, which sends traffic to catch-all" for name in sorted(senders)]
    for fence in fences:
        yield (
            f"It {fence}. If that was set to fence a client in, "
            "these 429s are the fence at work, and the client is the thing to fix."
        )
    old, new = seat_limits(proposal.before), seat_limits(proposal.after)
    for name in sorted(old):
        if 0 < 2 * new[name].nominal <= old[name].nominal:
            yield (
                f"It leaves {name} {new[name].nominal} of its {old[name].nominal} seats. "
                "Check that the logs cover that level's busiest time."
            )


def _protect_leases(simulator: Simulator, groups: Groups) -> tuple[Proposal, list[str]]:
    """A lost lease restarts a controller, however small a share of its schema's requests the renewals are."""
    proposal, holders = Proposal(simulator.old.configuration), []
    kinds = [kind for level in groups.values() for group in level for kind in group]
    for user in endangered_lease_holders(simulator.inference, kinds)[:_MOST_LEASE_HOLDERS]:
        with suppress(ApfError):  # The preset cannot name this user, or cannot come before its schema.
            if not trips_a_guard(protected := proposal.with_leases_apart(user)):
                proposal = protected
                holders.append(user)
    return proposal, holders


class _Search:
    def __init__(self, simulator: Simulator, groups: Groups, test: TargetTest, load: Load) -> None:
        self._simulator, self._groups, self._test, self._load = simulator, groups, test, load
        self._kinds = {level: list(chain(*goal)) for level, goal in groups.items()}
        self.troubled = sorted(
            (level for level, goal in groups.items() if test.troubled(level, goal)),
            key=lambda level: (-counts(simulator.observed, self._kinds[level]).rejected, level),
        )

    def run(self, base: Proposal, given_up: Set[str] = frozenset()) -> tuple[Proposal, list[Obstacle]]:
        groups, test = self._groups, self._test
        calm = (level for level in groups if level in given_up or level not in self.troubled)
        spared = [group for level in calm for group in groups[level]]
        proposal, obstacles, hopeless = base, [], []
        goal: list[Group] = []
        for level in self.troubled:
            if level in test.gaps:
                obstacles.append(Obstacle(level, describe_gap(test.gaps[level]), None))
            elif not test.meets(proposal, groups[level]):
                remedies = Remedies(
                    self._simulator.inference, self._load, proposal, level, self._kinds[level]
                )
                if found := self._smallest(remedies, goal + groups[level], spared):
                    proposal, goal = found, goal + groups[level]
                else:
                    hopeless.append(level)
            elif proposal.steps:
                goal += groups[level]
            else:
                reason = (
                    f"level {level} rejected requests that no replay rejects, for a cause that is not logged"
                )
                obstacles.append(Obstacle(level, reason, None))
        obstacles += _culprits(self._simulator, self._load, hopeless)
        unsolved = {obstacle.priority_level for obstacle in obstacles}
        if proposal is not base and unsolved - given_up:
            # A level whose turn was still to come could be made worse. One that cannot be helped must not be.
            return self.run(base, given_up | unsolved)
        return proposal, obstacles

    def _smallest(
        self, remedies: Remedies, goal: Sequence[Group], spared: Sequence[Group]
    ) -> Proposal | None:
        """A change that costs others nothing beats any that does, however small."""
        bisections = [Bisection(remedy, 0, len(remedy.sizes)) for remedy in remedies]
        harmful: list[tuple[float, Proposal]] = []
        # The one that may still be the smallest goes first, so most are never searched to their end.
        while open_ := sorted((one for one in bisections if one.least), key=lambda one: one.least or ()):
            bisection, proposal = open_[0], open_[0].proposal
            if not (bisection.settled and proposal):
                self._test.halve([one for one in open_ if not one.settled][:_SIDE_BY_SIDE], goal)
            elif trips_a_guard(proposal):
                bisections.remove(bisection)
            elif not self._test.meets(proposal, goal):
                bisection.rule_out(bisection.high)
            elif (harm := self._test.harm(proposal, spared)) == 0:
                return proposal
            else:
                bisections.remove(bisection)
                if harm is not None:
                    harmful.append((harm, proposal))
        return min(harmful, key=lambda pair: pair[0])[1] if harmful else None


def _groups(simulator: Simulator, target: Target) -> Groups:
    users = [kind.user for kind in simulator.trace.kinds]
    groups: Groups = {}
    for schema, kinds in positions_by(simulator.old.schema).items():
        wanted = [kind for kind in kinds if target.user in (None, users[kind])]
        if wanted and target.flow_schema in (None, schema):
            groups.setdefault(simulator.old.level[wanted[0]], []).append(wanted)
    if not groups:
        whose = f' from "{target.user}"' if target.user else ""
        where = f' in FlowSchema "{target.flow_schema}"' if target.flow_schema else ""
        hint = did_you_mean(target.user, set(users) - {target.user}) if target.user else ""
        raise ApfError(
            f"the logs hold no request{whose}{where}.{hint}",
            phrase("`", apf("audit"), "` shows what they hold."),
        )
    return groups


def _culprits(simulator: Simulator, load: Load, levels: Sequence[str]) -> Iterator[Obstacle]:
    kinds = positions_by(simulator.old.level)
    heaviest = {level: load.heaviest(kinds[level]) for level in levels}
    for level, own in heaviest.items():
        seats, worst = load.seats(kinds[level]), max(heaviest.values(), key=lambda client: client.seats)
        reason = (
            f"level {level} needs {seats:.0f} seats on average around its 429s, and more at its peaks. "
            f"No change found gives it enough of the server's {simulator.old.configuration.server_seats} "
            "and spares the others"
        )
        if level == AKS_GUARD:
            reason = (
                f"level {level} keeps the API server from running out of memory again, so it must stay small"
            )
        elif level == CATCH_ALL:
            reason += ". It cannot be changed, so point the schemas that feed it at another level"
        yield Obstacle(level, reason, worst if worst.seats > _DWARFS * seats else own)


def _outcome(changes: bool, obstacles: Sequence[Obstacle]) -> Outcome:
    if changes:
        return "partial" if obstacles else "found"
    if obstacles:
        return "impossible" if any(obstacle.client for obstacle in obstacles) else "unsupported"
    return "already-met"
