"""The request and the identity that `explain` is asked about."""

import re

from kubectl_apf.cli.flags import parse_service_account
from kubectl_apf.cli.session import Session
from kubectl_apf.errors import UsageError, did_you_mean
from kubectl_apf.flowcontrol.identity import Identity, service_account_user
from kubectl_apf.flowcontrol.requests import VERBS, Request, http_form, parse_request
from kubectl_apf.sources.connection_flags import ConnectionFlags

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_VERBS_FOR_METHODS = {"post": "create", "put": "update"}


def take_identity(flags: ConnectionFlags, account: str | None) -> tuple[ConnectionFlags, Identity | None]:
    """The flags to connect with, as the caller, and the identity as it was given: None for the caller's own."""
    if account and flags.as_user:
        raise UsageError("--serviceaccount and --as both name the client: give one")
    user = service_account_user(*parse_service_account(account)) if account is not None else flags.as_user
    if flags.as_groups and not user:
        raise UsageError("--as-group needs a user: add --as")
    return flags._replace(as_user="", as_groups=(), as_uid=""), Identity(
        user, flags.as_groups
    ) if user else None


def request_from(session: Session, verb: str, target: str, name: str | None, all_namespaces: bool) -> Request:
    if target.startswith(("/", "https://", "http://")):
        if verb.upper() not in _METHODS:
            raise UsageError(f'a path goes with an HTTP method, such as GET, not "{verb}"')
        if session.flags.namespace or all_namespaces:
            raise UsageError("a path has its namespace in it, so it takes neither -n nor -A")
        uri = re.sub(r"^https?://[^/?]*/?", "/", target).partition("#")[0]
        return parse_request(verb.upper(), uri)
    verb = verb.lower()
    if verb not in VERBS:
        hint = did_you_mean(_VERBS_FOR_METHODS.get(verb, verb), VERBS)
        raise UsageError(f'"{verb}" is not a verb.{hint}', f"The verbs are {', '.join(VERBS)}.")
    resource, subresource = session.resolve(target)
    namespace = ""
    if resource.name == "namespaces" and (subresource or verb in ("get", "update", "patch", "delete")):
        # A request for one Namespace counts as inside it.
        namespace = name or _namespace(session)
    elif resource.namespaced and not all_namespaces:
        namespace = _namespace(session)
    request = Request(verb, None, resource.api_group, resource.name, subresource, namespace)
    if parse_request(*http_form(request)) != request:
        raise UsageError(f"no request can {verb} {request.full_resource}")
    return request


def _namespace(session: Session) -> str:
    return session.flags.namespace or (session.client.target.namespace if session.live else "default")
