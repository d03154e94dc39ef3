"""From a command line to the values that its function takes.

Typer declares the parameters. It would also convert them, but it loads pydantic for that, which doubles a short run.
"""

import glob
import os
from collections.abc import Sequence
from typing import Any

from kubectl_apf.cli.arguments import CommandLine
from kubectl_apf.cli.commands import choices_of, parameters_of, range_of, type_of
from kubectl_apf.cli.global_options import parse_switch
from kubectl_apf.cli.usage import name_of, one_of
from kubectl_apf.errors import UsageError, did_you_mean

# The placeholders of the parameters that name files.
_PATHS = ("FILE", "FILE.zip", "LOG...", "SOURCE")


def values_of(line: CommandLine) -> dict[str, Any]:
    """By parameter. One that was not given is left to its default."""
    given = _option_words(line) | _operand_words(line)
    values = {}
    for parameter in line.command.params:
        if words := given.get(parameter.name):
            found = [_value(item, parameter) for word in words for item in _expanded(word, parameter)]
            values[parameter.name] = found if _takes_several(parameter) else found[-1]
        elif parameter.required:
            raise UsageError(f"{name_of(parameter)} is required. {one_of(parameter)}".strip())
    return values | _switches(line)


def _option_words(line: CommandLine) -> dict[str, list[str]]:
    options, words = line.options, dict[str, list[str]]()
    for name, value in line.flags:
        if name in options and not options[name].is_flag:
            words.setdefault(options[name].name, []).append(value or "")
    return words


def _switches(line: CommandLine) -> dict[str, bool]:
    """A switch may have a second spelling that turns it off."""
    options = line.options
    return {
        options[name].name: parse_switch(name, value) == (name in options[name].opts)
        for name, value in line.flags
        if name in options and options[name].is_flag
    }


def _operand_words(line: CommandLine) -> dict[str, Sequence[str]]:
    left, words = line.operands, dict[str, Sequence[str]]()
    for argument in parameters_of(line.command, "argument"):
        count = len(left) if _takes_several(argument) else 1
        words[argument.name], left = left[:count], left[count:]
    if left:
        raise UsageError(f"unexpected arguments: {' '.join(left)}")
    return words


def _takes_several(parameter: Any) -> bool:
    return bool(parameter.multiple or parameter.nargs != 1)


def _expanded(word: str, parameter: Any) -> list[str]:
    """No shell expands -f=*.yaml, and those of Windows expand neither a pattern nor ~."""
    if parameter.metavar not in _PATHS or os.path.lexists(word):
        return [word]
    path = os.path.expanduser(word)
    return (_takes_several(parameter) and sorted(glob.glob(path))) or [path]


def _value(word: str, parameter: Any) -> Any:
    invalid = f'invalid argument "{word}" for {name_of(parameter)}'
    kind, choices = type_of(parameter), choices_of(parameter)
    if choices and word not in choices:
        raise UsageError(f"{invalid}. {one_of(parameter)}{did_you_mean(word, choices)}")
    try:
        value = kind(word)
    except ValueError:
        raise UsageError(f"{invalid}: it must be a valid {'integer' if kind is int else 'number'}") from None
    least, most = range_of(parameter)
    if least is not None and value < least:
        raise UsageError(f"{invalid}: it must be greater than or equal to {least}")
    if most is not None and value > most:
        raise UsageError(f"{invalid}: it must be less than or equal to {most}")
    return value
