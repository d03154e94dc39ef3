"""`apply`, `get --export` and `diff --to-context` on a real server."""

import json
from random import Random

import pytest
import yaml

from kubectl_apf.flowcontrol.objects import AUTOUPDATE, LAST_APPLIED
from kubectl_apf.flowcontrol.versions import in_version
from tests.harness.objects import level, put, rule, schema, snapshot, user
from tests.harness.proxy import HttpProxy
from tests.live.test_merging import SIDES, tamper, whole
from tests.live.test_write_faults import at_write, is_real_write, run, with_each_fault
from tests.live.test_writes import LEVEL, patch_shares, shares


def changes_values(exchange):
    """The patch that then hands fields to their applier is no step of the change, and only warns if it fails."""
    return is_real_write(exchange) and b'"managedFields"' not in (exchange.body or b"")


def at_change(*arguments, **options):
    return at_write(*arguments, **options, counts=changes_values)


def marked(body, **labels):
    return body | {"metadata": body["metadata"] | {"labels": labels}}


def everything(server):
    return {
        key: (item["spec"], item["metadata"].get("labels"), item["metadata"].get("annotations"))
        for key, item in snapshot(server).items()
    }


def undo(apf, written):
    change = written.stdout.partition("undo --change ")[2].split()[0]
    return apf("undo", "--change", change, "--yes")


@pytest.fixture
def file(server, manifest_file):
    return lambda *bodies: manifest_file(*(in_version(body, server.api_version) for body in bodies))


@pytest.fixture
def three(server, file):
    """A new level, a stock one with a label, and a schema that the file has first."""
    stock = {"spec": {"type": "Limited", "limited": {"nominalConcurrencyShares": 25}}}
    return file(
        schema("ann", "ann", 900, rule(user("ann"))),
        level("ann", 5),
        marked(level("global-default", 0), team="a") | stock,
    )


def test_levels_go_first_a_stock_one_is_pinned_and_one_undo_takes_all_back(server, apf, three):
    start, writes = everything(server), []
    done = run(
        server,
        apf,
        lambda sent: writes.append(sent.path) if changes_values(sent) else None,
        "apply",
        "-f",
        three,
        "-y",
    )
    assert ["flowschemas" in path for path in writes] == [False, False, True], done.stderr
    assert "prioritylevel/global-default: label team: <none> -> a" in done.stdout
    spec, labels, annotations = everything(server)[LEVEL, "global-default"]
    assert (labels, annotations[AUTOUPDATE]) == ({"team": "a"}, "false")
    assert spec["limited"]["limitResponse"]["queuing"]["queues"] == 128
    assert apf("apply", "-f", three).stdout.count(" unchanged") == 3
    assert undo(apf, done).returncode == 0
    assert everything(server) == start


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("applied_before", [False, True])
def test_kubectl_apply_can_come_before_and_after(server, apf, file, side, applied_before):
    def kubectl_apply(path):
        done = server.kubectl("apply", *SIDES[side][:1], "-f", path)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    first = file(marked(level("ann", 5, (16, 4, 9)), old="x", team="a"))
    assert kubectl_apply(first) if applied_before else apf("apply", "-f", first, "-y").returncode == 0
    second = level("ann", 6, (16, 4, 9))
    del second["spec"]["limited"]["limitResponse"]["queuing"]["queueLengthLimit"]
    path = file(marked(second, team="b"))
    assert apf("apply", "-f", path, "-y").returncode == 0
    spec, labels, annotations = everything(server)[LEVEL, "ann"]
    assert (spec["limited"]["limitResponse"]["queuing"]["queueLengthLimit"], labels) == (50, {"team": "b"})
    assert (LAST_APPLIED in annotations) == (side == "client-side" or not applied_before)
    said = kubectl_apply(path)
    assert everything(server)[LEVEL, "ann"][:2] == (spec, labels)
    assert side == "server-side" or said.endswith(" unchanged\n")
    kubectl_apply(file(marked(level("ann", 7), team="c")))


@pytest.mark.parametrize("side", SIDES)
def test_a_pin_outlasts_kubectl_apply_of_the_same_manifests(server, apf, three, side):
    assert apf("apply", "-f", three, "-y").returncode == 0
    assert server.kubectl("apply", *SIDES[side][:1], "-f", three).returncode == 0
    (status,) = apf("autoupdate", "status", "pl/global-default", "-o", "json").json()["objects"]
    assert (status["state"], shares(server, "global-default")) == ("off", 25)


def test_a_switch_to_server_side_apply_spares_this_tools_other_changes(server, apf, three):
    assert apf("apply", "-f", three, "-y").returncode == 0
    tuned = apf("set-level", "ann", "--borrowing-limit-percent=0", "-y")
    for flags in ((), ("--server-side",)):
        assert server.kubectl("apply", *flags, "-f", three).returncode == 0
    if server.release >= 26:
        assert everything(server)[LEVEL, "ann"][0]["limited"]["borrowingLimitPercent"] == 0
        assert undo(apf, tuned).returncode == 0
    assert everything(server)[LEVEL, "global-default"][2][AUTOUPDATE] == "false"


def test_undo_gives_a_label_back_to_its_server_side_applier(server, apf, file):
    assert (
        server.kubectl("apply", "--server-side", "-f", file(marked(level("ann", 5), team="a"))).returncode
        == 0
    )
    start = everything(server)
    assert undo(apf, apf("apply", "-f", file(marked(level("ann", 6), team="b")), "-y")).returncode == 0
    assert everything(server) == start
    assert (
        server.kubectl("apply", "--server-side", "-f", file(marked(level("ann", 7), team="c"))).returncode
        == 0
    )


def test_undo_spares_a_label_that_was_set_again(server, apf, three):
    done = apf("apply", "-f", three, "-y")
    server.call("PATCH", server.path(LEVEL, "global-default"), {"metadata": {"labels": {"team": "z"}}})
    assert undo(apf, done).returncode == 0
    assert everything(server)[LEVEL, "global-default"][1] == {"team": "z"}


@pytest.mark.parametrize("side", SIDES)
def test_export_any_changes_and_apply_restore_every_spec_and_annotation(server, apf, file, tmp_path, side):
    def specs():
        return {
            key: (spec, (marks or {}).get(AUTOUPDATE)) for key, (spec, _, marks) in everything(server).items()
        }

    if server.release < 26:
        pytest.skip("the random levels borrow")
    random = Random(side)
    names = [f"{kind}-{n}" for kind in ("level", "schema") for n in range(8)]
    plain = level("level-plain", 3, None), schema("schema-plain", "workload-low", 900, by=None)
    path = file(*(whole(random, name) for name in names), *plain)
    assert server.kubectl("apply", *SIDES[side], "-f", path).returncode == 0
    assert apf("set-shares", "workload-high", "45", "-y", "--force").returncode == 0
    start, backup = specs(), tmp_path / "backup.yaml"
    backup.write_text(apf("get", "--export").stdout)
    for body in yaml.safe_load_all(backup.read_text()):
        assert body["metadata"].keys() <= {"name", "labels", "annotations"} and "status" not in body
    assert "configured" not in apf("apply", "-f", backup).stdout
    assert server.kubectl("apply", *SIDES[side], "--dry-run=server", "-f", backup).returncode == 0

    tamper(server, random, names)
    for name in ("level-plain", "schema-plain"):
        body = in_version(whole(Random(3), name), server.api_version)
        server.call(
            "PATCH",
            server.path(body["kind"], name),
            body | {"metadata": {"annotations": {AUTOUPDATE: "false"}}},
        )
    server.call("DELETE", server.path(LEVEL, "level-0"))
    server.call("DELETE", server.path("FlowSchema", "schema-0"))
    for words in ("autoupdate on pl/workload-high", "set-level workload-low --borrowing-limit-percent 5"):
        assert apf(*words.split(), "-y", "--force").returncode == 0
    put(server, level("later", 1))
    done = apf("apply", "-f", backup, "-y", "--force")
    assert done.returncode == 0, done.stderr
    restored = specs()
    assert restored.pop((LEVEL, "later")) and restored == start


def test_a_backup_by_get_can_be_applied_too(server, apf, tmp_path):
    put(server, level("ann", 5))
    backup = tmp_path / "backup.yaml"
    backup.write_text(apf("get", "-o", "yaml").stdout)
    server.call("DELETE", server.path(LEVEL, "ann"))
    patch_shares(server, "global-default", 33)
    assert apf("apply", "-f", backup, "-y").returncode == 0
    assert (shares(server, "ann"), shares(server, "global-default")) == (5, 20)


def test_guards_and_the_question_stop_it(server, apf, file, three):
    start = everything(server)
    assert "Add --yes" in apf("apply", "-f", three).stderr
    assert "(server dry run)" in apf("apply", "-f", three, "--dry-run=server").stdout
    refused = apf("apply", "-f", file(level("big", 900), schema("big", "big", 900, rule(user("ann")))), "-y")
    assert refused.returncode == 1 and "would leave nodes" in refused.stderr
    assert everything(server) == start


@pytest.mark.parametrize("step", [1, 2, 3])
@with_each_fault
def test_it_is_whole_or_taken_back(server, apf, three, step, fault, lands):
    start = everything(server)
    result = run(server, apf, at_change(step, fault), "apply", "-f", three, "-y")
    differing = [key for key, state in everything(server).items() if start.get(key) != state]
    assert (result.returncode, len(differing)) == ((0, 3) if lands else (1, 0)), result.stderr
    assert ("Nothing of this change stands" in result.stderr) != lands


@pytest.mark.parametrize("step", [1, 2, 3])
def test_a_racing_writer_is_never_overwritten(server, apf, three, step):
    theirs = [level("ann", 9), level("global-default", 33), schema("ann", "system", 700, rule(user("bob")))][
        step - 1
    ]
    raced = {}

    def race(_):
        put(server, theirs)
        raced.update(everything(server))

    start, key = everything(server), (theirs["kind"], theirs["metadata"]["name"])
    result = run(server, apf, at_change(step, race), "apply", "-f", three, "-y")
    assert result.returncode == 1 and "no longer holds" in result.stderr
    assert everything(server) == start | {key: raced[key]}


@pytest.mark.parametrize(
    ("label", "code", "labels"), [("cost", 0, {"cost": "z", "team": "a"}), ("team", 1, {"team": "z"})]
)
def test_a_racing_label_is_kept(server, apf, three, label, code, labels):
    def race(_):
        server.call("PATCH", server.path(LEVEL, "global-default"), {"metadata": {"labels": {label: "z"}}})

    assert run(server, apf, at_change(2, race), "apply", "-f", three, "-y").returncode == code
    assert everything(server)[LEVEL, "global-default"][1] == labels


def test_the_other_context_gets_none_of_the_first_ones_flags(server, apf, tmp_path):
    seen = []
    with HttpProxy(server, lambda exchange: seen.append(dict(exchange.headers))) as proxy:
        config = json.loads(server.kubeconfig.read_text())
        config["clusters"].append(json.loads(proxy.kubeconfig.read_text())["clusters"][0] | {"name": "other"})
        config["contexts"].append({"name": "other", "context": {"cluster": "other", "user": "admin"}})
        other = next(entry for entry in config["users"] if entry["name"] != "admin")
        path = tmp_path / "both"
        path.write_text(json.dumps(config))
        flags = ["--server", server.url, "--user", other["name"], "--token", server.tokens["admin"]]
        flags += ["--as", "ann", "--as-group", "system:masters"]
        result = apf("diff", "--kubeconfig", path, "--to-context", "other", *flags)
        assert (result.returncode, result.stderr.splitlines()[-1]) == (0, "No differences.")
        assert seen and not any(name.lower().startswith("impersonate") for sent in seen for name in sent)
        seen.clear()
        apf("diff", "--kubeconfig", path, "--to-context", "other", "--from", "builtin", "--token", "secret")
        assert seen and "secret" not in str(seen)
