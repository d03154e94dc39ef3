"""How a process ends, and what it loads."""

import os
import subprocess
import sys

import pytest

from kubectl_apf.cli.commands import COMMANDS
from kubectl_apf.cli.session import Session
from tests.harness.objects import rule, schema, user
from tests.harness.plugin import APF, offline_environment
from tests.harness.terminal import Terminal

GET = [APF, "get", "--from", "builtin"]


@pytest.mark.parametrize(("command", "code"), [("get", 1), ("lint", 2)])
def test_an_unexpected_exception_shows_its_place_and_never_its_text(apf, monkeypatch, command, code):
    def fail(*_, **__):
        raise ValueError("Invalid header value b'Bearer hunter2'")

    monkeypatch.setattr(Session, "load", fail)
    result = apf(command, "--from", "builtin", "-v=9")
    assert result.returncode == code
    assert result.stderr.startswith("error: unexpected ValueError.")
    assert f"cli/commands/{command}.py:" in result.stderr
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize("command", [GET, [*GET, "-o", "yaml"], [APF, "--help"]])
def test_a_closed_pipe_is_quiet(command):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, env=offline_environment())
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run(GET, stdout=full, stderr=subprocess.PIPE, env=offline_environment())
    assert (done.returncode, done.stderr) == (1, b"error: no space left on device\n")


def test_a_pipe_is_plain_and_whole_even_in_ascii(manifest_file):
    name = "long-" * 40 + "name"
    path = manifest_file(schema(name, "workload-low", 700, rule(user("x"))))
    variables = offline_environment() | {"COLUMNS": "40", "PYTHONIOENCODING": "ascii"}
    done = subprocess.run([*GET, "-f", path], capture_output=True, text=True, env=variables, check=True)
    assert f"\n{name} " in done.stdout
    assert "\x1b" not in done.stdout


@pytest.mark.parametrize(
    ("variables", "coloured"), [({}, True), ({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False)]
)
def test_colour_on_a_terminal(variables, coloured):
    with Terminal([APF, "gte"], offline_environment() | variables) as terminal:
        terminal.finish()
    assert "error: " in terminal.screen
    assert ("\x1b[" in terminal.screen) == coloured


def loaded_by(*command_lines):
    script = (
        "import sys; from kubectl_apf.cli.main import run\n"
        f"assert not any(run(words) for words in {command_lines!r})\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=offline_environment()
    )
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


def test_help_and_completion_of_flags_load_no_heavy_library():
    assert "typer" not in loaded_by(["--help"], ["__complete", ""])
    asked = [words for name in COMMANDS for words in ([name, "--help"], ["__complete", name, "--"])]
    assert not loaded_by(*asked) & {"jinja2", "kubernetes", "pydantic", "rich", "urllib3"}


def test_a_run_loads_neither_pydantic_nor_the_rest_of_the_official_client():
    assert "pydantic" not in loaded_by(["get", "--from=builtin", "--replicas=2", "-o", "wide"])
    script = "import sys, kubectl_apf.kube.client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "kubernetes.client.rest" in loaded
    assert not loaded & {"duckdb", "kubernetes.config", "numpy", "pydantic", "requests", "websocket"}


def test_only_html_loads_the_template_library():
    lint = ["lint", "--from=builtin"]
    assert "jinja2" not in loaded_by(lint, [*lint, "-omarkdown"])
    assert "jinja2" in loaded_by([*lint, "-ohtml"])


def test_an_interrupt_while_the_program_loads_is_silent():
    script = """if True:
        import sys
        class Interrupting:
            def find_spec(self, name, *_):
                if name == "kubectl_apf.cli.arguments":
                    raise KeyboardInterrupt
        sys.meta_path.insert(0, Interrupting())
        from kubectl_apf.__main__ import main
        main()
    """
    done = subprocess.run([sys.executable, "-c", script, "version"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")
