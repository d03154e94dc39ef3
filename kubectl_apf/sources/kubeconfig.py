"""Which cluster and user the kubeconfig and kubectl's flags select, by kubectl's rules.

The official client merges files differently: there the last current-context wins, and relative paths
resolve against the cluster's file. So it is handed one finished context.
"""

import os
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from kubectl_apf.errors import ApfError, did_you_mean
from kubectl_apf.flowcontrol.objects import Json
from kubectl_apf.sources.connection_flags import ConnectionFlags

_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
SERVICE_ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class Kubeconfig(NamedTuple):
    current_context: str
    clusters: dict[str, Json]
    users: dict[str, Json]
    contexts: dict[str, Json]


class Target(NamedTuple):
    """One cluster entry and one user entry, with flags applied and paths absolute."""

    label: str
    cluster: Json
    user: Json
    namespace: str


def read_kubeconfig(flags: ConnectionFlags) -> Kubeconfig:
    """The first file to define a name wins it whole."""
    if flags.kubeconfig:
        paths = [Path(flags.kubeconfig)]
    else:
        listed = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
        paths = [Path(entry) for entry in listed.split(os.pathsep) if entry and Path(entry).exists()]
    current = ""
    merged: dict[str, dict[str, Json]] = {section: {} for section in _SECTIONS}
    for path in paths:
        content = _read(path)
        try:
            current = current or content.get("current-context") or ""
            for section, member in _SECTIONS.items():
                for entry in content.get(section) or ():
                    settings = _anchored(entry.get(member) or {}, path.absolute().parent)
                    merged[section].setdefault(str(entry["name"]), settings)
        except (AttributeError, KeyError, TypeError):
            raise ApfError(f"{path} is not a kubeconfig. Check it with: kubectl config view") from None
    return Kubeconfig(str(current), **merged)


def _read(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), yaml.CSafeLoader) or {}
    except OSError as error:
        raise ApfError(f"cannot read the kubeconfig {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        # The library's message may quote the line, and with it a credential.
        mark = getattr(error, "problem_mark", None)
        raise ApfError(
            f"{path}{f':{mark.line + 1}' if mark else ''}: the kubeconfig is not valid YAML"
        ) from None


def _anchored(settings: Json, folder: Path) -> Json:
    settings = {key: value for key, value in settings.items() if value not in (None, "")}
    settings |= {key: str(folder / settings[key]) for key in _PATH_KEYS if key in settings}
    if os.sep in (command := settings.get("exec", {}).get("command", "")):
        settings["exec"] = settings["exec"] | {"command": str(folder / command)}
    return settings


def select_target(flags: ConnectionFlags) -> Target:
    config = read_kubeconfig(flags)
    name = flags.context or config.current_context
    context = _entry(config.contexts, name, "context")
    cluster = _entry(config.clusters, flags.cluster or context.get("cluster"), "cluster")
    user = _entry(config.users, flags.user or context.get("user"), "user")
    if not cluster.get("server") and not flags.server:
        name, (cluster, user) = "in-cluster", _in_cluster()
    cluster, user = _cluster_with_flags(cluster, flags), _user_with_flags(user, flags)
    label = cluster["server"] if flags.server or flags.cluster else f'context "{name}"'
    return Target(label, cluster, user, flags.namespace or context.get("namespace") or "default")


def _entry(entries: dict[str, Json], name: str | None, noun: str) -> Json:
    if name and str(name) not in entries:
        raise ApfError(f'the kubeconfig has no {noun} "{name}".{did_you_mean(str(name), entries)}')
    return entries[str(name)] if name else {}


def _in_cluster() -> tuple[Json, Json]:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    token = SERVICE_ACCOUNT_FOLDER / "token"
    if not (host and port and token.is_file()):
        raise ApfError(
            "no cluster is configured: no kubeconfig was found, or it selects no server.",
            "Set KUBECONFIG, pass --kubeconfig or --context, or work offline with --from builtin.",
        )
    server = f"https://{f'[{host}]' if ':' in host else host}:{port}"
    authority = str(SERVICE_ACCOUNT_FOLDER / "ca.crt")
    return {"server": server, "certificate-authority": authority}, {"tokenFile": str(token)}


def _without(settings: Json, *prefixes: str) -> Json:
    return {key: value for key, value in settings.items() if not key.startswith(prefixes)}


def _cluster_with_flags(cluster: Json, flags: ConnectionFlags) -> Json:
    if flags.server:
        cluster = _without(cluster, "tls-server-name") | {"server": flags.server}
    if flags.certificate_authority or flags.insecure_skip_tls_verify:
        cluster = _without(cluster, "certificate-authority", "insecure-skip-tls-verify")
    given = {
        "certificate-authority": flags.certificate_authority and os.path.abspath(flags.certificate_authority),
        "insecure-skip-tls-verify": flags.insecure_skip_tls_verify,
        "tls-server-name": flags.tls_server_name,
        "disable-compression": flags.disable_compression,
    }
    return cluster | {key: value for key, value in given.items() if value}


def _user_with_flags(user: Json, flags: ConnectionFlags) -> Json:
    given = {
        "token": flags.token,
        "client-certificate": flags.client_certificate and os.path.abspath(flags.client_certificate),
        "client-key": flags.client_key and os.path.abspath(flags.client_key),
    }
    given = {key: value for key, value in given.items() if value}
    impersonation = {"as": flags.as_user, "as-groups": list(flags.as_groups), "as-uid": flags.as_uid}
    return _without(user, *given) | given | {key: value for key, value in impersonation.items() if value}
