"""What TAB offers, in the format that kubectl expects of `kubectl_complete-apf`.

The words after "apf" come in, the last one unfinished. Out go `candidate<TAB>description` lines, then `:N`.
"""

import gc
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from kubectl_apf.cli.arguments import CommandLine, read_command_line
from kubectl_apf.cli.candidates import Candidates, candidates_for
from kubectl_apf.cli.commands import COMMANDS, choices_of, parameters_of, subcommands_of, summary_of
from kubectl_apf.cli.global_flags import GLOBAL_FLAGS, global_name

FILES, NO_SPACE, NO_FILES = 0, 2, 4
# A name is foreign text, and some shells' scripts expand what they are given.
_PLAIN = re.compile(r"[\w./-][\w.:@/+=,-]*")
_PATHS = {"FILE", "LOG", "SOURCE"}


def main() -> None:
    gc.disable()
    code = print_completions(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def print_completions(words: Sequence[str]) -> int:
    """Whatever goes wrong, the line that is being typed is left alone."""
    try:
        lines = complete(words)
    except (Exception, KeyboardInterrupt):
        lines = [f":{NO_FILES}"]
    print(*lines, sep="\n")
    return 0


def complete(words: Sequence[str]) -> list[str]:
    *typed, partial = words or [""]
    typed = typed[1:] if typed[:1] == ["help"] else typed
    # The shell has not expanded these yet.
    line = read_command_line([os.path.expandvars(os.path.expanduser(word)) for word in typed])
    flag = line.unfinished_flag
    if flag:
        line = line._replace(flags=line.flags[:-1])
    elif partial.startswith("-") and "=" in partial:
        flag, _, partial = partial.partition("=")
    if flag:
        return _answer(_flag_slots(flag, line), partial, line)
    if partial.startswith("-") and "--" not in typed:
        return _lines(_flags(line), partial)
    if line.command is None:
        return _lines({} if line.operands else COMMANDS, partial)
    if subcommands := subcommands_of(line.command):
        return _lines({name: summary_of(each) for name, each in subcommands.items()}, partial)
    names_a_kind = line.path == ("get",) and "/" in partial
    return _answer(["KIND/NAME"] if names_a_kind else _operand_slots(line), partial, line)


def _flags(line: CommandLine) -> Candidates:
    own = {name: option.help or "" for name, option in line.options.items() if not option.hidden}
    useful = {name: flag for name, flag in GLOBAL_FLAGS.items() if flag.field}
    shared = {spelling: flag.help for name, flag in useful.items() for spelling in (name, flag.short)}
    return shared | own | {"--help": "Show help"}


def _flag_slots(flag: str, line: CommandLine) -> list[str]:
    if option := line.options.get(flag):
        return ["true", "false"] if option.is_flag else _slots(option)
    name = global_name(flag)
    return [GLOBAL_FLAGS[name].metavar] if name else []


def _slots(parameter: Any) -> list[str]:
    """What may stand there: its choices, or its metavar's literal words and placeholders in capitals."""
    return choices_of(parameter) or (parameter.metavar or "").strip("[].").split("|")


def _operand_slots(line: CommandLine) -> list[str]:
    for position, argument in enumerate(parameters_of(line.command, "argument")):
        if position == len(line.operands) or argument.nargs != 1:
            return _slots(argument)
    return []


def _answer(slots: list[str], partial: str, line: CommandLine) -> list[str]:
    candidates = candidates_for(slots, partial, line)
    return _lines(candidates, partial, files=not _PATHS.isdisjoint(slots))


def _lines(candidates: Candidates, partial: str, files: bool = False) -> list[str]:
    names = [name for name in candidates if name.startswith(partial) and _PLAIN.fullmatch(name)]
    unfinished = names and all(name[-1] in "=/:" for name in names)
    directive = (FILES if files else NO_FILES) | (NO_SPACE if unfinished else 0)
    return [*(f"{name}\t{_short(candidates[name])}".rstrip() for name in names), f":{directive}"]


def _short(description: str) -> str:
    sentence = " ".join(description.split()).partition(". ")[0].removesuffix(".")
    return sentence if sentence.isprintable() else ""
