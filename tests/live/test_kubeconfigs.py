"""kubectl and this tool get the same files and flags, and must reach the same cluster or must both stop."""

import pytest
import trustme

from tests.harness.kubeconfigs import (
    CAROL,
    NO_CA,
    Site,
    assert_both_stop,
    assert_same_user,
    cluster_entry,
    inline,
    single_context,
    write_kubeconfig,
)
from tests.harness.proxy import HttpProxy, Reply, Tunnel


@pytest.fixture
def site(session_server, tmp_path, monkeypatch):
    return Site(session_server, tmp_path, monkeypatch)


CLUSTERS = {
    "relative authority": lambda s: NO_CA | {"certificate_authority": "ca.crt"},
    "insecure": lambda s: NO_CA | {"insecure_skip_tls_verify": True, "certificate_authority": ""},
    "server name": lambda s: {"tls_server_name": "apiserver.test"},
    "trailing slash": lambda s: {"server": f"{s.server.url}/"},
    "upper-case scheme": lambda s: {"server": s.server.url.upper()},
}
BAD_CLUSTERS = {
    "no authority": ("not trusted", lambda s: NO_CA),
    "another authority": (
        "not trusted",
        lambda s: {"certificate_authority_data": inline(trustme.CA().cert_pem)},
    ),
    "authority that is no certificate": (
        "not a PEM",
        lambda s: NO_CA | {"certificate_authority": "bob.token"},
    ),
    "lost authority": ("No such file", lambda s: NO_CA | {"certificate_authority": "lost"}),
    "authority given twice": ("has both", lambda s: {"certificate_authority": "ca.crt"}),
    "authority and insecure": ("has both", lambda s: {"insecure_skip_tls_verify": True}),
    "insecure in quotes": ("Expected `bool`", lambda s: NO_CA | {"insecure_skip_tls_verify": "false"}),
    "server name that is no name": ("not a host name", lambda s: {"tls_server_name": "."}),
    "wrong server name": ("other.test", lambda s: {"tls_server_name": "other.test"}),
    "no scheme means HTTP": ("HTTP", lambda s: {"server": s.server.url.removeprefix("https://")}),
    "proxy of an unknown kind": ("proxy-url", lambda s: {"proxy_url": f"ftp://u:{s.ann}@127.0.0.1"}),
}
FLAGS = {
    "context": ("ann", lambda s: ["--context", "ann"]),
    "user": ("bob", lambda s: ["--context=ann", "--user=bob"]),
    "the last one wins": ("bob", lambda s: ["--context=ann", "--context=bob"]),
    "empty context": ("admin", lambda s: ["--context="]),
    "token": ("bob", lambda s: ["--token", s.bob]),
    "certificate": (
        "carol",
        lambda s: ["--client-certificate=kube/carol.crt", "--client_key=kube/carol.key"],
    ),
    "as": ("x", lambda s: ["--as=x", "--as-group", "a,b", "--as-group=c", "--as-uid=7"]),
    "server": ("admin", lambda s: [f"-s{s.server.url}", "--insecure-skip-tls-verify"]),
    "kubeconfig": ("bob", lambda s: ["--kubeconfig", s.write({"token": s.bob})]),
    "no kubeconfig at all": (
        "bob",
        lambda s: [
            "--kubeconfig=kube/empty",
            "-s",
            s.server.url,
            "--token",
            s.bob,
            "--certificate-authority=kube/ca.crt",
        ],
    ),
}


@pytest.mark.parametrize("cluster", CLUSTERS.values(), ids=CLUSTERS)
def test_clusters(site, cluster, recwarn):
    assert_same_user(site.both([site.write({"token": site.ann}, **cluster(site))]), "ann")
    assert not [each for each in recwarn if "Unverified" in str(each.message)]


@pytest.mark.parametrize(("phrase", "cluster"), BAD_CLUSTERS.values(), ids=BAD_CLUSTERS)
def test_clusters_that_cannot_be_used(site, phrase, cluster):
    assert_both_stop(site.both([site.write({"token": site.ann}, **cluster(site))]), phrase)


@pytest.mark.parametrize(("name", "flags"), FLAGS.values(), ids=FLAGS)
def test_flags(site, name, flags):
    assert_same_user(site.both([site.server.kubeconfig], *flags(site)), name)


@pytest.mark.parametrize("flag", ["--context", "--user", "--cluster", "--kubeconfig"])
def test_a_flag_that_names_nothing(site, flag):
    assert_both_stop(site.both([site.server.kubeconfig], flag, "absent"), "absent")


def test_the_default_file(site, tmp_path):
    single_context(tmp_path / ".kube/config", cluster_entry(site.server), {"token": site.bob})
    assert_same_user(site.both([]), "bob")


def test_the_first_file_wins_each_name_and_the_current_context(site, tmp_path):
    with HttpProxy(site.server, lambda _: Reply.failure(500)) as other:
        first = site.write({"token": site.ann})
        second = write_kubeconfig(
            tmp_path / "second",
            clusters={"c": cluster_entry(site.server, server=other.url)},
            users={"u": {"token": site.bob, "as": "x"}, "v": {"token": site.bob}},
            contexts={"other": {"cluster": "c", "user": "v"}},
            current="other",
        )
        none = write_kubeconfig(tmp_path / "none")
        paths = [site.folder / "empty", "", tmp_path / "lost", none, first, second]
        assert_same_user(site.both(paths), "ann")
        assert_same_user(site.both(paths, "--context=other"), "bob")
        assert not other.requests


def test_paths_are_relative_to_the_file_that_names_them(site, tmp_path):
    clusters = write_kubeconfig(
        tmp_path / "elsewhere/clusters",
        clusters={"c": cluster_entry(site.server, **NO_CA, certificate_authority="../kube/ca.crt")},
        contexts={"main": {"cluster": "c", "user": "u"}},
        current="main",
    )
    users = write_kubeconfig(site.folder / "users", users={"u": CAROL})
    assert_same_user(site.both([clusters, users.relative_to(tmp_path)]), "carol")


def test_flags_stand_in_for_entries_that_are_gone(site):
    contexts = {"main": {"cluster": "gone", "user": "gone"}}
    path = write_kubeconfig(site.folder / "config", contexts=contexts, current="main")
    flags = ["-s", site.server.url, "--token", site.ann, "--insecure-skip-tls-verify"]
    assert_same_user(site.both([path], *flags), "ann")


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("users:\n- name: u\n  user:\n    token: *TOKEN\n", "broken:4: the kubeconfig is not valid YAML"),
        ("users: [{name: u}, {name: u}]", 'the user "u" twice'),
        ("clusters: {name: c}", "$.clusters"),
        ("TOKEN", "not a valid kubeconfig"),
        ("{apiVersion: v1, kind: Pod}", "is a Pod"),
    ],
)
def test_a_broken_file_in_the_list_is_not_skipped(site, text, phrase):
    (site.folder / "broken").write_text(text.replace("TOKEN", site.ann))
    assert_both_stop(site.both([site.server.kubeconfig, site.folder / "broken"]), phrase)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("login", ["", "me:p%40ss@"])
@pytest.mark.parametrize("setting", ["proxy-url", "HTTPS_PROXY"])
def test_proxies(site, scheme, login, setting):
    with Tunnel(site.server, scheme) as proxy:
        address = proxy.url.replace("//", f"//{login}")
        # proxy-url holds even against NO_PROXY.
        in_file = {"proxy_url": address} if setting == "proxy-url" else {}
        variables = {"NO_PROXY": "*"} if in_file else {"HTTPS_PROXY": address, "NO_PROXY": "other.test"}
        path = site.write(CAROL, server=f"https://apiserver.test:{site.server.port}", **in_file)
        assert_same_user(site.both([path], **variables), "carol")
        assert proxy.asked == [(f"apiserver.test:{site.server.port}", "me:p@ss" if login else "")] * 2


def test_loopback_skips_the_environments_proxy(site):
    with Tunnel(site.server) as proxy:
        assert_same_user(site.both([site.server.kubeconfig], HTTPS_PROXY=proxy.url), "admin")
        assert not proxy.connections
