"""A plan with all that is shown before it is written, and the test of whether that still holds."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from kubectl_apf.analysis.diff import Diff, compare
from kubectl_apf.analysis.edits.guards import Guard, guards
from kubectl_apf.analysis.edits.plan import Change, Plan
from kubectl_apf.analysis.edits.undo import with_undo_records
from kubectl_apf.analysis.lint import NO_FACTS, Facts
from kubectl_apf.flowcontrol.autoupdate import annotation_value
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.objects import AUTOUPDATE, MANDATORY, UNDO, ApiObject


class Preview(NamedTuple):
    plan: Plan
    diff: Diff
    guards: tuple[Guard, ...]

    def holds_as(self, other: "Preview") -> bool:
        """Whether the user, having agreed to this one, has agreed to the other."""
        mine, theirs = self.plan.changes, other.plan.changes
        return (
            len(mine) == len(theirs)
            and all(
                same_state(a.before, b.before) and same_state(a.after, b.after)
                for a, b in zip(mine, theirs, strict=True)
            )
            and (self.diff.seats, self.guards) == (other.diff.seats, other.guards)
            and _routes(self.diff) == _routes(other.diff)
        )


def _routes(diff: Diff) -> set[object]:
    # Examples use names that no schema mentions, so an unrelated schema can alter them.
    return {
        (move.from_, move.to, move.from_level, move.to_level, each.clients, each.what)
        for move in diff.moves
        for each in move.traffic
    }


def same_state(a: ApiObject | None, b: ApiObject | None) -> bool:
    """Equal in all that this tool writes. Status, labels and other annotations may differ."""
    if a is None or b is None:
        return a is b
    return a == b and all(a.annotations.get(key) == b.annotations.get(key) for key in (AUTOUPDATE, UNDO))


def preview(plan: Plan, *, live: bool, idle: Collection[str] = (), facts: Facts = NO_FACTS) -> Preview:
    effect = replace(plan, changes=tuple(_once_reconciled(change, plan.before) for change in plan.changes))
    diff = compare(plan.before, effect.after, facts)
    return Preview(with_undo_records(plan), diff, tuple(guards(effect, diff, live=live, idle=idle)))


def _once_reconciled(change: Change, configuration: Configuration) -> Change:
    """Switching auto-update on is judged by the reset that follows."""
    ref, _, after = change
    resets = after and annotation_value(after) and ref.name not in MANDATORY
    return change._replace(after=configuration.stock.get(ref, after)) if resets else change
