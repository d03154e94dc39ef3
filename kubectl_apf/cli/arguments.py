"""A command line, read by kubectl's rules. Running, help and completion all start from here."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kubectl_apf.cli.commands import COMMANDS, load_command, parameters_of, subcommands_of
from kubectl_apf.cli.global_options import (
    GLOBAL_FLAGS,
    connection_flags,
    connection_words,
    global_name,
)
from kubectl_apf.errors import UsageError, did_you_mean, nearest
from kubectl_apf.kube.connection_flags import ConnectionFlags
from kubectl_apf.quoting import shell_line

_HELP = ("-h", "--help")
# As in kubectl, these stand alone, and any other value must be attached with "=".
BARE_VALUES = {"--dry-run": "client"}
_NUMBER = re.compile(r"-[0-9.]")


class Flag(NamedTuple):
    name: str
    value: str | None
    """None for a switch that stands alone, or for a value that is missing."""


class CommandLine(NamedTuple):
    path: tuple[str, ...]
    """Such as ("explain", "request"). It ends where no known command follows."""
    parsers: tuple[Any, ...]
    flags: tuple[Flag, ...]
    operands: tuple[str, ...]

    @property
    def command(self) -> Any:
        return self.parsers[-1] if self.parsers else None

    @property
    def title(self) -> str:
        return " ".join(("kubectl apf", *self.path))

    @property
    def options(self) -> dict[str, Any]:
        return _options_of(self.command) if self.command else {}

    @property
    def asks_for_help(self) -> bool:
        return any(flag.name in _HELP for flag in self.flags)

    @property
    def unfinished_flag(self) -> str | None:
        """The last flag, if it still needs its value."""
        last = self.flags[-1] if self.flags else None
        return last.name if last and last.value is None and _takes_value(last.name, self.options) else None

    def connection(self) -> ConnectionFlags:
        options = self.options
        named = ((global_name(name), value) for name, value in self.flags if name not in options)
        return connection_flags((name, value) for name, value in named if name)


def read_command_line(
    words: Sequence[str], path: tuple[str, ...] = (), parsers: tuple[Any, ...] = ()
) -> CommandLine:
    """Flags may come before the command, so each word that names one is tried as the command."""
    names = subcommands_of(parsers[-1]) if parsers else COMMANDS
    for index, word in enumerate(words):
        if meaning := _meaning(word, names):
            name, *rest = meaning
            deeper = (*path, name), (*parsers, names[name] if parsers else load_command(name))
            before = _read(words[:index], *deeper)
            if not before.operands and not before.unfinished_flag:
                return read_command_line([*words[:index], *rest, *words[index + 1 :]], *deeper)
    line = _read(words, path, parsers)
    if path == ("explain",) and _is_word(line.operands, names):
        return _read(words, (*path, "word"), (*parsers, names["word"]))
    return line


def _is_word(operands: Sequence[str], subcommands: Mapping[str, Any]) -> bool:
    """Whether `explain` was given something to look up, and not a mistyped subcommand."""
    if not operands:
        return False
    from difflib import get_close_matches

    from kubectl_apf.explain.word import UID

    if len(operands) > 1:
        # A log line without its quotes.
        return any(map(UID.search, operands))
    return not get_close_matches(operands[0], subcommands, cutoff=0.85)


def _meaning(word: str, names: Mapping[str, Any]) -> tuple[str, ...]:
    """A subcommand that is a kind goes by all of the kind's names, and may be written KIND/NAME."""
    if word in names:
        return (word,)
    if "flowschema" in names:
        from kubectl_apf.cli.common_options import kind_named

        kind, slash, name = word.partition("/")
        for subcommand in names:
            if kind_named(kind) and kind_named(kind) == kind_named(subcommand):
                return (subcommand, name) if slash else (subcommand,)
    return ()


def _options_of(command: Any) -> dict[str, Any]:
    """Every spelling of every flag of a command and of its subcommands."""
    options = {
        spelling: option
        for option in parameters_of(command, "option")
        for spelling in (*option.opts, *option.secondary_opts)
    }
    for subcommand in subcommands_of(command).values():
        options |= _options_of(subcommand)
    return options


def _takes_value(name: str, options: Mapping[str, Any]) -> bool | None:
    """None for a flag that is not known."""
    if name in options:
        return not options[name].is_flag
    if known := global_name(name):
        return not GLOBAL_FLAGS[known].switch
    return False if name in _HELP else None


def _read(words: Sequence[str], path: tuple[str, ...], parsers: tuple[Any, ...]) -> CommandLine:
    options = _options_of(parsers[-1]) if parsers else {}
    flags: list[Flag] = []
    operands: list[str] = []
    ahead = list(reversed(words))
    while ahead:
        word = ahead.pop()
        if word == "--":
            operands += reversed(ahead)
            break
        if word == "-" or not word.startswith("-") or _NUMBER.match(word):
            operands.append(word)
            continue
        name, value = _split(word)
        takes_value = _takes_value(name, options)
        if takes_value is False and value and not word.startswith(f"{name}=") and len(name) == 2:
            ahead.append(f"-{value}")  # Short switches may be run together, as in -Ay.
            value = None
        elif name in BARE_VALUES and value is None:
            value = BARE_VALUES[name]
        elif global_name(name) == "--v" and value is None and not (ahead and ahead[-1].isdecimal()):
            value = "6"
        elif takes_value and value is None and ahead and not _is_long_flag(ahead[-1], options):
            value = ahead.pop()
        flags.append(Flag(name, value))
    return CommandLine(path, parsers, tuple(flags), tuple(operands))


def _is_long_flag(word: str, options: Mapping[str, Any]) -> bool:
    """Unlike kubectl: with $NS unset, `-n $NS --dry-run` must not become a real write."""
    return word.startswith("--") and _takes_value(_split(word).name, options) is not None


def _split(word: str) -> Flag:
    """--output=json, -ojson and -o=json all have their value attached."""
    if word.startswith("--"):
        name, equals, value = word.partition("=")
        return Flag(name.replace("_", "-"), value if equals else None)
    return Flag(word[:2], word[2:].removeprefix("=") if word[2:] else None)


def refuse_unknown(line: CommandLine) -> None:
    """Refuse commands and flags that do not exist. Values are never quoted: one may be a token."""
    options = line.options
    unknown = [name for name, _ in line.flags if _takes_value(name, options) is None]
    names = subcommands_of(line.command) if line.command else COMMANDS
    if names and line.operands:
        # After a flag that is not known, an operand may be that flag's value.
        words = [word for word in line.operands if nearest(word, names)] if unknown else line.operands
        if words and words[0] not in names:
            raise UsageError(
                f'unknown command "{words[0]}" for "{line.title}".{did_you_mean(words[0], names)}'
            )
    if unknown:
        known = [name for name in (*options, *GLOBAL_FLAGS, "--help") if name.startswith("--")]
        hint = did_you_mean(unknown[0], known) if len(unknown[0]) > 2 else ""
        raise UsageError(f"unknown flag: {unknown[0]}.{hint}" if hint else f"unknown flag: {unknown[0]}")
    for name, value in line.flags:
        if value is None and _takes_value(name, options):
            raise UsageError(f"flag needs an argument: {name}")


def without_credentials(line: CommandLine) -> str:
    """The command as a report may quote it."""
    options, connection = line.options, line.connection()
    words = [_without_secrets(word) for word in line.operands]
    for name, value in line.flags:
        if name in options and value is None:
            words.append(name)
        elif name in options and value is not None:
            shown = _without_secrets(value)
            words += [f"{name}={shown}"] if options[name].is_flag else [name, shown]
    if connection.namespace:
        words += ["-n", connection.namespace]
    return f"{line.title} {shell_line([*words, *connection_words(connection)])}"


def _without_secrets(word: str) -> str:
    """A URL may hold one before its host, or in its query."""
    scheme, separator, rest = word.partition("://")
    if not separator:
        return word
    return scheme + separator + re.sub(r".*@", "", re.sub(r"[^@]*[?#].*@.*|[?#].*", "", rest))
