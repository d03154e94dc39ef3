"""Times, names and identities as an audit log gives them. Times are seconds since the epoch."""

from datetime import UTC, datetime
from typing import NamedTuple

from kubectl_apf.flowcontrol.identity import (
    ANONYMOUS,
    MASTERS,
    NODE_PREFIX,
    NODES,
    Identity,
    impersonated,
    split_service_account,
)
from kubectl_apf.flowcontrol.requests import Request

_COMPONENTS = {
    ANONYMOUS: [],
    "system:apiserver": [MASTERS],
    "system:kube-controller-manager": [],
    "system:kube-scheduler": [],
}


class Window(NamedTuple):
    """Requests that arrived at `since` or later, and before `until`."""

    since: float | None = None
    until: float | None = None


def timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(int(seconds), UTC):%Y-%m-%dT%H:%M:%SZ}"


def implied_identity(user: str) -> tuple[Identity, bool]:
    """For a log with no groups: those that the name implies, and whether there can be no others."""
    if user in _COMPONENTS:
        return impersonated(user, _COMPONENTS[user]), True
    if user.startswith(NODE_PREFIX):
        return impersonated(user, [NODES]), True
    return impersonated(user), split_service_account(user) is not None


def resource_name(request: Request) -> str:
    """As kubectl spells it: deployments.apps/scale. A non-resource request gives its path."""
    if request.url is not None:
        return request.url
    return f"{request.resource}.{request.api_group}".rstrip(".") + f"/{request.subresource}".rstrip("/")
