"""Real shells on a terminal, with the scripts in completions/ and with kubectl's own."""

import os
import sys
from pathlib import Path

import pytest

from tests.harness.binaries import NEWEST, conda_binaries, kubernetes_binaries
from tests.harness.kubeconfigs import write_kubeconfig
from tests.harness.server import wait_until
from tests.harness.terminal import Terminal

COMPLETIONS = Path(__file__).parents[2] / "completions"
FILES = {"bash": "kubectl-apf.bash", "zsh": "_kubectl-apf", "fish": "kubectl-apf.fish"}
SHELLS = {"bash": ["bash", "--norc"], "zsh": ["zsh", "-f"], "fish": ["fish", "--no-config", "--private"]}
COMPINIT = "autoload compinit; compinit -uD"
SETUPS = {
    ("bash", "kubectl-apf"): f"source {COMPLETIONS}/kubectl-apf.bash",
    ("zsh", "kubectl-apf"): f"fpath+=({COMPLETIONS}); {COMPINIT}",
    ("fish", "kubectl-apf"): f"source {COMPLETIONS}/kubectl-apf.fish",
    (
        "bash",
        "kubectl apf",
    ): 'source $SHARE/bash-completion/bash_completion; eval "$(kubectl completion bash)"',
    ("zsh", "kubectl apf"): f"{COMPINIT}; source <(kubectl completion zsh)",
    ("fish", "kubectl apf"): "kubectl completion fish | source",
}
# What is typed, and the line that results. X, typed last, shows whether a space was added.
CASES = {
    "set-sh\t": "set-shares X",
    "get --no-h\t": "get --no-headers X",
    "get --output=js\t": "get --output=json X",
    "get --from builtin:v\t": "get --from builtin:vke X",
    "--context arn:aws:eks:n\t": "--context arn:aws:eks:north/prod X",
    "lint -f manif\t": "lint -f manifests.yaml X",
    "get manif\t": "get manifX",
    "undo --from=builtin:vke flows\tglo\t": "undo --from=builtin:vke flowschema/global-default X",
}


@pytest.mark.parametrize("shell", FILES)
def test_the_scripts_in_completions_are_what_the_command_prints(apf, shell):
    assert apf("completion", shell).stdout == (COMPLETIONS / FILES[shell]).read_text()


@pytest.mark.parametrize(("shell", "program"), SETUPS)
def test_tab(tmp_path, shell, program):
    shells = conda_binaries("shells", "bash", "zsh", "fish", "bash-completion")
    path = [Path(sys.executable).parent, shells, kubernetes_binaries(NEWEST), os.defpath]
    environment = {
        "PATH": os.pathsep.join(map(str, path)),
        "HOME": str(tmp_path),
        "KUBECONFIG": str(write_kubeconfig(tmp_path / "config", contexts={"arn:aws:eks:north/prod": {}})),
        "SHARE": str(shells.parent / "share"),
        "TERM": "xterm",
        "fish_features": "no-query-term",
    }
    (tmp_path / "manifests.yaml").touch()
    result = tmp_path / "result"
    with Terminal(SHELLS[shell], environment, cwd=tmp_path) as terminal:

        def enter(keys):
            result.write_text("")
            terminal.type(f"{keys} > result\r")
            return wait_until(result.read_text, f"{shell} to run {keys!r}", interval=0.01).strip()

        enter(f"{SETUPS[shell, program]}; echo ready")
        # Ctrl-A and Ctrl-E put echo in front of the completed line.
        lines = {keys: enter(f"{program} {keys}X\x01echo \x05") for keys in CASES}
    assert lines == {keys: f"{program} {line}" for keys, line in CASES.items()}
