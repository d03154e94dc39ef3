"""The smallest change that meets a target, level by level from the worst."""

import shlex
from collections.abc import Sequence, Set
from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple

from kubectl_apf.analysis.diff import Diff, compare
from kubectl_apf.analysis.edits.guards import guards
from kubectl_apf.analysis.edits.plan import clean_manifest
from kubectl_apf.analysis.recommend.judge import Judge
from kubectl_apf.analysis.recommend.ladders import Ladders
from kubectl_apf.analysis.recommend.load import Client, Load
from kubectl_apf.analysis.recommend.proposals import Proposal
from kubectl_apf.analysis.simulation.figures import counts
from kubectl_apf.analysis.simulation.model import Model, kinds_by
from kubectl_apf.analysis.simulation.prediction import Prediction, predict
from kubectl_apf.analysis.simulation.support import unsupported_levels
from kubectl_apf.errors import ApfError, did_you_mean
from kubectl_apf.flowcontrol.objects import Json

Outcome = Literal["already-met", "found", "partial", "impossible", "unsupported"]


class Target(NamedTuple):
    max_rejected_percent: float
    flow_schema: str | None = None
    user: str | None = None


class Obstacle(NamedTuple):
    priority_level: str
    reason: str
    client: Client | None
    """The one to fix. None where the log is at fault."""


@dataclass(frozen=True)
class Recommendation:
    outcome: Outcome
    target: Target
    commands: tuple[str, ...]
    manifests: tuple[Json, ...]
    managed: tuple[str, ...]
    """Why the manifests must go through git. There are no commands then."""
    obstacles: tuple[Obstacle, ...]
    diff: Diff | None
    prediction: Prediction


def recommend(model: Model, target: Target, scale: float = 1.0, flags: Sequence[str] = ()) -> Recommendation:
    """`flags` are added to each command, for it to reach the same cluster."""
    proposal, obstacles = _search(model, target, scale)
    plan = proposal.plan
    diff = compare(plan.before, proposal.after) if plan.changes else None
    managed = tuple(guard.message for guard in guards(plan, diff)) if diff else ()
    commands = (shlex.join(["kubectl", "apf", *words, *flags]) for words in proposal.commands if not managed)
    return Recommendation(
        _outcome(bool(plan.changes), obstacles),
        target,
        tuple(commands),
        tuple(clean_manifest(change.after) for change in plan.changes if change.after),
        managed,
        tuple(obstacles),
        diff,
        predict(model, model.stage(proposal.after, scale)),
    )


def _search(
    model: Model, target: Target, scale: float, given_up: Set[str] = frozenset()
) -> tuple[Proposal, list[Obstacle]]:
    groups, unsupported = _groups(model, target), unsupported_levels(model)
    judge, load = (
        Judge(model, scale, target.max_rejected_percent, unsupported),
        Load(model, scale, target.max_rejected_percent),
    )
    kinds = {level: list(chain(*each)) for level, each in groups.items()}
    troubled = [level for level, each in groups.items() if any(map(judge.troubled, each))]
    troubled.sort(key=lambda level: (-counts(model.observed, kinds[level]).rejected, level))
    content = [
        group
        for level, each in groups.items()
        if level in given_up or level not in troubled
        for group in each
    ]
    proposal, obstacles = Proposal(model.old.configuration), []
    goal: list[Sequence[int]] = []
    for level in troubled:
        if level in unsupported:
            obstacles.append(Obstacle(level, unsupported[level], None))
        elif not judge.meets(proposal, groups[level], thorough=True):
            ladders = Ladders(model, load, proposal, level, kinds[level])
            if found := _smallest(judge, ladders, goal + groups[level], content):
                proposal, goal = found, goal + groups[level]
            else:
                obstacles.append(_hopeless(model, load, level))
        elif proposal.steps:
            goal += groups[level]
        else:
            reason = f"level {level} rejected requests that no replay rejects, for a cause that is not logged"
            obstacles.append(Obstacle(level, reason, None))
    unsolved = {obstacle.priority_level for obstacle in obstacles}
    if proposal.steps and unsolved - given_up:
        # A level whose turn was still to come could be made worse. One that cannot be helped must not be.
        return _search(model, target, scale, given_up | unsolved)
    return proposal, obstacles


def _groups(model: Model, target: Target) -> dict[str, list[Sequence[int]]]:
    """By level, the sets of kinds that must each meet the target: one for each schema."""
    users = [kind.identity.user for kind in model.trace.kinds]
    groups: dict[str, list[Sequence[int]]] = {}
    for schema, kinds in kinds_by(model.old.schema).items():
        wanted = [kind for kind in kinds if target.user in (None, users[kind])]
        if wanted and target.flow_schema in (None, schema):
            groups.setdefault(model.old.level[wanted[0]], []).append(wanted)
    if not groups:
        whose = f' from "{target.user}"' if target.user else ""
        where = f' in FlowSchema "{target.flow_schema}"' if target.flow_schema else ""
        hint = did_you_mean(target.user, set(users) - {target.user}) if target.user else ""
        raise ApfError(
            f"the logs hold no request{whose}{where}.{hint}", "`kubectl apf audit` shows what they hold."
        )
    return groups


def _smallest(
    judge: Judge, ladders: Ladders, goal: Sequence[Sequence[int]], spared: Sequence[Sequence[int]]
) -> Proposal | None:
    """A change that costs others nothing beats any that does, however small."""
    found = []
    for ladder in ladders:
        if (proposal := judge.lowest(ladder, goal)) and (harm := judge.harm(proposal, spared)) is not None:
            found.append((harm, proposal))
            if not harm and proposal.size == (1, 1, 0):
                break
    return min(found, key=lambda each: (each[0], each[1].size))[1] if found else None


def _hopeless(model: Model, load: Load, level: str) -> Obstacle:
    kinds = kinds_by(model.old.level)[level]
    reason = (
        f"level {level} needs {load.seats(kinds):.0f} seats on average, and more at its peaks. No change found gives "
        f"it enough of the server's {model.old.configuration.server_seats} and spares the others"
    )
    return Obstacle(level, reason, load.heaviest(kinds))


def _outcome(changes: bool, obstacles: Sequence[Obstacle]) -> Outcome:
    if changes:
        return "partial" if obstacles else "found"
    if obstacles:
        return "impossible" if any(each.client for each in obstacles) else "unsupported"
    return "already-met"
