"""The fields and types of both kinds, which the server checks while it decodes."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from kubectl_apf.errors import did_you_mean
from kubectl_apf.flowcontrol.objects import AUTOUPDATE, FLOW_SCHEMA, FieldPath, Json
from kubectl_apf.flowcontrol.versions import (
    FIRST_WITH_BORROWING,
    FIRST_WITH_EXEMPT_SHARES,
    shares_field,
    version_of,
)

MAX_INT32 = 2**31 - 1
_TYPE_NAMES = {str: "a string", int: "a whole number", bool: "true or false", dict: "a map", list: "a list"}


class Fault(NamedTuple):
    path: FieldPath
    message: str
    fatal: bool = True
    """False where the object can still be read, as with an unknown field that a lax client would drop."""

    def __str__(self) -> str:
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path)
        return f"{field.lstrip('.')}: {self.message}"


# A shape is a type, a list of one shape, or a map of shapes in which the key "*" stands for any key.
_METADATA = {
    **dict.fromkeys(("name", "generateName", "namespace", "selfLink", "uid", "resourceVersion"), str),
    **dict.fromkeys(("creationTimestamp", "deletionTimestamp"), str),
    **dict.fromkeys(("generation", "deletionGracePeriodSeconds"), int),
    **dict.fromkeys(("labels", "annotations"), {"*": str}),  # noqa: RUF024
    **dict.fromkeys(("ownerReferences", "managedFields"), [dict]),  # noqa: RUF024
    "finalizers": [str],
}
_NAMED = {"name": str}
_SUBJECT = {"kind": str, "user": _NAMED, "group": _NAMED, "serviceAccount": {"name": str, "namespace": str}}
_RESOURCE_RULE = {
    "verbs": [str],
    "apiGroups": [str],
    "resources": [str],
    "namespaces": [str],
    "clusterScope": bool,
}
_SCHEMA_SPEC = {
    "priorityLevelConfiguration": _NAMED,
    "matchingPrecedence": int,
    "distinguisherMethod": {"type": str},
    "rules": [
        {
            "subjects": [_SUBJECT],
            "resourceRules": [_RESOURCE_RULE],
            "nonResourceRules": [{"verbs": [str], "nonResourceURLs": [str]}],
        }
    ],
}
_LIMIT_RESPONSE = {"type": str, "queuing": {"queues": int, "handSize": int, "queueLengthLimit": int}}
_CONDITION = dict.fromkeys(("type", "status", "lastTransitionTime", "reason", "message"), str)


@cache
def _shape(kind: str, version: str, release: int) -> Json:
    limited: Json = {shares_field(version): int, "limitResponse": _LIMIT_RESPONSE}
    level: Json = {"type": str, "limited": limited}
    if release >= FIRST_WITH_BORROWING:
        limited |= {"lendablePercent": int, "borrowingLimitPercent": int}
    if release >= FIRST_WITH_EXEMPT_SHARES:
        level["exempt"] = {"nominalConcurrencyShares": int, "lendablePercent": int}
    return {
        "apiVersion": str,
        "kind": str,
        "metadata": _METADATA,
        "spec": _SCHEMA_SPEC if kind == FLOW_SCHEMA else level,
        "status": {"conditions": [_CONDITION]},
    }


def structure_faults(body: Json, release: int) -> list[Fault]:
    return list(_check(body, _shape(body["kind"], version_of(body), release), ()))


def _check(value: Any, shape: Any, path: FieldPath) -> Iterator[Fault]:
    if value is None:
        return
    wanted: Any = shape if isinstance(shape, type) else type(shape)
    if type(value) != wanted:  # noqa: E721 - a bool must not pass as an int
        yield Fault(path, _wrong_type(value, wanted, path))
    elif wanted is int and path[0] == "spec" and not -MAX_INT32 - 1 <= value <= MAX_INT32:
        yield Fault(path, f"{value} does not fit in 32 bits")
    elif isinstance(shape, list):
        for index, item in enumerate(value):
            yield from _check(item, shape[0], (*path, index))
    elif isinstance(shape, dict):
        for key, item in value.items():
            if (inner := shape.get(key) or shape.get("*")) is not None:
                yield from _check(item, inner, (*path, str(key)))
            else:
                yield Fault((*path, str(key)), _unknown_field(str(key), shape), fatal=False)


def _wrong_type(value: Any, wanted: type, path: FieldPath) -> str:
    if wanted is str and isinstance(value, bool | int | float):
        advice = f'Quote it: "{str(value).lower()}"' if path[-1] == AUTOUPDATE else "Put it in quotes"
        return f"must be a string, but YAML reads it unquoted as {str(value).lower()}. {advice}"
    found = f'"{value}"' if isinstance(value, str) else _TYPE_NAMES.get(type(value), str(value))
    return f"must be {_TYPE_NAMES[wanted]}, not {found}"


def _unknown_field(key: str, shape: Json) -> str:
    shares = next((known for known in shape if known.endswith("ConcurrencyShares")), None)
    if key.endswith("ConcurrencyShares") and shares:
        return f"unknown field in this apiVersion. Dropped, it leaves the default of 30 shares: use {shares}"
    if key in ("lendablePercent", "borrowingLimitPercent") and shares and "limitResponse" in shape:
        return "unknown field before Kubernetes 1.26, which has no borrowing"
    if shape is _SUBJECT and key in ("name", "namespace"):
        return "unknown field. Unlike in RBAC, it goes under user, group or serviceAccount"
    return f"unknown field.{did_you_mean(key, shape)}"
