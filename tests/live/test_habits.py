"""The plugin as a process under the newest kubectl: completion, tracing, warnings and signals."""

import os
import signal
import subprocess

import pytest

from tests.harness.kubeconfigs import cluster_entry, plugin, single_context
from tests.harness.objects import level, put
from tests.harness.proxy import HttpProxy
from tests.harness.server import wait_until
from tests.harness.terminal import Terminal


def offered(server, *words, **variables):
    done = server.kubectl("__complete", "apf", *words, **variables)
    assert done.returncode == 0
    assert all(line.startswith(("[Debug]", "Completion ended")) for line in done.stderr.splitlines())
    return [line.partition("\t")[0] for line in done.stdout.splitlines()]


def test_live_names_honour_the_context(server):
    put(server, level("workload-batch", 5))
    assert offered(server, "set-shares", "work") == ["workload-batch", "workload-high", "workload-low", ":4"]
    assert offered(server, "set-shares", "--context", "bob", "work") == [":4"]
    assert offered(server, "set-shares", "--context=bob", "--from=builtin", "workload-l") == [
        "workload-low",
        ":4",
    ]
    assert offered(server, "explain", "--as", "bob", "fs", "service-a") == ["service-accounts", ":4"]
    assert offered(server, "get", "--context", "op") == ["operator", ":4"]


def test_namespaces_and_service_accounts(server, apf):
    server.call("POST", "/api/v1/namespaces/kube-public/serviceaccounts", {"metadata": {"name": "tabbed"}})
    assert apf("__complete", "isolate", "-n", "kube-p").stdout == "kube-public\n:4\n"
    assert apf("__complete", "isolate", "--serviceaccount", "kube-p").stdout == "kube-public:\n:6\n"
    assert (
        apf("__complete", "isolate", "--serviceaccount", "kube-public:t").stdout == "kube-public:tabbed\n:4\n"
    )


def test_completion_gives_up_on_a_stalled_cluster(session_server):
    with HttpProxy(session_server, lambda exchange: exchange.stall()) as proxy:
        words = ("set-level", "--request-timeout=1h", "")
        assert offered(session_server, *words, KUBECONFIG=str(proxy.kubeconfig)) == [":4"]


def test_completion_lets_no_plugin_prompt_or_linger(session_server, tmp_path):
    script = f"echo $$ > {tmp_path}/pid; echo 'Code?' >&2; echo 'Code?' > /dev/tty; exec sleep 100"
    user = plugin(tmp_path / "login", script, interactiveMode="IfAvailable")
    path = single_context(tmp_path / "config", cluster_entry(session_server), user)
    environment = session_server.environment(KUBECONFIG=str(path))
    with Terminal(["kubectl_complete-apf", "set-level", ""], environment) as terminal:
        assert terminal.finish() == 0
    assert terminal.screen.split() == [":4"]
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_tracing_shows_requests_and_no_credentials(session_server, apf):
    def hook(exchange):
        reply = exchange.forward()
        reply.headers["Set-Cookie"] = "session=hunter2"
        return reply

    with HttpProxy(session_server, hook) as proxy:
        arguments = ("get", "pl", "-oname", "--kubeconfig", proxy.kubeconfig)
        quiet, brief, full = apf(*arguments), apf(*arguments, "-v=6"), apf(*arguments, "-v", "9")
    assert quiet.stdout == brief.stdout == full.stdout
    assert not quiet.stderr
    assert f"GET {proxy.url}/version 200 in " in brief.stderr
    assert "Authorization" not in brief.stderr
    assert "> Authorization: <masked>" in full.stderr
    assert "< x-kubernetes-pf-flowschema-uid: " in full.stderr.lower()
    assert session_server.tokens["admin"] not in full.stderr
    assert "hunter2" not in full.stderr


def test_the_servers_warnings_are_shown_once_each(session_server, apf):
    def hook(exchange):
        reply = exchange.forward()
        reply.headers["Warning"] = '299 - "field \\"x\\", it is old"'
        reply.headers.add("Warning", '299 - "zoë \x1b[2J"'.encode().decode("latin-1"))
        return reply

    with HttpProxy(session_server, hook) as proxy:
        arguments = ("get", "pl", "--kubeconfig", proxy.kubeconfig)
        shown, strict = apf(*arguments), apf(*arguments, "--warnings-as-errors")
    assert sorted(shown.stderr.splitlines()) == ['Warning: field "x", it is old', "Warning: zoë \\x1b[2J"]
    assert (shown.returncode, strict.returncode) == (0, 1)
    assert "workload-low" in strict.stdout


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_ends_a_waiting_command_quietly(session_server, name):
    with HttpProxy(session_server, lambda exchange: exchange.stall()) as proxy:
        # A test run in the background would hand down ignored signals.
        before = signal.signal(getattr(signal, name), signal.default_int_handler)
        command = ["kubectl", "apf", "get", "--request-timeout=1h"]
        process = subprocess.Popen(
            command, env=proxy.environment(), stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        signal.signal(getattr(signal, name), before)
        wait_until(lambda: proxy.requests, "a request")
        process.send_signal(getattr(signal, name))
        assert process.communicate(timeout=30) == (b"", b"")
    assert process.returncode == 130
