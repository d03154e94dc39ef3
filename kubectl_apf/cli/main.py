"""The entry point: the one place where errors, signals and warnings become messages and exit codes."""

import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from kubectl_apf.cli.arguments import (
    CommandLine,
    read_command_line,
    refuse_unknown,
    without_credentials,
)
from kubectl_apf.cli.commands import FINDING_COMMANDS, subcommands_of
from kubectl_apf.cli.global_options import connection_words
from kubectl_apf.cli.usage import help_for
from kubectl_apf.cli.values import values_of
from kubectl_apf.errors import ApfError, UsageError
from kubectl_apf.render.connection import use_flags
from kubectl_apf.render.origin import begin_run
from kubectl_apf.render.show import note, print_lines, remark
from kubectl_apf.text import Phrase, phrase, styled

INTERRUPTED, PIPE_CLOSED = 130, 141

log = logging.getLogger("kubectl_apf")


class _Notes(logging.Handler):
    server_warnings = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.server_warnings += hasattr(record, "from_server")
        is_warning = record.levelno >= logging.WARNING
        label = styled("Warning: ", "yellow") if is_warning else ""
        say = remark if is_warning else note
        # Formatting would flatten a phrase, and its commands would lose their connection flags.
        match record.msg, record.args:
            case "%s", (Phrase() as text,):
                say(phrase(label, text))
            case _:
                say(phrase(label, record.getMessage()))


def main() -> None:
    # Collecting while the libraries load costs a tenth of a short run. Long-running commands turn it back on.
    gc.disable()
    # As an interrupt, these let a change be taken back and the terminal be restored. nohup is respected.
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    _open_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def _open_closed_streams() -> None:
    """Python leaves a closed stream as None, and the next file to be opened would take its descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115


def run(arguments: Sequence[str]) -> int:
    if list(arguments[:1]) == ["__complete"]:
        from kubectl_apf.cli.completer import print_completions

        return print_completions(arguments[1:])
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return PIPE_CLOSED
    finally:
        # Reads that were left running in the background must not speak after the last word.
        log.handlers = [logging.NullHandler()]


def _run(arguments: Sequence[str]) -> int:
    # Until the line is read, the first word is the best guess at the command.
    line = CommandLine(tuple(arguments[:1]), (), (), ())
    use_flags(())
    try:
        line = _with_synonyms(read_command_line(arguments), arguments)
        return _dispatch(line)
    except BrokenPipeError:
        raise
    except ApfError as error:
        failure = error
    except Exception as error:
        failure = _unexpected(error)
    misused = isinstance(failure, UsageError)
    details = failure.details or ([f"See '{line.title} --help' for usage."] if misused else [])
    log.handlers = [logging.NullHandler()]
    note(phrase(styled("error: ", "red"), failure.message), *details)
    return 2 if misused or (line.path and line.path[0] in FINDING_COMMANDS) else 1


def _with_synonyms(line: CommandLine, arguments: Sequence[str]) -> CommandLine:
    if not line.path and line.operands[:1] == ("help",):
        return read_command_line([*line.operands[1:], "--help"])
    return read_command_line(["version"]) if list(arguments) == ["--version"] else line


def _dispatch(line: CommandLine) -> int:
    refuse_unknown(line)
    if line.asks_for_help or not line.command or subcommands_of(line.command):
        if line.command and not line.asks_for_help:
            raise UsageError(f'"{line.title}" needs a subcommand.', "", *help_for(line))
        print_lines(help_for(line))
        return 0
    flags = line.connection()
    use_flags(connection_words(flags))
    begin_run(without_credentials(line))
    notes = _Notes()
    log.handlers = [notes]
    log.setLevel(logging.INFO if flags.verbosity else logging.WARNING)
    code = _invoke(line, flags)
    sys.stdout.flush()
    if flags.warnings_as_errors and notes.server_warnings:
        raise ApfError("the command ran, but the server sent a warning and --warnings-as-errors is set")
    return code


def _invoke(line: CommandLine, flags: object) -> int:
    import typer

    try:
        with typer.Context(line.command, obj=flags):
            line.command.callback(**values_of(line))
    except typer.Exit as done:
        return done.exit_code
    return 0


def _unexpected(error: Exception) -> ApfError:
    """An exception's text may quote a credential, so only its type and its place are shown."""
    if isinstance(error, OSError) and error.strerror:
        _discard_output()
        return ApfError(error.strerror.lower() + (f": {error.filename}" if error.filename else ""))
    from traceback import extract_tb

    frames = [
        f"  {os.sep.join(frame.filename.split(os.sep)[-3:])}:{frame.lineno} in {frame.name}"
        for frame in extract_tb(error.__traceback__)[-5:]
    ]
    advice = "This is a bug in kubectl-apf, or an answer that no API server gives. It happened at:"
    return ApfError(f"unexpected {type(error).__name__}.", advice, *frames)


def _discard_output() -> None:
    """Python flushes stdout again at exit, and would complain if it still failed."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
