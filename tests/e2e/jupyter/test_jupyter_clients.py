"""The real clients, unmodified."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import Process, node_project, python_environment
from harness.browser import chromium
from harness.stack import free_port
from playwright.sync_api import expect

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def python():
    return python_environment("jupyter", HERE / "requirements.txt")


def check(*command):
    run = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env={"PATH": os.environ["PATH"]}
    )
    assert run.returncode == 0, run.stdout + run.stderr


def test_jupyterlab_services(stack):
    check("node", node_project(HERE / "js") / "services.js", stack.url, stack.token)


def test_jupyter_kernel_client(stack, python):
    check(python, HERE / "kernel_client.py", stack.url, stack.token)


@pytest.fixture
def lab(stack, python, tmp_path):
    command = [
        python,
        "-m",
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={free_port()}",
    ]
    command += [f"--gateway-url={stack.url}", f"--GatewayClient.auth_token={stack.token}"]
    command += [f"--ServerApp.root_dir={tmp_path}", "--IdentityProvider.token=lab", "--expose-app-in-browser"]
    # These three would reach for the internet.
    command += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    (tmp_path / "a.ipynb").write_text(json.dumps(NOTEBOOK))
    server = Process(command, tmp_path / "lab.log", env={"HOME": str(tmp_path)}).start()
    try:
        server.wait_for_log("/lab\\?token")
        yield re.search(r"http://127\.0\.0\.1:\d+/lab", server.log)[0]
    finally:
        server.discard()


CELLS = [
    "print('six times seven is', 6 * 7)",
    "import matplotlib.pyplot as plt\nplt.plot([1, 4, 9]);",
    "print('hello', input('name? '))",
    "import time\nprint('sleep' + 'ing'); time.sleep(100)",
    "%pip install -q ipywidgets\nimport ipywidgets\nipywidgets.interact(lambda n: print('square', n * n), n=(0, 10));",
    "print('known:', 'plt' in globals())",
]
NOTEBOOK = {
    "nbformat": 4,
    "nbformat_minor": 4,
    "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
    "cells": [
        {"cell_type": "code", "source": code, "metadata": {}, "outputs": [], "execution_count": None}
        for code in CELLS
    ],
}


@pytest.mark.full
def test_jupyterlab_with_gateway_url(lab):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 1800})
        page.goto(f"{lab}/tree/a.ipynb?token=lab")
        expect(page.locator(".jp-Cell")).to_have_count(len(CELLS))
        idle = page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]")
        outputs = page.locator(".jp-Cell-outputArea")

        def command(name):
            page.evaluate("name => { window.jupyterapp.commands.execute(name); }", name)

        def run(index):
            page.evaluate(
                "at => { window.jupyterapp.shell.currentWidget.content.activeCellIndex = at; }", index
            )
            command("notebook:run-cell")
            return outputs.nth(index)

        page.evaluate("() => window.jupyterapp.restored.then(() => {})")
        expect(idle).to_be_attached()
        expect(run(0)).to_contain_text("is 42")
        expect(run(1).locator("img")).to_have_count(1)

        run(2).locator("input").fill("Ada")
        outputs.nth(2).locator("input").press("Enter")
        expect(outputs.nth(2)).to_contain_text("hello Ada")

        expect(run(3)).to_contain_text("sleeping")
        command("notebook:interrupt-kernel")
        expect(outputs.nth(3)).to_contain_text("KeyboardInterrupt")

        expect(run(4)).to_contain_text("square 25")
        outputs.nth(4).locator(".noUi-handle").press("ArrowRight")
        expect(outputs.nth(4)).to_contain_text("square 36")
        expect(outputs.nth(4)).not_to_contain_text("square 25")

        page.evaluate("() => window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        expect(idle).to_be_attached()
        expect(run(5)).to_contain_text("known: False")
