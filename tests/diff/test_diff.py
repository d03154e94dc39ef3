"""A diff loses nothing, in text or in JSON."""

import io
import json
from dataclasses import replace
from random import Random

import pytest

from kubectl_apf.changes.plan import Plan
from kubectl_apf.changes.preview import Preview
from kubectl_apf.diff.diff import ObjectChange, compare, field_changes
from kubectl_apf.diff.view import diff_view
from kubectl_apf.flowcontrol.decoding import decode
from kubectl_apf.flowcontrol.objects import FlowSchema, NonResourceRule, ResourceRule, Rule, Subject
from kubectl_apf.lint import RULES, rules_that_may_differ
from kubectl_apf.render.show import show
from kubectl_apf.requestsets.view import RULE_WORDING
from tests.harness.generators import LEVELS, configuration_of, random_objects
from tests.harness.objects import level, resources, rule, schema, user

LOOK_ALIKES = [
    "a",
    "b",
    "",
    "core",
    "*",
    "a, b",
    "a and b",
    "a or user b",
    "and",
    '"a"',
    '""',
    "a; b",
    "a: b",
]
LOOK_ALIKES += [
    "any verb",
    "any resource",
    "a (b)",
    "a\n",
    "a\\n",
    "\x7f",
    "\\x7f",
    " a",
    "4 more",
    "/a",
    "/a/*",
]
MANY = tuple(f"team-{n}" for n in range(15))
EMPTY = FlowSchema(name="s", level="l")


def random_values(random):
    some = tuple(random.choices(LOOK_ALIKES, k=random.randint(0, 2)))
    return random.choice([("*",), some, some, MANY + some])


def random_subject(random):
    kind = random.choice(["User", "Group", "ServiceAccount"])
    if kind == "ServiceAccount":
        return Subject(kind, random.choice("ab*"), random.choice("ab"))
    return Subject(kind, random.choice(LOOK_ALIKES))


def variants(random):
    """One rule, and many that differ from it in a single place."""
    subjects = (random_subject(random),)
    entry = ResourceRule(*(random_values(random) for _ in range(4)), random.random() < 0.5)
    urls = NonResourceRule(random_values(random), random_values(random))
    yield from (Rule(subjects, (entry,) * a, (urls,) * b) for a in range(3) for b in range(3))
    yield Rule(subjects, (entry._replace(cluster_scope=not entry.cluster_scope),), (urls,))
    for _ in range(40):
        yield Rule(tuple(random_subject(random) for _ in range(random.randint(1, 2))), (entry,), (urls,))
        for field in entry._fields[:4]:
            yield Rule(subjects, (entry._replace(**{field: random_values(random)}),), (urls,))
        for field in urls._fields:
            yield Rule(subjects, (entry,), (urls._replace(**{field: random_values(random)}),))


def shown(diff, output):
    stream = io.StringIO()
    show(diff, diff_view, output, stream=stream, wording=RULE_WORDING)
    return stream.getvalue()


@pytest.mark.parametrize("output", ["table", "json"])
def test_any_two_different_rules_give_different_diffs(output):
    random = Random(13)
    rules = {variant for _ in range(15) for variant in variants(random)}
    assert len(rules) > 1500
    diff, seen = compare(configuration_of(), configuration_of()), {}
    for new in rules:
        change = ObjectChange(*EMPTY.ref, "changed", field_changes(EMPTY, replace(EMPTY, rules=(new,))))
        assert seen.setdefault(shown(diff._replace(objects=(change,)), output), new) == new


def for_namespaces(*namespaces):
    entry = resources(namespaces=list(namespaces), clusterScope=False)
    return configuration_of(schema("teams", "workload-low", 500, rule(user("ann"), entry)))


def test_the_last_of_many_namespaces_is_in_the_rule_and_in_the_traffic():
    diff = compare(configuration_of(), for_namespaces(*MANY))
    data = json.loads(shown(diff, "json"))
    assert data["objects"][0]["fields"][-1]["after"].endswith("team-13 and team-14")
    assert data["moves"][0]["traffic"][0]["requests"][0].endswith("team-13 and team-14")
    objects, traffic = shown(diff, "table").split("\nTraffic\n")
    assert "team-14" in objects and "team-10 and 4 more" in traffic
    assert "4 more" not in shown(diff, "wide")


def test_a_preview_no_longer_holds_when_the_last_of_many_namespaces_moves():
    stock = configuration_of()
    first, again, other = (
        Preview(Plan(stock), compare(stock, for_namespaces(*MANY, last)), ()) for last in "xxy"
    )
    assert first.holds_as(again) and not first.holds_as(other)


@pytest.mark.parametrize(("count", "whole"), [(8, True), (9, False)])
def test_a_list_of_earlier_schemas_says_whether_it_is_whole(count, whole):
    earlier = [
        schema(
            f"t{n}",
            "workload-high",
            10,
            rule(user("ann"), *(resources(resources=[f"{c}{n}"], verbs=["get"]) for c in "ab")),
        )
        for n in range(count)
    ]
    late = schema("late", "workload-low", 20, rule(user("ann"), resources()))
    diff = compare(configuration_of(*earlier), configuration_of(*earlier, late))
    traffic = next(
        move for move in json.loads(shown(diff, "json"))["moves"] if move["from"] == "global-default"
    )["traffic"][0]
    assert traffic["unlessTakenByIsWhole"] is whole
    assert traffic["unlessTakenBy"][8:] == ([] if whole else ["other earlier schemas"])


def test_the_rules_that_a_level_edit_skips_would_have_found_nothing_new(monkeypatch):
    skipped = 0
    for seed in range(40):
        random = Random(seed)
        before = configuration_of(*random_objects(random, 8))
        name = random.choice([name for name in LEVELS if name not in ("exempt", "catch-all")])
        edited = level(name, random.choice([0, 1, 50]), random.choice([None, (1, 1, 5), (64, 6, 50)]))
        after = before.changed([decode(edited)])
        skipped += len(rules_that_may_differ(before, after)) < len(RULES)
        quick = compare(before, after)
        with monkeypatch.context() as patch:
            patch.setattr("kubectl_apf.diff.diff.rules_that_may_differ", lambda *_: list(RULES))
            assert compare(before, after) == quick, seed
    assert 0 < skipped < 40
