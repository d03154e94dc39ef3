"""Sets of requests in plain words."""

from collections.abc import Iterable, Sequence

from kubectl_apf.analysis.sets.clients import describe_subject
from kubectl_apf.analysis.sets.space import OTHER, Box, Dimension, RequestSpace, contains
from kubectl_apf.analysis.wording import listed
from kubectl_apf.flowcontrol.objects import FlowSchema, NonResourceRule, ResourceRule, Rule


def with_precedence(schemas: Iterable[FlowSchema]) -> str:
    return listed([f"{schema.name} ({schema.precedence})" for schema in schemas])


def describe_boxes(boxes: Iterable[Box], space: RequestSpace) -> tuple[str, ...]:
    boxes = list(boxes)
    urls = [box for box in boxes if box.scopes == space.non_resource]
    merged = [*_merged(box for box in boxes if box.scopes != space.non_resource), *_merged(urls)]
    if space.every_resource in merged and space.every_url in merged:
        return ("every request",)
    return tuple(describe_box(box, space) for box in merged)


def _merged(boxes: Iterable[Box]) -> list[Box]:
    """Boxes that differ in one dimension read better as one."""
    merged = list(dict.fromkeys(boxes))
    for dimension in (3, 1, 2, 0):
        joined: dict[Box, int] = {}
        for box in merged:
            rest = box.with_values(dimension, 0)
            joined[rest] = joined.get(rest, 0) | box[dimension]
        merged = [rest.with_values(dimension, bits) for rest, bits in joined.items()]
    return [box for box in merged if not any(other != box and contains(other, box) for other in merged)]


def describe_box(box: Box, space: RequestSpace) -> str:
    if box == space.every_resource:
        return "every resource request"
    if box == space.every_url:
        return "every non-resource request"
    if box.scopes == space.non_resource:
        return f"{_values(space.url_verbs, box.verbs, 'any method')} on {_urls(box.targets, space)}"
    resources = _values(space.resources, box.targets, "any resource")
    if box.groups != space.groups.all:
        resources += f" ({_values(space.groups, box.groups, 'any API group')})"
    return f"{_values(space.verbs, box.verbs, 'any verb')} on {resources} {_scope(box.scopes, space)}"


def _values(dimension: Dimension, bits: int, anything: str) -> str:
    names = [name or "core" for name in dimension.named(dimension.all & ~bits if bits & OTHER else bits)]
    if bits & OTHER:
        return f"{anything} but {listed(names)}" if names else anything
    return listed(names)


def _urls(bits: int, space: RequestSpace) -> str:
    paths = space.urls.named(space.urls.all & ~bits if bits & OTHER else bits)
    labels = dict.fromkeys(space.url_labels[path] for path in paths)
    names = [
        f"{label}[/*]" if f"{label}/*" in labels else label
        for label in labels
        if not (label.endswith("/*") and label[:-2] in labels)
    ]
    if bits & OTHER:
        return f"any URL but {listed(names)}" if names else "any URL"
    return listed(names)


def _scope(bits: int, space: RequestSpace) -> str:
    inside, cluster = bits & space.namespaced, bool(bits & space.cluster)
    if inside & OTHER:
        return _where(["*"], cluster, space.scopes.named(space.namespaced & ~inside))
    return _where(space.scopes.named(inside), cluster)


def _where(namespaces: Sequence[str], cluster: bool, excluded: Sequence[str] = ()) -> str:
    if not namespaces:
        return "at cluster scope"
    if "*" not in namespaces:
        where = f"in namespace{'s' * (len(namespaces) > 1)} {listed(namespaces)}"
    elif excluded:
        where = f"in any namespace but {listed(excluded)}"
    else:
        return "everywhere" if cluster else "in any namespace"
    return f"{where}, and at cluster scope" if cluster else where


def describe_rule(rule: Rule) -> str:
    """A rule as it is written, values that can never match included."""
    entries = [describe_entry(entry) for _, entry in rule.entries()]
    if entries == ["any verb on any resource everywhere", "any method on any URL"]:
        entries = ["every request"]
    return f"{listed([describe_subject(subject) for subject in rule.subjects], 'or')}: {'; '.join(entries)}"


def describe_entry(entry: ResourceRule | NonResourceRule) -> str:
    def written(values: Sequence[str], anything: str) -> str:
        return anything if "*" in values else listed([value or "core" for value in values])

    if isinstance(entry, NonResourceRule):
        return f"{written(entry.verbs, 'any method')} on {written(entry.urls, 'any URL')}"
    groups = "" if "*" in entry.api_groups else f" ({written(entry.api_groups, '')})"
    scope = _where(entry.namespaces, entry.cluster_scope)
    return f"{written(entry.verbs, 'any verb')} on {written(entry.resources, 'any resource')}{groups} {scope}"
