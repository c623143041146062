"""The deployment files that cannot be run here, checked by the tools that read them."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import BINARY, ROOT, conda_program, node_project
from harness.process import clean_environment

DEPLOY = ROOT / "deploy"


def test_every_variable_in_them_is_a_setting():
    texts = [
        path.read_text()
        for path in DEPLOY.rglob("*")
        if path.suffix in ("", ".yaml", ".service") and path.is_file()
    ]
    variables = set(re.findall(r"KERNELGATE_[A-Z0-9_]+", "".join(texts))) - {"KERNELGATE_CONFIG"}
    assert len(variables) > 5
    subprocess.run(
        [BINARY, "settings"],
        env=clean_environment(dict.fromkeys(variables, "x")),
        check=True,
        stdout=subprocess.DEVNULL,
    )


def test_systemd_does_not_restart_a_service_whose_settings_are_wrong():
    statuses = set()
    for mistake in ("no.such=1", "python.path=/no/such/python"):
        with tempfile.TemporaryDirectory() as folder:
            command = [BINARY, "up", "--state-dir", folder, "--listen", "127.0.0.1:0", "--set", mistake]
            statuses.add(subprocess.run(command, env=clean_environment(), capture_output=True).returncode)
    assert len(statuses) == 2
    for unit in (DEPLOY / "systemd").iterdir():
        listed = re.search(r"^RestartPreventExitStatus=(.*)", unit.read_text(), re.MULTILINE)[1]
        assert statuses <= set(map(int, listed.split())), unit.name


@pytest.mark.full
def test_systemd_accepts_the_units(tmp_path):
    for unit in (DEPLOY / "systemd").iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("/usr/bin/kernelgate", str(BINARY)))
    result = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", *tmp_path.iterdir()], capture_output=True, text=True
    )
    assert result.returncode == 0 and "kernelgate" not in result.stderr, result.stderr


@pytest.mark.full
def test_compose_reads_its_file():
    command = [
        conda_program("docker-compose", "docker-compose"),
        "-f",
        DEPLOY / "docker/compose.yaml",
        "config",
        "--format",
        "json",
    ]
    output = subprocess.check_output(
        command, env=os.environ | {"KERNELGATE_TOKEN": "secret", "REDIS_PASSWORD": "word"}
    )
    services = json.loads(output)["services"]
    assert services["gateway"]["environment"]["KERNELGATE_TOKEN"] == "secret"
    assert "secret" not in json.dumps(services["worker"])
    build = services["worker"]["build"]
    assert (Path(build["context"]) / build["dockerfile"]).is_file()


@pytest.mark.full
def test_a_linter_accepts_the_dockerfile():
    linter = node_project(Path(__file__).parent / "js") / "node_modules/.bin/dockerfile-utils"
    assert json.loads(subprocess.check_output([linter, "lint", "--json", DEPLOY / "docker/Dockerfile"])) == []


@pytest.mark.full
def test_the_manifests_fit_kubernetes_schemas():
    validator = Path(sys.executable).with_name("kubernetes-validate")
    subprocess.run([validator, "--strict", *(DEPLOY / "kubernetes").iterdir()], check=True)
