"""kubectl's ways of writing a command line, its help and its usage errors."""

import re
import shlex
import subprocess
from typing import Annotated, NamedTuple

import pytest
import typer

from kubectl_apf.cli.arguments import read_command_line, refuse_unknown
from kubectl_apf.cli.commands import COMMANDS, command, load_command, new_app, subcommands_of, type_of
from kubectl_apf.cli.global_options import GLOBAL_FLAGS, connection_words
from kubectl_apf.cli.values import values_of
from kubectl_apf.kube.connection_flags import ConnectionFlags
from tests.harness.binaries import NEWEST, kubernetes_binaries


def read(text):
    return read_command_line(shlex.split(text))


def too_wide(text):
    return [line for line in text.splitlines() if len(line) > 80]


def paths(name):
    return [(name,), *((name, subcommand) for subcommand in subcommands_of(load_command(name)))]


@pytest.mark.parametrize(
    ("text", "path", "values"),
    [
        ("get -o json", "get", {"output": "json"}),
        ("get -ojson", "get", {"output": "json"}),
        ("get -o=yaml -o=json", "get", {"output": "json"}),
        ("--output=json get fs", "get", {"output": "json", "what": "fs"}),
        ("--from lint get", "get", {"source": "lint"}),
        ("--context get --user=top lint", "lint", {}),
        ("get --no_headers", "get", {"no_headers": True}),
        ("get --no-headers --no-headers=false", "get", {"no_headers": False}),
        ("get -f - -f -n", "get", {"files": ["-", "-n"]}),
        ("get fs -- -o --context", "get", {"what": "fs", "names": ["-o", "--context"]}),
        ("get --replicas 3", "get", {"replicas": 3}),
        ("simulate a.log --scale 1.5", "simulate", {"logs": ["a.log"], "scale": 1.5}),
        ("-v get", "get", {}),
        ("-v 8 get", "get", {}),
        ("--dry-run set-shares a -5", "set-shares", {"dry_run": "client", "words": ["a", "-5"]}),
        (
            "set-shares a 5 --dry-run=server -yoyaml",
            "set-shares",
            {"dry_run": "server", "output": "yaml", "yes": True, "words": ["a", "5"]},
        ),
        ("isolate --username -sam", "isolate", {"usernames": ["-sam"]}),
        (
            "-A explain --from request request get x",
            "explain request",
            {"source": "request", "all_namespaces": True, "verb": "get", "target": "x"},
        ),
        ("explain plc x", "explain prioritylevel", {"name": "x"}),
        ("explain flowschema.flowcontrol.apiserver.k8s.io/x", "explain flowschema", {"name": "x"}),
        ("create fs fs --level a", "create flowschema", {"name": "fs", "level": "a"}),
    ],
)
def test_spellings_and_positions(text, path, values):
    line = read(text)
    refuse_unknown(line)
    assert (" ".join(line.path), values_of(line)) == (path, values)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_parameter_is_of_a_kind_that_is_converted(name):
    parser = load_command(name)
    for parameter in (found for one in (parser, *subcommands_of(parser).values()) for found in one.params):
        assert issubclass(type_of(parameter), str | int | float)
        assert not (parameter.callback or parameter.envvar or parameter.type_descriptor.parameter_info.parser)


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("-sx get -n=a --namespace b", {"server": "x", "namespaces": ("a", "b")}),
        ("get --as-group a,b --as_group=c", {"as_groups": ("a,b", "c")}),
        ("get --insecure-skip-tls-verify fs", {"insecure_skip_tls_verify": True}),
        ("get --insecure-skip-tls-verify --insecure-skip-tls-verify=0", {}),
        ("get --request-timeout 5", {"request_timeout": 5}),
        ("get --request-timeout=1m30s", {"request_timeout": 90}),
        ("get --request-timeout=0 --cache-dir x", {}),
        ("get -v", {"verbosity": 6}),
        ("get --v=8", {"verbosity": 8}),
        ("isolate --username -sam", {}),
    ],
)
def test_global_flags(text, fields):
    assert tuple(read(text).connection()) == tuple(ConnectionFlags(**fields))


def test_every_global_flag_of_kubectl_is_taken():
    listing = subprocess.run(
        [kubernetes_binaries(NEWEST) / "kubectl", "options"], capture_output=True, text=True
    )
    # No served release takes basic authentication, and here --username names a client.
    assert set(re.findall(r"(--[a-z-]+)=", listing.stdout)) - GLOBAL_FLAGS.keys() == {
        "--username",
        "--password",
    }


def test_printed_commands_repeat_the_connection_but_never_the_token():
    flags = read(
        "get --context=-x --as a --as-group b --as-group c --insecure-skip-tls-verify --token t"
    ).connection()
    assert tuple(read_command_line(connection_words(flags)).connection()) == tuple(flags._replace(token=""))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gte", 'unknown command "gte" for "kubectl apf". Did you mean "get"?'),
        ("-o json gte", 'unknown command "gte" for "kubectl apf". Did you mean "get"?'),
        ("explain reqest", 'unknown command "reqest" for "kubectl apf explain". Did you mean "request"?'),
        ("help nothing", 'unknown command "nothing" for "kubectl apf".'),
        ("get --tokn=hunter2", 'unknown flag: --tokn. Did you mean "--token"?'),
        ("--tokn hunter2 get", 'unknown flag: --tokn. Did you mean "--token"?'),
        ("get --form builtin", 'unknown flag: --form. Did you mean "--from"?'),
        ("get -z", "unknown flag: -z"),
        ("explain subject --verify", "unknown flag: --verify"),
        ("get -o", "flag needs an argument: -o"),
        ("set-shares system 5 --yes -n --dry-run", "flag needs an argument: -n"),
        ("get --context", "flag needs an argument: --context"),
        ("get -o jsn", 'invalid argument "jsn" for --output. One of: table, wide, json, yaml, name. Did you'),
        ("get --replicas many", 'invalid argument "many" for --replicas: it must be a valid integer'),
        ("get --replicas 0", 'invalid argument "0" for --replicas: it must be greater than or equal to 1'),
        (
            "get --replicas 1001",
            'invalid argument "1001" for --replicas: it must be less than or equal to 1000',
        ),
        ("simulate a.log --scale x", 'invalid argument "x" for --scale: it must be a valid number'),
        ("set-level x --queues 1.5", 'invalid argument "1.5" for --queues: it must be a valid integer'),
        ("undo fs/a --dry-run=x", 'invalid argument "x" for --dry-run. One of: none, client, server.'),
        ("create pl x", "--shares is required."),
        ("audit", "LOG... is required."),
        ("version now", "unexpected arguments: now"),
        ("get --no-headers=maybe", '--no-headers takes true or false, not "maybe"'),
        ("get --request-timeout=soon", "--request-timeout takes a duration such as 30s"),
        ("completion", "SHELL is required. One of: bash, zsh, fish."),
        ("set-level a --dry-run server", "unexpected arguments: server"),
        ("explain", '"kubectl apf explain" needs a subcommand.'),
        ("create --dry-run", '"kubectl apf create" needs a subcommand.'),
    ],
)
def test_usage_errors(apf, text, message):
    result = apf(*shlex.split(text))
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"error: {message}")
    assert "--help" in result.stderr
    assert "hunter2" not in result.stderr


def test_the_overview_lists_every_command(apf):
    overview = apf().stdout
    assert all(f"\n  {name} " in overview for name in COMMANDS)
    assert {apf(*words).stdout for words in (["-h"], ["--help"], ["help"], ["--context", "x"])} == {overview}


@pytest.mark.parametrize("word", ["--help", "options"])
def test_the_listings_fit_80_columns(apf, word):
    assert too_wide(apf(word).stdout) == []


def test_a_group_of_options_arrives_as_one_value():
    class Size(NamedTuple):
        width: Annotated[int, typer.Option("--width")] = 1
        height: Annotated[int, typer.Option("--height")] = 2

    app, calls = new_app(), []

    @command(app, "draw")
    def draw(shape: str, size: Size, filled: bool = False):
        calls.append((shape, size.width, size.height, filled))

    app(["--height", "5", "box", "--filled"], standalone_mode=False)
    assert calls == [("box", 1, 5, True)]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_a_usage_line_and_examples_that_parse(apf, name):
    for path in paths(name):
        shown = apf(*path, "-h")
        assert shown == apf("help", *path) == apf("--help", *path)
        assert (shown.returncode, shown.stderr) == (0, "")
        assert f"\nUsage:\n  kubectl apf {' '.join(path)} " in shown.stdout
        assert too_wide(shown.stdout) == []
        examples = shown.stdout.partition("\nExamples:\n")[2].partition("\n\n")[0].replace("\\\n", "")
        commands = re.findall(r"kubectl[ -]apf ([^|>)\n]+)", examples)
        assert commands
        for line in map(read, commands):
            refuse_unknown(line)
            values_of(line)
