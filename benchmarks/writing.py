"""Each write and its undo, beside the kubectl steps that preview, make and take back the same change."""

import json
import shlex
import subprocess
import tempfile

from benchmarks.measure import compare
from benchmarks.settings import KINDS, live_settings

LOOK = f"kubectl get {KINDS} && kubectl get --raw /metrics | grep _limit_seats"
CREATE = "create flowschema bench --username ann --verb list --resource pods --level workload-high"
# Among 1,000 tenants, a guard would refuse any new level.
ISOLATE = "isolate --username ann --name bench --shares 5 --force"


def patches(limited, back):
    def patch(value, pinned):
        body = {
            "metadata": {"annotations": {"apf.kubernetes.io/autoupdate-spec": pinned}},
            "spec": {"limited": value},
        }
        return f"kubectl patch prioritylevelconfiguration workload-low --type merge -p {shlex.quote(json.dumps(body))}"

    return f"{LOOK} && {patch(limited, 'false')} && {patch(back, 'true')}"


def rows(seed):
    for where, delay, env in live_settings(seed):
        if not delay:
            continue
        edits = {
            "set-shares workload-low 101": patches(
                {"nominalConcurrencyShares": 101}, {"nominalConcurrencyShares": 100}
            ),
            "set-level workload-low --lendable-percent 80": patches(
                {"lendablePercent": 80}, {"lendablePercent": 90}
            ),
        }
        for words, theirs in edits.items():
            ours = f"kubectl apf {words} -y && kubectl apf undo pl/workload-low -y"
            yield compare(
                f"`{words.split()[0]}` and `undo`, {where}",
                ours,
                "look, then two patches",
                theirs,
                target=1,
                env=env,
                runs=3,
            )
        for words in (CREATE, ISOLATE):
            with tempfile.NamedTemporaryFile(suffix=".yaml") as manifests:
                printing = ["kubectl", "apf", *words.split(), "--dry-run", "-oyaml"]
                subprocess.run(printing, env=env, stdout=manifests, stderr=subprocess.DEVNULL, check=True)
                ours = f"kubectl apf {words} -y && kubectl apf undo fs/bench -y"
                theirs = f"{LOOK} && kubectl apply -f {manifests.name} && kubectl delete -f {manifests.name}"
                yield compare(
                    f"`{words.split()[0]}` and `undo`, {where}",
                    ours,
                    "look, apply, delete",
                    theirs,
                    target=1,
                    env=env,
                    runs=3,
                )
