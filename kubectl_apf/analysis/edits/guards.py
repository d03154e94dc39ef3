"""Changes that could harm a cluster. Only --force overrides a guard."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from kubectl_apf.analysis.diff import Diff
from kubectl_apf.analysis.edits.plan import Plan
from kubectl_apf.flowcontrol.objects import CRITICAL_LEVELS, EXEMPT, ApiObject, PriorityLevel
from kubectl_apf.flowcontrol.seats import never_gets_a_seat, seat_limits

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
    found = [
        *_no_seats(plan),
        *_fewer_queues(plan, idle),
        *_critical_seats(plan, diff),
        *_traffic(plan, diff),
    ]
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


def _critical_seats(plan: Plan, diff: Diff) -> Iterator[Guard]:
    usual = seat_limits(replace(plan.before, objects=plan.before.stock))
    for seats in diff.seats:
        if seats.name not in CRITICAL_LEVELS or not seats.before or seats.name not in usual:
            continue
        old, new = plan.before.levels[seats.name], plan.after.levels.get(seats.name)
        figures = [("seats", seats.before, seats.after or 0, usual[seats.name].nominal)]
        if new and new.lendable_percent > old.lendable_percent and seats.guaranteed_before:
            figures.append(
                (
                    "guaranteed seats",
                    seats.guaranteed_before,
                    seats.guaranteed_after or 0,
                    usual[seats.name].lower,
                )
            )
        for noun, before, after, stock in figures:
            # Taking back a raise is harmless as long as the level keeps most of its stock seats.
            if after * 2 <= (min(before, stock) if plan.undoing else before):
                message = f"{seats.name} would lose half or more of its {noun} ({before} to {after})"
                yield Guard("critical-seats", f"{message}: under load, leases lapse and nodes go NotReady")
                break


def _traffic(plan: Plan, diff: Diff) -> Iterator[Guard]:
    removed = {change.ref.name for change in plan.changes if change.after is None}
    for move in diff.moves:
        if move.from_level == move.to_level:
            continue
        who = move.traffic[0].clients
        if move.to_level == EXEMPT and not plan.narrow_exemption and not move.combined:
            yield Guard(
                "exempt", f"traffic of {who} would move from {move.from_} to exempt, where nothing limits it"
            )
        # What an undone schema gives back was not in the critical level before it.
        elif move.from_level in CRITICAL_LEVELS and not move.combined and move.from_ not in removed:
            yield Guard(
                "critical-traffic",
                f"traffic of {who} would move out of {move.from_level}, into {move.to_level}",
            )


def _ownership(plan: Plan) -> Iterator[Guard]:
    for ref, before, _ in plan.changes:
        if before and (owner := _owner(before)):
            yield Guard(
                "gitops",
                f"{owner} manages {ref} and would revert this. Commit the output of --dry-run=client -o yaml instead",
            )


def _owner(item: ApiObject) -> str | None:
    labels = item.metadata.get("labels") or {}
    managers = {entry.get("manager") for entry in item.metadata.get("managedFields") or ()}
    for owner, (marks, own_managers) in _OWNERS.items():
        if any(key.startswith(marks) for key in (*labels, *item.annotations)) or managers & set(own_managers):
            return owner
    return "Helm" if labels.get("app.kubernetes.io/managed-by") == "Helm" else None
