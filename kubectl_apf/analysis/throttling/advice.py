"""What to do about a cause: the client's behaviour first, then isolation, then shares."""

import math
import shlex
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kubectl_apf.analysis.throttling.causes import Cause, Pressure
from kubectl_apf.analysis.throttling.clients import ClientUsage
from kubectl_apf.analysis.throttling.wording import counted
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.identity import split_service_account
from kubectl_apf.flowcontrol.objects import CRITICAL_LEVELS, EXEMPT, PriorityLevel
from kubectl_apf.flowcontrol.seats import nominal_seats, total_shares

_HEADROOM = 1.2
_CONTROL_PLANE = ("system:kube-", "system:node:", "system:apiserver")
_LIST_STORM = "Watch through an informer instead of polling, page with limit=, and narrow with selectors."
_BACKOFF = "honour Retry-After and back off with jitter"


@dataclass(frozen=True)
class Advice:
    text: str
    command: str | None = None


@dataclass(frozen=True)
class Adviser:
    configuration: Configuration | None
    connection: Sequence[str] = ()
    """The flags that lead a printed command to the cluster that was checked."""

    def command(self, *words: object) -> str:
        return shlex.join(["kubectl", "apf", *map(str, words), *self.connection])

    def on(self, pressure: Pressure, *, lists: bool) -> list[Advice]:
        """`lists` says that most of what the server rejected were LISTs."""
        match pressure.cause:
            case Cause.STUCK:
                return list(self._stuck(pressure))
            case Cause.EXEMPT_LOAD:
                return list(self._exempt_load(pressure))
            case Cause.CATCH_ALL:
                return self.on_catch_all()
            case Cause.BURSTS:
                return list(self._bursts(pressure))
            case Cause.FLOOD:
                return list(self._flood(pressure))
        return list(self._crowded(pressure, lists))

    def on_catch_all(self) -> list[Advice]:
        text = (
            "catch-all is a last resort: it has no queue and cannot be changed. A schema sends traffic "
            "there, or global-default is missing or narrowed."
        )
        return [
            Advice(text, self.command("explain", "prioritylevel", "catch-all")),
            Advice("Look for a schema whose level is missing.", self.command("lint")),
        ]

    def _level(self, pressure: Pressure) -> PriorityLevel | None:
        return self.configuration.levels.get(pressure.usage.name) if self.configuration else None

    def _requests(self, level: str) -> str:
        return self.command("top", "requests", "--level", level)

    def _stuck(self, pressure: Pressure) -> Iterator[Advice]:
        yield Advice(
            "Find what they wait for: an admission webhook, an aggregated API, etcd, or a slow client. "
            "More shares will not help, as the new seats would fill the same way.",
            self._requests(pressure.usage.name),
        )
        if len({request.user for request in pressure.stuck}) == 1 and len(pressure.clients) > 1:
            yield from self._isolate(pressure, pressure.stuck[0].user)

    def _exempt_load(self, pressure: Pressure) -> Iterator[Advice]:
        yield Advice(
            "Slow the exempt client down, or move it out of system:masters so that APF limits it.",
            self.command("top", "users", "--level", EXEMPT),
        )
        yield Advice("Check that no schema exempts more than it must.", self.command("lint"))
        yield self._stop_lending(pressure)

    def _stop_lending(self, pressure: Pressure) -> Advice:
        return Advice(
            "Seats that a level does not lend are always its own.",
            self.command("set-level", pressure.usage.name, "--lendable-percent", 0),
        )

    def _bursts(self, pressure: Pressure) -> Iterator[Advice]:
        name, level = pressure.usage.name, self._level(pressure)
        yield Advice(f"Spread the bursts out at the client (lower its burst, add jitter), and {_BACKOFF}.")
        if "concurrency-limit" in pressure.usage.rejected_by_reason:
            yield Advice("Let bursts wait instead of failing.", self.command("set-level", name, "--queue"))
        elif level and level.queuing:
            longer = max(2 * level.queuing.queue_length_limit, 50)
            yield Advice(
                f"The seats suffice, but queues of {level.queuing.queue_length_limit} are too short.",
                self.command("set-level", name, "--queue-length-limit", longer),
            )
        else:
            yield Advice(
                "The seats suffice, and the queues do not. See their length, then raise it with set-level.",
                self.command("explain", "prioritylevel", name),
            )
        if (pressure.usage.borrowed_seats or 0) < 0:
            yield self._stop_lending(pressure)

    def _flood(self, pressure: Pressure) -> Iterator[Advice]:
        client = pressure.clients[0]
        yield Advice(_behaviour(client), self._requests(pressure.usage.name))
        if self._has_level_to_itself(client):
            yield Advice("It has this level to itself, so no other client is throttled with it.")
        else:
            yield from self._isolate(pressure, client.name)
        yield from self._shares(pressure, "Only if that traffic is needed and still throttled")

    def _crowded(self, pressure: Pressure, lists: bool) -> Iterator[Advice]:
        name = pressure.usage.name
        listing = sum(client.share for client in pressure.clients if client.verb == "list") >= 0.5
        if listing or (lists and not pressure.clients):
            text = f"Fix the clients first: most of this is LISTs. {_LIST_STORM}"
        else:
            text = f"Check the clients first: they should make no needless reads, and {_BACKOFF}."
        yield Advice(text, self.command("top", "users", "--level", name) if pressure.clients else None)
        if not pressure.clients:
            yield Advice(
                "Find them in the audit log, and isolate any that stands out.", "kubectl apf audit LOG"
            )
        yield from self._shares(pressure, "If the traffic is needed")

    def _has_level_to_itself(self, client: ClientUsage) -> bool:
        if self.configuration is None:
            return False
        schemas = self.configuration.feeders(client.priority_level)
        subjects = {subject for schema in schemas for rule in schema.rules for subject in rule.subjects}
        return len(subjects) == 1 and all(each.kind != "Group" and each.name != "*" for each in subjects)

    def _isolate(self, pressure: Pressure, user: str) -> Iterator[Advice]:
        # Fencing in a node or a controller would turn throttling into an outage.
        if pressure.usage.name in CRITICAL_LEVELS or user.startswith(_CONTROL_PLANE):
            return
        account, level = split_service_account(user), self._level(pressure)
        subject = ["--serviceaccount", ":".join(account)] if account else [f"--username={user}"]
        shares = max(min(level.shares // 2, 10), 1) if level else 5
        yield Advice(
            "Give it a level of its own, so that only its own requests wait.",
            self.command("isolate", *subject, "--shares", shares, "--cap"),
        )

    def _shares(self, pressure: Pressure, condition: str) -> Iterator[Advice]:
        name, level, wanted = pressure.usage.name, self._level(pressure), seats_wanted(pressure)
        need = f" The load would fill about {counted(wanted, 'seat')}." if wanted else ""
        if self.configuration is None or level is None:
            text = f"{condition}, raise the level's shares with set-shares.{need}"
            yield Advice(text, self.command("explain", "prioritylevel", name))
        elif shares := _raised_shares(level, wanted, pressure.limit, self.configuration):
            text = f"{condition}, raise the level's shares, at the other levels' cost.{need}"
            yield Advice(text, self.command("set-shares", name, shares))
        else:
            yield Advice(
                f"{condition}, add API server capacity, as the other levels have little to give.{need}"
            )


def _raised_shares(
    level: PriorityLevel, wanted: int | None, limit: int | None, configuration: Configuration
) -> int | None:
    """One step towards the seats wanted. It costs others a fifth at most, and starves no critical level."""
    server, total = configuration.server_seats, total_shares(configuration)
    known = configuration.seats_source != "assumed"
    if known and 2 * (limit or 0) > server:
        return None

    def seats(shares: int, raised: int) -> int:
        return nominal_seats(server, shares, total - level.shares + raised)

    def starves(raised: int) -> bool:
        critical = (configuration.levels.get(name) for name in CRITICAL_LEVELS if name != level.name)
        return any(
            2 * seats(each.shares, raised) <= seats(each.shares, level.shares)
            for each in critical
            if each and each.shares
        )

    now = seats(level.shares, level.shares)
    goal = max(wanted if known and wanted else 2 * now, now + 1)
    steps = range(level.shares + 1, level.shares + total // 4 + 1)
    steps = steps[: bisect_left(steps, True, key=starves)]
    steps = steps[: bisect_left(steps, goal, key=lambda shares: seats(shares, shares)) + 1]
    return steps[-1] if steps and seats(steps[-1], steps[-1]) > now else None


def seats_wanted(pressure: Pressure) -> int | None:
    """What would have served everything offered to one replica, with some room."""
    usage = pressure.usage
    if not usage.dispatched_per_second or not usage.seats_in_use:
        return None
    load = usage.seats_in_use * usage.offered_per_second / usage.dispatched_per_second
    return math.ceil(_HEADROOM * load / pressure.replicas)


def _behaviour(client: ClientUsage) -> str:
    if client.verb == "list":
        return f"Fix the client first: this is a list storm. {_LIST_STORM}"
    return f"Fix the client first: it should send less at once, {_BACKOFF}."
