"""A row of the request table does not compile unless it says what approval it needs."""

import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
MEMBERS = '.description = "Flies.", .scopes = SCOPE_EXECUTE, .fields = NO_FIELDS, .reply = NO_FIELDS'


def compile_table(folder, row):
    (folder / "requests.def").write_text(row + "\n")
    command = ["cc", "-std=c11", "-D_GNU_SOURCE", "-fsyntax-only", "-Iinclude", f"-I{folder}"]
    return subprocess.run([*command, "common/requests/requests.c"], cwd=ROOT, capture_output=True, text=True)


def test_a_row_with_an_approval_compiles(tmp_path):
    compiler = compile_table(tmp_path, f'REQUEST("fly", APPROVAL_NONE, {MEMBERS})')
    assert (compiler.returncode, compiler.stderr) == (0, "")


@pytest.mark.parametrize(
    "row", [f'REQUEST("fly", {MEMBERS})', f'REQUEST("fly", 0, {MEMBERS})', f'{{.name = "fly", {MEMBERS}}},']
)
def test_a_row_without_one_does_not(tmp_path, row):
    compiler = compile_table(tmp_path, row)
    assert compiler.returncode != 0
    assert "requests.def:1:" in compiler.stderr
