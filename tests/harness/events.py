"""Short ways to write audit events."""

import itertools
import json
from datetime import UTC, datetime

from kubectl_apf.flowcontrol.identity import impersonated
from kubectl_apf.flowcontrol.requests import parse_request

START = datetime(2026, 3, 1, 14, tzinfo=UTC).timestamp()
PODS = "/api/v1/namespaces/default/pods"
ALLOWED = {"authorization.k8s.io/decision": "allow"}
_serial = itertools.count()


def stamp(offset):
    return f"{datetime.fromtimestamp(START + offset, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def event(user="ann", uri=PODS, method="GET", *, at=0, took=0.01, code=200, groups=(), **fields):
    """As a server logs a completed request. A 429 is APF's."""
    request = parse_request(method, uri)
    reference = {
        "resource": request.resource,
        "subresource": request.subresource,
        "apiGroup": request.api_group,
        "namespace": request.namespace,
    }
    body = {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "auditID": f"id-{next(_serial)}",
        "stage": "ResponseComplete",
        "requestURI": uri,
        "verb": request.verb,
        "user": {"username": user, "groups": list(impersonated(user, groups).groups)},
        "sourceIPs": ["10.0.0.1"],
        "userAgent": "client/v1",
        "objectRef": {key: value for key, value in reference.items() if value},
        "responseStatus": {"metadata": {}, "code": code},
        "requestReceivedTimestamp": stamp(at),
        "stageTimestamp": stamp(at + took),
        "annotations": None if code == 429 else ALLOWED,
    }
    return {key: value for key, value in (body | fields).items() if value}


def watch(user="ann", uri=PODS, *, at=0, took=0.01, lasted=300, **fields):
    """Its two events."""
    started = event(user, f"{uri}?watch=true", at=at, took=took, stage="ResponseStarted", **fields)
    return [started, started | {"stage": "ResponseComplete", "stageTimestamp": stamp(at + lasted)}]


def gke_entry(user, method, name, code=0, **fields):
    payload = {
        "@type": "type.googleapis.com/google.cloud.audit.AuditLog",
        "authenticationInfo": {"principalEmail": user},
        "methodName": f"io.k8s.{method}",
        "resourceName": name,
        "serviceName": "k8s.io",
        "status": {"code": code} if code else {},
    }
    operation = {"id": f"id-{next(_serial)}", "producer": "k8s.io", "first": True, "last": True}
    entry = {"protoPayload": payload, "timestamp": stamp(0), "operation": operation}
    return entry | ({} if code == 8 else {"labels": ALLOWED}) | fields


def json_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def write(path, content):
    """Bytes, text, or values for a line each."""
    content = content if isinstance(content, str | bytes) else json_lines(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)
