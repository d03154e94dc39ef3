"""The registry of lint rules, and the findings that they give."""

import inspect
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from kubectl_apf.config.inventory import Inventory
from kubectl_apf.config.overlay import Flaw
from kubectl_apf.errors import nearest
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.identity import Identity
from kubectl_apf.flowcontrol.objects import (
    PRIORITY_LEVEL,
    ApiObject,
    FieldPath,
    FlowSchema,
    Manifest,
    Ref,
    Subject,
)
from kubectl_apf.flowcontrol.requests import parse_request
from kubectl_apf.flowcontrol.resources import Resource
from kubectl_apf.requestsets.examples import Example
from kubectl_apf.requestsets.index import RuleEntry, RuleIndex, entries_of
from kubectl_apf.requestsets.shadowing import is_shadowed
from kubectl_apf.text import Text

IGNORE = "kubectl-apf/ignore"
# Comparing every missing name with every name would be quadratic.
MOST_SUGGESTIONS = 50


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"

    @property
    def rank(self) -> int:
        """0 is the gravest."""
        return list(Severity).index(self)


class Facts(NamedTuple):
    """What lint knows besides the configuration."""

    flaws: Sequence[Flaw] = ()
    resources: Sequence[Resource] = ()
    discovered: bool = False
    """Whether `resources` are the cluster's own, or only those built into Kubernetes."""
    enabled: bool = True
    caller: Identity | None = None
    """None offline, and where the server does not say."""
    idle_levels: Collection[str] = ()
    """Those that are known to have had no load lately."""
    unwatched_levels: Collection[str] = ()
    """Those that are known to have served no write with many watchers."""
    inventory: Inventory = Inventory()
    hazards: Sequence[tuple[str, Text, Ref]] = ()
    """The guards that manifests trip: each one's name, message and object."""


NO_FACTS = Facts()


class Problem(NamedTuple):
    """What a rule yields."""

    severity: Severity
    item: ApiObject | Manifest | None
    message: Text
    fix: Text
    path: FieldPath = ()
    about: str = ""
    """Tells one object's findings of one rule apart, and stays the same while the fault does. Without it,
    only the first is kept."""
    example: Example | None = None
    cause: ApiObject | None = None
    """The object whose file to point at, when the item itself is in none."""


class LintFinding(NamedTuple):
    rule: str
    severity: Severity
    kind: str
    name: str
    message: Text
    fix: Text
    file: str | None
    line: int | None
    about: str
    example: Example | None
    example_lands_in: str | None

    @property
    def key(self) -> tuple[str, ...]:
        return self.rule, self.severity, self.kind, self.name, self.about


class Context:
    """What a rule is given: the `configuration`, its `index` of rules, and the `facts`."""

    def __init__(self, index: RuleIndex, facts: Facts) -> None:
        self.index = index
        self.facts = facts
        self.configuration = index.configuration

    def is_stock(self, item: ApiObject) -> bool:
        return self.configuration.stock.get(item.ref) == item

    @cached_property
    def custom_schemas(self) -> list[FlowSchema]:
        """The schemas that someone wrote or edited. The server's own are not the user's to mend."""
        return [schema for schema in self.configuration.schemas.values() if not self.is_stock(schema)]

    @cached_property
    def custom_entries(self) -> list[RuleEntry]:
        return [entry for schema in self.custom_schemas for entry in entries_of(schema, self.index.space)]

    @cached_property
    def by_precedence(self) -> dict[int, int]:
        """The index's entries at each precedence."""
        entries: dict[int, int] = {}
        for schema in self.configuration.active_schemas:
            entries[schema.precedence] = entries.get(schema.precedence, 0) | self.index.of(schema.name)
        return entries

    @cached_property
    def shadowed(self) -> set[str]:
        """The schemas that no request reaches."""
        return {
            schema.name for schema in self.configuration.active_schemas if is_shadowed(self.index, schema)
        }

    @cached_property
    def without_level(self) -> list[FlowSchema]:
        """The schemas whose level is nowhere. One that is there, and invalid or broken, has its own finding."""
        refused = {flaw.manifest.ref for flaw in self.facts.flaws if flaw.fault.fatal}
        return [
            schema
            for schema in self.configuration.schemas.values()
            if schema.level not in self.configuration.levels
            and Ref(PRIORITY_LEVEL, schema.level) not in refused
        ]

    @cached_property
    def meant_levels(self) -> dict[str, str]:
        """For the name of a missing level, the level that was probably meant."""
        missing = list(dict.fromkeys(schema.level for schema in self.without_level))
        levels, meant = list(self.configuration.levels), {}
        for name in missing[:MOST_SUGGESTIONS]:
            # kustomize's namePrefix renames a level, but not the reference to it.
            prefixed = (level for level in levels if level.endswith(f"-{name}"))
            if similar := next(prefixed, None) or nearest(name, levels):
                meant[name] = similar
        return meant

    def landing(self, example: Example | None) -> FlowSchema | None:
        if example is None:
            return None
        return self.index.landing(example.identity, parse_request(example.method, example.path))


Check = Callable[[Context], Iterator[Problem]]


class LintRule(NamedTuple):
    check: Check
    description: str

    @property
    def finds(self) -> str:
        """The description, less the severity that it may open with."""
        return re.sub(r"^(Error|Warning|Information)\b[^.]*\.\s+", "", self.description)


RULES: dict[str, LintRule] = {}
_ROUTING_CHECKS: set[Check] = set()


def rule(check: Check) -> Check:
    """The function's name is the rule's, and its docstring is the rule's entry in the reference."""
    RULES[check.__name__.replace("_", "-")] = LintRule(check, inspect.getdoc(check) or "")
    return check


def routing_rule(check: Check) -> Check:
    """One that looks only at where schemas send traffic, so that tuning a level cannot change what it finds."""
    _ROUTING_CHECKS.add(check)
    return rule(check)


def rules_that_may_differ(before: Configuration, after: Configuration) -> list[str]:
    """Between the two. With thousands of schemas, the routing rules take most of a preview's time."""
    same_routing = (
        (before.release, before.stock, before.active_schemas)
        == (after.release, after.stock, after.active_schemas)
        and before.schemas.keys() == after.schemas.keys()
        and all(schema is after.schemas[name] for name, schema in before.schemas.items())
    )
    return [name for name, found in RULES.items() if not (same_routing and found.check in _ROUTING_CHECKS)]


def lint(index: RuleIndex, facts: Facts = NO_FACTS, rules: Iterable[str] = RULES) -> list[LintFinding]:
    context = Context(index, facts)
    findings: dict[tuple[str, ...], LintFinding] = {}
    for name in rules:
        for problem in RULES[name].check(context):
            if not _ignored(name, problem.item):
                finding = _finding(name, problem, context)
                findings.setdefault(finding.key, finding)
    return gravest_first(findings.values())


def gravest_first(findings: Iterable[LintFinding]) -> list[LintFinding]:
    return sorted(
        findings, key=lambda found: (found.severity.rank, found.file or "", found.line or 0, found.name)
    )


def about_entry(entry: RuleEntry, subject: Subject | None = None) -> str:
    """A `Problem.about` for a part of a schema. It has no position, so it stays the same when the rule moves."""
    who = subject or entry.subjects[0]
    fields = (",".join(field) for field in entry.written if isinstance(field, tuple))
    return " ".join((":".join(filter(None, (who.kind, who.namespace, who.name))), *fields)).strip()


def _ignored(name: str, item: ApiObject | Manifest | None) -> bool:
    return (
        isinstance(item, ApiObject) and name in (item.annotations.get(IGNORE) or "").replace(",", " ").split()
    )


def _finding(name: str, problem: Problem, context: Context) -> LintFinding:
    item, path = problem.item, problem.path
    origin = item.origin if item else None
    if origin is None and problem.cause:
        origin, path = problem.cause.origin, ()
    landing = context.landing(problem.example)
    return LintFinding(
        name,
        problem.severity,
        *(item.ref if item else ("", "")),
        problem.message,
        problem.fix,
        origin.file if origin else None,
        origin.line_of(path) if origin else None,
        problem.about,
        problem.example,
        landing.name if landing else None,
    )


def caused_by(
    refs: Collection[Ref], findings: Sequence[LintFinding], earlier: Sequence[LintFinding]
) -> list[LintFinding]:
    """The findings on these objects, and those on others that were not there before."""
    known = {finding.key for finding in earlier}
    return [
        finding for finding in findings if Ref(finding.kind, finding.name) in refs or finding.key not in known
    ]
