"""Audit logs, as one record for each request."""

import gzip
import json
import os
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from kubectl_apf.flowcontrol.durations import parse_duration
from kubectl_apf.flowcontrol.identity import Identity
from kubectl_apf.flowcontrol.requests import parse_request
from kubectl_apf.flowcontrol.traffic import LoggedRequest, Window


def total_bytes(logs: Sequence[str]) -> int | None:
    """What the progress callback adds up to, or None if a log is a pipe."""
    return sum(map(os.path.getsize, logs)) if all(map(os.path.isfile, logs)) else None


def read_requests(
    logs: Sequence[str], window: Window, advance: Callable[[float], None] = lambda _: None
) -> Iterator[LoggedRequest]:
    """Each request once, in no particular order."""
    for index, log in enumerate(logs):
        with gzip.open(log) if log.endswith(".gz") else open(log, "rb") as stream:
            for event in map(json.loads, stream):
                if event["stage"] != ("ResponseStarted" if event["verb"] == "watch" else "ResponseComplete"):
                    continue
                user = event.get("impersonatedUser") or event["user"]
                arrived = datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp()
                if not (window.since or 0) <= arrived < (window.until or 1e18):
                    continue
                status = event["responseStatus"]["code"]
                annotations = event.get("annotations", {})
                decided = "authorization.k8s.io/decision" in annotations
                yield LoggedRequest(
                    Identity(user.get("username", ""), tuple(user.get("groups", ()))),
                    parse_request("GET", event["requestURI"])._replace(verb=event["verb"]),
                    event["requestURI"],
                    event.get("userAgent", ""),
                    arrived,
                    datetime.fromisoformat(event["stageTimestamp"]).timestamp(),
                    status,
                    decided or status not in (400, 401, 403),
                    status == 429 and not decided,
                    parse_duration(annotations.get("apiserver.latency.k8s.io/apf-queue-wait", "")),
                    True,
                    index,
                )
        advance(os.path.getsize(log))
