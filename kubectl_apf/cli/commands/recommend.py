import re
import sys
from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from kubectl_apf.cli import candidates
from kubectl_apf.cli.candidates import offer
from kubectl_apf.cli.commands import command, new_app
from kubectl_apf.cli.common_options import (
    From,
    PageFormat,
    PageOutput,
    Replicas,
    ServerSeats,
    ServiceAccount,
    object_name,
    parse_service_account,
)
from kubectl_apf.cli.global_options import connection_words
from kubectl_apf.cli.log_options import Logs, WindowOptions, parse_window
from kubectl_apf.cli.replay_options import Scale, check_inputs, simulating
from kubectl_apf.cli.session import Session
from kubectl_apf.command import apf
from kubectl_apf.errors import ApfError, UsageError
from kubectl_apf.flowcontrol.identity import service_account_user
from kubectl_apf.flowcontrol.objects import FLOW_SCHEMA
from kubectl_apf.render.connection import CHOOSE_CONTEXT, use_flags
from kubectl_apf.render.data import print_objects
from kubectl_apf.render.origin import cite
from kubectl_apf.render.show import is_page, show

app = new_app()


@command(app, "recommend")
def recommend(
    ctx: typer.Context,
    *,
    logs: Logs,
    schema: Annotated[
        str | None,
        typer.Option(
            "--for",
            metavar="FLOWSCHEMA",
            autocompletion=offer(candidates.schemas),
            help="Help only this schema's requests.",
        ),
    ] = None,
    account: ServiceAccount = None,
    user: Annotated[
        str | None, typer.Option("--username", metavar="NAME", help="The user in question.")
    ] = None,
    most: Annotated[
        str,
        typer.Option(
            "--max-rejected", metavar="PERCENT", help="The share of 429s to stay within, around each episode."
        ),
    ] = "0.1%",
    manifests: Annotated[
        bool, typer.Option("--manifests", help="Print the changed objects, and the report on stderr.")
    ] = False,
    scale: Scale = 1.0,
    period: WindowOptions,
    source: From = None,
    server_seats: ServerSeats = None,
    replicas: Replicas = None,
    output: PageOutput = PageFormat.TABLE,
) -> None:
    """Find the smallest change that would have ended the 429s in audit logs.

    Tries the lease preset, queue lengths, borrowing, lending, shares and isolating a client, on the model of
    `simulate`. The change must meet the target in every replay with a seat to spare, trip no guard, and leave the
    critical levels all their seats. It prints the diff, the effect on everyone and the commands, and never writes.

    \b
    Examples:
      # End every schema's 429s
      kubectl apf recommend audit.log
      # Protect one controller, with room for half as much traffic again
      kubectl apf recommend audit.log --serviceaccount apps:operator --scale 1.5
      # Manifests for git
      kubectl apf recommend audit.log --for global-default --max-rejected 1% \\
        --manifests > change.yaml
    """
    from kubectl_apf.requestsets.view import RULE_WORDING
    from kubectl_apf.simulate.page import recommendation_page
    from kubectl_apf.simulate.recommend import search
    from kubectl_apf.simulate.recommend.view import recommendation_view

    window, session = parse_window(*period), Session(ctx.obj, source, None, server_seats)
    check_inputs(logs, session, scale)
    if account is not None and user is not None:
        raise UsageError("--serviceaccount and --username exclude each other")
    if manifests and is_page(output):
        raise UsageError(f"--manifests and -o {output} both need standard output: give one of them")
    if account is not None:
        user = service_account_user(*parse_service_account(account))
    percent = _percent(most)
    configuration = session.load().base
    if schema is not None:
        schema = configuration.schema(object_name(schema, FLOW_SCHEMA)).name
    cite(*logs)
    # These commands are meant for a cluster, also when the configuration came from its dump.
    if not session.live:
        evidence = session.saved and session.saved.is_evidence
        use_flags(connection_words(ctx.obj) or ([CHOOSE_CONTEXT] if evidence else []))
    with simulating("Searching", logs, window, replicas, configuration) as simulator:
        found = search.recommend(simulator, search.Target(percent, schema, user), scale)
    if server_seats and session.live:
        # Or the commands would preview, and guard, the change on another seat total.
        seats = f"--server-seats={server_seats}"
        found = replace(found, commands=tuple(apf(*step.words, seats) for step in found.commands))
    if manifests:
        show(found, recommendation_view, stream=sys.stderr)
        if not found.manifests:
            raise ApfError("there is no change, so there are no manifests")
        print_objects(list(found.manifests), "json" if output is PageFormat.JSON else "yaml", stream=True)
    else:
        view = recommendation_page if is_page(output) else partial(recommendation_view, wide=output == "wide")
        show(found, view, output, wording=RULE_WORDING)


def _percent(text: str) -> float:
    # A bare 0.1 could mean a tenth, or a tenth of a percent.
    found = re.fullmatch(r"0|([0-9]{1,2}(?:\.[0-9]+)?|\.[0-9]+)%", text)
    if not found:
        raise UsageError(
            f'--max-rejected takes a percentage below 100, with its sign, such as 0.1%, not "{text}"'
        )
    return float(found[1] or 0)
