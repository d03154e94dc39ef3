"""Short ways to write APF manifests, and to put them on a server."""

import copy

from kubectl_apf.cli.session import Session
from kubectl_apf.flowcontrol.versions import in_version
from kubectl_apf.kube.connection_flags import ConnectionFlags
from tests.harness.server import GROUP, PLURALS, wait_until

ANY_RESOURCE = {
    "verbs": ["*"],
    "apiGroups": ["*"],
    "resources": ["*"],
    "namespaces": ["*"],
    "clusterScope": True,
}
ANY_URL = {"verbs": ["*"], "nonResourceURLs": ["*"]}


def user(name):
    return {"kind": "User", "user": {"name": name}}


def group(name):
    return {"kind": "Group", "group": {"name": name}}


def account(namespace, name):
    return {"kind": "ServiceAccount", "serviceAccount": {"namespace": namespace, "name": name}}


def resources(**fields):
    return ANY_RESOURCE | fields


def urls(*paths, verbs=("*",)):
    return {"verbs": list(verbs), "nonResourceURLs": list(paths)}


def rule(subjects, *entries):
    """With no entries, the rule covers every request."""
    entries = entries or (ANY_RESOURCE, ANY_URL)
    body = {
        "subjects": subjects if isinstance(subjects, list) else [subjects],
        "resourceRules": [entry for entry in entries if "nonResourceURLs" not in entry],
        "nonResourceRules": [entry for entry in entries if "nonResourceURLs" in entry],
    }
    return {key: value for key, value in body.items() if value}


def _manifest(kind, name, spec, annotations):
    metadata = {"name": name} | ({"annotations": annotations} if annotations else {})
    return copy.deepcopy({"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": metadata, "spec": spec})


def schema(name, level, precedence, *rules, by="ByUser", annotations=None):
    spec = {
        "priorityLevelConfiguration": {"name": level},
        "matchingPrecedence": precedence,
        "rules": list(rules),
    }
    return _manifest(
        "FlowSchema", name, spec | ({"distinguisherMethod": {"type": by}} if by else {}), annotations
    )


def level(name, shares, queuing=(64, 6, 50), annotations=None, **limited):
    """`queuing` is (queues, hand size, queue length), or None for a Reject level."""
    response = {"type": "Reject"}
    if queuing:
        fields = dict(zip(("queues", "handSize", "queueLengthLimit"), queuing, strict=True))
        response = {"type": "Queue", "queuing": fields}
    spec = {
        "type": "Limited",
        "limited": {"nominalConcurrencyShares": shares, "limitResponse": response, **limited},
    }
    return _manifest("PriorityLevelConfiguration", name, spec, annotations)


def put(server, *bodies):
    """Create or replace objects, and wait until the server classifies by them."""
    for body in bodies:
        body = in_version(copy.deepcopy(body), server.api_version)
        path = server.path(body["kind"], body["metadata"]["name"])
        if server.request("GET", path).status == 404:
            server.call("POST", server.path(body["kind"]), body)
        else:
            body["metadata"].pop("resourceVersion", None)
            server.call("PUT", path, body)
    settle(server)


SETTLE_MARKER = "0-settle"


def settle(server):
    """Wait for the APF controller: once it has seen a marker of each kind, it has seen all before them."""
    marker = SETTLE_MARKER
    for body in (level(marker, 1, None), schema(marker, marker, 2, rule(user(marker)))):
        created = server.call("POST", server.path(body["kind"]), in_version(body, server.api_version))

    def marked():
        headers = server.request("GET", "/version", user=marker).headers
        return headers.get("X-Kubernetes-PF-FlowSchema-UID") == created["metadata"]["uid"]

    wait_until(marked, "the marker schema", interval=0.01)
    for kind in PLURALS:
        server.call("DELETE", server.path(kind, marker))
    dump = "/debug/api_priority_and_fairness/dump_priority_levels"
    wait_until(
        lambda: marker.encode() not in server.request("GET", dump).data, "the marker to go", interval=0.01
    )


def snapshot(server):
    return {(kind, item["metadata"]["name"]): item for kind in PLURALS for item in server.objects(kind)}


def restore(server, saved):
    """Bring the APF objects back to a snapshot."""
    now = snapshot(server)
    for key in now.keys() - saved.keys():
        server.request("DELETE", server.path(*key))
    changed = [
        {**item, "metadata": {"name": key[1], "annotations": item["metadata"].get("annotations")}}
        for key, item in saved.items()
        if key not in now or _essence(now[key]) != _essence(item)
    ]
    if changed or now.keys() != saved.keys():
        put(server, *changed)


def _essence(item):
    return item["spec"], item["metadata"].get("annotations"), item["metadata"].get("labels")


class Oracle:
    """Asks a server where requests land, by the names that its objects have now."""

    def __init__(self, server):
        self.server = server
        self.names = {item["metadata"]["uid"]: name for (_, name), item in snapshot(server).items()}

    def schema(self, user, groups, method, path):
        return self.landing(user, groups, method, path)[0]

    def landing(self, user, groups, method, path):
        """The schema and level in the response's headers, or None twice. Writes are sent as dry runs."""
        path += f"{'&' if '?' in path else '?'}dryRun=All&timeoutSeconds=1"
        response = self.server.request(method, path, user=user, groups=groups, preload_content=False)
        uids = [
            response.headers.get(f"X-Kubernetes-PF-{kind}-UID") for kind in ("FlowSchema", "PriorityLevel")
        ]
        if response.status == 200 and "watch" in path:
            response.close()
        else:
            response.drain_conn()
        response.release_conn()
        return tuple(self.names.get(uid, uid) for uid in uids)

    def landings(self, requests):
        return [self.landing(*request) for request in requests]


def replace_custom(server, bodies):
    """Make these the only objects besides the stock ones."""
    keep = server.stock.keys() | {(body["kind"], body["metadata"]["name"]) for body in bodies}
    for key in snapshot(server).keys() - keep:
        server.call("DELETE", server.path(*key))
    put(server, *bodies)


def saved_configuration(source):
    return Session(ConnectionFlags(), str(source)).load().base


def live_configuration(server):
    return Session(ConnectionFlags(kubeconfig=str(server.kubeconfig))).load(seats=False).configuration
