"""A wheel and a git URL, installed away from the checkout as a user would. These reach the package index."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.binaries import CALLERS_ENVIRONMENT, NEWEST, kubernetes_binaries

PROJECT = Path(__file__).parents[1]
TOOLS = Path(sys.executable).parent
INSTALLERS = {
    "pipx": [TOOLS / "pipx", "install", "--python", sys.executable],
    "uv": [TOOLS / "uv", "tool", "install", "--python", sys.executable],
}


def output_of(*command, cwd, env=CALLERS_ENVIRONMENT):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Built from a commit of the work tree, so that a file which git ignores would be missed."""
    repository = tmp_path_factory.mktemp("repository")
    shutil.copytree(PROJECT / "kubectl_apf", repository / "kubectl_apf")
    for file in filter(Path.is_file, PROJECT.iterdir()):
        if file.name != ".git":
            shutil.copy(file, repository)
    alone = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (("init",), ("add", "."), ("commit", "-m", "Snapshot")):
        output_of(*git, *step, cwd=repository, env=alone)
    wheels = tmp_path_factory.mktemp("wheels")
    output_of(TOOLS / "uv", "build", "--wheel", "--python", sys.executable, "-o", wheels, cwd=repository)
    return {"wheel": next(wheels.glob("*.whl")), "git": f"git+{repository.as_uri()}"}


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("installer", INSTALLERS)
def test_an_installed_copy_does_the_main_job(sources, tmp_path, installer, source):
    places = {
        **dict.fromkeys(("PIPX_BIN_DIR", "UV_TOOL_BIN_DIR"), tmp_path / "bin"),
        **dict.fromkeys(("PIPX_HOME", "PIPX_MAN_DIR", "UV_TOOL_DIR"), tmp_path / "tools"),
        "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}",
    }
    output_of(*INSTALLERS[installer], sources[source], cwd=tmp_path, env=CALLERS_ENVIRONMENT | places)
    env = {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{kubernetes_binaries(NEWEST)}", "KUBECONFIG": os.devnull}

    def kubectl(text):
        return output_of("kubectl", *text.split(), cwd=tmp_path, env=env)

    levels = json.loads(kubectl("apf get seats --from builtin -o json"))["levels"]
    assert {level["name"]: level["nominalSeats"] for level in levels}["workload-low"] == 245
    landing = kubectl("apf explain request list pods -n x --serviceaccount a:b --from builtin:vke -o json")
    assert json.loads(landing)["flowSchema"] == "service-accounts"
    assert kubectl("__complete apf set-level --from builtin:1.25 glo").startswith("global-default\t")
    assert "complete -c kubectl-apf" in kubectl("apf completion fish")
    # Every module loads with the declared dependencies alone.
    (python,) = (tmp_path / "tools").glob("**/kubectl-apf/bin/python")
    everything = (
        "import importlib, pkgutil, kubectl_apf as top\n"
        "for module in pkgutil.walk_packages(top.__path__, 'kubectl_apf.'):\n"
        "    if not module.name.endswith('__main__'): importlib.import_module(module.name)\n"
        "print(top.__file__)"
    )
    assert output_of(python, "-c", everything, cwd=tmp_path, env=env).startswith(str(tmp_path))
