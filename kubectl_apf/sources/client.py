"""HTTP to one API server. Every request has a deadline, and no wait is silent."""

import logging
import re
import time
from typing import Any
from urllib.parse import urlencode

from urllib3 import HTTPHeaderDict
from urllib3.exceptions import HTTPError

from kubectl_apf import __version__
from kubectl_apf.flowcontrol.identity import Identity
from kubectl_apf.flowcontrol.objects import Json
from kubectl_apf.sources.connection_flags import ConnectionFlags
from kubectl_apf.sources.credentials import impersonation_headers, open_api
from kubectl_apf.sources.kubeconfig import select_target
from kubectl_apf.sources.responses import Response, TransportError

log = logging.getLogger(__name__)

USER_AGENT = f"kubectl-apf/{__version__}"
MAX_RESPONSE_BYTES = 512 * 1024 * 1024
_WARNING = re.compile(r'\d{3} \S+ "((?:[^"\\]|\\.)*)"')


class Client:
    """Safe to use from several threads."""

    def __init__(self, flags: ConnectionFlags) -> None:
        self.target = select_target(flags)
        self.timeout = flags.request_timeout
        self._api, self._headers = open_api(self.target)
        self._warned: set[str] = set()

    def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        headers: dict[str, str] | None = None,
        impersonate: Identity | None = None,
        retry: bool = True,
    ) -> Response:
        """Any status is returned. A 429 was not acted on, so it is retried within the timeout, if asked."""
        sent = self._headers_for(headers or {}, impersonate)
        deadline = time.monotonic() + self.timeout
        while True:
            response = self._send(method, path, body, sent, deadline)
            pause = max(response.retry_after or 1, 1)
            if response.status != 429 or not retry or time.monotonic() + pause >= deadline:
                return response
            log.warning("the server answered 429 to %s; trying again in %d s", path.partition("?")[0], pause)
            time.sleep(pause)

    def get(self, path: str) -> Any:
        return self.request("GET", path).json()

    def list(self, path: str, **query: str) -> list[Json]:
        """Every item, in one request unless the server pages the list itself."""
        items: list[Json] = []
        token: dict[str, str] = {}
        restarted = False
        while True:
            response = self.request("GET", f"{path}?{urlencode(query | token)}".rstrip("?"))
            if response.status == 410 and token and not restarted:
                # The snapshot expired. Pages of two snapshots must not be mixed.
                items, token, restarted = [], {}, True
                continue
            page = response.json()
            if "items" not in page:
                raise TransportError(f"GET {path} did not return a list. Is this an API server?")
            items += page["items"] or ()
            if not (more := page.get("metadata", {}).get("continue")):
                return items
            token = {"continue": more}

    def _headers_for(self, extra: dict[str, str], impersonate: Identity | None) -> HTTPHeaderDict:
        headers = HTTPHeaderDict({"Accept": "application/json, */*", "User-Agent": USER_AGENT} | extra)
        if not self.target.cluster.get("disable-compression"):
            headers["Accept-Encoding"] = "gzip"
        for name, value in self._headers.items():
            if not (impersonate and name.startswith("Impersonate-")):
                headers.add(name, value)
        if impersonate:
            headers.extend(impersonation_headers({"as": impersonate.user, "as-groups": impersonate.groups}))
        return headers

    def _send(
        self, method: str, path: str, body: Json | None, headers: HTTPHeaderDict, deadline: float
    ) -> Response:
        host, started = self._api.configuration.host, time.monotonic()
        try:
            raw = self._api.call_api(
                method, host + path, headers, body, _request_timeout=deadline - started
            ).response
            data = bytearray()
            while chunk := raw.read1(1 << 20, decode_content=True):
                data += chunk
                if time.monotonic() > deadline or len(data) > MAX_RESPONSE_BYTES:
                    raw.close()
                    raise TimeoutError("the response did not end")
            raw.release_conn()
        except (HTTPError, OSError) as error:
            raise TransportError(
                f"no answer from {host} to {method} {path.partition('?')[0]}: {error}",
                "Check the server and the network, or allow longer with --request-timeout.",
            ) from None
        log.info("%s %s %d in %d ms", method, path, raw.status, (time.monotonic() - started) * 1000)
        for text in _WARNING.findall(raw.headers.get("Warning", "")):
            if text not in self._warned:
                self._warned.add(text)
                log.warning("%s", re.sub(r"\\(.)", r"\1", text))
        return Response(method, path, raw.status, raw.headers, bytes(data))
