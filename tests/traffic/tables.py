from typing import NamedTuple

from kubectl_apf.config.builtin import builtin_configuration
from kubectl_apf.flowcontrol.identity import Identity
from kubectl_apf.flowcontrol.requests import Request
from kubectl_apf.traffic.logs import open_logs
from kubectl_apf.traffic.records import Window, implied_identity

STOCK = builtin_configuration("builtin")


class LoggedRequest(NamedTuple):
    identity: Identity
    """The impersonated one, where there is one."""
    request: Request
    uri: str
    user_agent: str
    arrived: float
    ended: float | None
    """When it left APF. For a watch, that is when it began to respond. None if the log does not say."""
    status: int
    reached_apf: bool
    """False if it was refused earlier. Whether it bypassed APF is for the matcher to say."""
    rejected: bool
    """By APF, as opposed to any other 429."""
    queue_wait: float | None
    groups_known: bool
    log: int
    """The position of its file among those read."""


def requests_in(*paths, **window):
    return sorted((request for log in requests_in_each(*paths, **window) for request in log), key=_order)


def requests_in_each(*paths, **window):
    """Opening a table costs far more than a small log does, so tests read many at once."""
    with open_logs(list(map(str, paths)), STOCK, window=Window(**window), texts=True) as traffic:
        logs = [[] for _ in traffic.logs]
        for request in _rows_of(traffic):
            logs[request.log].append(request._replace(log=0))
    return [sorted(log, key=_order) for log in logs]


def _rows_of(traffic):
    for user, groups, *row in traffic.database.rows(
        """
        SELECT username, groups, verb, url, api_group, resource, subresource, namespace,
            uri, user_agent, arrived / 1e6, ended / 1e6, status, outcome <= 'rejected'::outcome, rejected,
            queue_wait / 1e6, log
        FROM requests ORDER BY log, coalesce(ended, closed), arrived, audit_id
        """
    ):
        identity, groups_known = (Identity(user, tuple(groups)), True) if groups else implied_identity(user)
        yield LoggedRequest(identity, Request(*row[:6]), *row[6:14], groups_known, row[14])


def _order(request):
    return request.arrived, request.uri, request.identity
