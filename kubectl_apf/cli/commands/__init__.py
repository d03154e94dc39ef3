"""Every command's name and summary. A command's module loads only when it is used, to keep start-up short."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import typer

Function = TypeVar("Function", bound=Callable[..., None])

SECTIONS = {
    "Inspect": {
        "get": "Show FlowSchemas, priority levels and each level's seats",
        "explain": "Explain where a request lands, or what a schema, level or client gets",
        "lint": "Find what is invalid, shadowed or risky",
        "diff": "Show the seats and the traffic that manifests, or another configuration, would move",
    },
    "Observe": {
        "top": "Show who holds the seats right now",
        "check": "Say whether APF is throttling anyone, why, and what to do",
        "audit": "Show who was throttled, from audit logs",
        "capacity": "Show how close each level came to its seats, and when it throttled",
        "generate": "Print alerting rules or a Grafana dashboard for APF",
        "capture": "Save what is needed to diagnose this cluster later, somewhere else",
    },
    "Predict": {
        "simulate": "Replay audit logs to predict what a change would do",
        "recommend": "Find the smallest change that ends the 429s",
    },
    "Change": {
        "set-shares": "Change the shares of priority levels",
        "set-level": "Change a level's lending, borrowing and queuing",
        "create": "Create a FlowSchema that wins, or a priority level",
        "isolate": "Give one client a priority level of its own",
        "apply": "Write manifests, with a preview, the guards and one undo for all",
        "autoupdate": "Show or set whether the server resets a stock object",
        "undo": "List this tool's changes, or take one back",
    },
    "Other": {
        "completion": "Print the completion script for a shell",
        "options": "List the kubectl flags that every command takes",
        "version": "Print the version",
    },
}
COMMANDS = {name: summary for section in SECTIONS.values() for name, summary in section.items()}
# These follow `kubectl diff`: 1 means that something was found, so a failure is 2.
FINDING_COMMANDS = ("lint", "diff", "check")


def new_app(help: str | None = None) -> "typer.Typer":
    import typer

    return typer.Typer(help=help, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def command(app: "typer.Typer", name: str) -> Callable[[Function], Function]:
    """Register a function. Its docstring is the help; a paragraph after a lone \\b keeps its line breaks.

    A parameter whose type is a NamedTuple of options, such as WriteOptions, stands for all of them.
    """

    def register(function: Function) -> Function:
        app.command(name)(_with_groups_spread(function))
        return function

    return register


def _with_groups_spread(function: Callable[..., None]) -> Callable[..., None]:
    """Typer has no option groups, so it is shown a function that takes each group's fields one by one."""
    from inspect import Parameter, Signature, signature

    groups: dict[str, Any] = {}
    parameters: list[Parameter] = []
    for parameter in signature(function).parameters.values():
        group = parameter.annotation
        if isinstance(group, type) and issubclass(group, tuple):
            groups[parameter.name] = group
            parameters += signature(group).parameters.values()
        else:
            parameters.append(parameter)

    def spread(**values: Any) -> None:
        gathered = {name: group(*map(values.pop, group._fields)) for name, group in groups.items()}
        function(**values, **gathered)

    spread.__doc__ = function.__doc__
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    by_keyword = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters]
    spread.__signature__ = Signature(by_keyword)  # type: ignore[attr-defined]
    return spread


def load_command(name: str) -> Any:
    """The parser of a command, from the `app` in the module of its name."""
    import typer

    module = import_module(f"kubectl_apf.cli.commands.{name.replace('-', '_')}")
    return typer.main.get_command(module.app)


def subcommands_of(command: Any) -> dict[str, Any]:
    return getattr(command, "commands", {})


def parameters_of(command: Any, kind: str) -> list[Any]:
    """A command's own "option" or "argument" parameters."""
    return [parameter for parameter in command.params if parameter.param_type_name == kind]


def choices_of(parameter: Any) -> list[str]:
    # Typer has no documented way to ask for these three. The tests of help and of usage errors pin this one.
    return [str(choice) for choice in parameter.type_descriptor.choices or ()]


def type_of(parameter: Any) -> Any:
    """Of one value: str, int, float or a StrEnum."""
    return parameter.type_descriptor.item_type


def range_of(parameter: Any) -> tuple[int | None, int | None]:
    declared = parameter.type_descriptor.parameter_info
    return declared.min, declared.max


def summary_of(command: Any) -> str:
    return " ".join((command.help or "").partition("\n\n")[0].split()).removesuffix(".")
