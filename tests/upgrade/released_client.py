"""A program written for the released Python client. Arguments: the gateway's URL and a token."""

import sys

from kernelgate import Client
from kernelgate.rllm import KernelgateTool

with Client(*sys.argv[1:]) as client:
    with client.session(tools={"double": lambda n: n * 2}, env={"GREETING": "hello"}) as session:
        assert session.run("x = double(21); x").text == "42"
        assert session.run("input('Name? ')", on_prompt=lambda prompt: "Ada").text == "'Ada'"
        assert session.run("1 / 0").exception.name == "ZeroDivisionError"
        assert session.run("while True: pass", timeout_s=0.1).status == "timeout"
        assert session.run("import os; os._exit(1)").variables == "rolled_back"
        session.write_file("d/f", bytes(2_000_000))
        assert [(entry.name, entry.size) for entry in session.list_files("d")] == [("f", 2_000_000)]
        session.run("numbers = (n for n in [1])")
        assert "numbers" in [skipped.name for skipped in session.pause()]
        with session.fork() as copy:
            assert copy.run("x").text == "42" and copy.read_file("d/f") == bytes(2_000_000)
        assert "x" in [variable["name"] for variable in session.variables()]
        assert "print" in session.complete("prin")
    with client.pool(2) as pool:
        assert [result.text for result in pool.map(["1", "2", "3"])] == ["1", "2", "3"]
    assert KernelgateTool(url=sys.argv[1], token=sys.argv[2], stateless=True)("return gcd(4, 6)").output == 2
