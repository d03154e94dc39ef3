import pytest

from kubectl_apf.flowcontrol.identity import impersonated
from kubectl_apf.flowcontrol.matching import covers_url
from kubectl_apf.flowcontrol.requests import Request, bypass_reason, http_form, parse_request

N = "/api/v1/namespaces/default"


@pytest.mark.parametrize(
    ("line", "verb", "resource", "namespace"),
    [
        (f"GET {N}/pods/", "list", "pods", "default"),
        (f"HEAD {N}/pods", "list", "pods", "default"),
        (f"GET {N}/pods?watch", "watch", "pods", "default"),
        (f"GET {N}/pods?watch=no", "watch", "pods", "default"),
        (f"GET {N}/pods?watch=False", "list", "pods", "default"),
        (f"GET {N}/pods?watch=false&watch=true", "list", "pods", "default"),
        (f"GET {N}/pods/x?watch=true", "get", "pods", "default"),
        (f"DELETE {N}/pods", "deletecollection", "pods", "default"),
        (f"OPTIONS {N}/pods", "", "pods", "default"),
        (f"PUT {N}/pods/x/status/more", "update", "pods/status", "default"),
        ("POST /api/v1/watch/namespaces/default/pods/x", "watch", "pods", "default"),
        ("GET /api/v1/namespaces", "list", "namespaces", ""),
        (f"GET {N}", "get", "namespaces", "default"),
        (f"PUT {N}/finalize", "update", "namespaces/finalize", "default"),
        ("GET /apis/nope/v9/things", "list", "things", ""),
    ],
)
def test_resource_requests(line, verb, resource, namespace):
    request = parse_request(*line.split())
    assert (request.verb, request.full_resource, request.namespace) == (verb, resource, namespace)
    assert parse_request(*http_form(request)) == request


@pytest.mark.parametrize("path", ["/", "/api", "/api/v1", "/apis/apps/v1/", "/openapi/v3/api/v1"])
def test_non_resource_requests(path):
    assert parse_request("POST", f"{path}?x=1") == Request("post", path)


@pytest.mark.parametrize(
    ("path", "release", "bypasses"),
    [
        (f"{N}/pods/x/log", 34, True),
        ("/apis/a/v1/things/x/exec", 34, True),
        ("/api/v1/proxy/nodes/x", 34, True),
        ("/debug/pprof/heap", 34, True),
        ("/debug/pprof", 34, False),
        ("/api/v1/watch/pods/x/log", 34, False),
        ("/api/v1/pods?watch=1", 22, False),
        ("/api/v1/pods?watch=1", 21, True),
    ],
)
def test_bypasses(path, release, bypasses):
    assert bool(bypass_reason(parse_request("GET", path), release)) == bypasses


@pytest.mark.parametrize(
    ("entry", "covered", "missed"),
    [("/foo", "/foo/x/y", "/foobar"), ("/bar/*", "/bar/", "/bar"), ("/bar/", "/bar/x", "/bar")],
)
def test_every_url_entry_is_a_prefix(entry, covered, missed):
    assert covers_url((entry,), covered) and not covers_url((entry,), missed)


@pytest.mark.parametrize(
    ("user", "given", "groups"),
    [
        (
            "system:serviceaccount:a:b",
            [],
            "system:serviceaccounts system:serviceaccounts:a system:authenticated",
        ),
        ("system:serviceaccount:a:b", ["dev"], "dev system:authenticated"),
        ("system:serviceaccount:Bad_NS:b", [], "system:authenticated"),
        ("system:node:x", [], "system:authenticated"),
        ("system:anonymous", ["dev"], "dev system:unauthenticated"),
        ("ann", ["system:unauthenticated"], "system:unauthenticated"),
    ],
)
def test_impersonation_implies_groups(user, given, groups):
    assert impersonated(user, given).groups == tuple(groups.split())
