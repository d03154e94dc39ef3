"""Kubeconfigs and credential plugins for a Server."""

import json
from base64 import b64encode

EXEC_V1 = "client.authentication.k8s.io/v1"


def inline(blob):
    return b64encode(blob.bytes()).decode()


def cluster_entry(server, /, **changes):
    """Underscores stand for hyphens, and None takes a key out."""
    entry = {"server": server.url, "certificate-authority-data": inline(server.ca.cert_pem)}
    entry |= {key.replace("_", "-"): value for key, value in changes.items()}
    return {key: value for key, value in entry.items() if value is not None}


def write_kubeconfig(path, *, clusters=None, users=None, contexts=None, current=""):
    """Each section maps names to entries."""
    content = {"apiVersion": "v1", "kind": "Config", "current-context": current}
    for noun, entries in (("cluster", clusters), ("user", users), ("context", contexts)):
        content[f"{noun}s"] = [{"name": name, noun: entry} for name, entry in (entries or {}).items()]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=2))
    return path


def single_context(path, cluster, user):
    contexts = {"main": {"cluster": "c", "user": "u"}}
    return write_kubeconfig(
        path, clusters={"c": cluster}, users={"u": user}, contexts=contexts, current="main"
    )


def exec_credential(api_version=EXEC_V1, **status):
    return json.dumps({"apiVersion": api_version, "kind": "ExecCredential", "status": status})


def plugin(path, script, **settings):
    """A user entry whose credential plugin is this shell script."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return {"exec": {"apiVersion": EXEC_V1, "command": str(path), "interactiveMode": "Never", **settings}}


def printing(text):
    return f"cat <<'END'\n{text}\nEND"
