"""Where a command's configuration comes from: the cluster or --from, with -f laid over it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from kubectl_apf.errors import ApfError, UsageError
from kubectl_apf.flowcontrol.configuration import Configuration
from kubectl_apf.flowcontrol.objects import Manifest
from kubectl_apf.sources.builtin import builtin_configuration, is_builtin
from kubectl_apf.sources.cluster import ClusterState, read_cluster
from kubectl_apf.sources.connection_flags import ConnectionFlags

if TYPE_CHECKING:
    from kubectl_apf.flowcontrol.overlay import Flaw
    from kubectl_apf.sources.client import Client

log = logging.getLogger(__name__)

_FLAWS_SHOWN = 20


class Loaded(NamedTuple):
    base: Configuration
    """The cluster's or --from's own configuration."""
    configuration: Configuration
    """The same with -f laid over it."""
    state: ClusterState | None
    """None offline."""
    flaws: Sequence["Flaw"]


class Session:
    """Libraries load only on the path that needs them: kubernetes to connect, yaml to read a file."""

    def __init__(
        self,
        flags: ConnectionFlags,
        source: str | None = None,
        files: Sequence[str] | None = None,
        server_seats: int | None = None,
    ) -> None:
        self.flags = flags
        self.source = source
        self.files = files or ()
        self.server_seats = server_seats
        if source == "":
            raise UsageError("--from is empty. Give a dump, or builtin.")
        if source == "-" and "-" in self.files:
            raise UsageError("--from and -f cannot both read standard input")

    @property
    def live(self) -> bool:
        return self.source is None

    @cached_property
    def client(self) -> "Client":
        if not self.live:
            raise UsageError("this needs a cluster, and --from never connects")
        from kubectl_apf.sources.client import Client

        return Client(self.flags)

    @cached_property
    def manifests(self) -> list[Manifest]:
        if not self.files:
            return []
        from kubectl_apf.sources.manifests import read_manifests

        return read_manifests(self.files)

    def load(self, *, seats: bool = True, keep_flaws: bool = False) -> Loaded:
        """`seats=False` skips /metrics. With `keep_flaws`, invalid objects are reported and not an error."""
        manifests = self.manifests
        state = None
        flaws: list[Flaw] = []
        if self.source is None:
            state = read_cluster(self.client, seats=seats)
            base = state.configuration
            if not state.enabled:
                log.warning("responses carry no APF headers: APF is switched off, or a proxy strips them")
        elif is_builtin(self.source):
            base = builtin_configuration(self.source)
        else:
            from kubectl_apf.sources.dump import read_dump

            base, flaws = read_dump(self.source)
        if self.server_seats:
            base = replace(base, server_seats=self.server_seats, seats_source="flag")
        configuration = base
        if manifests:
            from kubectl_apf.flowcontrol.overlay import lay_over

            configuration, more = lay_over(base, manifests)
            flaws += more
        if not keep_flaws:
            _refuse(flaws)
        return Loaded(base, configuration, state, flaws)


def _refuse(flaws: Sequence["Flaw"]) -> None:
    if any(flaw.fault.fatal for flaw in flaws):
        more = [f"and {len(flaws) - _FLAWS_SHOWN} more"] if len(flaws) > _FLAWS_SHOWN else []
        raise ApfError("the server would refuse these objects:", *map(str, flaws[:_FLAWS_SHOWN]), *more)
    for flaw in flaws:
        # Any API version can be read; only lint objects to one that is not served.
        if flaw.fault.path != ("apiVersion",):
            log.warning("%s", flaw)
