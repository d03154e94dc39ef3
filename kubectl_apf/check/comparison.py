"""Two checks side by side: are those who were hurt relieved, and was the load alike enough to tell?"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

from kubectl_apf.check.findings import Cause
from kubectl_apf.flowcontrol.objects import EXEMPT
from kubectl_apf.monitor.usage import SLOW_WAIT_SECONDS
from kubectl_apf.render.figures import number

T = TypeVar("T")
Figure = Annotated[float, Meta(ge=0, le=1e18)]

# Loads further apart than this would explain a difference by themselves.
ALIKE = 1.33


class SavedUsage(Struct, rename="camel", frozen=True):
    """What version 1 of a saved check is sure to hold."""

    name: str
    seats_in_use: Figure
    dispatched: Figure | None
    rejected: Figure | None
    dispatched_per_second: Figure | None
    rejected_per_second: Figure | None
    wait_p99_seconds: Figure | None
    priority_level: str = ""
    current_limit: Figure | None = None
    utilization: Figure | None = None
    waiting: Figure | None = None

    @property
    def offered(self) -> float:
        return (self.dispatched_per_second or 0) + (self.rejected_per_second or 0)


class SavedCoverage(Struct, frozen=True):
    covered: int


class SavedHurt(Struct, frozen=True):
    user: str


class SavedFinding(Struct, rename="camel", frozen=True):
    cause: str
    priority_level: str | None = None
    client: str | None = None
    throttled: bool | None = None
    """None in a check that does not say. Its level's figures tell then."""
    hurt: list[SavedHurt] = []


class SavedCheck(Struct, rename="camel", frozen=True):
    source: str
    ended: str
    seconds: Figure
    replicas: SavedCoverage
    levels: list[SavedUsage]
    flow_schemas: list[SavedUsage]
    findings: list[SavedFinding] = []
    cluster: str = ""
    """Empty in a check of the first release, whose source says it."""


class Outcome(StrEnum):
    HELPED = "helped"
    PARTLY = "partly"
    NOT_HELPED = "not-helped"
    WORSE = "worse"
    NOTHING_TO_HELP = "nothing-to-help"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Pair(Generic[T]):
    before: T
    after: T


@dataclass(frozen=True)
class UsageChange:
    """A side is None where the level or schema had no traffic, or the figure was not known."""

    name: str
    priority_level: Pair[str | None]
    rejected: Pair[int | None]
    rejected_per_second: Pair[float | None]
    offered_per_second: Pair[float | None]
    seats_in_use: Pair[float | None]
    current_limit: Pair[int | None]
    utilization: Pair[float | None]
    wait_p99_seconds: Pair[float | None]
    success: Pair[float | None]
    """The share of requests that APF let through."""


@dataclass(frozen=True)
class Comparison:
    ended: Pair[str]
    seconds: Pair[float]
    outcome: Outcome
    relieved: Sequence[str]
    """Users, or levels where no user was named. So are the next two."""
    still_hurt: Sequence[str]
    newly_hurt: Sequence[str]
    restored: Sequence[str]
    """Levels that exempt load had squeezed, with nobody throttled yet, and no longer does."""
    comparable: bool
    caveats: Sequence[str]
    rejected: Pair[int]
    rejected_per_second: Pair[float]
    levels: Sequence[UsageChange]
    flow_schemas: Sequence[UsageChange]


def compare(before: SavedCheck, after: SavedCheck) -> Comparison:
    was, now = _troubled(before), _troubled(after)
    outcome = _outcome(before, after, was, now)
    caveats = list(_caveats(before, after, outcome))
    if caveats and outcome in (Outcome.HELPED, Outcome.PARTLY, Outcome.NOT_HELPED):
        outcome = Outcome.UNKNOWN
    hurt_before, hurt_now = ({name for names in side.values() for name in names} for side in (was, now))
    # The dumps are samples, so a user is relieved only once its level is.
    still = {name for level in was.keys() & now.keys() for name in was[level]} | (hurt_before & hurt_now)
    newly = {name for level in now.keys() - was.keys() for name in now[level]} - hurt_before
    restored = _squeezed(before) - was.keys() - _squeezed(after) - now.keys()
    both = before, after
    return Comparison(
        ended=Pair(before.ended, after.ended),
        seconds=Pair(before.seconds, after.seconds),
        outcome=outcome,
        relieved=[] if outcome is Outcome.UNKNOWN else sorted(hurt_before - still - _contained(after)),
        still_hurt=sorted(still),
        newly_hurt=sorted(newly),
        restored=[] if outcome is Outcome.UNKNOWN else sorted(restored),
        comparable=not caveats,
        caveats=caveats,
        rejected=Pair(*(round(sum(level.rejected or 0 for level in check.levels)) for check in both)),
        rejected_per_second=Pair(
            *(sum(level.rejected_per_second or 0 for level in check.levels) for check in both)
        ),
        levels=_changes(before.levels, after.levels),
        flow_schemas=_changes(before.flow_schemas, after.flow_schemas),
    )


def _suffers(level: SavedUsage) -> bool:
    return bool(level.rejected) or _waits(level)


def _waits(level: SavedUsage) -> bool:
    return (level.wait_p99_seconds or 0) > SLOW_WAIT_SECONDS


def _troubled(check: SavedCheck) -> dict[str, list[str]]:
    """Who is hurt in each level that throttles. A fenced-in client's own level does so on purpose."""
    findings = {finding.priority_level: finding for finding in reversed(check.findings)}
    troubled = {}
    for level in check.levels:
        finding = findings.get(level.name, SavedFinding(""))
        throttled = _suffers(level) if finding.throttled is None else finding.throttled
        if throttled and finding.cause != Cause.CONTAINED:
            own = finding.client if finding.cause != Cause.EXEMPT_LOAD else None
            troubled[level.name] = [hurt.user for hurt in finding.hurt] or [own or level.name]
    return troubled


def _outcome(before: SavedCheck, after: SavedCheck, was: Collection[str], now: Collection[str]) -> Outcome:
    if any(finding.cause == Cause.UNKNOWN for check in (before, after) for finding in check.findings):
        return Outcome.UNKNOWN
    if not was:
        return Outcome.WORSE if now else _squeeze_outcome(_squeezed(before), _squeezed(after))
    if not now:
        return Outcome.HELPED
    if set(was) - set(now):
        return Outcome.PARTLY
    if set(now) - set(was):
        return Outcome.WORSE
    earlier, later = (_rejected_share(check, was) for check in (before, after))
    return Outcome.PARTLY if 2 * later < earlier else Outcome.NOT_HELPED


def _contained(check: SavedCheck) -> set[str | None]:
    return {finding.client for finding in check.findings if finding.cause == Cause.CONTAINED}


def _squeezed(check: SavedCheck) -> set[str]:
    return {
        finding.priority_level
        for finding in check.findings
        if finding.cause == Cause.EXEMPT_LOAD and finding.priority_level
    }


def _squeeze_outcome(was: set[str], now: set[str]) -> Outcome:
    if not was:
        return Outcome.NOTHING_TO_HELP
    if was & now:
        return Outcome.NOT_HELPED
    return Outcome.PARTLY if now else Outcome.HELPED


def _rejected_share(check: SavedCheck, names: Collection[str]) -> float:
    levels = [level for level in check.levels if level.name in names]
    offered = sum(level.offered for level in levels)
    return sum(level.rejected_per_second or 0 for level in levels) / offered if offered else 0


def _changes(before: Sequence[SavedUsage], after: Sequence[SavedUsage]) -> list[UsageChange]:
    busy = [usage for usage in (*before, *after) if usage.offered or usage.seats_in_use]
    names = sorted({usage.name for usage in busy if EXEMPT not in (usage.name, usage.priority_level)})
    # A schema that moved during a window has a row for each level. The busier one stands for it.
    sides = [
        {usage.name: usage for usage in sorted(side, key=lambda usage: usage.offered)}
        for side in (before, after)
    ]
    return [_change(name, sides[0].get(name), sides[1].get(name)) for name in names]


def _change(name: str, before: SavedUsage | None, after: SavedUsage | None) -> UsageChange:
    def pair(figure: Callable[[SavedUsage], T]) -> Pair[T | None]:
        return Pair(figure(before) if before else None, figure(after) if after else None)

    return UsageChange(
        name=name,
        priority_level=pair(lambda usage: usage.priority_level or usage.name),
        rejected=pair(lambda usage: _whole(usage.rejected)),
        rejected_per_second=pair(lambda usage: usage.rejected_per_second),
        offered_per_second=pair(lambda usage: usage.offered),
        seats_in_use=pair(lambda usage: usage.seats_in_use),
        current_limit=pair(lambda usage: _whole(usage.current_limit)),
        utilization=pair(lambda usage: usage.utilization),
        wait_p99_seconds=pair(lambda usage: usage.wait_p99_seconds),
        success=pair(
            lambda usage: (usage.dispatched_per_second or 0) / usage.offered if usage.offered else None
        ),
    )


def _whole(value: float | None) -> int | None:
    return None if value is None else round(value)


def _caveats(before: SavedCheck, after: SavedCheck, outcome: Outcome) -> Iterator[str]:
    if (before.cluster or before.source) != (after.cluster or after.source):
        yield f"The checks read different sources: {before.source}, then {after.source}."
    if not (before.seconds and after.seconds):
        yield "One of the checks could not count requests."
        return
    if before.replicas.covered != after.replicas.covered:
        yield f"The replicas covered differ: {before.replicas.covered}, then {after.replicas.covered}."
    for level in _drained(before, after):
        yield f"Requests from before the change may still have been queued in {level}. It is empty now: check again."
    was, now = (sum(usage.offered for usage in _affected(one, before, after)) for one in (before, after))
    # Clients that wait for each answer speed up when they are helped, and slow down when they are fenced in.
    if outcome in (Outcome.HELPED, Outcome.PARTLY) and (now > was or _contained(after)):
        return
    # Arrivals are counts, so small ones differ by chance.
    chance = 3 * math.sqrt(was / before.seconds + now / after.seconds)
    if max(was, now) > ALIKE * min(was, now) and abs(now - was) > chance:
        why = " Retries count as load, so some fall is natural once 429s end." if now < was else ""
        yield f"The load itself went from {number(was)} to {number(now)} requests a second.{why}"


def _drained(before: SavedCheck, after: SavedCheck) -> list[str]:
    """The levels whose culprit is now fenced in elsewhere, and whose queues emptied during the later check."""
    fenced = _contained(after)
    left = {finding.priority_level for finding in before.findings if finding.client in fenced}
    troubled = left & _troubled(after).keys()
    return [
        level.name
        for level in after.levels
        if level.name in troubled and level.waiting == 0 and _waits(level)
    ]


def _affected(check: SavedCheck, before: SavedCheck, after: SavedCheck) -> Iterable[SavedUsage]:
    """The traffic that was throttled, wherever it has moved. The rest of a large cluster would drown it."""
    hurt = {level.name for side in (before, after) for level in side.levels if _suffers(level)}
    schemas = [*before.flow_schemas, *after.flow_schemas]
    if not (hurt and before.flow_schemas and after.flow_schemas):
        return [level for level in check.levels if level.name != EXEMPT]
    names = {schema.name for schema in schemas if schema.priority_level in hurt}
    names |= {schema.name for schema in before.flow_schemas} ^ {schema.name for schema in after.flow_schemas}
    return [schema for schema in check.flow_schemas if schema.name in names]
