"""Manifests laid over a configuration, as `kubectl apply` would leave it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.decoding import decode
from kubectl_apf.flowcontrol.objects import AUTOUPDATE, ApiObject, Manifest
from kubectl_apf.flowcontrol.structure import Fault
from kubectl_apf.flowcontrol.validation import validate

_SET_BY_SERVER = ("uid", "creationTimestamp")


class Flaw(NamedTuple):
    manifest: Manifest
    fault: Fault

    def __str__(self) -> str:
        return f"{self.manifest.origin.at(self.fault.path)}: {self.manifest.ref}: {self.fault}"


def lay_over(base: Configuration, manifests: Iterable[Manifest]) -> tuple[Configuration, list[Flaw]]:
    """Objects that the server would refuse are left out."""
    accepted, flaws = [], []
    for manifest in manifests:
        faults = validate(manifest.body, base)
        flaws += [Flaw(manifest, fault) for fault in faults]
        if not any(fault.fatal for fault in faults):
            item = decode(manifest.body, manifest.origin)
            old = base.objects.get(item.ref)
            accepted.append(_applied(old, item) if old else item)
    return base.changed(accepted), flaws


def _applied(old: ApiObject, new: ApiObject) -> ApiObject:
    metadata = new.metadata | {key: old.metadata[key] for key in _SET_BY_SERVER if key in old.metadata}
    metadata["generation"] = (old.metadata.get("generation") or 1) + (old != new)
    # Field ownership stays as it was only while the spec does.
    metadata["managedFields"] = old.metadata.get("managedFields") if old == new else None
    # Applying merges annotations, so a manifest that omits this one does not switch auto-update off.
    if AUTOUPDATE in old.annotations:
        metadata["annotations"] = {AUTOUPDATE: old.annotations[AUTOUPDATE], **new.annotations}
    return replace(new, body=new.body | {"metadata": metadata})
