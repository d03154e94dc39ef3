"""HTTP to one server, be it an API server or a Prometheus: TLS, proxies, deadlines, and why it failed."""

import http.client
import logging
import os
import socket
import ssl
import tempfile
import time
import warnings
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import unquote, urlsplit

from urllib3 import HTTPResponse, Retry, exceptions

from kubectl_apf import __version__
from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.objects import Json
from kubectl_apf.kube.official_client import ApiException, ClientSettings, RestClient, should_bypass_proxies
from kubectl_apf.kube.responses import Response

USER_AGENT = f"kubectl-apf/{__version__}"
_FAILURES = (exceptions.HTTPError, http.client.HTTPException, OSError, ApiException)
_KEPT_CONNECTIONS = 16


class NoAnswer(Exception):
    """No whole answer came. The caller words the error, as it knows what was asked of whom."""

    def __init__(self, error: BaseException, timeout: float) -> None:
        self.cause, self.advice = describe_failure(error, timeout)
        self.reset = any(isinstance(cause, ConnectionResetError) for cause in _causes(error))
        self.too_large = isinstance(error, _TooLarge)
        super().__init__(self.cause)


class _TooLarge(OSError):
    pass


class Transport:
    """Kept connections to one server, through the official client. It never retries or follows a redirect."""

    def __init__(
        self,
        server: str,
        tls: ssl.SSLContext | None,
        *,
        timeout: float,
        max_bytes: int,
        server_name: str | None = None,
        proxy_url: str = "",
    ) -> None:
        self._server, self._timeout, self._max_bytes = server, timeout, max_bytes
        settings = ClientSettings(host=server)
        settings.verify_ssl = tls is None or tls.verify_mode != ssl.CERT_NONE
        settings.tls_server_name = server_name
        settings.connection_pool_maxsize = _KEPT_CONNECTIONS
        # Retries are the caller's to make and to show. A redirect could carry credentials elsewhere.
        settings.retries = Retry(total=False, redirect=False)
        settings.no_proxy = ""
        settings.proxy, settings.proxy_headers = proxy_for(server, proxy_url)
        settings.proxy_ssl_context = tls
        warnings.simplefilter("ignore", exceptions.InsecureRequestWarning)
        logging.getLogger("urllib3").setLevel(logging.ERROR)
        self._api = RestClient(settings)
        if tls:
            # The settings take keys only as files, which would have to stay on disk for the whole run.
            # There is no public way to take a context, so a test pins this one.
            self._api.pool_manager.connection_pool_kw["ssl_context"] = tls

    def send(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        body: Json | None = None,
        deadline: float | None = None,
    ) -> Response:
        """Any status is returned. `deadline` is by time.monotonic(), and is one timeout from now if not given."""
        if deadline is None:
            deadline = time.monotonic() + self._timeout
        seconds_left = max(deadline - time.monotonic(), 0.001)
        try:
            answer = self._api.request(
                method, self._server + path, headers, body, _request_timeout=seconds_left
            )
            data = self._read_body(answer.response, deadline)
        except _FAILURES as error:
            raise NoAnswer(error, self._timeout) from None
        return Response(method, path, answer.status, answer.headers, data)

    def disconnect(self) -> None:
        """Drop the kept connections. The next request opens a new one."""
        self._api.close()

    def _read_body(self, raw: HTTPResponse, deadline: float) -> bytes:
        chunks: list[bytes] = []
        size = 0
        try:
            while (left := deadline - time.monotonic()) > 0:
                # A socket's timeout is for one read, so it has to shrink as the deadline nears.
                # urllib3 has no public way to change it, so a test pins this one.
                if open_socket := getattr(raw.connection, "sock", None):
                    open_socket.settimeout(left)
                if not (chunk := raw.read1(1 << 20, decode_content=True)):
                    raw.release_conn()
                    return b"".join(chunks)
                chunks.append(chunk)
                if (size := size + len(chunk)) > self._max_bytes:
                    raise _TooLarge(f"the answer is larger than {self._max_bytes >> 20} megabytes")
            raise TimeoutError
        finally:
            raw.close()


def tls_context(
    label: str, *, verify: bool = True, authority: bytes = b"", certificate: bytes = b""
) -> ssl.SSLContext:
    """With no `authority`, the system's are trusted. `certificate` is the client's, with its key, in PEM."""
    # Not create_default_context: from Python 3.13 it refuses many clusters' certificates that Go accepts.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.hostname_checks_common_name = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority:
        try:
            context.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        except (ssl.SSLError, ValueError):
            raise ApfError(f"the certificate authority of {label} is not a PEM certificate") from None
    else:
        context.load_default_certs()
    if certificate:
        # The ssl module reads keys only from files. This one is private, and gone before any request.
        with tempfile.TemporaryDirectory() as folder:
            with open(path := os.path.join(folder, "client.pem"), "wb") as file:
                file.write(certificate)
            try:
                context.load_cert_chain(path, password="")
            except ssl.SSLError:
                raise ApfError(
                    f"the client certificate and key of {label} are not a matching, unencrypted pair"
                ) from None
    return context


def basic_authorization(name: str, password: str) -> str:
    return f"Basic {b64encode(f'{name}:{password}'.encode()).decode()}"


def proxy_for(server: str, proxy_url: str = "") -> tuple[str | None, dict[str, str] | None]:
    """The proxy's URL and its headers. proxy-url beats the environment, NO_PROXY included."""
    if not (address := proxy_url or _environment_proxy(server)):
        return None, None
    with suppress(ValueError):
        url = urlsplit(address)
        if url.hostname and url.port != 0 and url.scheme in ("socks5", "socks5h"):
            return f"socks5h://{url.netloc}", None  # Go always lets the proxy resolve names.
        if url.hostname and url.scheme in ("http", "https"):
            login = url.username and basic_authorization(unquote(url.username), unquote(url.password or ""))
            headers = {"Proxy-Authorization": login} if login else None
            return f"{url.scheme}://{url.netloc.rpartition('@')[2]}", headers
    # Not quoted, since it may hold a password.
    source = "proxy-url" if proxy_url else "the proxy in the environment"
    raise ApfError(f"{source} is not a valid http://, https:// or socks5:// URL")


def _environment_proxy(server: str) -> str:
    """Go's rules: upper case first, no ALL_PROXY, and never for loopback."""

    def variable(name: str) -> str:
        return os.environ.get(name.upper()) or os.environ.get(name, "")

    url = urlsplit(server)
    with suppress(ValueError):
        if url.hostname == "localhost" or ip_address(url.hostname or "").is_loopback:
            return ""
    address = variable(f"{url.scheme}_proxy")
    if not address or should_bypass_proxies(server, variable("no_proxy").replace("*.", ".")):
        return ""
    return address if "://" in address else f"http://{address}"


def _causes(error: BaseException | None) -> list[BaseException]:
    """An error and those that it wraps, outermost first."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        wrapped = [argument for argument in error.args if isinstance(argument, BaseException)]
        error = next(iter(wrapped), None) or error.__cause__ or error.__context__
    return chain


def describe_failure(error: BaseException, timeout: float) -> tuple[str, str]:
    """A short cause and what to do. The libraries' own messages hold URLs and objects' addresses."""
    import socks

    chain = _causes(error)
    root = chain[-1]

    def first(*kinds: type[BaseException]) -> Any:
        return next((link for link in chain if isinstance(link, kinds)), None)

    advice = "Check the server's address and the network."
    if untrusted := first(ssl.SSLCertVerificationError):
        cause = f"its certificate is not trusted: {untrusted.verify_message.rstrip('.')}"
        advice = "Check certificate-authority and tls-server-name in the kubeconfig."
    elif first(TimeoutError, exceptions.ReadTimeoutError):
        cause, advice = f"timed out after {timeout:g} s", "Allow longer with --request-timeout."
    elif first(socket.gaierror, exceptions.LocationValueError):
        cause = "no such host"
    elif first(http.client.IncompleteRead, exceptions.DecodeError):
        cause = "the answer was cut short or garbled"
    elif first(ConnectionResetError, BrokenPipeError, ssl.SSLEOFError):
        cause = "the connection was reset"
    elif tls := first(ssl.SSLError):
        cause = f"TLS failed: {str(tls.reason).lower().replace('_', ' ')}"
        advice = "Check that the address serves HTTPS, and that any client certificate is still valid."
    elif isinstance(root, OSError):
        cause = (root.strerror or str(root)).lower()
    else:
        cause = "the answer is not valid HTTP"
    if first(exceptions.ProxyError, socks.ProxyError):
        return f"at the proxy: {cause}", "Check proxy-url in the kubeconfig, HTTPS_PROXY and NO_PROXY."
    return cause, advice
