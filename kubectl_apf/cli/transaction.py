"""Writing a previewed plan: whole, or taken back, or with an exact account of what stands."""

from collections.abc import Callable

from kubectl_apf.analysis.diff import field_changes
from kubectl_apf.analysis.edits.plan import Change
from kubectl_apf.analysis.edits.preview import Preview, same_state
from kubectl_apf.errors import ApfError
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.decoding import decode
from kubectl_apf.flowcontrol.objects import AUTOUPDATE, PRIORITY_LEVEL, UNDO, ApiObject
from kubectl_apf.flowcontrol.patches import patched
from kubectl_apf.sources.responses import StatusError
from kubectl_apf.sources.writes import Store

_ATTEMPTS = 5


class Interrupted(ApfError):
    pass


class Transaction:
    """`read` gives the cluster's configuration now, and `replan` works the same command out afresh on it."""

    def __init__(
        self,
        store: Store,
        agreed: Preview,
        read: Callable[[], Configuration],
        replan: Callable[[Configuration], Preview],
    ) -> None:
        self._store, self._agreed, self._read, self._replan = store, agreed, read, replan
        self._changes = agreed.plan.changes
        self._done: list[Change] = []
        # A write that was sent, and for which no clear answer came.
        self._in_doubt: Change | None = None

    def dry_run(self) -> list[ApiObject | None]:
        results = [self._send(index, dry_run=True) for index in range(len(self._changes))]
        for change, result in zip(self._changes, results, strict=True):
            if result != change.after:
                problem = f"the server would store {change.ref} otherwise than the preview shows. Nothing was written."
                raise ApfError(problem, *_differences(change.after, result))
        return results

    def refresh(self) -> None:
        """Base the rest of the plan on the cluster as it is now, or stop if the preview no longer holds."""
        now = self._read()
        untouched = all(same_state(now.objects.get(change.ref), change.after) for change in self._done)
        put = [change.before for change in self._done if change.before]
        start = now.changed(put, [change.ref for change in self._done if not change.before])
        stale = "the cluster changed after the preview, which no longer holds."
        try:
            fresh = self._replan(start)
        except ApfError as error:
            raise ApfError(stale, error.message) from None
        if not untouched or not self._agreed.holds_as(fresh):
            was = self._agreed.plan.before.objects
            changed = [
                str(ref)
                for ref in was.keys() | start.objects.keys()
                if was.get(ref) != start.objects.get(ref)
            ]
            who = [f"Someone else changed {', '.join(sorted(changed)[:10])}."] if changed else []
            raise ApfError(stale, *who, "Run the command again for a new preview.")
        self._changes = fresh.plan.changes

    def commit(self) -> list[ApiObject | None]:
        """Returns the objects as they were read back."""
        try:
            for index in range(len(self._changes)):
                self._write(index)
        except (ApfError, KeyboardInterrupt) as error:
            account = self._recover()
            if isinstance(error, ApfError):
                raise ApfError(error.message, *error.details, *account) from None
            raise Interrupted("Interrupted.", *account) from None
        return self._read_back()

    def _write(self, index: int) -> None:
        try:
            self._send(index, dry_run=False)
        except ApfError:
            # After a timeout or a 5xx, only the object itself can say what happened.
            if not (self._in_doubt and self._landed(self._in_doubt)):
                raise
        self._done.append(self._changes[index])
        self._in_doubt = None

    def _send(self, index: int, *, dry_run: bool) -> ApiObject | None:
        for _ in range(_ATTEMPTS):
            change = self._changes[index]
            self._in_doubt = None if dry_run else change
            try:
                return self._store.write(change.before, change.after, dry_run=dry_run)
            except StatusError as error:
                if 400 <= error.status < 500 and error.status != 408:
                    self._in_doubt = None
                if error.status not in (404, 409):
                    raise
            # The server's own status updates cause conflicts too, so one alone is no reason to stop.
            self.refresh()
        raise ApfError(f"{self._changes[index].ref} keeps changing, or cannot be written. Try again later.")

    def _landed(self, change: Change) -> bool | None:
        try:
            return same_state(self._store.read(change.ref), change.after)
        except ApfError:
            return None

    def _recover(self) -> list[str]:
        """Take back what was written, newest first, and say what stands."""
        account = []
        try:
            if (change := self._in_doubt) and change not in self._done:
                landed = self._landed(change)
                if landed is None:
                    unknown = f"It is not known whether {change.ref} was written: it could not be read back."
                    return [
                        unknown,
                        *self._standing(),
                        f"If it was, take it back with: kubectl apf undo {change.ref}",
                    ]
                if landed:
                    self._done.append(change)
                else:
                    late = "A request that is still in transit could bring it later."
                    account.append(f"{change.ref} was read back, and does not have the change. {late}")
            while self._done:
                self._take_back(self._done[-1])
                account.append(f"The change to {self._done.pop().ref} was taken back.")
        except (ApfError, KeyboardInterrupt) as error:
            return [
                *account,
                f"Taking back the rest failed: {str(error) or 'interrupted'}",
                *self._standing(),
            ]
        return [*account, "Nothing of this change stands."]

    def _standing(self) -> list[str]:
        lines = []
        for ref, before, after in self._done:
            if after is None:
                lines.append(f"{ref} stands deleted. Run the command again on what is left to finish.")
            else:
                how = (
                    "Run the command again to redo it"
                    if self._agreed.plan.undoing
                    else f"Take it back with: kubectl apf undo {ref}"
                )
                lines.append(f"{ref} stands {'changed' if before else 'created'}. {how}")
        return lines

    def _take_back(self, change: Change) -> None:
        ref, before, after = change
        for _ in range(_ATTEMPTS):
            now = self._store.read(ref)
            if same_state(now, before):
                return
            if not same_state(now, after):
                raise ApfError(f"someone else has since changed {ref}")
            if before is None and ref.kind == PRIORITY_LEVEL and self._read().feeders(ref.name):
                raise ApfError(f"a schema now uses {ref}")
            try:
                self._store.write(now, before and _restored(before, now))
            except ApfError as error:
                if same_state(self._store.read(ref), before):
                    return
                if not isinstance(error, StatusError) or error.status != 409:
                    raise
            else:
                return
        raise ApfError(f"{ref} keeps changing")

    def _read_back(self) -> list[ApiObject | None]:
        try:
            stored = [self._store.read(change.ref) for change in self._done]
        except ApfError as error:
            raise ApfError(
                f"the server accepted the change, but reading it back failed: {error}", *self._standing()
            ) from None
        except KeyboardInterrupt:
            raise Interrupted("Interrupted, after the whole change was written.", *self._standing()) from None
        for change, item in zip(self._done, stored, strict=True):
            # A reconcile pass may already have followed a switch to auto-update.
            resets = change.after and change.after.annotations.get(AUTOUPDATE) == "true"
            if item != change.after and not (resets and item):
                problem = f"{change.ref} was written, but something else has already changed it again:"
                raise ApfError(problem, *_differences(change.after, item))
        return stored


def _restored(before: ApiObject, now: ApiObject | None) -> ApiObject:
    """The earlier spec and marks, with whatever labels and annotations others have added since."""
    marks = {"metadata": {"annotations": {key: before.annotations.get(key) for key in (AUTOUPDATE, UNDO)}}}
    kept = {key: value for key, value in before.metadata.items() if key in ("name", "labels", "annotations")}
    body = now.body if now else before.body | {"metadata": kept}
    return decode(patched(body | {"spec": before.body["spec"]}, marks))


def _differences(expected: ApiObject | None, found: ApiObject | None) -> list[str]:
    return [f"  {change}" for change in field_changes(expected, found)]
