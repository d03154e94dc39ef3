"""Help, laid out and worded as kubectl's is."""

from collections.abc import Iterable
from typing import Any

from kubectl_apf.cli.arguments import BARE_VALUES, CommandLine
from kubectl_apf.cli.commands import SECTIONS, choices_of, parameters_of, subcommands_of, summary_of
from kubectl_apf.cli.global_options import GLOBAL_FLAGS

# The same in a pipe, which often ends in a pager on the same terminal.
_WIDTH = 80
_GLOBAL_FLAGS_HINT = 'Use "kubectl apf options" for the connection flags, which every command takes.'


def help_for(line: CommandLine) -> list[str]:
    if line.command is None:
        return _overview()
    command, subcommands = line.command, subcommands_of(line.command)
    arguments = [argument for argument in parameters_of(command, "argument") if not argument.hidden]
    options = [option for option in parameters_of(command, "option") if not option.hidden]
    operands = ["SUBCOMMAND"] if subcommands else map(_operand, arguments)
    more = [f'Use "{line.title} SUBCOMMAND --help" for more on a subcommand.'] if subcommands else []
    return [
        *_description(command.help or ""),
        *_listing("Available Commands", {name: summary_of(child) for name, child in subcommands.items()}),
        *_entries(
            "Arguments", [(_placeholder(argument), argument) for argument in arguments if argument.help]
        ),
        *_entries("Options", [(_spelling(option), option) for option in options]),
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


def global_flags_help() -> list[str]:
    flags = {f"{flag.short}, {name}".removeprefix(", "): flag.help for name, flag in GLOBAL_FLAGS.items()}
    return ['These flags work anywhere after "apf":', "", *_hanging(flags, max(map(len, flags)) + 2)]


def _wrapped(text: str, indent: str = "", label: str = "") -> list[str]:
    from textwrap import wrap

    words = " ".join(text.split())
    return wrap(
        words,
        _WIDTH,
        initial_indent=label.ljust(len(indent)),
        subsequent_indent=indent,
        break_on_hyphens=False,
    )


def _description(docstring: str) -> list[str]:
    lines: list[str] = []
    for paragraph in docstring.strip().split("\n\n"):
        as_written = paragraph.startswith(("\b", " ", "Examples:"))
        lines += [*(paragraph.removeprefix("\b\n").splitlines() if as_written else _wrapped(paragraph)), ""]
    return lines


def _hanging(descriptions: dict[str, str], name_width: int) -> list[str]:
    """Two columns, of which the second wraps."""
    indent = " " * (name_width + 3)
    return [row for name, text in descriptions.items() for row in _wrapped(text, indent, f"  {name}")]


def _listing(title: str, summaries: dict[str, str]) -> list[str]:
    rows = _hanging(summaries, 15)
    return [f"{title}:", *rows, ""] if rows else []


def _entries(title: str, entries: Iterable[tuple[str, Any]]) -> list[str]:
    rows = []
    for name, parameter in entries:
        sentences = [
            parameter.help or "",
            one_of(parameter) if parameter.metavar else "",
            _default(parameter),
        ]
        rows += [f"    {name}:", *_wrapped(" ".join(sentences), " " * 8), ""]
    return [f"{title}:", *rows] if rows else []


def one_of(parameter: Any) -> str:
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


def name_of(parameter: Any) -> str:
    """As an error names it."""
    if parameter.param_type_name == "option":
        return _long_name(parameter)
    return str(parameter.metavar or parameter.name.upper())
