"""The main browser tests again, in Firefox. They need another Playwright, and so a process of their own."""

import os
import subprocess
from pathlib import Path

import pytest
from harness.process import ROOT
from harness.programs import python_environment

# Over BiDi, Playwright sees no downloads, and types inserted text key by key, so the editor indents it again.
MAIN_TESTS = [
    "test_cells.py::test_the_link_opens_a_notebook_that_is_ready_to_type_in",
    "test_cells.py::test_command_mode_has_jupyters_keys",
    "test_editing.py::test_a_clicked_button_does_not_keep_the_keyboard",
    "test_editing.py::test_find_and_replace_across_cells",
    "test_nothing_lost.py::test_a_reload_in_the_middle_of_a_cell_loses_nothing",
    "test_outputs.py::test_html_is_sanitised",
    "test_undo_run.py::test_a_key_and_a_button_take_runs_back_and_the_variables_follow",
]


@pytest.mark.full
@pytest.mark.timeout(900)
def test_the_main_tests_pass_in_firefox():
    python = python_environment("firefox", ROOT / "tests/requirements/firefox.txt")
    tests = [f"{Path(__file__).parent}/{test}" for test in MAIN_TESTS]
    command = [python, "-m", "pytest", "-q", "--tb=short", *tests]
    subprocess.run(command, cwd=ROOT, env={**os.environ, "KG_BROWSER": "firefox"}, check=True)
