"""The record of this tool's last change to an object, and the plan that takes it back.

The record is stored data: docs/formats.md has its format, and every later release must read it.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from kubectl_apf.analysis.diff import field_changes
from kubectl_apf.analysis.edits.plan import Change, Plan, annotation_patch, edit
from kubectl_apf.analysis.wording import listed
from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.autoupdate import LAST_KNOWN_RELEASE, annotation_value, server_owns
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.decoding import decode
from kubectl_apf.flowcontrol.objects import (
    AUTOUPDATE,
    FLOW_SCHEMA,
    PRIORITY_LEVEL,
    UNDO,
    ApiObject,
    Json,
    Ref,
)
from kubectl_apf.flowcontrol.patches import patch_between, patched
from kubectl_apf.flowcontrol.structure import structure_faults
from kubectl_apf.flowcontrol.versions import in_version

VERSION = 1


class Record(NamedTuple):
    before: ApiObject | None
    """None for an object that this tool created."""
    after: ApiObject
    paired: bool
    """Created together with the object of the other kind and the same name."""
    creation: Json | None
    """The record of its creation, kept under later ones so that undo can go on to remove the object."""


def with_undo_records(plan: Plan) -> Plan:
    if plan.undoing:
        return plan
    paired = sum(change.before is None for change in plan.changes) == 2
    return replace(plan, changes=tuple(_recorded(change, paired) for change in plan.changes))


def _recorded(change: Change, paired: bool) -> Change:
    ref, before, after = change
    assert after is not None
    record: Json = {
        "version": VERSION,
        "name": ref.name,
        "apiVersion": after.body["apiVersion"],
        "after": _state(after),
    }
    if before is None:
        record |= {"created": True} | ({"paired": True} if paired else {})
    else:
        old = _state(before)
        record["before"] = old if before != after else {"autoupdate": old["autoupdate"]}
        if creation := _creation(before):
            record["creation"] = creation
    return Change(ref, before, decode(patched(after.body, annotation_patch(UNDO, _text(record)))))


def _state(item: ApiObject) -> Json:
    return {"spec": item.body["spec"], "autoupdate": item.annotations.get(AUTOUPDATE)}


def _text(record: Json | None) -> str | None:
    return json.dumps(record, separators=(",", ":"), sort_keys=True) if record else None


def _creation(item: ApiObject) -> Json | None:
    try:
        record = read_record(item)
    except ApfError:
        return None
    return record.creation if record.before else json.loads(item.annotations[UNDO])


def read_record(item: ApiObject) -> Record:
    if UNDO not in item.annotations:
        raise ApfError(f"{item.ref} has no change by this tool to undo")
    try:
        stored = json.loads(item.annotations[UNDO])
        if stored["version"] > VERSION:
            raise ApfError(f"a newer kubectl apf made the last change to {item.ref}. Upgrade to undo it.")
        if stored["name"] != item.name:
            raise ApfError(f'{item.ref} carries an undo record that was copied from "{stored["name"]}"')
        after = _object(item, stored, stored["after"])
        before = (
            None
            if stored.get("created") is True
            else _object(item, stored, stored["after"] | stored["before"])
        )
        return Record(before, after, stored.get("paired") is True, dict(stored.get("creation") or {}) or None)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ApfError(
            f"the {UNDO} annotation of {item.ref} is damaged, so there is nothing to go by"
        ) from None


def _object(item: ApiObject, stored: Json, state: Json) -> ApiObject:
    annotations = {} if state["autoupdate"] is None else {AUTOUPDATE: state["autoupdate"]}
    metadata = {"name": item.name, "annotations": annotations}
    body = {
        "apiVersion": stored["apiVersion"],
        "kind": item.kind,
        "metadata": metadata,
        "spec": dict(state["spec"]),
    }
    if any(fault.fatal for fault in structure_faults(body, LAST_KNOWN_RELEASE)):
        raise ValueError
    return decode(body)


def undo(configuration: Configuration, ref: Ref) -> Plan:
    item = configuration.find(ref)
    record = read_record(item)
    if record.before is None:
        return Plan(configuration, tuple(_removals(item, record, configuration)), undoing=True)
    # After `autoupdate on`, the server's own reset is part of the change.
    stock = configuration.stock.get(ref)
    was_reset = annotation_value(record.after) and annotation_value(item) and item == stock
    if not was_reset:
        _require_unchanged(item, record)
    start, goal = (
        in_version(each.body, configuration.api_version)
        for each in (item if was_reset else record.after, record.before)
    )
    annotations = {AUTOUPDATE: record.before.annotations.get(AUTOUPDATE), UNDO: _text(record.creation)}
    notes = []
    if annotation_value(record.before) and not server_owns(item, configuration):
        del annotations[AUTOUPDATE]
        notes.append(f"Auto-update stays off: {ref} is not the server's own, so the server would delete it.")
    patch = {"spec": patch_between(start["spec"], goal["spec"]), "metadata": {"annotations": annotations}}
    return Plan(configuration, (edit(item, patch, configuration),), tuple(notes), undoing=True)


def _removals(item: ApiObject, record: Record, configuration: Configuration) -> Iterator[Change]:
    """The schema goes first, so that it never dangles."""
    items = {item.kind: item}
    other = configuration.objects.get(
        Ref(PRIORITY_LEVEL if item.kind == FLOW_SCHEMA else FLOW_SCHEMA, item.name)
    )
    if record.paired and other and (_creation(other) or {}).get("paired"):
        items[other.kind] = other
    for kind in (FLOW_SCHEMA, PRIORITY_LEVEL):
        if each := items.get(kind):
            own = read_record(each)
            if own.before:
                raise ApfError(
                    f"{each.ref} was changed after it was created. Undo that first: kubectl apf undo {each.ref}"
                )
            _require_unchanged(each, own)
            yield Change(each.ref, each, None)
    users = [
        schema.name for schema in configuration.feeders(item.name) if schema is not items.get(FLOW_SCHEMA)
    ]
    if PRIORITY_LEVEL in items and users:
        raise ApfError(
            f"other schemas have come to use the level {item.name}: {listed(users)}. Nothing was undone.",
            "Point them at another level, or delete them, first.",
        )


def _require_unchanged(item: ApiObject, record: Record) -> None:
    if changes := field_changes(record.after, item):
        problem = f"{item.ref} has changed since this tool's last write, so nothing was undone:"
        raise ApfError(problem, *(f"  {change}" for change in changes))
