from functools import partial
from typing import Annotated

import typer

from kubectl_apf.analysis.edits.undo import undo as plan_undo
from kubectl_apf.cli.commands import command, new_app
from kubectl_apf.cli.flags import Files, Format, From, Output, ServerSeats, parse_ref
from kubectl_apf.cli.session import Session
from kubectl_apf.cli.write import DryRun, DryRunMode, Force, WriteOptions, Yes, write

app = new_app()


@command(app, "undo")
def undo(
    ctx: typer.Context,
    target: Annotated[str, typer.Argument(metavar="KIND/NAME", help="A flowschema or a prioritylevel.")],
    dry_run: DryRun = DryRunMode.NONE,
    yes: Yes = False,
    force: Force = False,
    output: Output = Format.TABLE,
    source: From = None,
    files: Files = None,
    server_seats: ServerSeats = None,
) -> None:
    """Take back this tool's last change to an object, or remove what it created.

    The record is an annotation on the object, so anyone can undo from any machine. If the object has changed
    since, or other schemas have come to use a level, undo shows that and stops.

    \b
    Examples:
      kubectl apf undo prioritylevel/global-default
      # Remove both objects that isolate made
      kubectl apf undo flowschema/monitoring-exporter
    """
    plan_for = partial(plan_undo, ref=parse_ref(target))
    write(Session(ctx.obj, source, files, server_seats), WriteOptions(dry_run, yes, force, output), plan_for)
