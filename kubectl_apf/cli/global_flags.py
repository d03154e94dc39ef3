"""kubectl's global flags. They are taken out of the arguments first, so they work in any position."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from kubectl_apf.errors import UsageError
from kubectl_apf.flowcontrol.durations import parse_duration
from kubectl_apf.sources.connection_flags import DEFAULT_TIMEOUT, ConnectionFlags


class GlobalFlag(NamedTuple):
    field: str
    """The field of ConnectionFlags. Empty for a flag that is accepted and has no effect here."""
    help: str
    short: str = ""
    switch: bool = False


GLOBAL_FLAGS = {
    "--as": GlobalFlag("as_user", "User to impersonate. In explain: the user in question"),
    "--as-group": GlobalFlag("as_groups", "Group to impersonate; repeatable. In explain: that user's group"),
    "--as-uid": GlobalFlag("as_uid", "UID to impersonate"),
    "--cache-dir": GlobalFlag("", "No effect: nothing is cached"),
    "--certificate-authority": GlobalFlag("certificate_authority", "File with the server's CA certificate"),
    "--client-certificate": GlobalFlag("client_certificate", "File with the client's certificate"),
    "--client-key": GlobalFlag("client_key", "File with the client's key"),
    "--cluster": GlobalFlag("cluster", "The kubeconfig cluster to use"),
    "--context": GlobalFlag("context", "The kubeconfig context to use"),
    "--disable-compression": GlobalFlag("disable_compression", "Do not ask for gzip", switch=True),
    "--insecure-skip-tls-verify": GlobalFlag(
        "insecure_skip_tls_verify", "Do not check the server's certificate", switch=True
    ),
    "--kubeconfig": GlobalFlag("kubeconfig", "The one kubeconfig file to use"),
    "--namespace": GlobalFlag("namespaces", "Namespace of the request in explain, create and isolate", "-n"),
    "--request-timeout": GlobalFlag("request_timeout", "Time limit for each request; 30s when unset or 0"),
    "--server": GlobalFlag("server", "Address of the API server", "-s"),
    "--tls-server-name": GlobalFlag("tls_server_name", "Name to expect in the server's certificate"),
    "--token": GlobalFlag("token", "Bearer token"),
    "--user": GlobalFlag("user", "The kubeconfig user to use"),
    "--v": GlobalFlag("verbosity", "Trace requests on stderr, without credentials", "-v"),
}
_SHORT = {flag.short: name for name, flag in GLOBAL_FLAGS.items() if flag.short}


def split_flag(word: str) -> tuple[str, str | None]:
    """A flag's name and its attached value: --output=json, -ojson and -o=json all have one."""
    if word.startswith("--"):
        name, equals, value = word.partition("=")
        return name, value if equals else None
    if word.startswith("-") and len(word) > 2:
        return word[:2], word[2:].removeprefix("=")
    return word, None


def parse_switch(name: str, value: str | None) -> bool:
    if value is not None and value.lower() not in ("1", "t", "true", "0", "f", "false"):
        raise UsageError(f'{name} takes true or false, not "{value}"')
    return value is None or value.lower() in ("1", "t", "true")


def take_global_flags(arguments: Sequence[str]) -> tuple[ConnectionFlags, list[str]]:
    """The global flags, and the arguments that remain."""
    values: dict[str, Any] = {}
    rest: list[str] = []
    words = list(reversed(arguments))
    while words and words[-1] != "--":
        word = words.pop()
        name, value = split_flag(word)
        name = _SHORT.get(name) or name.replace("_", "-")
        if (flag := GLOBAL_FLAGS.get(name)) is None:
            rest.append(word)
            continue
        if flag.field == "verbosity" and value is None and not (words and words[-1].isdecimal()):
            value = "6"
        if value is None and not flag.switch:
            if not words:
                raise UsageError(f"{name} needs a value")
            value = words.pop()
        if flag.field:
            values[flag.field] = _parse(name, flag, value, values.get(flag.field, ()))
    return ConnectionFlags(**values), [*rest, *reversed(words)]


def _parse(name: str, flag: GlobalFlag, value: str | None, earlier: Any) -> Any:
    if flag.switch or value is None:
        return parse_switch(name, value)
    if flag.field in ("as_groups", "namespaces"):
        return (*earlier, value)
    if flag.field == "verbosity":
        if not value.isdecimal():
            raise UsageError(f'-v takes a number, not "{value}"')
        return int(value)
    if flag.field == "request_timeout":
        return seconds(name, value) or DEFAULT_TIMEOUT
    return value


def seconds(flag: str, value: str) -> float:
    """A flag's duration. As in kubectl, a bare number means seconds."""
    duration = parse_duration(value if value[-1:].isalpha() else f"{value}s")
    if duration is None:
        raise UsageError(f'{flag} takes a duration such as 30s or 2m, not "{value}"')
    return duration
