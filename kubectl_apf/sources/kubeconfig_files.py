"""Kubeconfig files, merged by kubectl's rules.

The official client merges differently: there the last current-context wins, and relative paths resolve
against the cluster's file.
"""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple, Required, TypedDict

import msgspec

from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.objects import Json
from kubectl_apf.sources.connection_flags import ConnectionFlags
from kubectl_apf.sources.documents import read_documents


class _Named(TypedDict, total=False):
    name: Required[str]
    value: str
    config: dict[str, str]
    extension: Any


class _Plugin(TypedDict, total=False):
    apiVersion: str
    command: str
    args: list[str]
    env: list[_Named]
    installHint: str
    interactiveMode: str
    provideClusterInfo: bool


class _Context(TypedDict, total=False):
    cluster: str
    user: str
    namespace: str


_Cluster = TypedDict(
    "_Cluster",
    {
        "server": str,
        "certificate-authority": str,
        "certificate-authority-data": str,
        "insecure-skip-tls-verify": bool,
        "tls-server-name": str,
        "proxy-url": str,
        "disable-compression": bool,
        "extensions": list[_Named],
    },
    total=False,
)
_User = TypedDict(
    "_User",
    {
        "token": str,
        "tokenFile": str,
        "username": str,
        "password": str,
        "client-certificate": str,
        "client-certificate-data": str,
        "client-key": str,
        "client-key-data": str,
        "exec": _Plugin,
        "auth-provider": _Named,
        "as": str,
        "as-uid": str,
        "as-groups": list[str],
        "as-user-extra": dict[str, list[str]],
    },
    total=False,
)


class _Entry(TypedDict, total=False):
    name: str
    cluster: _Cluster
    user: _User
    context: _Context


_File = TypedDict(
    "_File",
    {
        "kind": str,
        "current-context": str,
        "clusters": list[_Entry],
        "users": list[_Entry],
        "contexts": list[_Entry],
    },
    total=False,
)
_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}
PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class Kubeconfig(NamedTuple):
    """Entries hold only known keys, of the right type and not empty. Paths are absolute."""

    current_context: str
    clusters: dict[str, Json]
    users: dict[str, Json]
    contexts: dict[str, Json]


def read_kubeconfig(flags: ConnectionFlags) -> Kubeconfig:
    """The first file to define a name wins it whole."""
    if flags.kubeconfig:
        paths = [flags.kubeconfig]
    else:
        listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
        paths = list(filter(None, listed.split(os.pathsep)))
    current = ""
    merged: dict[str, dict[str, Json]] = {section: {} for section in _SECTIONS}
    for path in paths:
        content = _read(path, must_exist=bool(flags.kubeconfig))
        current = current or content.get("current-context", "")
        for section, noun in _SECTIONS.items():
            merged[section] = _by_name(content.get(section, []), noun, path) | merged[section]
    return Kubeconfig(current, **merged)


def _read(path: str, must_exist: bool) -> Json:
    try:
        documents = read_documents(Path(path).read_bytes(), "")
        content: Any = msgspec.convert(_without_nulls(documents[0].value or {}) if documents else {}, _File)
    except OSError as error:
        # Skipping a file that is there but unreadable could select another cluster.
        if isinstance(error, FileNotFoundError) and not must_exist:
            return {}
        raise ApfError(f"cannot read the kubeconfig {path}: {error.strerror}") from None
    except ApfError as error:
        # The parser's own words may quote a credential.
        line = "".join(re.findall(r"^:\d+", error.message))
        raise ApfError(f"{path}{line}: the kubeconfig is not valid YAML") from None
    except msgspec.ValidationError as error:
        raise ApfError(f"{path} is not a valid kubeconfig: {error}") from None
    if content.get("kind", "") not in ("Config", ""):
        raise ApfError(f"{path} is a {content['kind']}, not a kubeconfig")
    return dict(content)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value


def _by_name(entries: list[Json], noun: str, path: str) -> dict[str, Json]:
    named: dict[str, Json] = {}
    for entry in entries:
        if (name := entry.get("name", "")) in named:
            raise ApfError(f'{path} defines the {noun} "{name}" twice')
        named[name] = _anchored(entry.get(noun, {}), os.path.dirname(path))
    return named


def _anchored(settings: Json, folder: str) -> Json:
    def absolute(path: str) -> str:
        return os.path.abspath(os.path.join(folder, path))

    settings = {key: value for key, value in settings.items() if value or key == "exec"}
    settings |= {key: absolute(settings[key]) for key in PATH_KEYS if key in settings}
    if os.sep in (command := settings.get("exec", {}).get("command", "")):
        settings["exec"] = settings["exec"] | {"command": absolute(command)}
    return settings
