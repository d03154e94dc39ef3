"""What to do about a finding. The first step is the one that soonest relieves those who are hurt."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kubectl_apf.changes.edit import CreateSchema, Edit, Isolate, SetLevel, SetShares, lease_preset
from kubectl_apf.changes.levels import LevelSettings
from kubectl_apf.changes.preview import preview
from kubectl_apf.changes.routing import fence_for
from kubectl_apf.check.causes import dominant_user
from kubectl_apf.check.findings import Action, Advice, Cause, Dependency, Finding
from kubectl_apf.check.pressure import Pressure
from kubectl_apf.check.shares import only_widens, raised_shares
from kubectl_apf.command import apf, kubectl
from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.identity import NODES
from kubectl_apf.flowcontrol.objects import EXEMPT, FlowSchema, PriorityLevel
from kubectl_apf.flowcontrol.work import seat_cap
from kubectl_apf.monitor.steps import Coverage
from kubectl_apf.monitor.usage import LevelUsage
from kubectl_apf.protection.clients import Role, role_of
from kubectl_apf.protection.harm import vital_levels
from kubectl_apf.protection.owners import AKS_GUARD

_LEASE_HOLDERS_ADVISED = 3
_DEPENDENCY_COMMANDS = {
    "webhook": kubectl(
        "get",
        "validatingwebhookconfigurations,mutatingwebhookconfigurations",
        "-o",
        "custom-columns=KIND:.kind,NAME:.metadata.name,WEBHOOKS:.webhooks[*].name",
    ),
    "etcd": kubectl("get", "--raw", "/readyz/etcd"),
    "aggregated-api": kubectl("get", "apiservices"),
}


@dataclass(frozen=True)
class Adviser:
    configuration: Configuration | None

    def on(self, finding: Finding, pressure: Pressure) -> list[Advice]:
        if pressure.level == AKS_GUARD:
            # Any change, a level of the client's own included, would let the same load through again.
            users = apf("top", "users", "--level", AKS_GUARD)
            return [Advice(Action.RESPECT_GUARD, users), Advice(Action.DELETE_GUARD)]
        steps = list(self._on_cause(finding, pressure))
        # A fence relieves everyone at once. Failing that, leases cannot wait for the cause to be mended.
        fenced = steps[0].action is Action.ISOLATE and steps[0].command is not None
        place = 1 if fenced else 0
        steps[place:place] = self._on_renewals(finding, pressure)
        return _refused_last(steps)

    def on_squeeze(self, level: str, user: str | None) -> list[Advice]:
        limit = Advice(Action.LIMIT_EXEMPT, apf("top", "users", "--level", EXEMPT), user)
        return _refused_last([self._stop_lending(level), limit, Advice(Action.LINT, apf("lint"))])

    def _on_cause(self, finding: Finding, pressure: Pressure) -> Iterator[Advice]:
        match finding.cause:
            case Cause.STUCK | Cause.SLOW_DEPENDENCY:
                yield from self._slow(finding, pressure)
            case Cause.EXEMPT_LOAD:
                yield from self.on_squeeze(pressure.level, finding.client)
            case Cause.CATCH_ALL:
                yield from on_catch_all()
            case Cause.LENT_SEATS:
                yield self._stop_lending(pressure.level)
            case Cause.WIDE_REQUESTS:
                yield from self._wide(finding, pressure)
            case Cause.BURSTS:
                yield self._more_room(pressure)
                yield Advice(Action.SPREAD_BURSTS, user=finding.client)
            case Cause.FLOOD:
                yield from self._flood(finding, pressure)
            case Cause.CONTAINED:
                yield self._mend(finding.dependency) if finding.dependency else self._client(finding)
                if not finding.dependency and not finding.stuck:
                    yield from self._shares(finding)
            case _:
                yield from self._crowded(finding)

    def _write(self, action: Action, edit: Edit, user: str | None = None) -> Advice:
        """The command is offered only as far as it would pass the guards."""
        if self.configuration is None:
            return Advice(action, edit.command, user)
        try:
            plan = edit.plan(self.configuration)
            if harms := preview(plan, live=False).guards:
                return Advice(action, None, user, refusal=harms[0].message)
            if managed := preview(plan, live=True).guards:
                command = apf(*edit.command.words, "--dry-run=client", "-o", "yaml")
                return Advice(action, command, user, managed=managed[0].message)
        except ApfError as error:
            return Advice(action, None, user, refusal=error.message)
        return Advice(action, edit.command, user)

    def _level(self, name: str | None) -> PriorityLevel | None:
        return self.configuration.levels.get(name or "") if self.configuration else None

    def _on_renewals(self, finding: Finding, pressure: Pressure) -> Iterator[Advice]:
        if finding.priority_level in vital_levels(self.configuration):
            return  # They are where they belong, so the level itself must be relieved.
        if node := next((hurt.user for hurt in finding.hurt if hurt.heartbeats), None):
            request = ("update", "leases.coordination.k8s.io", "-n", "kube-node-lease")
            command = apf("explain", "request", *request, f"--username={node}", f"--group={NODES}")
            yield Advice(Action.TRACE_HEARTBEATS, command, node)
        holders = [hurt.user for hurt in finding.hurt if hurt.leases and not hurt.heartbeats]
        for user in holders[:_LEASE_HOLDERS_ADVISED]:
            if "*" not in user:
                preset = lease_preset(user)
                route = preset.route._replace(precedence=self._ahead(preset, pressure, user))
                yield self._write(Action.PROTECT_LEASES, CreateSchema(preset.name, route), user)

    def _slow(self, finding: Finding, pressure: Pressure) -> Iterator[Advice]:
        """Never more shares: the new seats would fill in the same way."""
        if finding.dependency:
            yield self._mend(finding.dependency)
        else:
            yield Advice(Action.FIND_BLOCKER, apf("top", "requests", "--level", pressure.level))
        holders = {request.user for request in finding.stuck}
        user = holders.pop() if len(holders) == 1 else dominant_user(pressure)
        if user and len(pressure.clients) > 1:
            yield from self._isolate(pressure, user)

    def _mend(self, dependency: Dependency) -> Advice:
        return Advice(Action.MEND_DEPENDENCY, _DEPENDENCY_COMMANDS[dependency.kind])

    def _stop_lending(self, level: str) -> Advice:
        return self._write(Action.STOP_LENDING, SetLevel(level, LevelSettings(lendable_percent=0)))

    def _more_room(self, pressure: Pressure) -> Advice:
        name, level = pressure.level, self._level(pressure.level)
        if "concurrency-limit" in pressure.usage.rejected_by_reason:
            return self._write(Action.ADD_QUEUES, SetLevel(name, LevelSettings(reject=False)))
        if level and level.queuing:
            longer = LevelSettings(queue_length_limit=max(2 * level.queuing.queue_length_limit, 50))
            return self._write(Action.LENGTHEN_QUEUES, SetLevel(name, longer))
        return Advice(Action.LENGTHEN_QUEUES, apf("explain", "prioritylevel", name))

    def _wide(self, finding: Finding, pressure: Pressure) -> Iterator[Advice]:
        if "concurrency-limit" in pressure.usage.rejected_by_reason:
            yield self._more_room(pressure)
        if finding.client and (finding.hurt or finding.hurt_schemas):
            yield from self._isolate(pressure, finding.client)
        yield self._client(finding)
        level = self._level(pressure.level)
        # More shares raise the cap on width too, so that no more of the capped requests fit.
        if self.configuration and level and pressure.clients and pressure.nominal:
            heaviest = pressure.clients[0]
            if heaviest.seats < seat_cap(heaviest.verb, level, pressure.nominal, self.configuration):
                yield from self._shares(finding)

    def _flood(self, finding: Finding, pressure: Pressure) -> Iterator[Advice]:
        assert finding.client
        fence = [] if self._is_alone(pressure.level) else list(self._isolate(pressure, finding.client))
        if fence:
            yield from (*fence, self._client(finding), *self._shares(finding))
        elif role_of(finding.client, self.configuration):
            yield from (*self._shares(finding), self._client(finding))
        else:
            yield from (self._client(finding), *self._shares(finding))

    def _client(self, finding: Finding) -> Advice:
        if finding.client and role_of(finding.client, self.configuration) not in (None, Role.NETWORK_AGENT):
            return Advice(Action.TUNE_COMPONENT, user=finding.client)
        lists = finding.clients[0].verb == "list" if finding.clients else finding.cause is Cause.WIDE_REQUESTS
        return Advice(Action.LIST_CHEAPLY if lists else Action.FIX_CLIENT, user=finding.client)

    def _crowded(self, finding: Finding) -> Iterator[Advice]:
        if not finding.clients:
            yield Advice(Action.FIND_CLIENTS, apf("audit", "LOG"))
        yield from self._shares(finding)
        if finding.clients and len(finding.clients) > 1:
            if sum(client.share for client in finding.clients if client.verb == "list") >= 0.5:
                yield Advice(Action.LIST_CHEAPLY)
            yield Advice(Action.REVIEW_CLIENTS, apf("top", "users", "--level", finding.priority_level))

    def _is_alone(self, level: str) -> bool:
        if self.configuration is None:
            return False
        subjects = {subject for schema in self.configuration.feeders(level) for subject in schema.subjects}
        return len(subjects) == 1 and all(one.kind != "Group" and one.name != "*" for one in subjects)

    def _isolate(self, pressure: Pressure, user: str) -> Iterator[Advice]:
        rule = fence_for(user, self.configuration)
        if rule is None or pressure.level in vital_levels(self.configuration):
            return
        level = self._level(pressure.level)
        edit = Isolate(rule, max(min(level.shares // 2, 10), 1) if level else 5, cap=True)
        yield self._write(Action.ISOLATE, replace(edit, precedence=self._ahead(edit, pressure, user)), user)

    def _ahead(self, edit: Edit, pressure: Pressure, user: str) -> int | None:
        """A precedence before the schemas that the user was seen in, where the edit's own would be later.

        No dump names a user's groups, so the edit alone cannot know that a group's schema takes it first.
        """
        if self.configuration is None:
            return None
        try:
            added = [change.after for change in edit.plan(self.configuration).changes]
        except ApfError:
            return None
        chosen = next(schema.precedence for schema in added if isinstance(schema, FlowSchema))
        seen = {request.flow_schema for request in pressure.requests or () if request.user == user}
        earlier = [
            schema.precedence
            for schema in self.configuration.active_schemas
            if schema.name in seen and schema.precedence <= chosen
        ]
        return min(earlier) - 1 if earlier else None

    def _shares(self, finding: Finding) -> Iterator[Advice]:
        level = self._level(finding.priority_level)
        if self.configuration is None or level is None:
            yield Advice(Action.RAISE_SHARES, apf("explain", "prioritylevel", finding.priority_level))
        elif shares := raised_shares(level, finding.demand_seats, finding.limit, self.configuration):
            if not (finding.clients and only_widens(finding.clients[0], level, shares, self.configuration)):
                yield self._write(Action.RAISE_SHARES, SetShares({level.name: shares}))
        else:
            yield Advice(Action.ADD_CAPACITY)


def _refused_last(steps: list[Advice]) -> list[Advice]:
    """A step that would be refused is no way to begin."""
    return sorted(steps, key=lambda step: step.refusal is not None)


def on_catch_all() -> list[Advice]:
    return [
        Advice(Action.TRACE_CATCH_ALL, apf("explain", "prioritylevel", "catch-all")),
        Advice(Action.LINT, apf("lint")),
    ]


def on_other_429s(counts: Mapping[str, int], *, enabled: bool) -> list[Advice]:
    if not enabled:
        return [Advice(Action.SEE_INFLIGHT_LIMITS)]
    if any(request.endswith("pods/eviction") for request in counts):
        return [Advice(Action.SEE_BUDGETS, kubectl("get", "pdb", "-A"))]
    return [Advice(Action.READ_MESSAGE)]


def on_all_clear(levels: Sequence[LevelUsage], coverage: Coverage) -> list[Advice]:
    advice = [Advice(Action.SEE_RATE_LIMITER)]
    if coverage.covered < (coverage.known or 0):
        advice.insert(0, Advice(Action.READ_ALL_REPLICAS))
    if any(level.rejected_earlier for level in levels):
        advice.append(Advice(Action.READ_AUDIT_LOG, apf("audit", "LOG")))
    return advice
