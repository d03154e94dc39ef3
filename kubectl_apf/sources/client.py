"""HTTP to one API server. Every request has a deadline, and no wait is silent."""

import logging
import re
import time
from collections.abc import Mapping
from threading import Lock
from typing import Any, NamedTuple
from urllib.parse import urlencode

from urllib3 import HTTPHeaderDict

from kubectl_apf import __version__
from kubectl_apf.flowcontrol.identity import Identity
from kubectl_apf.flowcontrol.objects import Json
from kubectl_apf.sources.connection_flags import ConnectionFlags
from kubectl_apf.sources.credentials import Credentials, impersonation_headers, obtain_credentials
from kubectl_apf.sources.kubeconfig import select_target
from kubectl_apf.sources.responses import Response, TransportError
from kubectl_apf.sources.transport import FAILURES, causes, describe_failure, open_api

log = logging.getLogger(__name__)

USER_AGENT = f"kubectl-apf/{__version__}"
MAX_RESPONSE_BYTES = 512 * 1024 * 1024
MAX_RETRIES = 10
MAX_PAGES = 10_000
_WARNING = re.compile(r'\d{3} \S+ "((?:[^"\\]|\\.)*)"')
# Any other header may hold a credential.
_TRACED = re.compile(
    r"accept|audit-id|cache-|content-|date|impersonate-|retry-after|transfer-|user-agent|vary|x-kubernetes-|x-content-",
    re.I,
)


class _Login(NamedTuple):
    credentials: Credentials
    api: Any


class _Dropped(TransportError):
    """The connection was reset, as when a load balancer closes an idle one."""


class Client:
    """Safe to use from several threads. Connections are kept, and credentials are renewed as they expire."""

    def __init__(self, flags: ConnectionFlags) -> None:
        self.target = select_target(flags)
        self.timeout = flags.request_timeout
        self._flags = flags
        self._impersonation = impersonation_headers(self.target.user)
        credentials = obtain_credentials(self.target, flags.unattended)
        self._login = _Login(credentials, open_api(self.target, credentials.certificate))
        self._unused = True
        self._lock = Lock()
        self._warned: set[str] = set()
        self._waiting_until = 0.0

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
        """Any status is returned. Only what the server cannot have acted on is ever sent again."""
        sent = self._headers_for(headers or {}, impersonate)
        login = self._login
        # A plugin may hand out credentials that are already past their date. Once is enough to ask it.
        if time.time() > login.credentials.expiry and not self._unused:
            login = self._renew(login)
        response = self._persist(login, method, path, body, sent, retry)
        self._unused = False
        if response.status == 401 and (renewed := self._renew(login)).credentials != login.credentials:
            return self._persist(renewed, method, path, body, sent, retry)
        return response

    def get(self, path: str) -> Any:
        return self.request("GET", path).json()

    def list(self, path: str, **query: str) -> list[Json]:
        """Every item, in one request unless the server pages the list itself."""
        items: list[Json] = []
        token: dict[str, str] = {}
        restarted = False
        for _ in range(MAX_PAGES):
            response = self.request("GET", f"{path}?{urlencode(query | token)}".rstrip("?"))
            if response.status == 410 and token and not restarted:
                # The snapshot expired. Pages of two snapshots must not be mixed.
                items, token, restarted = [], {}, True
                continue
            page = response.json()
            if not isinstance(page.get("items", False), list | None):
                raise TransportError(f"GET {path} did not return a list. Is this an API server?")
            items += page["items"] or ()
            if not (more := page.get("metadata", {}).get("continue")):
                return items
            if token == {"continue": more}:
                break
            token = {"continue": more}
        raise TransportError(f"the pages of {path} never end. Does a proxy drop the continue parameter?")

    def disconnect(self) -> None:
        """Drop the kept connections, so that a load balancer may give the next request to another replica."""
        self._login.api.rest_client.close()

    def _renew(self, stale: _Login) -> _Login:
        with self._lock:
            if self._login is stale:
                fresh = obtain_credentials(self.target, self._flags.unattended)
                # A connection keeps the certificate that it was opened with.
                same = fresh.certificate == stale.credentials.certificate
                self._login = _Login(fresh, stale.api if same else open_api(self.target, fresh.certificate))
            return self._login

    def _headers_for(self, extra: dict[str, str], impersonate: Identity | None) -> HTTPHeaderDict:
        headers = HTTPHeaderDict({"Accept": "application/json, */*", "User-Agent": USER_AGENT} | extra)
        if not self.target.cluster.get("disable-compression"):
            headers["Accept-Encoding"] = "gzip"
        if impersonate:
            return headers | impersonation_headers({"as": impersonate.user, "as-groups": impersonate.groups})
        return headers | self._impersonation

    def _persist(
        self, login: _Login, method: str, path: str, body: Json | None, headers: HTTPHeaderDict, retry: bool
    ) -> Response:
        deadline = time.monotonic() + self.timeout
        retries = MAX_RETRIES if retry else 0
        while True:
            try:
                response = self._send(login, method, path, body, headers, deadline)
            except _Dropped:
                if method != "GET" or not retries:
                    raise
                self.disconnect()  # The other kept connections have been idle for as long.
                response = self._send(login, method, path, body, headers, deadline)
            unavailable = response.status >= 500 and method == "GET" and response.retry_after is not None
            now, pause = time.monotonic(), response.retry_after or 1
            if not (response.status == 429 or unavailable) or not retries or now + pause >= deadline:
                return response
            # Overlapping reads are refused together, and one line says it for all.
            with self._lock:
                if now + pause > self._waiting_until + 0.5:
                    self._waiting_until = now + pause
                    log.warning("the server answered %d; trying again in %d s", response.status, pause)
            time.sleep(pause)
            retries -= 1

    def _send(
        self, login: _Login, method: str, path: str, body: Any, headers: HTTPHeaderDict, deadline: float
    ) -> Response:
        server, started = self.target.cluster["server"], time.monotonic()
        if authorization := login.credentials.authorization:
            headers = headers | {"Authorization": authorization}
        try:
            patience = max(deadline - started, 0.001)
            raw = login.api.call_api(method, server + path, headers, body, _request_timeout=patience).response
            data = _read_body(raw, deadline)
        except FAILURES as error:
            cause, advice = describe_failure(error, self.timeout)
            log.info("%s %s%s failed: %s", method, server, path, cause)
            dropped = any(isinstance(each, ConnectionResetError) for each in causes(error))
            message = f"no answer from {server} to {method} {path.partition('?')[0]}: {cause}."
            raise (_Dropped if dropped else TransportError)(message, advice) from None
        elapsed = (time.monotonic() - started) * 1000
        with self._lock:
            log.info("%s %s%s %d in %d ms", method, server, path, raw.status, elapsed)
            self._trace(7, ">", headers)
            self._trace(8, "<", raw.headers)
            self._show_warnings(raw.headers)
        if raw.status >= 400 and len(secret := authorization.partition(" ")[2]) >= 8:
            data = data.replace(secret.encode(), b"<masked>")  # Some gateways quote what they refuse.
        return Response(method, path, raw.status, raw.headers, data)

    def _trace(self, verbosity: int, direction: str, headers: Mapping[str, str]) -> None:
        if self._flags.verbosity >= verbosity:
            for name, value in headers.items():
                log.info("  %s %s: %s", direction, name, value if _TRACED.match(name) else "<masked>")

    def _show_warnings(self, headers: Mapping[str, str]) -> None:
        for quoted in _WARNING.findall(headers.get("Warning", "")):
            text = re.sub(r"\\(.)", r"\1", quoted).encode("latin-1").decode(errors="replace")
            if text not in self._warned:
                self._warned.add(text)
                log.warning("%s", text, extra={"from_server": True})


def _read_body(raw: Any, deadline: float) -> bytes:
    chunks: list[bytes] = []
    size = 0
    try:
        while (left := deadline - time.monotonic()) > 0:
            # A socket's timeout is for one read, so it has to shrink as the deadline nears.
            if open_socket := getattr(raw.connection, "sock", None):
                open_socket.settimeout(left)
            if not (chunk := raw.read1(1 << 20, decode_content=True)):
                raw.release_conn()
                return b"".join(chunks)
            chunks.append(chunk)
            if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
                raise OSError(f"the answer is larger than {MAX_RESPONSE_BYTES >> 20} megabytes")
        raise TimeoutError
    finally:
        raw.close()
