"""The loading that `lint`, `diff` and every preview share."""

import logging

from kubectl_apf.analysis.lint import Facts
from kubectl_apf.cli.session import Loaded, Session
from kubectl_apf.sources.background import start
from kubectl_apf.sources.discovery import builtin_resources
from kubectl_apf.sources.responses import StatusError

log = logging.getLogger(__name__)


def load_with_facts(session: Session, *, keep_flaws: bool = True) -> tuple[Loaded, Facts]:
    loading = session.start_loading(keep_flaws=keep_flaws)
    discovering = start(lambda: session.resources)
    loaded = loading()
    try:
        resources, discovered = discovering(), session.live
    except StatusError as error:
        if error.status != 403:
            raise
        log.warning("discovery is forbidden, so names are checked against the built-in resources only")
        resources, discovered = builtin_resources(), False
    return loaded, Facts(
        loaded.flaws if keep_flaws else (),
        resources,
        discovered,
        enabled=loaded.state is None or loaded.state.enabled,
    )
