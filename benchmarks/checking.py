"""lint and diff of per-tenant schemas."""

import tempfile
from pathlib import Path

from benchmarks.measure import compare
from benchmarks.tenants import tenant_objects, write_manifests
from tests.harness.server import Server


def rows(seed):
    with tempfile.TemporaryDirectory() as folder, Server() as server:
        small, large = (
            write_manifests(Path(folder, f"{n}.yaml"), tenant_objects(n, seed)) for n in (100, 1000)
        )
        env = server.environment()
        apply = ["kubectl", "apply", "--dry-run=server", "-f", large]
        for command in ("lint", "diff"):
            ours = ["kubectl", "apf", command, "-f"]
            work = f"`{command} -f`, 1,000 schemas, loopback"
            yield compare(work, [*ours, large], "itself on 100", [*ours, small], target=10, env=env, runs=5)
            yield compare(
                work, [*ours, large], "`kubectl apply --dry-run=server`", apply, target=1, env=env, runs=3
            )
