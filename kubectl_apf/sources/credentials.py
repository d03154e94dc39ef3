"""The official client, set up for one target, with its differences from kubectl corrected."""

import logging
import os
import sys
import warnings
from base64 import b64encode
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kubernetes.client import ApiClient, Configuration
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader
from urllib3 import HTTPHeaderDict, Retry
from urllib3.exceptions import InsecureRequestWarning

from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.objects import Json
from kubectl_apf.sources.kubeconfig import Target

_LOOPBACK = "localhost,127.0.0.0/8,::1"


def open_api(target: Target) -> tuple[Any, HTTPHeaderDict]:
    """The client, and the headers that say who is calling."""
    # As in kubectl, credentials never travel over plain HTTP.
    secure = target.cluster["server"].startswith("https://")
    user = _with_fresh_credentials(target) if secure else {}
    settings = Configuration()
    kubeconfig = {
        "current-context": "target",
        "contexts": [{"name": "target", "context": {"cluster": "target", "user": "target"}}],
        "clusters": [{"name": "target", "cluster": target.cluster}],
        "users": [{"name": "target", "user": user}],
    }
    try:
        KubeConfigLoader(kubeconfig).load_and_set(settings)
    except (ConfigException, OSError, ValueError) as error:
        raise ApfError(f"cannot use {target.label}: {error}") from None
    settings.no_proxy = "" if "proxy-url" in target.cluster else f"{settings.no_proxy or ''},{_LOOPBACK}"
    # Retries are the caller's to make and to show. A redirect could carry credentials elsewhere.
    settings.retries = Retry(total=False, redirect=False)
    warnings.simplefilter("ignore", InsecureRequestWarning)
    logging.getLogger("urllib3").setLevel(logging.ERROR)

    headers = impersonation_headers(target.user)
    if token := settings.get_api_key_with_prefix("BearerToken"):
        if not token.isprintable() or not token.isascii():
            raise ApfError(f"the token of {target.label} holds characters that a header cannot carry")
        headers["Authorization"] = token
    elif "auth-provider" in user:
        raise ApfError(f"the auth-provider of {target.label} gave no token. Run a kubectl command to log in.")
    return ApiClient(settings), headers


def impersonation_headers(user: Json) -> HTTPHeaderDict:
    pairs = [("User", user.get("as")), ("Uid", user.get("as-uid"))]
    pairs += [("Group", group) for group in user.get("as-groups", ())]
    for key, values in user.get("as-user-extra", {}).items():
        pairs += [(f"Extra-{quote(key, safe='')}", value) for value in values]
    headers = HTTPHeaderDict()
    for name, value in pairs:
        if value:
            if not str(value).isprintable():
                raise ApfError(f'cannot impersonate "{value}": a header cannot carry control characters')
            # http.client sends Latin-1, and the server reads UTF-8.
            headers.add(f"Impersonate-{name}", str(value).encode().decode("latin-1"))
    if headers and "Impersonate-User" not in headers:
        raise ApfError("impersonating a group or UID needs a user too: add --as")
    return headers


def _with_fresh_credentials(target: Target) -> Json:
    user = dict(target.user)
    plugin = user.pop("exec", None)
    if path := user.pop("tokenFile", None):
        try:
            user["token"] = Path(path).read_text().strip()
        except (OSError, ValueError) as error:
            raise ApfError(f"cannot read the token file {path}: {type(error).__name__}") from None
    if plugin and not user.keys() & {"token", "username", "client-certificate", "client-certificate-data"}:
        user |= _run_plugin(plugin, target)
    return user


def _run_plugin(plugin: Json, target: Target) -> Json:
    """Run here, since the loader would log a failure and go on as system:anonymous."""
    failure = f'the credential plugin "{os.path.basename(str(plugin.get("command")))}" of {target.label}'
    try:
        # The client lets a plugin prompt only if stdout is a terminal, though prompts go to stderr.
        with redirect_stdout(sys.stderr):
            provider = ExecProvider(ConfigNode("exec", plugin), None, ConfigNode("cluster", target.cluster))
            status = provider.run() or {}
    except (ConfigException, OSError) as error:
        raise ApfError(f"{failure} failed: {error}", *plugin.get("installHint", "").splitlines()) from None
    user = {"token": status["token"]} if status.get("token") else {}
    for source, key in (("clientCertificateData", "client-certificate"), ("clientKeyData", "client-key")):
        if status.get(source):
            user[f"{key}-data"] = b64encode(status[source].encode()).decode()
    if not user:
        raise ApfError(f"{failure} gave neither a token nor a certificate")
    return user
