"""The entry point: the one place where errors, signals and warnings become messages and exit codes."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence

import typer

from kubectl_apf.cli.arguments import find_command
from kubectl_apf.cli.commands import FINDING_COMMANDS, overview
from kubectl_apf.cli.global_flags import take_global_flags
from kubectl_apf.errors import ApfError, UsageError
from kubectl_apf.output.text import Styled, emit, note

INTERRUPTED, PIPE_CLOSED = 130, 141


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = Styled("Warning: ", "yellow") if record.levelno >= logging.WARNING else ""
        note([label, record.getMessage()])


def main() -> None:
    # Collecting while the libraries load costs a tenth of a short run. Long-running commands turn it back on.
    gc.disable()
    # As an interrupt, these let a change be taken back and temporary key files be removed.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    name = ""
    try:
        flags, words = take_global_flags(arguments)
        _show_logs(flags.verbosity)
        if words in ([], ["-h"], ["--help"], ["help"]):
            emit(overview())
            return 0
        words = ["version"] if words == ["--version"] else words
        name, command, words = find_command([*words[1:], "--help"] if words[0] == "help" else words)
        with command.make_context(f"kubectl apf {name}", words, obj=flags) as context:
            command.invoke(context)
        sys.stdout.flush()
    except typer.Exit as done:
        return done.exit_code
    except ApfError as error:
        note([Styled("error: ", "red"), error.message], *error.details)
        return 2 if isinstance(error, UsageError) or name in FINDING_COMMANDS else 1
    except typer.TyperException as error:
        message = getattr(error, "format_message", error.__str__)()
        note([Styled("error: ", "red"), " ".join(message.split())], f"See: kubectl apf {name} --help")
        return 2
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout again at exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    return 0


def _show_logs(verbosity: int) -> None:
    logger = logging.getLogger("kubectl_apf")
    logger.handlers = [_Notes()]
    logger.propagate = False
    logger.setLevel(logging.INFO if verbosity else logging.WARNING)
