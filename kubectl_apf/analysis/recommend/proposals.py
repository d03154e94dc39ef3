"""Changes to try. Each is built by the edits of the write commands, so what is simulated is what they write."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from kubectl_apf.analysis.edits.levels import LevelSettings, set_level, set_shares
from kubectl_apf.analysis.edits.plan import Change, Plan
from kubectl_apf.analysis.edits.routing import every_request, isolate, name_for, subject_for
from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.objects import CRITICAL_LEVELS, PriorityLevel, Ref
from kubectl_apf.flowcontrol.seats import seat_limits, shares_for_seats, total_shares

# A level that is idle in the log may not be tomorrow, so none is left with less than this part of its due.
_LEAST_KEPT = 0.25


class Step(NamedTuple):
    plan: Plan
    words: tuple[str, ...]
    """The command that makes it, after `kubectl apf`."""


@dataclass(frozen=True)
class Proposal:
    before: Configuration
    steps: tuple[Step, ...] = ()

    @property
    def after(self) -> Configuration:
        return self.steps[-1].plan.after if self.steps else self.before

    @cached_property
    def plan(self) -> Plan:
        """All steps as one, with one change for each object."""
        last: dict[Ref, Change] = {change.ref: change for step in self.steps for change in step.plan.changes}
        changes = (change._replace(before=self.before.objects.get(ref)) for ref, change in last.items())
        return Plan(self.before, tuple(changes))

    @property
    def unfenced(self) -> list[str]:
        """The levels whose borrowing limit is raised or removed."""
        new = self.after.active_levels
        return [
            name
            for name, old in self.before.active_levels.items()
            if old.borrowing_limit_percent not in (None, new[name].borrowing_limit_percent)
        ]

    @property
    def size(self) -> tuple[int, int, int, int]:
        """The objects written, the borrowing limits lifted, the commands, and the seats that levels give up."""
        old, new = seat_limits(self.before), seat_limits(self.after)
        lost = (
            max(0, old[name].nominal - new[name].nominal, old[name].lower - new[name].lower) for name in old
        )
        return len(self.plan.changes), len(self.unfenced), len(self.steps), sum(lost)

    @property
    def commands(self) -> list[tuple[str, ...]]:
        """The steps' words, with the shares that follow the last new level set in one go."""
        words = [step.words for step in self.steps]
        settled = max((place + 1 for place, each in enumerate(words) if each[0] == "isolate"), default=0)
        shares = {
            pair.partition("=")[0]: pair
            for each in words[settled:]
            if each[0] == "set-shares"
            for pair in each[1:]
        }
        tuning = [each for each in words[settled:] if each[0] != "set-shares"]
        return [*words[:settled], *tuning, *[("set-shares", *shares.values())] * bool(shares)]

    def with_queue_length(self, level: str, length: int, *, borrowing: bool = False) -> Self:
        flags = [
            *["--queue"] * (not self.after.active_levels[level].queuing),
            "--queue-length-limit",
            str(length),
        ]
        settings = LevelSettings(queue_length_limit=length, reject=False, no_borrowing_limit=borrowing)
        return self._tuned(level, settings, *flags, *["--borrowing-limit-percent", "none"] * borrowing)

    def with_borrowing_limit(self, level: str, percent: int | None) -> Self:
        settings = LevelSettings(borrowing_limit_percent=percent, no_borrowing_limit=percent is None)
        return self._tuned(level, settings, "--borrowing-limit-percent", str(percent or "none"))

    def with_lending(self, level: str, percent: int) -> Self:
        return self._tuned(level, LevelSettings(lendable_percent=percent), "--lendable-percent", str(percent))

    def with_seats_from(self, level: str, seats: int, donor: str) -> Self:
        """The sum of shares stays as it is, so no third level is touched."""
        levels = self.after.active_levels
        shares = (seats - 1) * total_shares(self.after) // self.after.server_seats + 1
        return self._shared({level: shares, donor: levels[donor].shares - (shares - levels[level].shares)})

    def with_seats(self, level: str, seats: int) -> Self:
        return self._shared(self._shares_for(self.after, level, seats))

    def with_isolated(self, user: str, seats: int, *, cap: bool) -> Self:
        subject, who = subject_for(user)
        name = name_for(subject)
        shares = self._shares_for(self.after.changed([PriorityLevel(name=name, shares=0)]), name, seats)
        own = shares.pop(name)
        ready = self._shared(shares)
        words = ("isolate", *who, "--shares", str(own), *["--cap"] * cap)
        return ready._then(isolate(ready.after, name, every_request(subject), own, cap=cap), *words)

    def _shares_for(self, configuration: Configuration, level: str, seats: int) -> dict[str, int]:
        """The fewest shares that give a level these seats, and take none from the critical or the helped."""
        had = seat_limits(self.before)
        wanted = {
            name: limit.nominal
            for name, limit in seat_limits(self.after).items()
            if name in CRITICAL_LEVELS or name not in had or limit.nominal > had[name].nominal
        }
        wanted[level] = seats
        shares: dict[str, int] = {}
        while total_shares(configuration) * _LEAST_KEPT <= total_shares(self.before):
            limits = seat_limits(configuration)
            name = next((name for name in wanted if limits[name].nominal < wanted[name]), None)
            if name is None:
                return shares
            shares[name] = shares_for_seats(name, wanted[name], configuration)
            configuration = configuration.changed(
                [replace(configuration.active_levels[name], shares=shares[name])]
            )
        raise ApfError(f"{seats} seats for {level} would starve the other levels")

    def _shared(self, shares: Mapping[str, int]) -> Self:
        words = (f"{name}={count}" for name, count in shares.items())
        return self._then(set_shares(self.after, shares), "set-shares", *words)

    def _tuned(self, level: str, settings: LevelSettings, *flags: str) -> Self:
        return self._then(set_level(self.after, level, settings), "set-level", level, *flags)

    def _then(self, plan: Plan, *words: str) -> Self:
        return replace(self, steps=(*self.steps, Step(plan, words))) if plan.changes else self
