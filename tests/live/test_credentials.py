"""kubectl and this tool get one kubeconfig, and must be the same user to the server or must both stop."""

import json
import os
from types import SimpleNamespace

import pytest
import trustme

from kubectl_apf.cli.arguments import read_command_line
from kubectl_apf.errors import ApfError
from kubectl_apf.sources.client import Client
from tests.harness.kubeconfigs import (
    cluster_entry,
    exec_credential,
    inline,
    plugin,
    printing,
    single_context,
    write_kubeconfig,
)
from tests.harness.proxy import HttpProxy, Reply, Tunnel

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
BETA = "client.authentication.k8s.io/v1beta1"


@pytest.fixture
def site(session_server, tmp_path, monkeypatch):
    """A folder of credentials. The working directory is elsewhere, so relative paths are put to the test."""
    server = session_server
    if server.release < 28:
        pytest.skip("SelfSubjectReview needs 1.28")
    folder = tmp_path / "kube"
    folder.mkdir()
    monkeypatch.chdir(tmp_path)
    carol = server.ca.issue_cert("carol.test", common_name="carol", organization_name="certified")
    carol.cert_chain_pems[0].write_to_path(folder / "carol.crt")
    carol.private_key_pem.write_to_path(folder / "carol.key")
    server.ca.cert_pem.write_to_path(folder / "ca.crt")
    (folder / "bob.token").write_text(f"{server.tokens['bob']}\n")
    (folder / "windows.token").write_bytes(f"{server.tokens['bob']}\r\n".encode())
    (folder / "empty").touch()

    def both(paths, *flags, **variables):
        """What kubectl and this tool each make of it: the server's view of the user, or an error."""
        variables["KUBECONFIG"] = os.pathsep.join(map(str, paths))
        done = server.kubectl(
            "create",
            "--raw",
            REVIEWS,
            "-f-",
            *flags,
            input=json.dumps(REVIEW),
            HOME=str(tmp_path),
            **variables,
        )
        theirs = json.loads(done.stdout)["status"]["userInfo"] if done.returncode == 0 else done.stderr
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        try:
            client = Client(read_command_line([str(each) for each in flags]).connection())
            return theirs, client.request("POST", REVIEWS, REVIEW).json()["status"]["userInfo"]
        except ApfError as error:
            said = "\n".join((error.message, *error.details))
            assert not any(token in said for token in server.tokens.values())
            return theirs, said

    def write(user, **cluster):
        return single_context(folder / "config", cluster_entry(server, **cluster), user)

    return SimpleNamespace(
        **server.tokens,
        server=server,
        folder=folder,
        both=both,
        write=write,
        certificate=carol.cert_chain_pems[0],
        key=carol.private_key_pem,
        plugin=lambda output, **settings: plugin(folder / "bin/login", printing(output), **settings),
    )


def assert_same_user(outcomes, name):
    theirs, ours = outcomes
    assert ours == theirs
    assert ours["username"] == name


def assert_both_stop(outcomes, phrase):
    theirs, ours = outcomes
    assert isinstance(theirs, str), theirs
    assert isinstance(ours, str), ours
    assert phrase in ours


CAROL = {"client-certificate": "carol.crt", "client-key": "carol.key"}


def issuing_certificate(s, **more):
    pair = {"clientCertificateData": s.certificate, "clientKeyData": s.key}
    return s.plugin(exec_credential(**{key: blob.bytes().decode() for key, blob in pair.items()} | more))


USERS = {
    "token": ("ann", lambda s: {"token": s.ann}),
    "relative token file": ("bob", lambda s: {"tokenFile": "bob.token"}),
    "token file with CRLF": ("bob", lambda s: {"tokenFile": "windows.token"}),
    "token file beats token": ("bob", lambda s: {"token": s.ann, "tokenFile": "bob.token"}),
    "token stands in for a lost file": ("ann", lambda s: {"token": s.ann, "tokenFile": "lost"}),
    "certificate files": ("carol", lambda s: CAROL),
    "inline certificate": (
        "carol",
        lambda s: {"client-certificate-data": inline(s.certificate), "client-key-data": inline(s.key)},
    ),
    "certificate and token": ("carol", lambda s: CAROL | {"token": s.ann}),
    "key with no certificate": ("ann", lambda s: {"client-key": "carol.key", "token": s.ann}),
    "nulls and unknown keys": ("ann", lambda s: {"token": s.ann, "exec": None, "as": "", "colour": 7}),
    "impersonation": (
        "zoë",
        lambda s: {
            "token": s.admin,
            "as": "zoë",
            "as-uid": "7",
            "as-groups": ["a,b", "c"],
            "as-user-extra": {"example.com/Scope": ["x", "y"]},
        },
    ),
    "exec token": ("ann", lambda s: s.plugin(exec_credential(token=s.ann))),
    "exec token about to expire": (
        "ann",
        lambda s: s.plugin(exec_credential(token=s.ann, expirationTimestamp="2001-01-01T00:00:00Z")),
    ),
    "exec certificate": ("carol", issuing_certificate),
    "exec certificate and token": ("carol", lambda s: issuing_certificate(s, token=s.ann)),
    "relative exec command": ("ann", lambda s: s.plugin(exec_credential(token=s.ann), command="./bin/login")),
    "exec v1beta1 with nulls": (
        "ann",
        lambda s: s.plugin(
            exec_credential(BETA, token=s.ann), apiVersion=BETA, interactiveMode=None, env=None, args=None
        ),
    ),
    "token beats exec": ("bob", lambda s: s.plugin(exec_credential(token=s.ann)) | {"token": s.bob}),
    "certificate beats exec": ("carol", lambda s: s.plugin("not run") | CAROL),
}
BAD_USERS = {
    "wrong token": ("did not accept your credentials", lambda s: {"token": "wrong"}),
    "token with a line break": ("line break", lambda s: {"token": f"{s.ann}\n"}),
    "token that is a number": ("Expected `str`, got `int`", lambda s: {"token": 5}),
    "groups that are no list": ("as-groups", lambda s: {"token": s.admin, "as": "x", "as-groups": "dev"}),
    "groups with no user": ("needs a user", lambda s: {"token": s.admin, "as-groups": ["dev"]}),
    "lost token file": ("cannot read the token file", lambda s: {"tokenFile": "lost"}),
    "token and password": ("both token and username", lambda s: {"token": s.ann, "username": "x"}),
    "certificate with no key": ("no client key", lambda s: {"client-certificate": "carol.crt"}),
    "key of another certificate": ("not a matching", lambda s: CAROL | {"client-certificate": "ca.crt"}),
    "key given twice": ("both client-key and", lambda s: CAROL | {"client-key-data": inline(s.key)}),
    "key in place of its path": (
        "looks like a credential",
        lambda s: CAROL | {"client-key": s.key.bytes().decode()},
    ),
    "key that is not base64": (
        "not valid base64",
        lambda s: {"client-certificate": "carol.crt", "client-key-data": s.key.bytes().decode()},
    ),
    "removed auth-provider": (
        "kubectl has removed",
        lambda s: {"auth-provider": {"name": "gcp", "config": {"access-token": s.ann}}},
    ),
    "missing plugin": ("get it here", lambda s: s.plugin("", command="absent", installHint="get it here")),
    "failing plugin": ("exit code 3", lambda s: plugin(s.folder / "login", "exit 3")),
    "plugin prints a bare token": ("did not print an ExecCredential", lambda s: s.plugin(s.ann)),
    "plugin gives nothing": ("neither a token nor", lambda s: s.plugin(exec_credential())),
    "plugin gives half a pair": ("not both", lambda s: issuing_certificate(s, clientKeyData="")),
    "plugin in another version": ("answered in", lambda s: s.plugin(exec_credential(BETA, token=s.ann))),
    "plugin with no mode": ("interactiveMode", lambda s: s.plugin("", interactiveMode=None)),
    "plugin needs a terminal": ("not a terminal", lambda s: s.plugin("", interactiveMode="Always")),
    "plugin with no version": ("apiVersion", lambda s: s.plugin("", apiVersion=None)),
}
NO_CA = {"certificate_authority_data": None}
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


@pytest.mark.parametrize(("name", "user"), USERS.values(), ids=USERS)
def test_users(site, name, user):
    path = site.write(user(site))
    written = path.read_bytes()
    assert_same_user(site.both([path]), name)
    assert path.read_bytes() == written


@pytest.mark.parametrize(("phrase", "user"), BAD_USERS.values(), ids=BAD_USERS)
def test_users_that_cannot_log_in(site, phrase, user):
    outcomes = site.both([site.write(user(site))])
    assert_both_stop(outcomes, phrase)
    assert "PRIVATE KEY" not in outcomes[1]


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


def test_the_token_flag_is_not_silently_ignored(site):
    theirs, ours = site.both([site.write({"tokenFile": "bob.token"})], "--token", site.ann)
    assert theirs["username"] == "bob"
    assert "--token conflicts" in ours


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


def test_a_plugin_is_told_what_kubectl_tells_it(site):
    script = (
        f'echo "$1|$REGION|$PWD|$KUBERNETES_EXEC_INFO" >> seen\n{printing(exec_credential(token=site.ann))}'
    )
    settings = {"args": ["a b"], "env": [{"name": "REGION", "value": "north"}], "provideClusterInfo": True}
    path = site.write(
        plugin(site.folder / "login", script, **settings),
        **NO_CA,
        certificate_authority="ca.crt",
        tls_server_name="apiserver.test",
        extensions=[{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}],
    )
    assert_same_user(site.both([path]), "ann")
    rows = [line.split("|") for line in (site.folder.parent / "seen").read_text().splitlines() if line]
    theirs, ours = [(*row[:3], json.loads(row[3])) for row in rows]
    assert ours == theirs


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
