"""A coding agent's job from start to end, through the client, in a session with no network."""

import httpx
import kernelgate
from harness import offer_packages, wait_until

PROJECT = {
    "pyproject.toml": """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "greeter"
version = "1.0"
dependencies = ["flask"]
scripts = {greeter = "greeter:main"}
""",
    "src/greeter/__init__.py": """
from flask import Flask

app = Flask(__name__)

@app.get("/<name>")
def greet(name):
    return f"Goodbye, {name}!"

def main():
    app.run(port=5000)
""",
    "tests/test_greeter.py": """
from greeter import app

def test_it_greets():
    assert app.test_client().get("/Ada").text == "Hello, Ada!"
""",
}


def test_upload_install_test_edit_serve_and_fetch(start_stack, tmp_path):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    stack = start_stack(offer_packages("flask==3.1.3", "werkzeug==3.1.9", "setuptools"))

    with kernelgate.Client(stack.url, stack.token) as client, client.session() as session:
        session.upload(tmp_path, "greeter")
        session.exec("pip install -e .", cwd="/workspace/greeter").check()

        failed = session.exec("pytest -q", cwd="greeter")
        assert failed.exit_code == 1 and "Goodbye, Ada!" in failed.stdout
        source = "greeter/src/greeter/__init__.py"
        session.write_file(source, session.read_file(source).replace(b"Goodbye", b"Hello"))
        assert "1 passed" in session.exec("pytest -q", cwd="greeter").check().stdout

        with httpx.Client(**session.open_port(5000).http_options, timeout=None) as outside:
            assert outside.get("/Grace").status_code == 502
            server = session.exec("greeter", background=True)
            wait_until(lambda: outside.get("/").status_code != 502, "the server")
            assert outside.get("/Grace").text == "Hello, Grace!"
            wait_until(lambda: "GET /Grace" in session.read_job(server.job).stderr, "the server's log")

            session.kill(server.job)
            wait_until(lambda: outside.get("/").status_code == 502, "the port to close")
