"""Help and usage errors, laid out and worded as kubectl's are."""

import re
from collections.abc import Iterable
from typing import Any

from kubectl_apf.cli.arguments import BARE_VALUES, CommandLine
from kubectl_apf.cli.commands import SECTIONS, choices_of, parameters_of, subcommands_of, summary_of
from kubectl_apf.errors import did_you_mean

_WIDTH = 100
_GLOBAL_FLAGS_HINT = 'Use "kubectl apf options" for the connection flags, which every command takes.'


def help_for(line: CommandLine) -> list[str]:
    if line.command is None:
        return _overview()
    command, subcommands = line.command, subcommands_of(line.command)
    arguments = [each for each in parameters_of(command, "argument") if not each.hidden]
    options = [each for each in parameters_of(command, "option") if not each.hidden]
    operands = ["SUBCOMMAND"] if subcommands else map(_operand, arguments)
    more = [f'Use "{line.title} SUBCOMMAND --help" for more on a subcommand.'] if subcommands else []
    return [
        *_description(command.help or ""),
        *_listing("Available Commands", {name: summary_of(each) for name, each in subcommands.items()}),
        *_entries("Arguments", [(_placeholder(each), each) for each in arguments if each.help]),
        *_entries("Options", [(_spelling(each), each) for each in options]),
        "Usage:",
        "  " + " ".join((line.title, *operands, "[options]")),
        "",
        *more,
        _GLOBAL_FLAGS_HINT,
    ]


def _overview() -> list[str]:
    return [
        "Inspect, explain and safely change Kubernetes API Priority and Fairness.",
        "",
        "Examples:",
        "  # Clients get 429s: is it APF, and who causes it?",
        "  kubectl apf check",
        "  # Try it with no cluster",
        "  kubectl apf get --from builtin",
        "",
        *(row for title, section in SECTIONS.items() for row in _listing(title, section)),
        "Usage:",
        "  kubectl apf COMMAND [options]",
        "",
        'Use "kubectl apf COMMAND --help" for more on a command.',
        _GLOBAL_FLAGS_HINT,
    ]


def _wrapped(text: str, indent: str = "") -> list[str]:
    from textwrap import wrap

    words = " ".join(text.split())
    return wrap(words, _WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)


def _description(docstring: str) -> list[str]:
    lines: list[str] = []
    for paragraph in docstring.strip().split("\n\n"):
        as_written = paragraph.startswith(("\b", " ", "Examples:"))
        lines += [*(paragraph.removeprefix("\b\n").splitlines() if as_written else _wrapped(paragraph)), ""]
    return lines


def _listing(title: str, summaries: dict[str, str]) -> list[str]:
    rows = [f"  {name:<15} {summary}" for name, summary in summaries.items()]
    return [f"{title}:", *rows, ""] if rows else []


def _entries(title: str, entries: Iterable[tuple[str, Any]]) -> list[str]:
    rows = []
    for name, parameter in entries:
        sentences = [
            parameter.help or "",
            _one_of(parameter) if parameter.metavar else "",
            _default(parameter),
        ]
        rows += [f"    {name}:", *_wrapped(" ".join(sentences), " " * 8), ""]
    return [f"{title}:", *rows] if rows else []


def _one_of(parameter: Any) -> str:
    return f"One of: {', '.join(choices)}." if (choices := choices_of(parameter)) else ""


def _default(parameter: Any) -> str:
    if parameter.required:
        return "Required." if parameter.param_type_name == "option" else ""
    default = getattr(parameter.default, "value", parameter.default)
    if not default or not parameter.show_default or "default:" in (parameter.help or "").lower():
        return ""
    return f"Default: {str(default).lower() if default is True else default}."


def _placeholder(parameter: Any) -> str:
    return str(
        parameter.metavar or "|".join(choices_of(parameter)) or parameter.name.upper().replace("_", "-")
    )


def _operand(argument: Any) -> str:
    text = _placeholder(argument)
    if argument.nargs != 1 and "..." not in text:
        text += "..."
    return text if argument.required or text.startswith("[") else f"[{text}]"


def _long_name(option: Any) -> str:
    return str(max(option.opts, key=len))


def _spelling(option: Any) -> str:
    names = ", ".join([*sorted(option.opts, key=len), *option.secondary_opts])
    if option.is_flag:
        return names
    value = _placeholder(option)
    return f"{names}[={value}]" if _long_name(option) in BARE_VALUES else f"{names}={value}"


def parser_complaint(error: Any, line: CommandLine) -> str:
    """What the parser refused, with the value and the valid ones named."""
    parameter = getattr(error, "param", None)
    if parameter is None:
        said = " ".join(error.format_message().split())
        said = re.sub(r"^Got unexpected extra argument\S* \((.*)\)$", r"unexpected arguments: \1", said)
        return said[:1].lower() + said[1:]
    is_option = parameter.param_type_name == "option"
    name = _long_name(parameter) if is_option else parameter.metavar or parameter.name.upper()
    if not error.message:
        return f"{name} is required. {_one_of(parameter)}".strip()
    typed = [value or "" for flag, value in line.flags if flag in parameter.opts]
    if not is_option:
        typed = list(line.operands[parameters_of(line.command, "argument").index(parameter) :])
        typed = typed if parameter.nargs != 1 else typed[:1]
    choices = choices_of(parameter)
    if wrong := [each for each in typed if choices and each not in choices]:
        hint = did_you_mean(wrong[-1], choices)
        return f'invalid argument "{wrong[-1]}" for {name}. {_one_of(parameter)}{hint}'
    reason = re.sub(r"^Input should|, unable to parse.*", "", error.message)
    reason = f"it must{reason}" if reason.startswith(" ") else reason
    value = f' "{typed[0]}"' if len(typed) == 1 else ""
    return f"invalid argument{value} for {name}: {reason}"
