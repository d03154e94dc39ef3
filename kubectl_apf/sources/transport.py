"""The official client, set up to reach one server as kubectl would: TLS, proxies, and why it failed."""

import http.client
import logging
import os
import socket
import ssl
import tempfile
import warnings
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import unquote, urlsplit

from kubernetes.client import ApiClient, Configuration
from kubernetes.client.exceptions import ApiException
from kubernetes.client.rest import should_bypass_proxies
from urllib3 import Retry, exceptions

from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.objects import Json
from kubectl_apf.sources.credentials import basic_authorization, read_pem
from kubectl_apf.sources.kubeconfig import Target

FAILURES = (exceptions.HTTPError, http.client.HTTPException, OSError, ApiException)
_KEPT_CONNECTIONS = 16


def open_api(target: Target, certificate: bytes) -> Any:
    cluster = target.cluster
    settings = Configuration(host=cluster["server"])
    settings.verify_ssl = not cluster.get("insecure-skip-tls-verify")
    settings.tls_server_name = cluster.get("tls-server-name")
    settings.connection_pool_maxsize = _KEPT_CONNECTIONS
    # Retries are the caller's to make and to show. A redirect could carry credentials elsewhere.
    settings.retries = Retry(total=False, redirect=False)
    settings.no_proxy = ""
    settings.proxy, settings.proxy_headers = proxy_for(cluster)
    tls = _tls_context(target, certificate) if cluster["server"].startswith("https://") else None
    settings.proxy_ssl_context = tls
    warnings.simplefilter("ignore", exceptions.InsecureRequestWarning)
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    api = ApiClient(settings)
    if tls:
        # Configuration takes keys only as files, which would have to stay on disk for the whole run.
        api.rest_client.pool_manager.connection_pool_kw["ssl_context"] = tls
    return api


def _tls_context(target: Target, certificate: bytes) -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 it refuses many clusters' certificates that Go accepts.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.hostname_checks_common_name = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if target.cluster.get("insecure-skip-tls-verify"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority := read_pem(target.cluster, "certificate-authority"):
        try:
            context.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        except (ssl.SSLError, ValueError):
            raise ApfError(f"the certificate authority of {target.label} is not a PEM certificate") from None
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
                    f"the client certificate and key of {target.label} are not a matching, unencrypted pair"
                ) from None
    return context


def proxy_for(cluster: Json) -> tuple[str | None, dict[str, str] | None]:
    """The proxy's URL and its headers. proxy-url beats the environment, NO_PROXY included."""
    if not (address := cluster.get("proxy-url") or _environment_proxy(cluster["server"])):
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
    source = "proxy-url" if "proxy-url" in cluster else "the proxy in the environment"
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


def causes(error: BaseException | None) -> list[BaseException]:
    """An error and those that it wraps, outermost first."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        wrapped = [each for each in error.args if isinstance(each, BaseException)]
        error = next(iter(wrapped), None) or error.__cause__ or error.__context__
    return chain


def describe_failure(error: BaseException, timeout: float) -> tuple[str, str]:
    """A short cause and what to do. The libraries' own messages hold URLs and objects' addresses."""
    chain = causes(error)
    root = chain[-1]

    def first(*kinds: type[BaseException]) -> Any:
        return next((each for each in chain if isinstance(each, kinds)), None)

    advice = "Check the server's address and the network."
    if untrusted := first(ssl.SSLCertVerificationError):
        cause = f"its certificate is not trusted: {untrusted.verify_message.rstrip('.')}"
        advice = "Check certificate-authority and tls-server-name in the kubeconfig."
    elif first(TimeoutError, exceptions.ReadTimeoutError):
        cause, advice = f"timed out after {timeout:g} s", "Allow longer with --request-timeout."
    elif first(socket.gaierror):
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
    if first(exceptions.ProxyError) or any(type(each).__module__ == "socks" for each in chain):
        return f"at the proxy: {cause}", "Check proxy-url in the kubeconfig, HTTPS_PROXY and NO_PROXY."
    return cause, advice
