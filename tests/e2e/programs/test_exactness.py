"""A program gets the exit status and the output that `python FILE` gives."""

import base64
import os
import random
import re
import subprocess

import pytest
from harness import Stack
from harness.process import KERNEL_PYTHON
from harness.program_styles import ENDINGS, INPUT, MIDDLES, WHOLE
from harness.programs import python_of

SEED = int(os.environ.get("KG_SEED", "16"))
MIXTURES = int(os.environ.get("KG_MIXTURES", "60"))
# A thread that was joined may still be ending, so Python itself gives this warning only now and then.
NO_FORK_WARNING = "__import__('warnings').filterwarnings('ignore', 'This process .* is multi-threaded')"


@pytest.fixture(
    scope="module",
    params=[
        ("bubblewrap", None),
        ("landlock", None),
        pytest.param(("bubblewrap", "3.10"), marks=pytest.mark.full),
        pytest.param(("landlock", "3.12"), marks=pytest.mark.full),
        pytest.param(("bubblewrap", "3.14"), marks=pytest.mark.full),
    ],
    ids=lambda param: "-".join(filter(None, param)),
)
def stack(request):
    tier, version = request.param
    python = python_of(version) if version else KERNEL_PYTHON
    with Stack(
        {"sandbox.tier": tier, "python.path": python, "launcher.spares": 0, "launcher.preload": []}
    ) as stack:
        stack.python = python
        yield stack


def run(stack, **request):
    reply = stack.http.post("/v1/run", json=request)
    assert reply.status_code == 200, reply.text
    return reply.json()["results"]


def without_places(text, home):
    return re.sub(r"0x[0-9a-f]+", "ADDRESS", re.sub(home, "HOME", text))


def natively(python, folder, code, files):
    home = folder / "home"
    for name, text in {"__program__.py": code, **files}.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text.encode())
    (folder / "input").write_bytes(INPUT.encode())
    with (folder / "input").open() as source:
        ended = subprocess.run(
            # Tests that run in the background have inherited an ignored SIGINT.
            ["env", "--default-signal", python, home / "__program__.py"],
            stdin=source,
            capture_output=True,
            cwd=home,
            env={"LANG": "C.UTF-8", "HOME": str(home), "PWD": str(home), "PATH": "/usr/bin:/bin"},
            check=False,
        )
    texts = [
        without_places(text.decode(errors="replace"), re.escape(str(home)))
        for text in (ended.stdout, ended.stderr)
    ]
    return "signal" if ended.returncode < 0 else "exited", ended.returncode, *texts


def sandboxed(stack, code, files):
    encoded = {name: base64.b64encode(text.encode()).decode() for name, text in files.items()}
    (result,) = run(stack, code=code, stdin=INPUT, files=encoded)
    homes = r"/home/user|/[\w/.-]+/programs/\w+/home"
    return (
        result["status"],
        result["exit_code"],
        *(without_places(result[name], homes) for name in ("stdout", "stderr")),
    )


_expected = {}  # Both tiers are held to the same.


def compare(stack, folder, programs):
    for number, (name, (code, files)) in enumerate(programs.items()):
        if (stack.python, name) not in _expected:
            _expected[stack.python, name] = natively(stack.python, folder / str(number), code, files)
        assert sandboxed(stack, code, files) == _expected[stack.python, name], name


@pytest.mark.parametrize("name", [*MIDDLES, *ENDINGS, *WHOLE])
def test_each_style(stack, tmp_path, name):
    program = WHOLE.get(name) or ({**MIDDLES, **ENDINGS}[name], {})
    compare(stack, tmp_path, {name: program})


def test_mixtures_of_styles(stack, tmp_path):
    chance = random.Random(SEED)
    programs = {}
    for _ in range(MIXTURES):
        middles, ending = chance.sample(sorted(MIDDLES), chance.randint(1, 4)), chance.choice(sorted(ENDINGS))
        programs[" + ".join([*middles, ending])] = (
            "\n".join([NO_FORK_WARNING, *(MIDDLES[name] for name in middles), ENDINGS[ending]]),
            {},
        )
    compare(stack, tmp_path, programs)


@pytest.mark.parametrize("module", ["random", "numpy.random"])
def test_each_run_has_its_own_random_numbers(stack, module):
    results = run(stack, code=f"import {module}; print({module}.random())", cases=[{"stdin": ""}] * 8)
    assert len({float(result["stdout"]) for result in results}) == 8
