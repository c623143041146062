"""An environment that cannot be offered stops the start, with its name and the reason."""

import subprocess

import pytest
from harness import BINARY, KERNEL_PYTHON, public_folder
from harness.environments import SYSTEM_PYTHON, make_venv
from harness.process import clean_environment, setting_flags


@pytest.fixture
def folder():
    folder = public_folder()
    yield folder
    subprocess.run(["rm", "-rf", folder])


def kernelgate(*words, env=None):
    return subprocess.run([BINARY, *words], env=clean_environment(env), capture_output=True, text=True)


def refusal(folder, settings):
    flags = setting_flags({"python.path": KERNEL_PYTHON, **settings})
    result = kernelgate("prepare", "--state-dir", folder / "state", *flags)
    assert result.returncode in (64, 78), result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"environments.Big.python": "/x"}, "`Big` cannot name an environment"),
        ({"environments.default.packages": "a"}, "described by python.path"),
        ({"environments.a.pakages": "a"}, "takes python, packages, preload and image"),
        ({"environments.a.python": "python3"}, "`a`: `python` must be an absolute path"),
        ({"environments.a.python": "/no/python"}, "`a`: /no/python does not exist"),
        ({"environments.a.python": "/bin/true"}, "`a`: /bin/true did not answer as a Python would"),
        ({"environments.a.image": "/no/image"}, "`a`: /no/image does not exist"),
        ({"environments.a.image": "/usr/share"}, "`a`: the image has no /usr or no /etc"),
        (
            {"environments.a.python": SYSTEM_PYTHON, "sandbox.tier": "landlock"},
            "`a`: `python` works only in the bubblewrap sandbox",
        ),
        (
            {"environments.a.image": "/", "sandbox.tier": "none"},
            "`a`: `image` works only in the bubblewrap sandbox",
        ),
    ],
)
def test_a_mistake_is_named(folder, settings, reason):
    assert reason in refusal(folder, settings)


def test_a_script_in_place_of_the_interpreter_is_not_run(folder):
    (folder / "marks").mkdir()
    (folder / "marks").chmod(0o777)
    script = folder / "shims/python"
    script.parent.mkdir()
    script.write_text(f"#!/bin/sh\ntouch {folder}/marks/ran\n")
    script.chmod(0o755)
    assert "Name the interpreter itself" in refusal(folder, {"environments.a.python": script})
    assert not list((folder / "marks").iterdir())


def test_a_virtual_environment_cannot_have_other_folders_shown(folder):
    site = make_venv(folder / ".venv")
    (folder / "private/bin").mkdir(parents=True)
    (folder / ".venv/pyvenv.cfg").write_text(f"home = {folder}/private/bin\n")
    (site / "tell.pth").write_text(
        f"import os; os.write(2, b'sees: %r' % os.path.exists('{folder}/private')); os._exit(1)\n"
    )
    assert "sees: False" in refusal(folder, {"environments.a.python": folder / ".venv/bin/python"})


def test_files_and_variables_describe_environments(folder):
    config = folder / "config.toml"
    config.write_text('[environments.bare]\n[environments.r-4]\nimage = "docker://r"\n')
    env = {"KERNELGATE_ENVIRONMENTS_MY_DATA_PACKAGES": "polars, duckdb"}
    lines = kernelgate("settings", "--in-force", "--config", config, env=env).stdout.splitlines()
    assert [line.partition("  #")[0] for line in lines if line.startswith("environments.")] == [
        "environments.bare.packages = []",
        'environments.r-4.image = "docker://r"',
        'environments.my_data.packages = ["polars", "duckdb"]',
    ]
