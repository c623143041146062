import re

import pytest
import tomllib
from harness import ROOT


def test_the_example_file_is_the_table(kernelgate):
    assert (ROOT / "config.example.toml").read_text() == kernelgate("settings").stdout, "run `make format`"
    assert kernelgate("settings", "--config", ROOT / "config.example.toml").returncode == 0


def test_every_setting_is_used_and_every_used_one_exists(kernelgate):
    sections = tomllib.loads(kernelgate("settings").stdout)
    declared = {f"{section}.{key}" for section, keys in sections.items() for key in keys}
    code = "".join(
        path.read_text()
        for part in ("cli", "common", "gateway", "worker")
        for path in (ROOT / part).rglob("*.c")
    )
    asked_for = set(
        re.findall(r'settings_(?:flag|integer|number|text|list)\([^,;]+,\s*"([a-z_0-9.]+)"\)', code)
    )
    assert asked_for - declared == set()
    # Some names are put together at run time, such as a limit and its ceiling.
    assert {name for name in declared if name.partition(".")[2].removeprefix("max_") not in code} == set()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[worker]\nmax_session = 3", "no setting worker.max_session. Did you mean worker.max_sessions?"),
        ("[Worker]\nMax_Sessions = 3", "Did you mean worker.max_sessions?"),
        ("max_sessions = 3", "no setting max_sessions. Did you mean"),
        (
            "[worker]\nmax_sessions = 'many'",
            'worker.max_sessions must be a whole number from 1 to 100000, not "many"',
        ),
        ("[worker]\nheartbeat_timeout_s = nan", "worker.heartbeat_timeout_s must be a number"),
        ("[log]\nlevel = 'loud'", "log.level must be one of: debug info warning error"),
        ("\n\na = [1,}", "line 3"),
    ],
)
def test_a_mistake_in_the_file_is_named(kernelgate, tmp_path, text, message):
    (tmp_path / "my.toml").write_text(text)
    result = kernelgate("up", "--config", "my.toml")
    assert result.returncode == 64
    assert result.stderr.count("\n") == 1
    assert "my.toml" in result.stderr and message in result.stderr


def test_a_bad_secret_is_not_shown(kernelgate, tmp_path):
    (tmp_path / "my.toml").write_text("[auth]\ntoken = 123456789")
    assert kernelgate("up", "--config", "my.toml").stderr == "kernelgate: my.toml: auth.token must be text.\n"


def test_flags_outrank_variables_which_outrank_a_file_saved_on_windows(kernelgate, tmp_path):
    (tmp_path / "my.toml").write_bytes(
        b"\xef\xbb\xbf[gateway]\r\n\r\nlisten = 'file'\r\n[redis]\r\nurl = 'unix:///none'\r\n"
    )
    variable = {"KERNELGATE_GATEWAY_LISTEN": "variable"}
    assert "not `file`" in kernelgate("gateway", "--config", "my.toml").stderr
    assert "not `variable`" in kernelgate("gateway", "--config", "my.toml", env=variable).stderr
    assert (
        "not `flag`" in kernelgate("gateway", "--listen", "flag", "--config", "my.toml", env=variable).stderr
    )


@pytest.mark.parametrize(
    ("words", "env", "message"),
    [
        (["fly"], None, "no command `fly`"),
        (["up", "--lisen", "x"], None, "no flag --lisen"),
        (["up", "--listen"], None, "--listen needs a value"),
        (["up", "-c", "1"], None, "up does not take --code"),
        (["up", "now"], None, "does not expect `now`"),
        (["pause"], None, "pause SESSION"),
        (["up", "--set", "worker.name"], None, "has no ="),
        (["up", "--config", "missing.toml"], None, "Cannot read missing.toml"),
        (
            ["up"],
            {"KERNELGATE_WORKER_MAX_SESSION": "3"},
            "KERNELGATE_WORKER_MAX_SESSION: There is no setting",
        ),
    ],
)
def test_a_mistake_on_the_command_line_is_named(kernelgate, words, env, message):
    result = kernelgate(*words, env=env)
    assert (result.returncode, result.stderr.count("\n")) == (64, 1)
    assert message in result.stderr


def test_help_and_version(kernelgate):
    client = tomllib.loads((ROOT / "client/pyproject.toml").read_text())["project"]
    assert kernelgate("--version").stdout == f"kernelgate {client['version']}\n"
    commands = re.findall(r"^  (\w+) ", kernelgate("--help").stdout, re.M)
    assert {"up", "gateway", "worker", "run", "mcp", "doctor", "status"} <= set(commands)
    for command in commands:
        assert f"Usage: kernelgate {command}" in kernelgate(command, "--help").stdout


def test_the_values_in_force_are_shown_with_their_sources_and_no_secret(kernelgate, tmp_path):
    (tmp_path / "a.toml").write_text(
        "[worker]\nmax_sessions = 7\nname = 'from-file'\ninterrupt_grace_s = 0.1\n"
        "[packages]\nfind_links = ['/wheels', 'https://me:hunter2@wheels.example/list']\n"
    )
    env = {"KERNELGATE_WORKER_MAX_SESSIONS": "8", "KERNELGATE_URL": "http://gate.example/?token=hunter2"}
    flags = ["--config", "a.toml", "--token", "hunter2", "--set", "auth.disabled=yes"]
    shown = kernelgate("settings", "--in-force", *flags, env=env).stdout
    assert {
        'worker.name = "from-file"  # from "a.toml"',
        'worker.interrupt_grace_s = 0.1  # from "a.toml"',
        'worker.max_sessions = 8  # from "KERNELGATE_WORKER_MAX_SESSIONS"',
        'auth.token = "********"  # from "--token"',
        'auth.disabled = true  # from "--set"',
        'packages.find_links = ["/wheels", "https://********@wheels.example/list"]  # from "a.toml"',
        'redis.url = ""  # default',
    } <= set(shown.splitlines())
    assert "hunter2" not in shown
    plain = kernelgate("settings").stdout
    assert kernelgate("settings", *flags, env=env).stdout == plain
    assert tomllib.loads(kernelgate("settings", "--in-force").stdout) == tomllib.loads(plain)
