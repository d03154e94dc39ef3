"""kubectl's ways of writing a command line, put into the form that the parser takes."""

from collections.abc import Sequence
from typing import Any

from kubectl_apf.cli.commands import COMMANDS, load_command
from kubectl_apf.cli.global_flags import parse_switch, split_flag
from kubectl_apf.errors import UsageError, did_you_mean

SUBCOMMAND_ALIASES = {
    **dict.fromkeys(("fs", "flowschemas"), "flowschema"),
    **dict.fromkeys(
        ("pl", "plc", "prioritylevels", "prioritylevelconfiguration", "prioritylevelconfigurations"),
        "prioritylevel",
    ),
}


def options_of(command: Any) -> dict[str, Any]:
    """Every spelling of every flag of a command and of its subcommands."""
    options = {
        spelling: parameter
        for parameter in command.params
        if parameter.param_type_name == "option"
        for spelling in (*parameter.opts, *parameter.secondary_opts)
    }
    for subcommand in getattr(command, "commands", {}).values():
        options |= options_of(subcommand)
    return options


def takes_next_word(word: str, options: dict[str, Any]) -> bool:
    # As in kubectl, a bare --dry-run means client, and its value must be attached.
    return word in options and not options[word].is_flag and word != "--dry-run"


def find_command(words: Sequence[str]) -> tuple[str, Any, list[str]]:
    """The command's name, its parser and its arguments. Its flags may come before its name."""
    for index, word in enumerate(words):
        before = words[index - 1] if index else ""
        if word in COMMANDS:
            command = load_command(word)
            if not takes_next_word(before, options_of(command)):
                return word, command, _normalised([*words[:index], *words[index + 1 :]], command)
        elif not word.startswith("-") and not (before.startswith("-") and split_flag(before)[1] is None):
            raise UsageError(
                f'unknown command "{word}".{did_you_mean(word, COMMANDS)}', "See: kubectl apf --help"
            )
    raise UsageError("no command given.", "See: kubectl apf --help")


def _normalised(words: list[str], command: Any) -> list[str]:
    options = options_of(command)
    subcommands = getattr(command, "commands", None)
    result: list[str] = []
    remaining = iter(words)
    for word in remaining:
        name, value = split_flag(word)
        if word == "--":
            result += [word, *remaining]
        elif word == "--dry-run":
            result.append("--dry-run=client")
        elif takes_next_word(word, options):
            following = next(remaining, None)
            result += [word] if following is None else [word, following]
        elif name in options and value is not None and not options[name].is_flag:
            result += [name, value]
        elif name in options and word.startswith(f"{name}="):
            result += [name] if parse_switch(name, value) else options[name].secondary_opts[:1]
        elif subcommands and not word.startswith("-"):
            result.insert(0, SUBCOMMAND_ALIASES.get(word, word))
            subcommands = None
        else:
            result.append(word)
    return result
