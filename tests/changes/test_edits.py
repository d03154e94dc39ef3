"""Plans and guards, with no server."""

import pytest
import yaml

from kubectl_apf.flowcontrol.objects import AUTOUPDATE
from tests.harness.objects import account, group, level, resources, rule, schema, user

OFFLINE = ("--from=builtin", "--dry-run=client")


@pytest.mark.parametrize(
    ("words", "others", "precedence"),
    [
        ("--username ann", [], 9899),
        ("--serviceaccount a:b", [], 8999),
        ("--serviceaccount kube-system:b --verb list", [], 899),
        ("--group system:serviceaccounts --verb list", [], 8999),
        ("--group system:authenticated", [], 8999),
        ("--group system:authenticated", [schema("other", "workload-low", 700, rule(user("ann")))], 8999),
        ("--group system:authenticated", [schema("other", "workload-low", 2000, rule(user("ann")))], 1999),
        ("--username system:node:a --force", [], 399),
        ("--serviceaccount a:b", [schema("other", "system", 8999, rule(account("a", "c")))], 8999),
        ("--serviceaccount a:b", [schema("other", "system", 8999, rule(group("dev")))], 8998),
        (
            "--username ann --verb get",
            [schema("other", "workload-low", 50, rule(user("ann"), resources(verbs=["list"])))],
            9899,
        ),
        (
            "--username ann",
            [schema("other", "workload-low", 50, rule(user("ann"), resources(verbs=["list"])))],
            49,
        ),
        ("--username ann --precedence 700", [], 700),
    ],
)
def test_the_precedence_is_just_far_enough_ahead(apf, manifest_file, words, others, precedence):
    files = ("-f", manifest_file(*others)) if others else ()
    result = apf(
        "create", "flowschema", "x", "--level=workload-high", *words.split(), *OFFLINE, *files, "-ojson"
    )
    assert result.json()["spec"]["matchingPrecedence"] == precedence


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("set-shares catch-all 9", 1, "cannot be changed"),
        ("set-shares global-defualt 9", 1, 'Did you mean "global-default"'),
        ("set-shares system 0", 1, "zero shares"),
        ("set-shares system 0 --from builtin:1.29 --force", 1, "need Kubernetes 1.30"),
        ("set-shares system 1.5", 2, "whole number"),
        ("set-shares system", 2, "no shares given"),
        ("set-shares system=1 system=2", 2, "twice"),
        ("set-shares system --seats 9", 1, "only assumed"),
        ("set-shares system --seats 41 --server-seats 40", 1, "no level can get 41"),
        ("set-level system", 2, "no setting"),
        ("set-level system --hand-size 11", 1, "10 at most"),
        ("set-level system --reject --queues 4", 1, "no queues"),
        ("set-level system --lendable-percent 100", 1, "guaranteed seats"),
        ("set-level system --lendable-percent 5 --from builtin:1.25", 1, "need Kubernetes 1.26"),
        ("set-level workload-low --reject", 1, "crash"),
        ("create prioritylevel x --shares 0 --borrowing-limit-percent 0", 1, "could never get a seat"),
        ("create prioritylevel system --shares 1", 1, "already exists"),
        ("create prioritylevel Big --shares 1", 1, "DNS subdomain"),
        ("create flowschema x --level system", 2, "name the client"),
        ("create flowschema x --username ann --level nope", 1, "not found"),
        ("create flowschema x --serviceaccount a:b --level system --precedence 9000", 1, "Use 8999"),
        ("create flowschema x --username ann --level system --url /healthz --verb get", 1, "probes"),
        ("create flowschema x --username ann --level system --url /a --verb list", 2, "HTTP method"),
        ("create flowschema x --username ann --level system --resource pods/log", 2, "bypasses"),
        ("create flowschema x --username ann --level system --resource nodes -n a", 2, "cluster-scoped"),
        ("create flowschema x --username ann --level system --resource widgets", 1, "its group"),
        (
            "create flowschema x --username ann --level system --resource pod --api-group core",
            1,
            "never matches",
        ),
        ("create flowschema x --username system:anonymous --preset inspector", 1, "to exempt"),
        ("create flowschema x --group system:authenticated --level leader-election", 1, "crowd out"),
        ("set-shares workload-low 100000 --server-seats 1", 1, "1 of 600 seats"),
        ("isolate --username system:node:a --shares 1", 1, "out of node-high"),
        ("isolate --group system:masters --shares 1", 1, "would get none"),
        ("autoupdate off pl/catch-all", 1, "mandatory"),
        ("undo pl/system", 1, "no change by this tool"),
    ],
)
def test_refusals_name_the_cause_and_print_no_manifest(apf, command, code, message):
    result = apf(*OFFLINE, *command.split(), "-oyaml")
    assert (result.returncode, result.stdout) == (code, "") and message in result.stderr


@pytest.mark.parametrize(
    "flags", [("--from=builtin",), ("--from=builtin", "--dry-run=server"), ("-f", "x.yaml")]
)
def test_a_real_write_judges_only_the_cluster(apf, flags):
    result = apf("set-shares", "system", "31", "--yes", *flags)
    assert result.returncode == 2 and "--dry-run=client" in result.stderr


@pytest.mark.parametrize("shares", [20, 40])
def test_a_printed_manifest_is_clean_and_complete_even_if_nothing_changes(apf, shares):
    manifest = yaml.safe_load(apf("set-shares", "global-default", shares, *OFFLINE, "-oyaml").stdout)
    assert manifest["metadata"] == {
        "name": "global-default",
        "annotations": {AUTOUPDATE: str(shares == 20).lower()},
    }
    assert manifest["spec"]["limited"] | {"limitResponse": 0} == {
        "nominalConcurrencyShares": shares,
        "lendablePercent": 50,
        "limitResponse": 0,
    }


@pytest.mark.parametrize("preset", ["leader-election", "inspector"])
def test_a_client_with_a_preset_can_still_be_isolated(apf, tmp_path, preset):
    (tmp_path / "p.yaml").write_text(
        apf(
            "create", "flowschema", "p", "--serviceaccount=a:b", "--preset", preset, *OFFLINE, "-oyaml"
        ).stdout
    )
    result = apf("isolate", "--serviceaccount=a:b", "--shares=5", *OFFLINE, "-f", tmp_path / "p.yaml")
    assert result.returncode == 0 and "What goes to probes and p now stays there" in result.stdout


def test_a_level_that_the_server_would_delete_is_pinned_or_refused(apf, manifest_file):
    doomed = ("-f", manifest_file(level("mine", 5, annotations={AUTOUPDATE: "true"})))
    assert apf("set-shares", "mine", "6", *OFFLINE, *doomed, "-ojson").json()["metadata"]["annotations"] == {
        AUTOUPDATE: "false"
    }
    assert (
        "autoupdate off"
        in apf("create", "flowschema", "x", "--username=ann", "--level=mine", *OFFLINE, *doomed).stderr
    )


@pytest.mark.parametrize(
    ("team_level", "flags", "expected"),
    [
        ("workload-low", (), "team (workload-low) -> ann (ann)"),
        ("workload-low", ("--precedence=699",), "team (workload-low) -> ann (ann)"),
        ("workload-low", ("--precedence=800",), "also a subject of team still goes there first"),
        ("exempt", (), "also a subject of team still goes there first"),
    ],
)
def test_isolating_a_person_gets_ahead_of_a_group_schema_or_names_it(
    apf, manifest_file, team_level, flags, expected
):
    team = manifest_file(schema("team", team_level, 700, rule(group("dev"))))
    assert expected in apf("isolate", "--username=ann", "--shares=5", *OFFLINE, "-f", team, *flags).stdout
