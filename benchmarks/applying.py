"""Whole configurations: export, compare and apply, beside the kubectl steps that do the same."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.measure import compare
from benchmarks.settings import OBJECTS, live_settings
from benchmarks.tenants import write_manifests
from tests.harness.objects import account, level, rule, schema


def version(folder, count, number):
    """Every object differs from one version to the next."""
    bodies = [level(f"team-{n}", 1, (8, 2, 10 + number)) for n in range(count // 2)]
    bodies += [
        schema(f"team-{n}", f"team-{n}", 950 + number, rule(account("default", f"team-{n}")))
        for n in range(count // 2)
    ]
    return write_manifests(Path(folder, f"{count}-{number}.yaml"), bodies)


def rows(seed):
    for where, delay, env in live_settings(seed):
        if not delay:
            continue
        yield compare(
            f"`get --export`, {where}",
            "kubectl apf get --export",
            "`get -o yaml`",
            OBJECTS,
            target=1,
            env=env,
            runs=3,
        )
        ours, theirs = "kubectl apf diff --to-context admin", f"{OBJECTS} && {OBJECTS}"
        yield compare(
            f"`diff --to-context`, {where}", ours, "`get -o yaml` twice", theirs, target=1, env=env, runs=3
        )
        with tempfile.TemporaryDirectory() as folder:
            for count in (2, 20):
                first, second = (version(folder, count, number) for number in (0, 1))
                subprocess.run(["kubectl", "apply", "-f", first], env=env, capture_output=True, check=True)
                ours = f"kubectl apf apply -y -f {second}"
                theirs = f"kubectl apply --dry-run=server -f {first} && kubectl apply -f {first}"
                work = f"`apply` of {count} objects, {where}"
                yield compare(work, ours, "server dry run, then apply", theirs, target=1, env=env, runs=3)
            subprocess.run(
                ["kubectl", "delete", "--wait=false", "-f", first], env=env, capture_output=True, check=True
            )
