from kubectl_apf.cli.commands import command, new_app
from kubectl_apf.cli.global_flags import GLOBAL_FLAGS
from kubectl_apf.output.columns import table
from kubectl_apf.output.text import emit, indented

app = new_app()


@command(app, "options")
def options() -> None:
    """List the kubectl flags that every command takes.

    \b
    Examples:
      # List the connection flags
      kubectl apf options
    """
    rows = [(f"{flag.short}, {name}".removeprefix(", "), flag.help) for name, flag in GLOBAL_FLAGS.items()]
    emit(['These flags work anywhere after "apf":', "", *indented(table((), rows, show_headers=False))])
