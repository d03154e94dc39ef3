"""Rules on how the levels divide the seats."""

from collections.abc import Iterator

from kubectl_apf.analysis.lint.registry import Context, Problem, Severity, rule
from kubectl_apf.flowcontrol.objects import CRITICAL_LEVELS
from kubectl_apf.flowcontrol.seats import never_gets_a_seat, seat_limits, stock_limits

_LIMITED = ("spec", "limited")


@rule
def unused_level(context: Context) -> Iterator[Problem]:
    """No schema names the level, yet its shares shrink every other level. A warning, or information for a
    level that is not on the cluster yet, whose schema may ship in another file.
    """
    configuration = context.configuration
    limits = seat_limits(configuration)
    for name, level in configuration.active_levels.items():
        if level.shares and not configuration.feeders(name):
            yield Problem(
                Severity.WARNING if level.uid else Severity.INFO,
                level,
                f"no schema uses it, yet it takes {limits[name].nominal} of {configuration.server_seats} seats",
                "Point a FlowSchema at it, or delete it.",
            )


@rule
def zero_shares(context: Context) -> Iterator[Problem]:
    """A Limited level has no shares. That is no block: a Reject level still runs one request at a time, and
    a Queue level borrows seats after up to 10 s. A warning, or an error for a Queue level that cannot borrow,
    where every request waits until it times out.
    """
    configuration = context.configuration
    for name, level in configuration.levels.items():
        if level.shares == 0 and not level.exempt:
            severity, effect = Severity.WARNING, "it still runs one request at a time"
            if never_gets_a_seat(name, configuration):
                severity, effect = Severity.ERROR, "every request waits in its queue until it times out"
            elif level.queuing:
                effect = "its requests stall for up to 10 s, and then run on borrowed seats"
            fix = "Give it at least 1 share. To deny requests, use RBAC."
            yield Problem(
                severity, level, f"zero shares do not cleanly block a client: {effect}", fix, _LIMITED
            )


@rule
def critical_level_starved(context: Context) -> Iterator[Problem]:
    """Warning. `leader-election`, `node-high` or `system` has half or less of the seats that it has in a
    stock configuration, by its own shares or by others'. Under load, leases lapse and nodes go NotReady.
    """
    configuration = context.configuration
    limits, usual = seat_limits(configuration), stock_limits(configuration)
    for name in CRITICAL_LEVELS:
        if name in limits and name in usual and limits[name].nominal * 2 <= usual[name].nominal:
            written = (level for level in configuration.levels.values() if level.origin)
            yield Problem(
                Severity.WARNING,
                configuration.levels[name],
                f"it has {limits[name].nominal} seats, where a stock configuration gives it {usual[name].nominal}",
                f"Lower other levels' shares, or run: kubectl apf set-shares {name} --seats {usual[name].nominal}",
                _LIMITED,
                cause=max(written, key=lambda level: level.shares, default=None),
            )


@rule
def broken_exempt_level(context: Context) -> Iterator[Problem]:
    """Error. The `exempt` level has no `spec.exempt`. The server accepts that, and then treats the level as
    missing, so health checks and other exempt traffic are throttled.
    """
    for level in context.configuration.levels.values():
        if level.ignored:
            message = (
                "it has no spec.exempt, so the server treats it as missing, and skips the schemas that use it"
            )
            yield Problem(Severity.ERROR, level, message, "Add exempt: {} to its spec.", ("spec",))
