"""Changes that could harm a cluster. Only --force overrides a guard."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from kubectl_apf.analysis.diff import Diff
from kubectl_apf.analysis.edits.plan import Plan
from kubectl_apf.analysis.lint import Severity
from kubectl_apf.analysis.sets.clients import is_broad
from kubectl_apf.flowcontrol.objects import (
    CRITICAL_LEVELS,
    EXEMPT,
    ApiObject,
    FlowSchema,
    PriorityLevel,
    ResourceRule,
)
from kubectl_apf.flowcontrol.seats import never_gets_a_seat, seat_limits, stock_limits

_UNROUNDED = 10**9
# What each tool leaves on its objects: prefixes of labels and annotations, then field managers.
_OWNERS = {
    "Flux": (
        ("kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"),
        ("kustomize-controller", "helm-controller"),
    ),
    "Argo CD": (("argocd.argoproj.io/",), ("argocd-controller", "argocd-application-controller")),
    "Helm": (("meta.helm.sh/release-name",), ("helm",)),
}


class Guard(NamedTuple):
    name: str
    message: str


def guards(plan: Plan, diff: Diff, *, live: bool = True, idle: Collection[str] = ()) -> list[Guard]:
    """`live` is False when the result is only printed, which is the right way to change what GitOps owns.

    `idle` names the levels that are known to have had no load lately.
    """
    found = [*_no_seats(plan), *_fewer_queues(plan, idle), *_critical_seats(plan)]
    found += [*_traffic(plan, diff), *_dead_rules(diff)]
    return [*found, *_ownership(plan)] if live else found


def _no_seats(plan: Plan) -> Iterator[Guard]:
    for name, level in plan.after.levels.items():
        old = plan.before.levels.get(name)
        if level.shares or level.exempt:
            continue
        if never_gets_a_seat(name, plan.after) and not (old and never_gets_a_seat(name, plan.before)):
            yield Guard(
                "no-seats", f"{name} could never get a seat: every request would queue until it times out"
            )
        elif old is None or old.shares:
            yield Guard("zero-shares", f"{name} would have zero shares, and no seats of its own")


def _fewer_queues(plan: Plan, idle: Collection[str]) -> Iterator[Guard]:
    for ref, before, after in plan.changes:
        if isinstance(before, PriorityLevel) and isinstance(after, PriorityLevel) and before.queuing:
            queues = after.queuing.queues if after.queuing else 0
            # A switch to Reject, or an undo, drains queues in the same way. That needs requests in flight.
            harmless = ref.name in idle and (plan.undoing or not queues)
            if queues < before.queuing.queues and not harmless:
                yield Guard(
                    "fewer-queues",
                    f"lowering the queues of {ref.name} from {before.queuing.queues} to {queues} is reported to "
                    "crash busy API servers (kubernetes/kubernetes#140884)",
                )


def _critical_seats(plan: Plan) -> Iterator[Guard]:
    for name in CRITICAL_LEVELS:
        old, new = plan.before.levels.get(name), plan.after.levels.get(name)
        if old and new and old.ref in plan.before.stock:
            # Rounding up hides any loss on a small server, whose total may besides be just --server-seats.
            lends_more = new.lendable_percent > old.lendable_percent
            losses = (
                _loss(plan, name, total, lends_more) for total in (plan.before.server_seats, _UNROUNDED)
            )
            if loss := next(filter(None, losses), None):
                harm = "under load, leases lapse and nodes go NotReady"
                yield Guard("critical-seats", f"{name} would lose half or more of its {loss}: {harm}")


def _loss(plan: Plan, name: str, total: int, lends_more: bool) -> str | None:
    before, after = (replace(each, server_seats=total) for each in (plan.before, plan.after))
    limits = [each[name] for each in (seat_limits(before), seat_limits(after), stock_limits(before))]
    figures = {"seats": [each.nominal for each in limits]}
    if lends_more:
        figures["guaranteed seats"] = [each.lower for each in limits]
    for noun, (old, new, stock) in figures.items():
        # Taking back a raise is harmless as long as the level keeps most of its stock seats.
        if old and new * 2 <= (min(old, stock) if plan.undoing else old):
            return f"share of the {noun}" if total == _UNROUNDED else f"{noun} ({old} to {new})"
    return None


def _traffic(plan: Plan, diff: Diff) -> Iterator[Guard]:
    removed = {change.ref.name for change in plan.changes if change.after is None}
    for move in diff.moves:
        # What an undone schema gives back only returns to where it was.
        if move.from_level == move.to_level or move.combined or move.from_ in removed:
            continue
        moving = f"traffic of {move.traffic[0].clients} would move"
        target = plan.after.schemas.get(move.to)
        if move.to_level == EXEMPT and not plan.narrow_exemption:
            yield Guard("exempt", f"{moving} from {move.from_} to exempt, where nothing limits it")
        elif move.from_level in CRITICAL_LEVELS:
            yield Guard("critical-traffic", f"{moving} out of {move.from_level}, into {move.to_level}")
        elif move.to_level in CRITICAL_LEVELS and target and _lets_in_a_crowd(target):
            yield Guard(
                "critical-traffic", f"{moving} into {move.to_level}, and could crowd out what it protects"
            )


def _lets_in_a_crowd(schema: FlowSchema) -> bool:
    """Fair queuing shields a level from one more client, but not from a whole class of them."""
    entries = (entry for rule in schema.rules for _, entry in rule.entries())
    only_leases = all(isinstance(entry, ResourceRule) and entry.resources == ("leases",) for entry in entries)
    return any(map(is_broad, schema.subjects)) and not only_leases


def _dead_rules(diff: Diff) -> Iterator[Guard]:
    for finding in diff.findings:
        if finding.rule == "never-matches" and finding.severity is Severity.WARNING:
            yield Guard("never-matches", finding.message)


def _ownership(plan: Plan) -> Iterator[Guard]:
    for ref, before, _ in plan.changes:
        if before and (owner := _owner(before)):
            yield Guard(
                "gitops",
                f"{owner} manages {ref} and would revert this. Commit the output of --dry-run=client -o yaml instead",
            )


def _owner(item: ApiObject) -> str | None:
    labels = item.metadata.get("labels") or {}
    managers = {str(entry.get("manager")) for entry in item.managed_fields}
    for owner, (marks, own_managers) in _OWNERS.items():
        if any(key.startswith(marks) for key in (*labels, *item.annotations)) or managers & set(own_managers):
            return owner
    return "Helm" if labels.get("app.kubernetes.io/managed-by") == "Helm" else None
