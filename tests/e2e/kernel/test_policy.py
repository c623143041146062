import pytest

CODEBOX = [
    "jupyter_commands",
    "dangerous_builtins",
    "dangerous_imports",
    "dangerous_patterns",
    "package_installation",
]


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(
        {
            "launcher.preload": [],
            "policy.forbidden_imports": ["telnetlib", "xml.dom"],
            "policy.forbidden_builtins": ["breakpoint", "shutil.rmtree"],
            "policy.forbidden_commands": ["rm"],
            "policy.forbidden_patterns": [r"/etc/\w+"],
        }
    )


def problems(session, code, **options):
    reply = session.request("execute", code=code, dry_run=True, **options)
    return [(problem["line"], problem["message"]) for problem in reply["problems"]]


@pytest.mark.parametrize(
    ("code", "line", "words"),
    [
        ("\n\nimport os, telnetlib as t", 3, "importing telnetlib"),
        ("from xml import dom", 1, "importing xml.dom"),
        ("import importlib\nimportlib.import_module('xml.dom.minidom')", 2, "importing xml.dom"),
        ("%%time\nx = 1\nimport telnetlib", 3, "importing telnetlib"),
        ("%timeit -n 1 breakpoint()", 1, "using breakpoint"),
        ("alias = breakpoint", 1, "using breakpoint"),
        ("import builtins as b\nb.breakpoint()", 2, "using breakpoint"),
        ("from shutil import rmtree as r\r\nr('x')", 2, "using shutil.rmtree"),
        ("if 1:\n    !ls && A=1 env /bin/rm x", 2, "command rm"),
        ("x = !echo $(rm x)", 1, "command rm"),
        ("%%bash\necho a\nsh -c 'rm x'", 3, "command rm"),
        ("rm -r x y", 1, "command rm"),
        ("import subprocess; subprocess.run(['rm', 'x'])", 1, "command rm"),
        ("import subprocess; subprocess.run(check=True, args=['rm', 'x'])", 1, "command rm"),
        ("open('/etc/' 'passwd')", 1, "pattern"),
    ],
)
def test_forbidden_code_is_refused_with_its_line(shared, code, line, words):
    error = shared.refusal("execute", code=code)
    assert error["code"] == "policy" and f"line {line}: " in error["message"] and words in error["message"]
    assert [(at, words in message) for at, message in problems(shared, code)] == [(line, True)]


@pytest.mark.parametrize(
    "code",
    [
        "# import telnetlib; /etc/passwd\n'breakpoint()'",
        "import xml.sax",
        "def f(breakpoint): return breakpoint",
        "class A:\n def breakpoint(self): pass\nA().breakpoint()",
        "!echo rm 'a; rm b'",
    ],
)
def test_look_alikes_run(shared, code):
    assert shared.run(code).status == "ok"


def test_a_syntax_error_is_an_ordinary_error(shared):
    assert shared.run("1 +").error["ename"] == "SyntaxError"


def test_a_dry_run_reports_and_runs_nothing_even_while_a_cell_waits(session):
    execution = session.start("input()")
    session.wait("ask_user")
    assert [line for line, _ in problems(session, "ran = 1\nreturn")] == [2]
    assert problems(session, "ran = 1\nawait x\n%time y\nlen?") == []
    assert len(problems(session, "(" * 100000)) == 1
    code = (
        "%pip install -q -r r.txt 'a>=1' b > /dev/null 2>&1\n!python -m pip install c\nprint('pip install d')"
    )
    reply = session.request("execute", code=code, dependencies=["z"], dry_run=True)
    assert reply["installs"] == ["z", "a>=1", "b", "c"]
    session.finish(execution, ["x"])
    assert session.value("'ran' in globals()") == "False"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("!ls", "Shell command not allowed: ls"),
        ("import re; re.compile('a')\nimport os\n%time 1\n!pip install -U numpy pillow>=8.0", None),
        ("from subprocess.x import y", "Forbidden import: subprocess.x"),
        (
            "import sys\neval('1')  # __init__",
            r"Forbidden function call: eval; Forbidden import: sys; Forbidden pattern found: (?<![\!%])__\w+__",
        ),
        ("len?", "; ".join(["Invalid Python syntax: invalid syntax (<unknown>, line 1)"] * 2)),
        ("%pip install cx_Freeze", "Package cx_Freeze is blocked for security reasons"),
        ("!pip install NumPy==1.0", "Version 1.0 of NumPy is not allowed. Must satisfy: >=1.22.2"),
        (
            "!pip install numpy>=1.0",
            "Version >=1.0 of numpy would allow versions below minimum required (1.22.2). Must satisfy: >=1.22.2",
        ),
        ("!pip install numpy==x.y", "Invalid version specification for numpy: '==x.y'"),
    ],
)
def test_codebox_rules_use_its_words(shared, code, message):
    if message is None:
        assert problems(shared, code, rules=CODEBOX) == []
    else:
        assert shared.refusal("execute", code=code, rules=CODEBOX)["message"] == message


def test_rules_apply_only_when_named(shared):
    assert shared.run("import sys", rules=["dangerous_builtins"]).status == "ok"
    assert shared.refusal("execute", code="1", rules=["nonsense"])["code"] == "bad_request"


def test_saved_tool_rules(shared):
    assert problems(shared, "def run(args):\n    return args", rules=["saved_tool"]) == []
    found = problems(shared, "import os, socket\nos.execv('a', [])\n!ls", rules=["saved_tool"])
    assert [line for line, _ in found] == [None, 1, 2, 3]


def test_the_preset_binds_every_session(start_stack):
    session = start_stack({"policy.preset": "codebox", "launcher.preload": []}).connect().create()
    assert session.refusal("execute", code="import pickle")["message"] == "Forbidden import: pickle"
    assert session.refusal("execute", code="1", user_expressions={"a": "eval('1')"})["code"] == "policy"
