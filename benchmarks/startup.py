"""Help and completion, which a user waits for at the prompt, beside kubectl's own."""

import os
from pathlib import Path

from benchmarks.measure import compare
from tests.harness.binaries import kubernetes_binaries
from tests.harness.plugin import APF, offline_environment

COMPLETE = str(Path(APF).with_name("kubectl_complete-apf"))
AT_THE_PROMPT = {
    "`--help`": [APF, "--help"],
    "`get --help`": [APF, "get", "--help"],
    "`explain request --help`": [APF, "explain", "request", "--help"],
    "`create flowschema --help`": [APF, "create", "flowschema", "--help"],
    "Completion of commands": [COMPLETE, ""],
    "Completion of `get`'s flags": [COMPLETE, "get", "--"],
    "Completion of `isolate`'s flags": [COMPLETE, "isolate", "--"],
}


def rows(seed):
    kubectl = os.fspath(kubernetes_binaries() / "kubectl")
    for work, command in AT_THE_PROMPT.items():
        peer = [kubectl, "get", "--help"]
        yield compare(
            work, command, "`kubectl get --help`", peer, target=3, env=offline_environment(), runs=21
        )
    # Loaded late, since a child's peak memory starts at its parent's.
    from tests.harness.proxy import TcpProxy
    from tests.harness.server import Server

    ours = [COMPLETE, "set-level", ""]
    theirs = [kubectl, "__complete", "get", "prioritylevelconfigurations", ""]
    with Server() as server, TcpProxy(server, delay=0.05) as distant:
        for where, env, goal in (
            ("loopback", server.environment(), None),
            ("50 ms", distant.environment(), 1),
        ):
            yield compare(
                f"Completion of level names, {where}",
                ours,
                "kubectl's completion of them",
                theirs,
                target=goal,
                env=env,
            )
