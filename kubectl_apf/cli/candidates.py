"""The values that completion offers for each metavar. Only those that name objects ever connect."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

from kubectl_apf.cli.arguments import CommandLine
from kubectl_apf.sources.connection_flags import UNATTENDED_SECONDS

if TYPE_CHECKING:
    from kubectl_apf.cli.session import Session

Candidates = Mapping[str, str]
"""Each value, with its description."""
T = TypeVar("T")

_KINDS = {"flowschema": "FLOWSCHEMA", "prioritylevel": "LEVEL"}
_STANDARD_INPUT = ("-", "/dev/stdin")


def candidates_for(slots: list[str], partial: str, line: CommandLine) -> Candidates:
    """A slot is a literal word, or a placeholder in capitals."""
    found: dict[str, str] = {}
    for slot in slots:
        found |= _values(slot, partial, line) if slot.isupper() else {slot: ""}
    return found


def _values(placeholder: str, partial: str, line: CommandLine) -> Candidates:
    match placeholder:
        case "LEVEL" | "FLOWSCHEMA":
            return _names(placeholder, line)
        case "LEVEL=SHARES" if not line.operands:
            return _names("LEVEL", line)
        case "LEVEL=SHARES" if "=" in line.operands[0]:
            return {f"{name}=": about for name, about in _names("LEVEL", line).items()}
        case "KIND/NAME" if "/" in partial:
            kind = partial.partition("/")[0]
            return {f"{kind}/{name}": about for name, about in _names(_named_by(kind), line).items()}
        case "KIND/NAME":
            return {f"{kind}/": "" for kind in _KINDS}
        case "NAME" if line.path == ("get",) and line.operands:
            names = _names(_named_by(line.operands[0]), line)
            return {name: about for name, about in names.items() if name not in line.operands}
        case "SOURCE":
            return _sources(partial)
        case "RULE":
            from kubectl_apf.analysis.lint import RULES

            earlier = partial[: partial.rfind(",") + 1]
            return {earlier + name: summary for name, (_, summary) in RULES.items()}
        case "CONTEXT" | "CLUSTER" | "KUBECONFIG-USER":
            from kubectl_apf.sources.kubeconfig_files import read_kubeconfig

            config = read_kubeconfig(line.connection())
            sections = {"CONTEXT": config.contexts, "CLUSTER": config.clusters}
            return dict.fromkeys(sections.get(placeholder, config.users), "")
        case "VERB":
            from kubectl_apf.flowcontrol.requests import VERBS

            return dict.fromkeys(VERBS, "")
        case "RESOURCE":
            from kubectl_apf.sources.discovery import builtin_resources

            return {resource.name: "" for resource in builtin_resources()}
        case "NAMESPACE":
            return dict.fromkeys(_listed("namespaces", line), "")
        case "NS:NAME" if ":" in partial:
            namespace = partial.partition(":")[0]
            accounts = _listed(f"namespaces/{quote(namespace, safe='')}/serviceaccounts", line)
            return {f"{namespace}:{name}": "" for name in accounts}
        case "NS:NAME":
            return {f"{name}:": "" for name in _listed("namespaces", line)}
    return {}


def _listed(path: str, line: CommandLine) -> list[str]:
    return [
        item["metadata"]["name"]
        for item in _ask(line, lambda session: session.client.list(f"/api/v1/{path}"))
    ]


def _named_by(word: str) -> str:
    from kubectl_apf.cli.flags import kind_named

    if word.removesuffix("s") == "seat":
        return "LEVEL"
    return next((name for kind, name in _KINDS.items() if kind_named(kind) == kind_named(word)), "")


def _names(placeholder: str, line: CommandLine) -> Candidates:
    if not placeholder:
        return {}
    configuration = _ask(line, lambda session: session.load(seats=False, keep_flaws=True).configuration)
    if placeholder == "LEVEL":
        levels = configuration.levels.items()
        return {name: "exempt" if level.exempt else f"{level.shares} shares" for name, level in levels}
    schemas = configuration.schemas.items()
    return {name: f"precedence {schema.precedence}, to {schema.level}" for name, schema in schemas}


def _sources(partial: str) -> Candidates:
    from kubectl_apf.sources.builtin import NAMES

    if not any(name.startswith(partial) for name in NAMES):
        return {}
    # Shells offer files only when there is nothing else.
    files = [entry.name + "/" * entry.is_dir() for entry in os.scandir() if not entry.name.startswith(".")]
    return dict.fromkeys((*NAMES, *sorted(files)), "")


def _ask(line: CommandLine, question: Callable[["Session"], T]) -> T:
    """In silence, and within a time limit that holds even when a name lookup or a named pipe blocks."""
    import logging
    from concurrent.futures import Future

    from kubectl_apf.cli.session import Session
    from kubectl_apf.sources.background import start

    logging.getLogger("kubectl_apf").handlers = [logging.NullHandler()]
    flags = line.connection()._replace(unattended=True, request_timeout=UNATTENDED_SECONDS)
    if line.path[:1] == ("explain",):
        flags = flags._replace(as_user="", as_groups=(), as_uid="")
    source = next((value for name, value in reversed(line.flags) if name == "--from"), None)
    files = [value for name, value in line.flags if name in ("-f", "--filename") and value]
    if source in _STANDARD_INPUT:
        raise EOFError("standard input is the user's terminal")
    session = Session(flags, source, [each for each in files if each not in _STANDARD_INPUT])
    if session.live:
        _ = session.client  # On this thread, so that a slow credential plugin is ended and not left behind.
    answer: Future[T] = Future()

    def work() -> None:
        try:
            answer.set_result(question(session))
        except Exception as error:
            answer.set_exception(error)

    start(work)
    return answer.result(UNATTENDED_SECONDS)
